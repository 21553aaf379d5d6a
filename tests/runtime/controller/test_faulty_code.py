"""A mistake in an author's code is reported where the user looks, and harms nothing else."""

import asyncio
import json
import sys

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.testing import eventually, one_pass
from support.kinds import Widget
from support.processes import Copy, operator_file
from support.world import config_map, meta

NOT_UTF8 = b"caf\xe9".decode(errors="surrogateescape")
UNSTORABLE = {
    "too large for etcd": "x" * 1_700_000,
    "too large for its client": "x" * 2_500_000,
    "too large for the server": "x" * 3_500_000,
    "a lone surrogate": NOT_UTF8,
    "not JSON": object(),
}


@pytest.mark.parametrize("name", UNSTORABLE)
async def test_a_status_that_cannot_be_stored_is_reported_and_recovers(world, op, name):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        widget.status.seen = widget.spec.text or UNSTORABLE[name]

    async with world.run(op):
        ready = await world.reaches(widget := await world.widget(), "InvalidStatus")
        assert ready["status"] == "False"
        await world.shows(await world.edit(widget, text="fine"), seen="fine")


async def test_a_status_that_was_put_off_and_then_refused_blocks_nothing(world, op, relay):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        widget.status.seen = widget.spec.text or UNSTORABLE["too large for etcd"]

    async with world.run(op, relay=relay):
        with relay.answer(503, url="/status"):
            widget = await world.widget()
            await eventually(world.events)
            await world.edit(widget, text="fine")
        await world.shows(widget, seen="fine")
    assert "StatusNotWritten" in [event["reason"] for event in await world.events()]


async def test_a_status_that_an_admission_rule_denies_is_reported(world, op, relay):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        widget.status.seen = "forbidden"

    denial = json.dumps({"message": 'admission webhook "policy" denied the request'})
    relay.answer(403, denial, url="/status", times=1)
    async with world.run(op, relay=relay):
        await world.widget()
        [event] = await eventually(world.events)
    assert (event["reason"], "denied the request" in event["note"]) == ("InvalidStatus", True)


class Abort(BaseException):
    """Some libraries raise one of these to get past `except Exception`."""


async def leave():
    sys.exit(3)


async def abort():
    raise Abort


async def await_cancelled():
    future = asyncio.get_running_loop().create_future()
    future.cancel()
    await future


async def cancel_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


async def leave_in_a_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(leave())


async def leave_in_a_thread():
    await asyncio.to_thread(sys.exit)


ENDINGS = [leave, abort, await_cancelled, cancel_itself, leave_in_a_group, leave_in_a_thread]


@pytest.mark.parametrize("ending", ENDINGS)
async def test_any_exception_in_a_task_fails_only_its_own_reconcile(world, op, ending):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        if widget.spec.text:
            await asyncio.gather(ending())

    async with world.run(op):
        await world.reaches(await world.widget("bad", text="end"), "Error")
        await world.reaches(await world.widget("good"))


@pytest.mark.parametrize("ending", ENDINGS)
async def test_a_background_function_is_started_again_however_it_dies(world, op, caplog, ending):
    starts = []
    op.reconciler(Widget)(lambda widget, ctx: None)

    @op.background
    async def listen():
        starts.append(1)
        await (ending() if len(starts) == 1 else asyncio.Event().wait())

    async with world.run(op):
        await eventually(lambda: len(starts) == 2)
    assert caplog.text.count("The task listen failed, and will be started again") == 1


async def test_the_process_and_its_metrics_outlive_odd_labels_and_exits(world, workspace, tmp_path):
    body = """
        import sys
        FILES = kw.Gauge("files", "Sizes.", by="file")

        @operator.reconciler(Widget)
        async def reconcile(widget, ctx):
            ctx.measure(FILES, {b"caf\\xe9".decode(errors="surrogateescape"): 1, 2: 2})
            asyncio.get_running_loop().call_soon(sys.exit, 3)

        @operator.background
        async def listen():
            raise ValueError
    """
    kubeconfig = world.cluster.kubeconfig_for("admin", ["system:masters"])
    process = Copy(workspace, operator_file(tmp_path, body), kubeconfig, "-n", world.namespace)
    for name in "ab":
        await world.reaches(await world.widget(name))
    assert process.metric('files{file="caf\\\\udce9"') == 2
    assert process.metric('kubewright_background_failures_total{task="listen"}') >= 1
    assert "is not valid text" in process.log
    assert "does not stop the operator" in process.log


async def test_an_exit_in_a_webhook_fails_only_its_own_request(world, op):
    @op.validator(Widget, labels={"of": world.namespace})
    async def validate(widget, old):
        if widget.spec.text:
            await (leave() if widget.spec.text == "directly" else asyncio.gather(leave()))

    async with world.run(op):
        for text in ("directly", "in a task"):
            with pytest.raises(kw.ApiError, match="the webhook failed"):
                await world.widget(labels={"of": world.namespace}, text=text)
        await world.widget(labels={"of": world.namespace})


async def test_an_exit_in_an_index_makes_only_that_object_unreadable(world, op):
    index = kw.Index(ConfigMap, lambda found: found.data.get("key") or sys.exit())

    @op.reconciler(Widget, reads=[index])
    async def reconcile(widget, ctx):
        found = await ctx.list(ConfigMap, where=index("a"), on_error=lambda error: None)
        widget.status.count = len(found)

    await world.client.create(config_map("good", key="a"))
    await world.client.create(config_map("bad"))
    async with world.run(op):
        await world.shows(await world.widget(), count=1)


async def test_a_logged_traceback_begins_in_the_authors_code(op, caplog):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        raise KeyError("size")

    await one_pass(op, Widget(metadata=meta("w")), stand_ins=[])
    [frame] = [line for line in caplog.text.splitlines() if line.startswith("  File ")]
    assert __file__ in frame
