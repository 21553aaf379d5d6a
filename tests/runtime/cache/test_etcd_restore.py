"""After etcd goes back to a snapshot, the operator lists again and follows the restored state."""

import asyncio
import contextlib

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap, PersistentVolumeClaim
from kubewright.testing import LocalCluster, Relay, eventually
from kubewright.testing.runner import install
from support.backups import keeping_data, lost
from support.kinds import Widget
from support.world import crd_of, quick, world_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(controllers=False, node=False) as cluster:
        asyncio.run(install(cluster, [crd_of(Widget)]))
        yield cluster


@pytest.fixture
async def world(cluster):
    async for world in world_in(cluster):
        yield world


async def other_writes(world, count):
    for _ in range(count):
        await world.client.create(ConfigMap(metadata=kw.ObjectMeta(generate_name="other-")))


async def lose_the_future(world, running, widget):
    """Take a snapshot, then have `archive` pruned. Returns the snapshot and that PVC."""
    archive = await world.client.get(PersistentVolumeClaim, "archive")
    snapshot = world.cluster.snapshot_etcd()
    await other_writes(world, 30)
    await world.reaches(await world.edit(widget, items=["data"]))
    await world.client.patch(archive, {"metadata": {"finalizers": None}})  # No pod uses it.
    await running.settle()
    return snapshot, archive


@pytest.mark.parametrize("link", ["direct", "down", "silent"])
async def test_what_happened_after_the_snapshot_is_forgotten(world, op, link):
    """Behind a link that is down or silent, the resourceVersions pass the old ones unseen."""
    keeping_data(op)
    with Relay(world.cluster) as relay:
        async with world.run(op, relay=relay, deadlines=quick(watch_silence=20)) as running:
            await world.reaches(widget := await world.widget(items=["data", "archive"]))
            snapshot, archive = await lose_the_future(world, running, widget)
            with contextlib.ExitStack() as faults:
                if link == "down":
                    faults.enter_context(relay.refuse())
                elif link == "silent":
                    faults.enter_context(relay.stall(method="WATCH"))
                await asyncio.to_thread(world.cluster.restore_etcd, snapshot)
                new = await world.widget("new")
                await other_writes(world, 60)
            await world.reaches(new)
            await world.client.patch(archive, {"metadata": {"labels": {"seen": "again"}}})
            await running.settle()
    assert await lost(world.client, archive) == []


async def test_a_reply_from_the_past_brings_a_new_list_while_the_watches_are_silent(world, op):
    reconcile = keeping_data(op)
    with Relay(world.cluster) as relay:
        async with world.run(op, relay=relay, deadlines=quick(watch_silence=600)) as running:
            await world.reaches(widget := await world.widget(items=["data", "archive"]))
            snapshot, archive = await lose_the_future(world, running, widget)
            await world.reaches(await world.edit(widget, items=["data", "later"]))
            with relay.hold(method="PATCH", url="widgets/w/status") as held:
                await world.edit(widget, text="lost")
                await eventually(lambda: held.hits)
                relay.stall(method="WATCH")
                await asyncio.to_thread(world.cluster.restore_etcd, snapshot)
                new = await world.widget("new")
            reconcile.wake("w", world.namespace)
            await world.reaches(new)
            await running.settle()
    assert await lost(world.client, archive) == []
