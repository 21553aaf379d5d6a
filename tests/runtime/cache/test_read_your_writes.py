"""Promise 3: a pass never sees state older than the operator's own last write."""

from datetime import timedelta

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.testing import eventually
from support.kinds import Gadget, Widget
from support.world import config_map

GENERATED = ConfigMap(metadata=kw.ObjectMeta(generate_name="child-"))


def making_one_child(op, counts):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        if not await ctx.list(ConfigMap, owned=True):
            await ctx.create(GENERATED)
        counts.append(widget.status.count)
        if widget.status.count < 5:
            widget.status.count += 1
            ctx.requeue(timedelta(0))


async def test_a_slow_watch_causes_no_duplicate_and_no_repeated_step(world, op, relay):
    making_one_child(op, counts := [])
    await world.widget()
    with relay.delay(1.5, method="WATCH", url="resourceVersion="):
        async with world.run(op, relay=relay) as running:
            await eventually(lambda: 5 in counts)
            await running.settle()
    assert counts[:6] == [0, 1, 2, 3, 4, 5]
    assert len(await world.names(ConfigMap)) == 1


async def test_a_create_whose_reply_is_lost_is_not_repeated(world, op, relay):
    making_one_child(op, counts := [])
    await world.widget()
    relay.hold(method="WATCH", url="resourceVersion=")
    lost = relay.lose_reply(method="POST", url="configmaps", times=1)
    async with world.run(op, relay=relay):
        await eventually(lambda: 5 in counts)
    assert lost.hits == 1
    assert len(await world.names(ConfigMap)) == 1


async def test_a_deleted_child_stays_deleted_when_its_old_events_arrive(world, op, relay):
    seen = []

    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        if not seen:
            await ctx.apply(config_map("c", step="1"))
            await ctx.delete(await ctx.apply(config_map("c", step="2")))
        seen.append([await ctx.get(ConfigMap, "c"), *await ctx.list(ConfigMap, owned=True)])
        ctx.requeue(timedelta(milliseconds=2))

    await world.widget()
    with relay.delay(0.5, method="WATCH", url="resourceVersion="), relay.fragment(200):
        async with world.run(op, relay=relay) as running:
            stores = [s for c in running._manager.caches for s in c.informers(world.namespace)]
            await eventually(lambda: seen)
            await eventually(lambda: not any(store._tombstones for store in stores))
    assert all(found == [None] for found in seen)


async def test_one_reconcilers_write_is_seen_by_another_at_once(world, op, relay):

    @op.reconciler(Widget, owns=[ConfigMap])
    async def writer(widget, ctx):
        await ctx.apply(config_map("c", text=widget.spec.text))

    @op.reconciler(Gadget, reads=[ConfigMap])
    async def reader(gadget, ctx):
        gadget.status.seen = (await ctx.need(ConfigMap, "c")).data["text"]

    gadget = await world.widget(kind=Gadget)
    async with world.run(op, relay=relay) as running:
        await running.settle()
        assert relay.stall(method="WATCH", url="configmaps").hits == 2
        await world.widget(text="written")
        await world.shows(gadget, seen="written")


async def test_fresh_reads_past_a_stalled_watch(world, op, relay):
    @op.reconciler(Widget, reads=[kw.Watch(ConfigMap, metadata_only=False)])
    async def reconcile(widget, ctx):
        cached = await ctx.need(ConfigMap, "c")
        fresh = await ctx.need(ConfigMap, "c", fresh=True)
        listed = await ctx.list(ConfigMap, labels="new", fresh=True)
        seen.append((cached.data["a"], fresh.data["a"], len(listed)))

    seen, child = [], await world.client.create(config_map("c", a="old"))
    async with world.run(op, relay=relay) as running:
        await running.settle()
        relay.stall(method="WATCH", url="configmaps")
        await world.client.patch(child, {"data": {"a": "new"}, "metadata": {"labels": {"new": ""}}})
        await world.widget()
        await eventually(lambda: seen)
    assert seen[0] == ("old", "new", 1)
