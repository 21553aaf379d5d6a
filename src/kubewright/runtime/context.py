"""`Context`: all that a pass can do. The work behind each call is in a module of its own."""

import builtins
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from kubewright.client.errors import AlreadyExists, NotFound, NotServed
from kubewright.client.objects import OnError, Propagation
from kubewright.model.errors import DefinitionError, Error
from kubewright.model.references import SecretRef
from kubewright.model.resource import Resource, describe
from kubewright.model.selector import Labels, Selector
from kubewright.runtime import adoption, children, edits, reads, removal
from kubewright.runtime.apply import AppliedChild
from kubewright.runtime.declarations import Where
from kubewright.runtime.measures import Gauge
from kubewright.runtime.outcome import READY, outcome_of
from kubewright.runtime.providers import Provider
from kubewright.runtime.report import Report
from kubewright.runtime.verdicts import Failed, Wait, checked_reason, seconds
from kubewright.runtime.work import Work

if TYPE_CHECKING:
    from kubewright.client.streams import Completed

P = ParamSpec("P")
R = TypeVar("R", bound=Resource)
T = TypeVar("T")

log = logging.getLogger("kubewright.reconcile")


class _NotingFailure:
    """Records a failed call, after which the author may have skipped children that are wanted.

    A kind that is not installed is no failure, and nor is `unless`: both are ordinary answers.
    """

    __slots__ = ("_unless", "_work")

    def __init__(self, work: Work, unless: type[Error] = NotServed) -> None:
        self._work = work
        self._unless = unless

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and not isinstance(error, NotServed | self._unless):
            self._work.failure = self._work.failure or error


class BaseContext:
    """The calls that do no I/O, and so are the same in `async def` and plain `def` functions."""

    def __init__(self, work: Work, report: Report | None) -> None:
        self._work, self._report = work, report

    def require(
        self, ok: object, reason: str, message: str = "", poll: timedelta | None = None
    ) -> None:
        """Unless `ok`, end the pass with `Ready=False` and wait. That is no error."""
        if not ok:
            raise Wait(reason, message, poll)

    def condition(self, type: str, ok: bool | None, reason: str, message: str = "") -> None:
        """Set a condition beside Ready. `None` is Unknown."""
        self._check_type(type)
        self._status("condition").condition(type, ok, checked_reason(reason), message)

    @contextlib.contextmanager
    def stage(self, type: str) -> Iterator[None]:
        """`with ctx.stage("DNS"):` keeps that condition for a part of the work.

        Whatever would end the pass ends only the block. The pass then ends as the gravest did.
        """
        self._check_type(type)
        self._work.open_stages += 1
        try:
            yield
        except Exception as error:
            if (outcome := outcome_of(error)).state == "stale":
                raise
            self._work.unfinished.append(error)
            self.condition(type, False, outcome.reason, outcome.message)
        else:
            self.condition(type, True, READY.reason)
        finally:
            self._work.open_stages -= 1

    def requeue(self, after: timedelta) -> None:
        """Have another pass no later than this, whatever the verdict of this one."""
        delay, work = max(seconds(after, "ctx.requeue"), 0), self._work
        work.requeue = delay if work.requeue is None else min(delay, work.requeue)

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Record an Event on the object. It is best effort, and repeats are grouped."""
        runtime, type = self._work.runtime, "Warning" if warning else "Normal"
        emit = runtime.events.emit
        runtime.loop.call_soon_threadsafe(emit, self._work, type, checked_reason(reason), message)

    def measure(self, gauge: Gauge, value: float | Mapping[str, float]) -> None:
        """Export a figure about the object, until it is measured again or the object goes."""
        if isinstance(value, Mapping) != bool(gauge.by):
            raise DefinitionError(f"{gauge.name} takes {'a mapping' if gauge.by else 'a number'}")
        values = value if isinstance(value, Mapping) else {"": value}
        samples = {_label_value(gauge, label): float(number) for label, number in values.items()}
        memory = self._work.memory
        memory.measures = (memory.measures or {}) | {gauge: samples}

    def _check_type(self, type: str) -> None:
        if type in ("Ready", "Stalled"):
            raise DefinitionError(f"the runtime keeps {type}; use ctx.require or kw.Failed")

    def _status(self, call: str) -> Report:
        if self._report is None:
            raise DefinitionError(
                f"ctx.{call} needs a status of ours, and {self._work.reconciler.api.kind} is "
                "someone else's kind; use ctx.event"
            )
        return self._report


class Context(BaseContext):
    """What an `async def` reconciler or finalizer works through. It lasts for one pass."""

    async def apply(
        self,
        obj: R,
        *,
        retain: bool = False,
        hold: bool = False,
        adopt: bool = False,
        initial: Sequence[str] = (),
        recreate: Propagation | None = None,
    ) -> R:
        """Make a child be as described, and return it as it is. It writes only when needed.

        Args:
            retain: It outlives its parent, and `prune` spares it.
            hold: Even if it is deleted, it stays until the parent's finalizer has run.
            adopt: Take over an object of this name that belongs to nobody.
            initial: Paths, such as `"spec.replicas"`, that are set on creation and then left alone.
            recreate: If an immutable field must change, delete the child in this way first.
        """
        with _NotingFailure(self._work):
            child = AppliedChild(self._work, obj, retain, hold, initial)
            return await child.apply(adopt, recreate)

    async def ensure(
        self, obj: R, *, retain: bool = False, hold: bool = False, adopt: bool = False
    ) -> R:
        """Create a child only if it is absent, and return it as it is: a password made once."""
        with _NotingFailure(self._work):
            return await children.Child(self._work, obj, "ensure", retain, hold).ensure(adopt)

    async def create(self, obj: R, *, retain: bool = False) -> R:
        """Create a child, such as one with `generate_name`."""
        with _NotingFailure(self._work, unless=AlreadyExists):
            return await children.Child(self._work, obj, "create", retain).create()

    async def delete(self, obj: Resource, *, propagation: Propagation = "Background") -> None:
        """Delete this very object, and never a later one of its name. It need not exist."""
        with _NotingFailure(self._work):
            await removal.delete(self._work, obj, propagation)

    async def prune(self, *kinds: type[Resource]) -> None:
        """Delete the children, of these kinds or of all, that this pass has not asked for.

        After any call on `ctx` has failed, it deletes nothing, and the reconcile is retried.
        """
        if not kinds:  # a stage that ended early has not asked for all of its children
            self._work.check_stages()
        await removal.prune(self._work, kinds)

    async def patch(self, obj: R, edit: Callable[[R], object], *, subresource: str = "") -> R:
        """Change an object without owning it. `edit` gets its latest state, perhaps repeatedly."""
        with _NotingFailure(self._work, unless=NotFound):
            return await edits.patch(self._work, obj, edit, subresource)

    async def get(
        self, kind: type[R], name: str, *, namespace: str | None = None, fresh: bool = False
    ) -> R | None:
        """An object, or `None`. `fresh` asks the server, as a gate before a destructive step."""
        with _NotingFailure(self._work):
            return await reads.get(self._work, kind, name, namespace, fresh)

    async def need(
        self, kind: type[R], name: str, *, namespace: str | None = None, fresh: bool = False
    ) -> R:
        """An object; while there is none, the parent waits with the reason `Missing<Kind>`."""
        if (obj := await self.get(kind, name, namespace=namespace, fresh=fresh)) is None:
            cache = self._work.runtime.cache(kind)
            what = describe(cache.api.kind, *self._work.key_for(cache, namespace, name))
            raise Wait(f"Missing{cache.api.kind}", f"{what} does not exist")
        return obj

    async def secret(self, ref: SecretRef, *, namespace: str | None = None) -> str:
        """The text under a key of a Secret, without a final newline. The parent waits for it."""
        from kubewright.k8s.core.v1 import Secret

        found = await self.need(Secret, ref.name, namespace=namespace)
        what = describe(found.kind, found.metadata.namespace, ref.name)
        self.require(found.data.get(ref.key), "MissingKey", f"{what} has no value for {ref.key}")
        try:
            return found.data[ref.key].decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise Failed("InvalidSecret", f"{ref.key} in {what} is not UTF-8 text") from None

    async def list(
        self,
        kind: type[R],
        *,
        namespace: str | None = None,
        labels: Labels | None = None,
        where: Where[R] | None = None,
        owned: bool = False,
        fresh: bool = False,
        on_error: OnError | None = None,
    ) -> builtins.list[R]:
        """All the objects that match, in order of name.

        Args:
            namespace: The parent's by default; or `kw.ALL_NAMESPACES`.
            where: A key of a `kw.Index`.
            owned: Only this parent's children, in any namespace.
            on_error: Is given each object that does not decode. Without it, the call raises.
        """
        work = self._work
        selector = Selector.of(labels)
        with _NotingFailure(work):
            if owned and work.reconciler.is_owned(kind):
                await adoption.adopt_generated(work, work.runtime.cache(kind))
            return await reads.list_(work, kind, namespace, selector, where, owned, fresh, on_error)

    async def checkpoint(self) -> None:
        """Store the status now, before a step that cannot be undone.

        If the object has changed since this pass read it, the pass ends here and starts again. Its
        edits are then saved like any other pass's, as if it had stopped just after this call.
        """
        self._work.check_open()
        with _NotingFailure(self._work):
            await self._status("checkpoint").save(checkpoint=True)

    async def use(self, provider: Provider[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """The provider's client for these arguments, shared with other passes."""
        work = self._work
        work.check_open()
        return await work.runtime.providers.use((work.controller, work.key), provider, args, kwargs)

    @contextlib.asynccontextmanager
    async def connect(self, pod: Resource, port: int) -> AsyncIterator[tuple[str, int]]:
        """`async with ctx.connect(pod, 80) as (host, port):` reaches a pod from anywhere.

        Inside the cluster it is the pod's own address; outside, a tunnel through the API server.
        """
        self._allowed("connect", pod, "portforward")
        client = self._work.runtime.client
        if not (address := pod.to_dict().get("status", {}).get("podIP")):
            raise Wait("PodNotRunning", f"Pod {pod.metadata.name} has no address yet")
        if client._config.in_cluster:
            yield address, port
        else:
            async with client.port_forward(pod, port) as forwarded:
                yield forwarded

    async def exec(
        self,
        pod: Resource,
        command: Sequence[str],
        *,
        container: str = "",
        stdin: bytes | None = None,
    ) -> "Completed":
        """Run a command in a container, with no shell, and wait for it to end."""
        self._allowed("exec", pod, "exec")
        return await self._work.runtime.client.exec(pod, command, container=container, stdin=stdin)

    async def evict(self, pod: Resource) -> None:
        """Delete a pod within its disruption budget; while that has no room, the parent waits."""
        self._allowed("evict", pod, "eviction")
        with _NotingFailure(self._work):
            await removal.evict(self._work, pod)

    def _allowed(self, call: str, pod: Resource, subresource: str) -> None:
        self._work.check_open()
        if not self._work.reconciler.allows(type(pod), "create", subresource):
            mend = f'may=[kw.Access(Pod, "create", subresource="{subresource}")]'
            raise self._work.reconciler.undeclared(call, type(pod), mend)


def _label_value(gauge: Gauge, label: object) -> str:
    """Return a label's value as valid UTF-8 text, without which no metric could be scraped."""
    text = str(label).encode(errors="backslashreplace").decode()
    if text != str(label):
        log.warning("A label of %s is not valid text, and is exported as %s", gauge.name, text)
    return text
