"""An operator inside a test: on a real API server, under the RBAC that it would ship with."""

import asyncio
import contextlib
import inspect
import itertools
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, overload

from kubewright.client import default_login
from kubewright.client.client import Client, rest_of
from kubewright.client.deadlines import Deadlines
from kubewright.client.default_login import Login
from kubewright.client.errors import NotServed
from kubewright.client.rest.endpoint import Endpoint, metadata_only
from kubewright.client.wire import metadata_of, version_of
from kubewright.manifests import cluster as manifests
from kubewright.manifests import rbac, webhooks
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Json, Options
from kubewright.model import yaml
from kubewright.model.errors import Error
from kubewright.model.readiness import is_ready
from kubewright.model.resource import Resource
from kubewright.model.selector import Labels
from kubewright.runtime.cache.informer import Informer
from kubewright.runtime.manager.manager import Manager
from kubewright.runtime.operator import Operator
from kubewright.runtime.webhooks.registration import callers
from kubewright.runtime.webhooks.server import WebhookServer
from kubewright.testing.cluster import LocalCluster
from kubewright.testing.relay import Relay
from kubewright.testing.stand_in import StandIn, provider_opener
from kubewright.testing.workspace import free_ports

R = TypeVar("R", bound=Resource)
T = TypeVar("T")

QUICK = Deadlines(watch_backoff=0.05, watch_backoff_max=0.5, shutdown=2)


@overload
async def eventually(check: Callable[[], Awaitable[T]], timeout: float = 60) -> T: ...
@overload
async def eventually(check: Callable[[], T], timeout: float = 60) -> T: ...
async def eventually(check: Callable[[], Any], timeout: float = 60) -> Any:
    """Call `check` until it returns something true, and return that. It may be async or assert."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while True:
        try:
            result = check()
            result = await result if inspect.isawaitable(result) else result
            assert result, f"still {result!r} after {timeout:g} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(pause := min(1.5 * pause, 0.25))


async def install(cluster: LocalCluster, objects: Sequence[Json]) -> None:
    """Apply CRDs and roles, and return once they are in effect."""
    async with Client(cluster.kubeconfig) as client:
        applied = await manifests.apply(client, objects)
        for role, binding in itertools.pairwise(objects):
            if binding["kind"].endswith("RoleBinding"):
                await _await_granted(client, role, binding["subjects"][0])
    definitions = [obj.metadata.uid for obj in applied if obj.kind == "CustomResourceDefinition"]
    await asyncio.to_thread(cluster.announce_kinds, definitions)


async def _await_granted(client: Client, role: Json, account: Json) -> None:
    for rule in role["rules"][0], role["rules"][-1]:
        resource, _, subresource = rule["resources"][0].partition("/")
        action = {"group": rule["apiGroups"][0], "resource": resource, "subresource": subresource}
        action |= {"verb": rule["verbs"][-1], "name": rule.get("resourceNames", [""])[0]}
        action["namespace"] = role["metadata"].get("namespace", "")
        user = f"system:serviceaccount:{account['namespace']}:{account['name']}"
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}
        question = await manifests.resolve(
            client, {**review, "spec": {"user": user, "resourceAttributes": action}}
        )
        while not (await client.create(question)).to_dict()["status"]["allowed"]:
            await asyncio.sleep(0.02)


class Running:
    """What `running` yields."""

    def __init__(self, runtime: Manager, admin: Client, user: str) -> None:
        self._runtime = runtime
        self.client = admin
        """The administrator's client, in the first of the operator's namespaces."""
        self.user = user
        """Who the operator is, in the audit log."""

    @property
    def passes(self) -> int:
        """How many have ended so far."""
        return sum(sum(controller.durations.counts) for controller in self._runtime.controllers)

    def problems(self) -> list[str]:
        """What /readyz would say."""
        return self._runtime.problems()

    async def apply(self, path: str | os.PathLike[str]) -> list[Resource]:
        """Apply the objects in a YAML file, or in each file of a folder."""
        objects = [data for file in yaml.files_in(Path(path)) for data in yaml.load_objects(file)]
        return await manifests.apply(self.client, objects)

    async def ready(self, obj: R, timeout: float = 60) -> R:
        """Wait until `kw.is_ready` is true of an object, and return it as it then is."""

        async def check() -> R:
            name, namespace = obj.metadata.name, obj.metadata.namespace
            live: R | None = await self.client.get(obj.__declared__, name, namespace=namespace)
            assert live is not None, f"{obj.kind} {name} does not exist"
            assert is_ready(live), f"{obj.kind} {name} is not ready: {live.to_dict().get('status')}"
            return live

        return await eventually(check, timeout)

    async def settle(self, timeout: float = 60) -> None:
        """Wait until the operator has seen all that is stored, and has nothing left to do about it.

        An operator that waits or polls has settled. One that keeps retrying has not, until its
        backoff has grown past half a second.
        """
        deadline = time.monotonic() + timeout
        while True:
            passes = self.passes
            if self._idle() and await self._caught_up() and self._idle() and passes == self.passes:
                await self._runtime.recorder.flush()
                return
            if time.monotonic() > deadline:
                cause = "; ".join(self.problems()) or f"it is still busy after {passes} passes"
                raise Error(f"{self._runtime.name} did not settle in {timeout:g} s: {cause}")
            await asyncio.sleep(0.01)

    def _idle(self) -> bool:
        return all(c.idle and not c.queue.retries_within(0.5) for c in self._runtime.controllers)

    async def _caught_up(self) -> bool:
        stores = self._runtime.caches.informers()
        return all(await asyncio.gather(*map(self._is_current, stores)))

    async def _is_current(self, store: Informer) -> bool:
        endpoint = Endpoint(rest_of(self.client).transport, store.endpoint.api)
        query = {"labelSelector": str(store.selector)}
        try:
            pages = endpoint.pages(store.namespace, query, metadata_only("List"))
            heads = [metadata_of(raw) async for _, items in pages for raw in items]
        except NotServed:
            return not len(store)
        stored = {(head.uid, version_of(head.resource_version)) for head in heads}
        return store.watching and stored == {
            (entry.uid, entry.version) for entry in store.entries()
        }


@contextlib.asynccontextmanager
async def running(
    operator: Operator,
    cluster: LocalCluster,
    *namespaces: str,
    relay: Relay | None = None,
    stand_ins: Sequence[StandIn | type[StandIn]] | None = None,
    selector: Labels | None = None,
    deadlines: Deadlines = QUICK,
    install_crds: bool = True,
    install_roles: bool = True,
) -> AsyncIterator[Running]:
    """Install an operator, and run it in these namespaces, or in all, until the block ends.

    `stand_ins` are by default those in `samples/stand_ins.py`. A provider with none is real.
    In the block, `kw.Client()` and kubectl reach this cluster by default, as the operator's user.
    """
    home = namespaces[0] if namespaces else "default"
    port = free_ports(1)[0]
    url = f"https://127.0.0.1:{port}"
    options = Options(name=operator.name, namespace=home, watch=namespaces, webhook_url=url)
    objects = crds(operator, options) if install_crds else []
    await install(cluster, [*objects, *(rbac.roles(operator, options) if install_roles else ())])
    user = f"system:serviceaccount:{home}:{operator.name}"
    kubeconfig = (relay or cluster).kubeconfig_for(user, namespace=home)
    async with (
        Client(cluster.kubeconfig_for("admin", ["system:masters"], namespace=home)) as admin,
        Client(kubeconfig, field_manager=operator.name, deadlines=deadlines) as client,
        contextlib.AsyncExitStack() as stack,
    ):
        stack.enter_context(default_login.only(kubeconfig))
        await stack.enter_async_context(serving_webhooks(operator, options, admin, client, port))
        with default_login.for_tasks(Login([kubeconfig])):
            runtime = Manager(
                operator,
                client,
                namespaces=namespaces,
                selector=selector,
                open_provider=provider_opener(operator, stand_ins),
            )
            await stack.enter_async_context(runtime)
        yield Running(runtime, admin, user)


@contextlib.asynccontextmanager
async def serving_webhooks(
    operator: Operator, options: Options, admin: Client, client: Client, port: int
) -> AsyncIterator[None]:
    """Serve the operator's webhooks, and stop the API server from calling them afterwards."""
    if not callers(operator):
        yield
        return
    objects = [*webhooks.serving(operator, options), *webhooks.configurations(operator, options)]
    applied = await manifests.apply(admin, objects)
    try:
        async with contextlib.AsyncExitStack() as stack:
            server = WebhookServer(operator, client, None)
            with default_login.for_tasks(Login(rest_of(client).config.files)):
                await stack.enter_async_context(server.serving(("127.0.0.1", port)))
            await asyncio.sleep(0.5)  # the API server gives no sign of having taken them up
            yield
    finally:
        for obj in applied:
            await admin.delete(obj)
