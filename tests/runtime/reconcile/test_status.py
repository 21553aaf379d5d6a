"""Promise 9: status tells the truth."""

import asyncio
import time

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.testing import eventually
from support.kinds import Widget
from support.world import config_map, quick


async def conditions(world, widget):
    return {c["type"]: c for c in (await world.status(widget))["conditions"]}


async def test_each_outcome_has_its_conditions_and_keeps_the_edits(world, op):
    passes = []

    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        passes.append(widget.spec.text)
        widget.status.seen = widget.spec.text
        if widget.spec.text == "fail":
            raise kw.Failed("Impossible", "change it")
        if widget.spec.text == "crash":
            raise KeyError("oops")
        ctx.require(widget.spec.text != "wait", "Starting", "soon")

    widget = await world.widget()
    assert await world.status(widget) == {"count": 0, "observedGeneration": 0, "seen": ""}
    async with world.run(op, deadlines=quick(retry=600)) as running:
        for text, reason, message, ready, stalled, observed in (
            ("wait", "Starting", "soon", "False", False, 2),
            ("fail", "Impossible", "change it", "False", True, 3),
            ("crash", "Error", "KeyError: 'oops'", "False", False, 3),
            ("fine", "Reconciled", "", "True", False, 5),
        ):
            await world.reaches(await world.edit(widget, text=text), reason)
            await running.settle()
            found = await conditions(world, widget)
            assert (found["Ready"]["status"], found["Ready"]["message"]) == (ready, message)
            assert ("Stalled" in found) == stalled
            await world.shows(widget, seen=text, observedGeneration=observed)
        await asyncio.to_thread(world.kubectl, "wait", "widget/w", "--for=condition=Ready")
    assert passes.count("wait") == passes.count("fail") == 1
    events = {(event["type"], event["reason"]) for event in await world.events()}
    assert events == {("Warning", "Impossible"), ("Warning", "Error")}


async def test_the_transition_time_moves_only_with_the_status(world, op):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        ctx.condition("Synced", widget.spec.size > 0, f"Size{widget.spec.size}")

    async with world.run(op):
        await world.reaches(widget := await world.widget())
        long_ago = "2001-01-01T00:00:00Z"
        step = {
            "op": "replace",
            "path": "/status/conditions/0/lastTransitionTime",
            "value": long_ago,
        }
        await world.client.patch(widget, [step], subresource="status")
        for size, moved in ((2, False), (0, True)):
            await world.reaches(await world.edit(widget, size=size))
            synced = (await conditions(world, widget))["Synced"]
            assert (synced["reason"], synced["lastTransitionTime"] != long_ago) == (
                f"Size{size}",
                moved,
            )


async def test_a_count_returns_to_zero(world, op):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        widget.status.count = widget.spec.size

    async with world.run(op):
        await world.shows(widget := await world.widget(size=3), count=3)
        await world.shows(await world.edit(widget, size=0), count=0)


async def test_edits_survive_a_change_in_mid_reconcile_and_so_do_other_writers(world, op):
    entered, proceed = asyncio.Event(), asyncio.Event()

    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        if widget.spec.text != "first":
            await asyncio.Event().wait()
        widget.status.outside_id = "id-1"
        entered.set()
        await proceed.wait()

    async with world.run(op, deadlines=quick(shutdown=0.01)):
        widget = await world.widget(text="first")
        await entered.wait()
        await world.edit(widget, text="second")
        theirs = {"type": "Theirs", "status": "True", "reason": "A", "message": ""}
        status = {"count": 9, "conditions": [theirs | {"lastTransitionTime": kw.now()}]}
        await world.client.patch(widget, {"status": status}, subresource="status")
        proceed.set()
        await world.shows(widget, outsideId="id-1", count=9, observedGeneration=1)
        found = await conditions(world, widget)
    assert (set(found), found["Ready"]["observedGeneration"]) == ({"Theirs", "Ready"}, 1)


@pytest.mark.parametrize("fault", ["refuse", "lose_reply"])
async def test_an_external_id_survives_a_failed_status_write(world, op, relay, fault):
    made = []

    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        if widget.status.outside_id is None:
            made.append(widget.status.__setattr__("outside_id", f"id-{len(made)}"))

    await world.widget()
    relay.hold(method="WATCH", url="resourceVersion=")
    getattr(relay, fault)(method="PATCH", times=3)
    async with world.run(op, relay=relay) as running:
        await world.shows(await world.exists(Widget, "w"), outsideId="id-0")
        await eventually(lambda: running.passes > 1 and running._is_idle())
    assert len(made) == 1


async def test_a_checkpoint_is_stored_at_once_and_refused_when_stale(world, op):
    entered, proceed, effects = asyncio.Event(), asyncio.Event(), []

    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        entered.set()
        await proceed.wait()
        widget.status.seen = widget.spec.text
        widget.status.count += 1
        await ctx.checkpoint()
        effects.append(await world.status(widget))

    async with world.run(op) as running:
        widget = await world.widget(text="stale")
        await entered.wait()
        await world.edit(widget, text="current")
        proceed.set()
        await running.settle()
    # The refused pass had no effect, but its edits were kept: they could hold an outside id.
    assert effects == [{"seen": "current", "count": 2, "observedGeneration": 0}]


async def test_own_writes_do_not_bypass_the_backoff(world, op):
    moments = []

    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        moments.append(time.monotonic())
        await ctx.get(ConfigMap, "c")
        await ctx.apply(config_map("c", n=str(len(moments))))
        raise RuntimeError(f"attempt {len(moments)}")

    async with world.run(op, deadlines=quick(retry=600)) as running:
        await world.reaches(await world.widget(), "Error")
        await running.settle()
    assert len(moments) == 1


async def test_a_status_that_is_saved_late_and_on_a_newer_version_is_seen(world, op, relay):
    made = []

    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        if widget.status.outside_id is None:
            widget.status.outside_id = f"id-{len(made)}"
            made.append(await world.client.patch(widget, {"metadata": {"labels": {"a": "b"}}}))

    widget = await world.widget()
    relay.hold(method="WATCH", url="resourceVersion=")
    relay.answer(403, method="PATCH", times=1)
    async with world.run(op, relay=relay) as running:
        await world.shows(widget, outsideId="id-0")
        await eventually(lambda: running.passes > 1 and running._is_idle())
    assert len(made) == 1
