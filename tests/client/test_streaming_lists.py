"""Streaming lists from a real watch cache: the local cluster's, and Kubernetes 1.37's."""

import asyncio
import contextlib

import pytest

import kubewright as kw
from kubewright.client.client import rest_client_of
from kubewright.client.http import compression
from kubewright.manifests.cluster import apply
from kubewright.runtime.manager.manager import Manager
from kubewright.testing import eventually
from support.kinds import Widget
from support.systems.proxy import tunnel_to
from support.systems.recent_server import RecentEtcdCluster, start_recent_server
from support.world import World, crd_of, edited, quick, unique

pytestmark = pytest.mark.slow

COUNT = 320
NEVER_SILENT = quick(watch_silence=3600)
"""A watch that has gone deaf is not rescued by its deadline before the test fails."""


@pytest.fixture(scope="module")
def recent_etcd_cluster():
    flags = ["--feature-gates=WatchList=true"]
    with RecentEtcdCluster(controllers=False, node=False, apiserver_flags=flags) as cluster:
        yield cluster


@pytest.fixture(scope="module", params=["local", pytest.param("1.37", marks=pytest.mark.long)])
def server(request, recent_etcd_cluster):
    if request.param == "local":
        return recent_etcd_cluster.server
    return start_recent_server(recent_etcd_cluster)


@pytest.fixture
async def filled(recent_etcd_cluster, server):
    """A namespace with many Widgets on that server."""
    cluster = recent_etcd_cluster
    namespace = unique()
    cluster.kubectl("create", "namespace", namespace)
    login = cluster.kubeconfig_for("admin", ["system:masters"], server=server, namespace=namespace)
    async with kw.Client(login) as client:
        await apply(client, [crd_of(Widget)])
        world = World(cluster, client)
        world.kubeconfig = login
        await asyncio.gather(*(client.create(widget(f"w{n}")) for n in range(COUNT)))
        yield world


def widget(name):
    return kw.from_dict({"metadata": {"name": name}, "spec": {}}, Widget)


def record_queries(client):
    """Return a list that gets the target of each request that the client makes from now on."""
    http = rest_client_of(client).transport._sender
    send = http.send
    targets = []

    def recording(method, target, *more, **options):
        targets.append(target)
        return send(method, target, *more, **options)

    http.send = recording
    return targets


@pytest.mark.parametrize("proxied", [False, True], ids=["direct", "proxied"])
async def test_changes_follow_the_initial_objects_on_one_stream(
    filled, server, proxied, monkeypatch
):
    compressed = []
    wrap = compression.decompressing
    monkeypatch.setattr(compression, "decompressing", lambda r: compressed.append(r) or wrap(r))
    async with contextlib.AsyncExitStack() as stack:
        if proxied:
            proxy = await stack.enter_async_context(tunnel_to(server))
            edited(filled.kubeconfig, cluster={"proxy-url": proxy})
        client = kw.Client(filled.kubeconfig, deadlines=NEVER_SILENT)
        await stack.enter_async_context(client)
        targets = record_queries(client)
        events = await stack.enter_async_context(contextlib.aclosing(client.watch(Widget)))
        async with asyncio.timeout(30):
            listed = {(await anext(events)).object.metadata.name for _ in range(COUNT)}
            for name in ("later", "last"):
                await filled.client.create(widget(name))
                assert (await anext(events)).object.metadata.name == name
    assert len(listed) == COUNT
    assert all("sendInitialEvents=true" in target for target in targets)
    assert compressed or server == filled.cluster.server, "1.37 no longer compresses the stream"


async def test_an_operator_reconciles_the_initial_objects_and_a_later_one(filled, op):
    @op.reconciler(Widget)
    async def reconcile(obj, ctx):
        pass

    async def all_ready():
        return all(map(kw.is_ready, await filled.client.list(Widget)))

    async with kw.Client(filled.kubeconfig, deadlines=NEVER_SILENT) as client:
        targets = record_queries(client)
        async with Manager(op, client, namespaces=[filled.namespace]) as runtime:
            await eventually(all_ready)
            await filled.client.create(widget("later"))
            await eventually(all_ready, 30)
            assert runtime.problems() == []
    assert not [target for target in targets if "limit=" in target]
