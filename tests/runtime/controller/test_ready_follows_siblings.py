"""With several reconcilers, `Ready` misses no change, and the reconcilers come to rest."""

import asyncio
import itertools
from datetime import timedelta

import pytest

import kubewright as kw
from kubewright.testing import eventually
from support.kinds import Widget
from support.world import quick


async def conditions_of(world, widget):
    status = await world.status(widget)
    return {item["type"]: item["status"] for item in status.get("conditions", [])}


async def dns_is_stored(world, widget):
    async def check():
        return "DNS" in await conditions_of(world, widget)

    await eventually(check)


def with_slow_dns(op):
    """Return the event without which the named reconciler does not finish."""
    proceed = asyncio.Event()

    @op.reconciler(Widget, changes=lambda widget: None)
    async def main(widget, ctx):
        pass

    @op.reconciler(Widget, name="DNS", changes=lambda widget: None)
    async def dns(widget, ctx):
        await proceed.wait()

    return proceed


async def test_ready_follows_a_condition_written_while_the_main_reconciler_writes(world, op, relay):
    proceed = with_slow_dns(op)
    async with world.run(op, relay=relay):
        with relay.hold(method="PATCH", url="/status", times=1) as main_write:
            widget = await world.widget()
            await eventually(lambda: main_write.hits)
            with relay.delay(2, method="PATCH"):  # The watch reports the write before its reply.
                proceed.set()
                await dns_is_stored(world, widget)
        await world.reaches(widget)


async def test_ready_follows_a_condition_whose_write_lost_its_reply(world, op, relay):
    proceed = with_slow_dns(op)
    async with world.run(op, relay=relay):
        widget = await world.widget()
        await world.reaches(widget, "Reconciling")
        with relay.lose_reply(method="PATCH", url="/status"):
            proceed.set()
            await dns_is_stored(world, widget)
        await world.reaches(widget)


@pytest.mark.parametrize("removed", ["DNS", "Ready"])
async def test_a_removed_condition_comes_back_despite_filters(world, op, removed):
    with_slow_dns(op).set()
    async with world.run(op) as run:
        widget = await world.widget()
        await world.reaches(widget)
        await run.settle()
        rest = [c for c in (await world.status(widget))["conditions"] if c["type"] != removed]
        await world.client.patch(widget, {"status": {"conditions": rest}}, subresource="status")
        await run.settle()
        assert await conditions_of(world, widget) == {"DNS": "True", "Ready": "True"}


async def test_ready_follows_an_annotation_that_selects_the_object_despite_filters(world, op):
    def wants_dns(widget):
        return "dns" in widget.metadata.annotations

    @op.reconciler(Widget, changes=lambda widget: None)
    async def main(widget, ctx):
        pass

    @op.reconciler(Widget, name="DNS", when=wants_dns, changes=lambda widget: None)
    async def dns(widget, ctx):
        raise kw.Failed("BadZone", "no such zone")

    async with world.run(op) as run:
        widget = await world.widget()
        await world.reaches(widget)
        for value, reason in [("yes", "BadZone"), (None, "Reconciled")]:
            await run.settle()
            await world.client.patch(widget, {"metadata": {"annotations": {"dns": value}}})
            await world.reaches(widget, reason)


async def test_ready_does_not_wait_for_a_reconciler_that_the_main_one_deselects(world, op):
    @op.reconciler(Widget)
    async def main(widget, ctx):
        widget.status.seen = "needs no DNS"

    @op.reconciler(Widget, name="DNS", when=lambda widget: not widget.status.seen)
    async def dns(widget, ctx):
        await asyncio.Event().wait()

    async with world.run(op):
        await world.reaches(await world.widget())


async def test_a_siblings_broken_predicate_leaves_the_main_reconciler_its_backoff(world, op):
    @op.reconciler(Widget)
    async def main(widget, ctx):
        widget.status.count += 1

    op.reconciler(Widget, name="DNS", when=lambda widget: 1 / 0)(lambda widget, ctx: None)
    async with world.run(op, deadlines=quick(retry=600, retry_max=600)) as run:
        widget = await world.widget()
        await run.settle()
        assert (await world.status(widget))["count"] == 1
        assert await conditions_of(world, widget) == {"Ready": "False"}


async def test_a_predicate_that_reads_ready_comes_to_rest(world, op):
    def is_ready(widget):
        ready = widget.status.condition("Ready")
        return ready is not None and ready.status == "True"

    op.reconciler(Widget)(lambda widget, ctx: None)

    @op.reconciler(Widget, name="Smoke", when=is_ready)
    async def smoke(widget, ctx):
        raise kw.Failed("NoAnswer", "the smoke test failed")

    async with world.run(op) as run:
        widget = await world.widget()
        await run.settle()
        assert (await conditions_of(world, widget))["Smoke"] == "False"
        assert run.passes < 20


@pytest.mark.parametrize("names", [["DNS"], ["DNS", "Mail"]])
async def test_an_error_whose_text_varies_keeps_its_backoff(world, op, names):
    request_ids = itertools.count()

    async def fail(widget, ctx):
        raise RuntimeError(f"503, request id {next(request_ids)}")

    op.reconciler(Widget)(lambda widget, ctx: None)
    for name in names:
        op.reconciler(Widget, name=name)(fail)
    async with world.run(op, deadlines=quick(retry=600, retry_max=600)) as run:
        widget = await world.widget()
        await run.settle()
        assert next(request_ids) < 20
        conditions = {c["type"]: c for c in (await world.status(widget))["conditions"]}
        assert conditions["Ready"]["message"] == f"DNS: {conditions['DNS']['message']}"


async def test_the_runtimes_annotations_do_not_make_ready_wait_for_a_sibling(world, op):
    @op.reconciler(Widget)
    async def main(widget, ctx):
        with ctx.timer("hourly", timedelta(hours=1)):
            pass

    @op.reconciler(Widget, name="Copy", when=lambda widget: bool(widget.metadata.annotations))
    async def copy(widget, ctx):
        pass

    async with world.run(op) as run:
        widget = await world.widget()
        await run.settle()
        await run.advance(timedelta(hours=2))
        assert (await world.get(widget)).metadata.annotations
        assert await conditions_of(world, widget) == {"Ready": "True"}


async def test_an_edited_observed_generation_is_repaired_despite_a_filter(world, op):
    op.reconciler(Widget, changes=lambda widget: None)(lambda widget, ctx: None)
    async with world.run(op) as run:
        widget = await world.widget()
        await run.settle()
        edit = {"status": {"observedGeneration": 7}}
        await world.client.patch(widget, edit, subresource="status")
        await world.shows(widget, observedGeneration=1)
