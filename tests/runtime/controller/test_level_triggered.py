"""Promise 1: one pass per object at a time, and always one more after the last change."""

import asyncio
import threading
from collections import Counter
from datetime import timedelta

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.runtime.cache import kind_cache
from kubewright.runtime.controller import workqueue
from kubewright.testing import eventually
from support.kinds import Widget
from support.world import config_map


async def test_no_step_is_skipped_under_rapid_edits(world, op):
    active, overlaps, entered, proceed = Counter(), [], asyncio.Event(), asyncio.Event()

    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        active[widget.metadata.uid] += 1
        overlaps.append(active[widget.metadata.uid])
        for step in "abc":
            await ctx.apply(config_map(step, text=widget.spec.text))
            if widget.spec.text == "B":
                entered.set()
                await proceed.wait()
        active[widget.metadata.uid] -= 1

    async with world.run(op) as running:
        widget = await world.widget(text="A")
        await running.settle()
        await world.edit(widget, text="B")
        await entered.wait()
        for text in "ABA":
            await world.edit(widget, text=text)
        proceed.set()
        await running.settle()
    assert [(await world.client.get(ConfigMap, s)).data["text"] for s in "abc"] == ["A"] * 3
    assert set(overlaps) == {1}
    assert (await world.status(widget))["observedGeneration"] == 5


async def test_a_reconcile_works_on_its_own_copy(world, op):
    seen = []

    @op.reconciler(Widget, reads=[ConfigMap])
    async def reconcile(widget, ctx):
        other = await ctx.need(ConfigMap, "c")
        seen.append((list(widget.spec.items), dict(other.data), list(widget.metadata.finalizers)))
        widget.spec.items.append("leak")
        widget.metadata.finalizers.append("example.com/leak")
        other.data["leak"] = "yes"

    await world.client.create(config_map("c", k="v"))
    await world.widget(items=["a"])
    async with world.run(op) as running:
        await running.settle()
        reconcile.wake("w", world.namespace)
        await eventually(lambda: len(seen) == 2)
    assert seen == [(["a"], {"k": "v"}, [])] * 2


async def test_a_late_reconcile_does_not_touch_a_new_object_of_the_same_name(world, op):
    entered, proceed = asyncio.Event(), asyncio.Event()

    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        if widget.spec.text == "old":
            widget.status.outside_id = "of-the-old-one"
            entered.set()
            await proceed.wait()
        await ctx.apply(config_map(widget.spec.text))

    async with world.run(op) as running:
        old = await world.widget(text="old")
        await entered.wait()
        await world.client.delete(old)
        new = await world.widget(text="new")
        await eventually(running._caches_are_current)
        proceed.set()
        await running.settle()
    assert await world.names(ConfigMap) == ["new"]
    assert "outsideId" not in await world.status(new)
    assert ("patch", "configmaps", "old") not in world.writes()


async def test_a_plain_function_runs_in_a_thread_with_the_same_calls(world, op):
    threads = []

    @op.reconciler(Widget, owns=[ConfigMap])
    def reconcile(widget, ctx):
        threads.append(threading.current_thread())
        live = ctx.apply(config_map("c", text=widget.spec.text))
        widget.status.seen = ctx.need(ConfigMap, live.metadata.name).data["text"]
        ctx.event("Seen", "from a thread")
        ctx.require(widget.spec.size > 1, "TooSmall")

    @reconcile.finalizer
    def clean_up(widget, ctx):
        threads.append(None)

    async with world.run(op) as running:
        widget = await world.widget(text="hi")
        await world.reaches(widget, "TooSmall")
        await running.settle()
        assert (await world.status(widget))["seen"] == "hi"
        assert [event["note"] for event in await world.events()] == ["from a thread"]
        await world.client.delete(widget)
        await world.gone(widget)
    assert threading.current_thread() not in threads
    assert threads[-1] is None


async def test_every_poll_and_requeue_bring_another_reconcile(world, op):
    passes, soon = Counter(), timedelta(milliseconds=20)

    @op.reconciler(Widget, every=timedelta(hours=1))
    async def reconcile(widget, ctx):
        passes[name := widget.metadata.name] += 1
        if name == "requeue":
            ctx.requeue(soon)
        ctx.require(name != "poll", "Polling", poll=soon)

    for name in ("requeue", "poll", "neither"):
        await world.widget(name)
    async with world.run(op):
        await eventually(lambda: passes["requeue"] > 5 and passes["poll"] > 5)
    assert passes["neither"] == 1
    assert len(world.writes()) == 3


async def test_failed_is_tried_again_only_when_every_ticks(world, op):
    passes = []

    @op.reconciler(Widget, every=timedelta(milliseconds=50))
    async def reconcile(widget, ctx):
        passes.append(1)
        raise kw.Failed("Impossible")

    async with world.run(op):
        await world.widget()
        await eventually(lambda: len(passes) > 3)


async def test_once_makes_the_first_result_final(world, op):
    passes = Counter()

    @op.reconciler(Widget, once=True, reads=[ConfigMap])
    async def reconcile(widget, ctx):
        await ctx.need(ConfigMap, "go")
        passes[widget.metadata.name] += 1
        if widget.metadata.name == "bad":
            raise kw.Failed("JobFailed")

    good, bad = await world.widget("good"), await world.widget("bad")
    async with world.run(op) as running:
        await world.reaches(good, "MissingConfigMap")
        go = await world.client.create(config_map("go"))
        await world.reaches(good)
        await world.reaches(bad, "JobFailed")
        await world.client.delete(go)
        await running.settle()
    async with world.run(op) as running:
        await running.settle()
    await world.reaches(good)
    assert passes == {"good": 1, "bad": 1}


async def test_a_background_task_can_wake_an_object_and_is_restarted(world, op):
    outside, starts = asyncio.Queue(), []
    state = {"value": "before"}

    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        widget.status.seen = state["value"]

    @op.background
    async def listen():
        starts.append(1)
        if len(starts) == 1:
            raise ConnectionError("the broker is away")
        state["value"] = await outside.get()
        await asyncio.to_thread(reconcile.wake, "w", world.namespace)

    async with world.run(op):
        widget = await world.widget()
        await world.shows(widget, seen="before")
        outside.put_nowait("after")
        await world.shows(widget, seen="after")
    assert len(starts) == 2


async def test_objects_that_poll_a_silent_system_leave_workers_for_an_edit(world, op, monkeypatch):
    monkeypatch.setattr(workqueue, "SLOW_SECONDS", 0)
    polled = set()
    hanging = set()
    answered = asyncio.Event()

    @op.reconciler(Widget, concurrency=4)
    async def reconcile(widget, ctx):
        name = widget.metadata.name
        if name == "healthy":
            return
        if name not in polled:
            polled.add(name)
            raise kw.Wait("Unreachable", "", timedelta(milliseconds=10))
        hanging.add(name)
        await answered.wait()

    for number in range(6):
        await world.widget(f"silent-{number}")
    async with world.run(op) as running:
        await eventually(lambda: len(polled) == 6 and len(hanging) == 2)
        await world.reaches(await world.widget("healthy"))
        assert len(hanging) == 2
        answered.set()
        await running.settle()
    assert len(hanging) == 6


async def test_an_edit_overtakes_the_many_parents_of_one_changed_object(world, op, monkeypatch):
    monkeypatch.setattr(kind_cache, "MAX_URGENT_DEPENDENTS", 3)
    order = []
    proceed = asyncio.Event()

    @op.reconciler(Widget, reads=[ConfigMap], concurrency=1)
    async def reconcile(widget, ctx):
        if widget.metadata.name == "edited":
            order.append(widget.spec.text)
        elif await ctx.get(ConfigMap, "shared"):
            order.append("reader")
            await proceed.wait()

    for number in range(4):
        await world.widget(f"reader-{number}")
    edited = await world.widget("edited", text="before")
    async with world.run(op) as running:
        await running.settle()
        order.clear()
        await world.client.create(config_map("shared"))
        await eventually(lambda: order)
        await world.edit(edited, text="after")
        [controller] = running._manager.controllers
        await eventually(lambda: len(controller.queue) == 4)
        proceed.set()
        await running.settle()
    assert order == ["reader", "after", "reader", "reader", "reader"]
