import asyncio

import pytest

import kubewright as kw
from kubewright.testing import StandIn, eventually
from support.kinds import Widget
from support.world import quick


@pytest.fixture
def log():
    return []


@pytest.fixture
def database(op, log):
    @kw.provider
    async def database(url):
        if url == "down" and "refused" not in log:
            log.append("refused")
            raise ConnectionError("refused")
        log.append(f"open {url}")
        await asyncio.sleep(0.01)
        yield f"client of {url}"
        log.append(f"close {url}")

    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        widget.status.seen = await ctx.use(database, widget.spec.ref)
        if widget.spec.text == "crash" and log.count("open a") < 2:
            raise ConnectionResetError

    return database


async def test_a_client_is_shared_by_its_arguments_and_closed_when_unused(world, op, database, log):
    first, second = await world.widget("first", ref="a"), await world.widget("second", ref="a")
    async with world.run(op) as running:
        await running.settle()
        await world.shows(await world.edit(first, ref="b"), seen="client of b")
        assert log == ["open a", "open b"]
        await world.client.delete(second)
        await eventually(lambda: "close a" in log)
    assert log == ["open a", "open b", "close a", "close b"]


async def test_a_failed_opening_is_not_cached(world, op, database, log):
    async with world.run(op):
        await world.reaches(await world.widget(ref="down"))
    assert log == ["refused", "open down", "close down"]


async def test_a_crashed_reconcile_gets_a_new_client(world, op, database, log):
    async with world.run(op, deadlines=quick(retry=0.1)):
        await world.reaches(await world.widget(ref="a", text="crash"))
    assert log == ["open a", "close a"] * 2


async def test_a_test_can_replace_a_provider(world, op, database, log):
    class Fake(StandIn, provider=database):
        async def open(self, url):
            yield "fake"

    async with world.run(op, stand_ins=[Fake]):
        await world.shows(await world.widget(ref="a"), seen="fake")
    assert log == []
