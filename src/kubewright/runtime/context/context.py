"""`Context`, which has all the calls that a reconcile can make. Other modules carry them out."""

import builtins
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, Literal, ParamSpec, TypeVar

from kubewright.client.client import rest_client_of
from kubewright.client.errors import AlreadyExists, NotFound
from kubewright.client.rest.objects import OnError, Propagation
from kubewright.model.codec import Json
from kubewright.model.errors import DefinitionError
from kubewright.model.references import SecretRef
from kubewright.model.resource import Resource
from kubewright.model.selector import Fields, Labels
from kubewright.runtime.base.exceptions import Wait
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.base.providers import Provider
from kubewright.runtime.children import adoption, pruning, run_time_kinds
from kubewright.runtime.children.apply import AppliedChild
from kubewright.runtime.children.child import Child
from kubewright.runtime.context import other_clusters, unawaited
from kubewright.runtime.context.base import BaseContext
from kubewright.runtime.declarations.access import check_limits
from kubewright.runtime.declarations.usage import Where, selector_for
from kubewright.runtime.reconcile import barrier, patching, reads
from kubewright.runtime.reconcile.state import NotingFailure

if TYPE_CHECKING:
    from kubewright.client.rest.streams import Completed

P = ParamSpec("P")
R = TypeVar("R", bound=Resource)
T = TypeVar("T")


class Context(BaseContext):
    """What an `async def` reconciler or finalizer works through. It lasts for one reconcile."""

    async def apply(
        self,
        obj: R,
        *,
        retain: bool = False,
        hold: bool = False,
        adopt: bool = False,
        initial: Sequence[str] = (),
        exclusive: Sequence[str] = (),
        recreate: Propagation | None = None,
    ) -> R:
        """Make a child be as described, and return it as it is. It writes only when needed.

        Args:
            retain: It outlives its parent, and `prune` spares it.
            hold: Even if it is deleted, it stays until the parent's finalizer has run.
            adopt: Take over an object of this name that belongs to nobody.
            initial: Paths, such as `"spec.replicas"`, that are set on creation and then left alone.
            exclusive: Paths of maps, such as `"data"`, from which the keys of others are removed.
            recreate: If an immutable field must change, delete the child in this way first.
        """
        with NotingFailure(self._state):
            await self._prepare_write(obj, hold)
            child = AppliedChild(self._state, obj, retain, hold, initial, exclusive)
            return await child.apply(adopt, recreate)

    async def ensure(
        self, obj: R, *, retain: bool = False, hold: bool = False, adopt: bool = False
    ) -> R:
        """Create a child only if it is absent, such as a password, and return it as it is."""
        with NotingFailure(self._state):
            await self._prepare_write(obj, hold)
            return await Child(self._state, obj, "ensure", retain, hold).ensure(adopt)

    async def create(self, obj: R, *, retain: bool = False) -> R:
        """Create a child, such as one with `generate_name`."""
        with NotingFailure(self._state, unless=AlreadyExists):
            await self._prepare_write(obj, hold=False)
            return await Child(self._state, obj, "create", retain).create()

    async def delete(self, obj: Resource, *, propagation: Propagation = "Background") -> None:
        """Delete this very object, and never a later one of its name. It need not exist."""
        with NotingFailure(self._state):
            await run_time_kinds.include(self._state, obj.__declared__)
            await pruning.delete(self._state, obj, propagation)

    async def prune(self, *kinds: type[Resource]) -> None:
        """Delete the children, of these kinds or of all, that this reconcile has not asked for.

        After any call on `ctx` has failed, it deletes nothing, and the reconcile is retried.
        With no kinds, it also empties the other clusters that this reconcile has not asked for.
        """
        state = self._state
        unawaited.note_unfinished_calls(state)
        if not kinds:  # A stage that ended early has not asked for all of its children.
            state.check_stages()
        for kind in kinds:
            await run_time_kinds.include(state, kind)
        await pruning.prune(state, kinds)
        if not kinds:
            await run_time_kinds.forget_unused(state)
        if not kinds and not state.cluster:
            await other_clusters.prune_left_clusters(state)

    async def patch(self, obj: R, edit: Callable[[R], object], *, subresource: str = "") -> R:
        """Change an object without owning it. `edit` gets its latest state, perhaps repeatedly."""
        with NotingFailure(self._state, unless=NotFound):
            await run_time_kinds.include(self._state, obj.__declared__)
            return await patching.patch(self._state, obj, edit, subresource)

    async def get(
        self, kind: type[R], name: str, *, namespace: str | None = None, fresh: bool = False
    ) -> R | None:
        """An object, or `None`. `fresh` bypasses the cache, as before a destructive step."""
        with NotingFailure(self._state, is_write=False):
            await run_time_kinds.include(self._state, kind)
            return await reads.get(self._state, kind, name, namespace, fresh)

    async def need(
        self, kind: type[R], name: str, *, namespace: str | None = None, fresh: bool = False
    ) -> R:
        """An object; while there is none, the parent waits with the reason `Missing<Kind>`."""
        await run_time_kinds.include(self._state, kind)
        return await reads.need(self._state, kind, name, namespace, fresh)

    async def secret(self, ref: SecretRef, *, namespace: str | None = None) -> str:
        """The text under a key of a Secret, without a final newline. The parent waits for it."""
        return await reads.secret_text(self._state, ref.name, ref.key, namespace)

    async def cluster(self, kubeconfig: SecretRef, *, namespace: str | None = None) -> "Context":
        """A `ctx` for another cluster, whose kubeconfig is in a Secret beside the parent.

        While that cluster cannot be reached, the parent waits with the reason `ClusterUnreachable`.
        """
        state = await other_clusters.enter(self._state.home, kubeconfig, namespace)
        return Context(state, self._status_writer)

    async def list(
        self,
        kind: type[R],
        *,
        namespace: str | None = None,
        labels: Labels | None = None,
        fields: Fields | None = None,
        where: Where[R] | None = None,
        owned: bool = False,
        fresh: bool = False,
        on_error: OnError | None = None,
    ) -> builtins.list[R]:
        """All the objects that match, in order of name.

        Args:
            namespace: The parent's by default; or `kw.ALL_NAMESPACES`.
            fields: A field selector, such as `{"spec.nodeName": "a"}`.
            where: A key of a `kw.Index`.
            owned: Only this parent's children, in any namespace.
            on_error: Is given each object that does not decode. Without it, the call raises.
        """
        state = self._state
        with NotingFailure(state, is_write=False):
            selector = selector_for(kind, labels, fields)
            await run_time_kinds.include(state, kind)
            if owned and state.spec.is_owned(kind):
                await adoption.adopt_generated(state, state.caches.of(kind))
            return await reads.list_(
                state, kind, namespace, selector, where, owned, fresh, on_error
            )

    async def checkpoint(self) -> None:
        """Store the status now, before a step that cannot be undone.

        If the object has changed since this reconcile read it, the reconcile ends here and starts
        again. Its edits are then saved like any other reconcile's, as if it had stopped just after
        this call.
        """
        self._state.check_open()
        with NotingFailure(self._state.home):
            await self._status("checkpoint").save(checkpoint=True)

    async def use(self, provider: Provider[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """The provider's client for these arguments, shared with other reconciles."""
        state = self._state.home
        state.check_open()
        with NotingFailure(state, is_write=False):
            return await state.services.providers.use(state.dependent, provider, args, kwargs)

    @contextlib.asynccontextmanager
    async def connect(self, pod: Resource, port: int) -> AsyncIterator[tuple[str, int]]:
        """`async with ctx.connect(pod, 80) as (host, port):` reaches a pod from anywhere.

        Inside the cluster it is the pod's own address; outside, a tunnel through the API server.
        """
        async with contextlib.AsyncExitStack() as stack:
            with NotingFailure(self._state, is_write=False):
                self._allowed("connect", pod, "portforward")
                client = self._state.services.client
                pod_ip = pod.to_dict().get("status", {}).get("podIP")
                if not pod_ip:
                    raise Wait("PodNotRunning", f"Pod {pod.metadata.name} has no address yet")
                address = pod_ip, port
                if not rest_client_of(client).config.in_cluster:
                    address = await stack.enter_async_context(client.port_forward(pod, port))
            yield address

    async def exec(
        self,
        pod: Resource,
        command: Sequence[str],
        *,
        container: str = "",
        stdin: bytes | None = None,
    ) -> "Completed":
        """Run a command in a container, with no shell, and wait for it to end."""
        with NotingFailure(self._state, is_write=False):
            self._allowed("exec", pod, "exec")
            client = self._state.services.client
            return await client.exec(pod, command, container=container, stdin=stdin)

    async def logs(self, pod: Resource, *, container: str = "", tail: int = 100) -> str:
        """Return the last `tail` lines of a container's log."""
        with NotingFailure(self._state, is_write=False):
            self._allowed("logs", pod, "log", verb="get")
            lines = self._state.services.client.logs(pod, container=container, tail=tail)
            return "\n".join([line async for line in lines])

    async def evict(self, pod: Resource) -> None:
        """Delete a pod within its disruption budget; while that has no room, the parent waits."""
        self._allowed("evict", pod, "eviction")
        with NotingFailure(self._state):
            await pruning.evict(self._state, pod)

    async def _prepare_write(self, obj: Resource, hold: bool) -> None:
        state = self._state
        state.home.given_children.append(obj)
        if hold and state.cluster:
            raise DefinitionError("hold=True does not work in another cluster")
        if (state.cluster or state.spec.any_kind_groups) and isinstance(obj, Resource):
            state.check_open()
            await run_time_kinds.prepare_write(state, obj.__declared__)

    def _allowed(
        self, call: str, pod: Resource, subresource: str, verb: Literal["create", "get"] = "create"
    ) -> None:
        self._state.check_open()
        if not self._state.spec.allows(type(pod), verb, subresource):
            hint = f'may=[kw.Access(Pod, "{verb}", subresource="{subresource}")]'
            raise self._state.spec.undeclared(call, type(pod), hint)
        key = ObjectKey(pod.metadata.namespace or self._state.key.namespace, pod.metadata.name)
        check_limits(self._state.spec.may, type(pod), verb, key, subresource)


async def dry_run_create(
    ctx: Context, kind: type[Resource], namespace: str | None, body: Json
) -> None:
    """Have the server check a new object without storing it. Only the framework calls this."""
    state = ctx._state  # noqa: SLF001
    if not state.spec.allows(kind, "create"):
        raise state.spec.undeclared(
            "a dry run", kind, f'may=[kw.Access({kind.__name__}, "create")]'
        )
    endpoint = state.caches.of(kind).endpoint
    query = {"dryRun": "All", "fieldValidation": "Strict"}
    await endpoint.call("POST", namespace or state.key.namespace, query=query, body=body)


async def wait_for_earlier_writes(ctx: Context) -> None:
    """Let the cache of the parent's kind catch up with the parent. Only the framework calls it."""
    state = ctx._state  # noqa: SLF001
    with NotingFailure(state, is_write=False):
        await barrier.wait_for_earlier_writes(state)


async def is_served(ctx: Context, api_version: str, kind: str) -> bool:
    """Tell whether the cluster has a kind. Only the framework calls this."""
    state = ctx._state  # noqa: SLF001
    state.check_open()
    with NotingFailure(state, is_write=False):
        return kind in await rest_client_of(state.services.client).kinds_in(api_version)
