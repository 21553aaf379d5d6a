"""Promise 7: one bad object harms only itself, and a partial list never passes for a whole one."""

import asyncio
import sys
import threading
from datetime import timedelta

import pytest

import kubewright as kw
from kubewright.testing import eventually
from support.kinds import Gadget, Widget
from support.world import quick


async def test_an_undecodable_object_is_reported_and_the_rest_go_on(world, op):
    @op.reconciler(Gadget)
    async def reconcile(gadget, ctx): ...

    good = await asyncio.gather(*(world.widget(f"good{n}", Gadget) for n in range(10)))
    before = await world.widget("before", Gadget, size="three")
    async with world.run(op) as running:
        during = await world.widget("during", Gadget, items=[1])
        await running.settle()
        for gadget in good:
            await world.reaches(gadget)
        ready = await world.reaches(before, "Undecodable")
        assert (
            ready["message"] == "not a valid Gadget: Expected `int`, got `str` - at `$.spec.size`"
        )
        await world.reaches(during, "Undecodable")
        await world.reaches(await world.edit(before, size=3))
    assert "Stalled" not in [c["type"] for c in (await world.status(before))["conditions"]]


async def test_an_undecodable_object_stays_deletable_and_says_that_cleanup_was_skipped(world, op):
    @op.reconciler(Gadget)
    async def reconcile(gadget, ctx): ...

    @reconcile.finalizer
    async def clean_up(gadget, ctx):
        raise AssertionError("there is nothing to call it with")

    async with world.run(op) as running:
        await world.reaches(gadget := await world.widget(kind=Gadget))
        await world.client.patch(gadget, {"status": {"conditions": 7}}, subresource="status")
        await running.settle()
        await world.reaches(await world.edit(gadget, size="x"), "Undecodable")
        await world.client.delete(gadget)
        await world.gone(gadget)
        await running.settle()
    assert "CleanupSkipped" in [event["reason"] for event in await world.events()]


async def test_absurd_nesting_does_not_take_the_list_down(world, op):
    @op.reconciler(Gadget)
    async def reconcile(gadget, ctx): ...

    def store(name):
        deep = '{"a":' * 3000 + "1" + "}" * 3000
        head = (
            f'"apiVersion":"test.kubewright.dev/v1","kind":"Gadget","metadata":{{"name":"{name}"}}'
        )
        path = f"/apis/test.kubewright.dev/v1/namespaces/{world.namespace}/gadgets"
        body = f'{{{head},"spec":{{"config":{{"list":[{deep}]}}}}}}'
        world.cluster.kubectl("create", "--raw", path, "-f", "-", input=body)

    def reason(name):
        return world.kubectl("get", f"gadget/{name}", "-o=jsonpath={.status.conditions[*].reason}")

    store("listed")
    async with world.run(op):
        store("watched")
        await world.reaches(await world.widget("good", Gadget))
        if sys.version_info < (3, 12):  # later parsers go deeper, and simply read it
            await eventually(lambda: "Undecodable" in reason("listed"))
        await eventually(lambda: reason("listed") and reason("watched"))
    world.kubectl("delete", "gadgets", "listed", "watched")


@pytest.mark.parametrize("indexed", [False, True])
async def test_a_list_with_a_bad_item_raises_unless_the_caller_handles_it(world, op, indexed):
    index = kw.Index(Gadget, lambda gadget: gadget.spec.ref)

    @op.reconciler(Widget, reads=[index])
    async def reconcile(widget, ctx):
        skipped = []
        on_error = skipped.append if widget.spec.text == "lenient" else None
        found = await ctx.list(Gadget, where=index("x") if indexed else None, on_error=on_error)
        widget.status.seen = f"{len(found)} but {[error.name for error in skipped]}"

    await world.widget("good", Gadget, ref="x")
    bad = await world.widget("bad", Gadget, size=[])
    async with world.run(op, deadlines=quick(retry=600)):
        strict = await world.widget("strict")
        assert "Gadget" in (await world.reaches(strict, "Undecodable"))["message"]
        await world.shows(await world.widget("lenient", text="lenient"), seen="1 but ['bad']")
        await world.client.delete(bad)
        await world.shows(strict, seen="1 but []")


async def test_whatever_a_function_raises_harms_only_its_object(world, op):
    async def waits():
        raise kw.Wait("InAGroup")

    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        match widget.metadata.name:
            case "exit":
                sys.exit(3)
            case "cancelled":
                raise asyncio.CancelledError
            case "huge":
                raise ValueError("\ud800é" * 40_000)
            case "reason":
                raise kw.Failed("not a reason")
            case "status":
                widget.status.count = "many"
            case "group":
                async with asyncio.TaskGroup() as group:
                    group.create_task(waits())

    expected = {"exit": "Error", "cancelled": "Error", "huge": "Error", "group": "InAGroup"}
    expected |= {"reason": "OperatorMisconfigured", "status": "InvalidStatus", "good": "Reconciled"}
    async with world.run(op, deadlines=quick(retry=1)):
        for name, reason in expected.items():
            await world.reaches(await world.widget(name), reason)


async def test_a_reconcile_that_hangs_is_cut_off_and_keeps_its_status_edits(world, op):
    @op.reconciler(Widget, timeout=timedelta(milliseconds=200))
    async def reconcile(widget, ctx):
        widget.status.outside_id = "made"
        await asyncio.Event().wait()

    async with world.run(op, deadlines=quick(retry=600)):
        ready = await world.reaches(widget := await world.widget(), "Timeout")
    assert ready["message"] == "the reconcile took more than 0.2 s"
    await world.shows(widget, outsideId="made", observedGeneration=0)


async def test_a_thread_that_outlives_its_timeout_is_fenced_and_never_overlapped(world, op):

    release, log = threading.Event(), []

    @op.reconciler(Widget, timeout=timedelta(milliseconds=200))
    def reconcile(widget, ctx):
        log.append("start")
        if len(log) == 1:
            release.wait()
            with pytest.raises(kw.Error, match="has ended"):
                ctx.get(Widget, "w")
            log.append("fenced")

    async with world.run(op) as running:
        await world.reaches(widget := await world.widget(), "Timeout")
        await world.edit(widget, text="again")
        await eventually(running._caches_are_current)
        release.set()
        await world.reaches(widget)
    assert log[:3] == ["start", "fenced", "start"]


async def test_a_selector_narrows_what_is_reconciled_but_not_what_is_read(world, op):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        widget.status.count = len(await ctx.list(Widget))

    theirs = await world.widget("theirs", labels={"shard": "b"})
    async with world.run(op, selector="shard=a") as running:
        await world.shows(await world.widget("ours", labels={"shard": "a"}), count=2)
        await running.settle()
    assert "conditions" not in await world.status(theirs)
