import asyncio

from kubewright.k8s.core.v1 import Namespace
from kubewright.k8s.events.v1 import Event
from kubewright.runtime.reconcile import recorder
from kubewright.testing import eventually
from support.kinds import Widget


async def test_repeats_form_a_series_and_a_flood_is_bounded(world, op):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        for n in range(100):
            ctx.event("Same", "é" * 2000)
            ctx.event(f"Different{n}", "")

    async with world.run(op) as running:
        await world.widget("a" * 253)
        await running.settle()
    posted = {event["reason"]: event for event in await world.events()}
    assert len(posted) == recorder.BURST
    assert (posted["Same"]["series"]["count"], posted["Same"]["note"]) == (2, "é" * 512)


async def test_a_cluster_scoped_object_gets_its_event_in_default(world, op):
    @op.reconciler(Namespace, labels={"kubernetes.io/metadata.name": world.namespace})
    async def reconcile(namespace, ctx):
        ctx.event("Noticed", world.namespace)

    async with world.run(op) as running:
        await running.settle()
    assert world.namespace in [event["note"] for event in await world.events("default")]


async def test_reconciling_events_makes_no_more_of_them(world, op):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        ctx.event("First", "")

    @op.reconciler(Event)
    async def echo(event, ctx):
        ctx.event("Echo", "")
        raise RuntimeError("and an error's Event too") if not running.passes > 3 else None

    async with world.run(op) as running:
        await world.widget()
        await eventually(lambda: running.passes > 3)
        await running.settle()
    assert [event["reason"] for event in await world.events()] == ["First"]


async def test_events_that_are_refused_or_hang_never_hold_up_a_reconcile(world, op, relay):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        ctx.event("Seen", "")

    relay.answer(403, url="events", times=1)
    async with world.run(op, relay=relay):
        await world.reaches(await world.widget("refused"))
        relay.hold(url="events")
        for widget in await asyncio.gather(*(world.widget(f"w{n}") for n in range(20))):
            await world.reaches(widget)
    assert await world.events() == []
