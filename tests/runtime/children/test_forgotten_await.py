"""A call that is never awaited has not asked for its child, and must not get it deleted."""

import asyncio
import warnings

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import PersistentVolumeClaim
from kubewright.testing import one_pass
from support.backups import lost, pvc
from support.kinds import Widget
from support.world import meta

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")


async def storage(ctx):
    await ctx.apply(pvc("data"))


class Storage:
    def __init__(self, ctx):
        self.ctx = ctx

    async def apply(self):
        await storage(self.ctx)


async def discarded(widget, ctx):
    ctx.apply(pvc("data"))
    await ctx.prune()


async def in_a_variable(widget, ctx):
    _live = ctx.ensure(pvc("data"))
    await ctx.prune()


async def in_a_list(widget, ctx):
    _live = [ctx.apply(pvc(name)) for name in ["data"]]
    await ctx.prune(PersistentVolumeClaim)


async def in_a_dict(widget, ctx):
    _live = {"data": storage(ctx)}
    await ctx.prune()


async def a_helper(widget, ctx):
    storage(ctx)
    await ctx.prune()


async def a_closure(widget, ctx):
    async def prune():
        await ctx.prune()

    async def apply():
        await storage(ctx)

    _done = apply()
    await prune()


async def a_read(widget, ctx):
    if not ctx.get(PersistentVolumeClaim, "moved"):
        await storage(ctx)
    await ctx.prune()


async def a_method(widget, ctx):
    Storage(ctx).apply()
    await ctx.prune()


def in_a_thread(widget, ctx):
    storage(ctx)
    ctx.prune()


def in_a_threads_variable(widget, ctx):
    _done = storage(ctx)
    ctx.prune()


async def decorated(widget, ctx):
    async def wrapper(*args):
        await storage(*args)

    _done = wrapper(ctx)
    await ctx.prune()


async def inside_another_call(widget, ctx):
    _done = asyncio.wait_for(storage(ctx), 5)
    await ctx.prune()


async def gathered(widget, ctx):
    async def slowly(ctx):
        await asyncio.sleep(60)
        await storage(ctx)

    calls = asyncio.gather(slowly(ctx), return_exceptions=True)
    await ctx.prune()
    calls.cancel()


async def pass_of(op, function):
    op.reconciler(Widget, owns=[PersistentVolumeClaim])(function)
    return await one_pass(op, Widget(metadata=meta("w")), children=[pvc("data")], stand_ins=[])


@pytest.mark.parametrize(
    "function",
    [
        *(discarded, a_helper, a_method, a_read, in_a_thread, in_a_threads_variable),
        *(in_a_variable, in_a_list, in_a_dict, a_closure, decorated, inside_another_call),
    ],
)
async def test_a_call_with_ctx_holds_a_prune_back_and_fails_the_reconcile(op, function):
    result = await pass_of(op, function)
    assert result.writes == []
    assert result.events[0][0] == "PruneSkipped"
    assert result.reason == "Error"
    assert result.message.endswith("() was called without await")


async def test_any_other_call_only_holds_a_prune_back(op):
    async def reconcile(widget, ctx):
        asyncio.sleep(1)
        await ctx.prune()

    result = await pass_of(op, reconcile)
    assert (result.writes, result.reason) == ([], "Reconciled")
    assert result.events[0][0] == "PruneSkipped"
    assert "sleep() was called without await" in result.events[0][1]


async def test_a_task_that_has_not_ended_holds_a_prune_back(op):
    result = await pass_of(op, gathered)
    assert result.writes == []
    assert "slowly() was not awaited before ctx.prune" in result.events[0][1]


async def test_a_task_prunes_while_the_one_beside_it_runs(op):
    async def reconcile(widget, ctx):
        pruned = asyncio.Event()

        async def prune(ctx):
            await ctx.prune()
            pruned.set()

        async def other(ctx):
            await pruned.wait()

        await asyncio.gather(other(ctx), prune(ctx))

    result = await pass_of(op, reconcile)
    assert (len(result.writes), result.events) == (1, [])


async def test_a_provider_that_was_given_ctx_holds_nothing_back(op):
    async def keep_alive(ctx):
        await asyncio.Event().wait()

    @kw.provider
    async def client(ctx):
        task = asyncio.create_task(keep_alive(ctx))
        yield "client"
        task.cancel()

    async def reconcile(widget, ctx):
        await ctx.use(client, ctx)
        await ctx.prune()

    result = await pass_of(op, reconcile)
    assert (len(result.writes), result.events) == (1, [])


async def test_the_task_of_an_object_that_only_refers_to_ctx_holds_nothing_back(op):
    class Heartbeat(Storage):
        async def run(self):
            await asyncio.Event().wait()

    async def reconcile(widget, ctx):
        task = asyncio.create_task(Heartbeat(ctx).run())
        await ctx.prune()
        task.cancel()

    result = await pass_of(op, reconcile)
    assert (len(result.writes), result.events) == (1, [])


async def test_waiting_for_a_child_that_was_never_applied_names_the_cause(op):
    async def reconcile(widget, ctx):
        storage(ctx)
        ctx.require(False, "NotBound")

    result = await pass_of(op, reconcile)
    assert (result.reason, result.message) == ("Error", "storage() was called without await")


async def test_calls_that_were_awaited_or_closed_hold_nothing_back(op):
    async def reconcile(widget, ctx):
        calls = [ctx.apply(pvc("other"))]
        await asyncio.gather(*calls)
        unneeded = storage(ctx)
        unneeded.close()
        later = asyncio.sleep(0)
        await ctx.prune()
        await later

    result = await pass_of(op, reconcile)
    assert len(result.writes) == 2
    assert (result.reason, result.events) == ("Reconciled", [])


async def test_python_still_warns_of_the_authors_line(op):
    with warnings.catch_warnings(record=True, action="always", category=RuntimeWarning) as caught:
        await pass_of(op, discarded)
    [warning] = [item for item in caught if "Context.apply" in str(item.message)]
    assert (warning.filename, warning.lineno) == (__file__, discarded.__code__.co_firstlineno + 1)


async def test_a_finalizer_stays_until_its_calls_are_awaited(world, op):
    is_corrected = False
    backups = []

    async def back_up():
        backups.append("data")

    @op.reconciler(Widget, owns=[PersistentVolumeClaim])
    async def reconcile(widget, ctx):
        await storage(ctx)

    @reconcile.finalizer
    async def finalize(widget, ctx):
        call = back_up()
        if is_corrected:
            await call

    async with world.run(op):
        await world.reaches(widget := await world.widget())
        volume = await world.client.get(PersistentVolumeClaim, "data")
        await world.client.delete(widget)
        assert "back_up() was called" in (await world.reaches(widget, "Error"))["message"]
        assert await lost(world.client, volume) == []
        is_corrected = True
        await world.gone(widget)
    assert backups == ["data"]
