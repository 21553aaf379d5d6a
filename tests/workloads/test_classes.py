"""Binding to a class, while the class is being deleted."""

import asyncio

import pytest

import kubewright as kw
from kubewright import workloads
from kubewright.testing import eventually
from support.kinds import Fleet, Widget
from support.world import meta, unique


@pytest.mark.parametrize("change", ["none", "deleted", "being deleted", "replaced"])
async def test_a_parent_binds_only_to_a_class_that_the_server_still_has(world, op, relay, change):
    bound = []
    has_read = asyncio.Event()
    go = asyncio.Event()

    @op.reconciler(Widget, reads=[Fleet])
    async def reconcile(widget, ctx):
        its_class = await ctx.need(Fleet, widget.spec.ref)
        has_read.set()
        await go.wait()

        def record(name):
            widget.status.seen = name

        await workloads.bind_to_class(ctx, its_class, widget.status.seen, record)
        bound.append(its_class.metadata.uid)

    finalizers = ["example.com/wait"] if change == "being deleted" else []
    its_class = await world.client.create(Fleet(metadata=meta(unique(), finalizers=finalizers)))
    name = its_class.metadata.name
    widget = await world.widget(ref=name)
    async with world.run(op, relay=relay):
        await has_read.wait()
        await eventually(lambda: relay.stall(method="WATCH", url="fleets").hits)
        relay.hold(method="WATCH", url="fleets")
        if change != "none":
            await world.client.delete(its_class)
        if change == "replaced":
            await world.client.create(Fleet(metadata=meta(name)))
        go.set()
        if change in ("none", "replaced"):
            await world.reaches(widget)
            live = await world.client.get(Fleet, name)
            assert set(bound) == {live.metadata.uid}
            await world.client.delete(live)
        else:
            await world.reaches(widget, "MissingFleet")
            assert not bound
            assert not (await world.status(widget)).get("seen")
    if change == "being deleted":
        await world.client.patch(its_class, {"metadata": {"finalizers": None}})


async def test_a_bound_parent_stays_bound_while_its_class_is_being_deleted(world, op):
    @op.reconciler(Widget, reads=[Fleet])
    async def reconcile(widget, ctx):
        def record(name):
            widget.status.seen = name

        its_class = await ctx.need(Fleet, widget.spec.ref)
        await workloads.bind_to_class(ctx, its_class, widget.status.seen, record)
        widget.status.count = int(its_class.metadata.deletion_timestamp is not None)

    metadata = meta(unique(), finalizers=["example.com/wait"])
    its_class = await world.client.create(Fleet(metadata=metadata))
    async with world.run(op):
        await world.reaches(widget := await world.widget(ref=metadata.name))
        await world.client.delete(its_class)
        await world.shows(widget, seen=metadata.name, count=1)
    await world.client.patch(its_class, {"metadata": {"finalizers": None}})


def test_the_default_class_is_the_only_candidate():
    one, other = Fleet(metadata=meta("a")), Fleet(metadata=meta("b"))
    assert workloads.the_default(Fleet, [one]) is one
    with pytest.raises(kw.Wait, match="no Fleet is the default"):
        workloads.the_default(Fleet, [])
    with pytest.raises(kw.Failed, match="a and b are each the default"):
        workloads.the_default(Fleet, [one, other])
