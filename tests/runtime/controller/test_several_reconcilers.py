"""The reconcilers of one kind have children, finalizers and conditions of their own."""

import asyncio

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.runtime.base import well_known
from kubewright.testing import eventually, one_pass
from support.kinds import Widget
from support.world import config_map, meta, quick


@pytest.fixture
def cleaned(op):
    cleaned = []

    @op.reconciler(Widget, owns=[ConfigMap], changes=lambda widget: None)
    async def main(widget, ctx):
        await ctx.apply(config_map("main"))
        await ctx.prune()
        widget.status.count = widget.spec.size

    @op.reconciler(Widget, name="DNS", owns=[ConfigMap], when=lambda widget: widget.spec.ref != "-")
    async def dns(widget, ctx):
        if widget.spec.text:
            raise kw.Failed("BadZone", widget.spec.text)
        for name in widget.spec.items:
            await ctx.apply(config_map(name))
        await ctx.prune()
        widget.status.seen = "dns"

    main.finalizer(lambda widget, ctx: cleaned.append("main"))
    dns.finalizer(lambda widget, ctx: cleaned.append("dns"))
    return cleaned


async def conditions_of(world, widget):
    status = await world.status(widget)
    return {item["type"]: item["status"] for item in status.get("conditions", [])}


async def test_each_prunes_only_its_own_children_and_cleans_up_for_itself(world, op, cleaned):
    async with world.run(op) as run:
        widget = await world.widget(size=3, items=["a", "b"])
        await world.reaches(widget)
        await world.shows(widget, count=3, seen="dns")
        await world.reaches(await world.edit(widget, items=["a"]))
        await run.settle()
        assert await world.names(ConfigMap) == ["a", "main"]
        finalizers = (await world.get(widget)).metadata.finalizers
        assert sorted(finalizers) == ["kubewright.dev/op", "kubewright.dev/op.dns"]
        await world.client.delete(widget)
        await world.gone(widget)
    assert set(cleaned) == {"dns", "main"}
    assert [name for verb, _, name in world.writes() if verb == "delete"] == ["b"]


async def test_ready_needs_every_reconciler_that_selects_the_object(world, op, cleaned):
    async with world.run(op):
        widget = await world.widget(text="no such zone")
        assert (await world.reaches(widget, "BadZone"))["message"] == "DNS: no such zone"
        assert await world.names(ConfigMap) == ["main"]
        await world.reaches(await world.edit(widget, ref="-"))
        await world.reaches(await world.edit(widget, ref="", text=""))
        assert await conditions_of(world, widget) == {"DNS": "True", "Ready": "True"}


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


async def test_an_earlier_operators_child_is_pruned_by_neither(world, op, cleaned):
    widget = await world.widget(items=["wanted"])
    owner = {"apiVersion": widget.api_version, "kind": "Widget", "name": "w", "controller": True}
    for name in ("wanted", "unclaimed"):
        metadata = {"name": name, "ownerReferences": [owner | {"uid": widget.metadata.uid}]}
        await world.client.create(kw.from_dict({"metadata": metadata}, ConfigMap))
    async with world.run(op) as run:
        await world.reaches(widget)
        await run.settle()
    assert await world.names(ConfigMap) == ["main", "unclaimed", "wanted"]
    assert "delete" not in [verb for verb, _, _ in world.writes()]


async def test_a_removed_reconcilers_finalizer_stays_until_it_is_abandoned(world, op, cleaned):
    async with world.run(op):
        widget = await world.widget()
        await world.reaches(widget)
    later = kw.Operator("op")
    later.reconciler(Widget)(lambda widget, ctx: None)
    async with world.run(later) as run:
        await world.client.delete(widget)
        await run.settle()
        assert (await world.get(widget)).metadata.finalizers == ["kubewright.dev/op.dns"]
        abandon = {"metadata": {"annotations": {"kubewright.dev/abandon": "true"}}}
        await world.client.patch(widget, abandon)
        await world.gone(widget)


def test_an_operators_finalizers_are_told_from_those_of_others():
    ours = ["kubewright.dev/op", "kubewright.dev/op.dns", "kubewright.dev/op.dns.children"]
    others = ["kubewright.dev/operator", "kubewright.dev/op-two.dns", "example.com/op"]
    assert [name for name in ours + others if well_known.is_finalizer_of("op", name)] == ours


async def test_one_pass_runs_the_reconciler_of_a_name(op, cleaned):
    widget = Widget(metadata=meta("w"))
    result = await one_pass(op, widget, name="DNS", children=[config_map("old")])
    assert result.writes == ["delete ConfigMap old"]
    assert [condition.type for condition in result.object.status.conditions] == ["DNS"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "give this one a new name="),
        ({"name": "Dns"}, "give this one a new name="),
        ({"name": "lower"}, "CamelCase"),
        ({"name": "Children"}, "other than"),
        ({"name": "Once", "once": True}, "cannot have a name="),
    ],
)
def test_a_name_that_cannot_work_is_refused(op, cleaned, options, cause):
    with pytest.raises(kw.DefinitionError, match=cause):
        op.reconciler(Widget, **options)(lambda widget, ctx: None)


def test_our_own_kind_needs_a_main_reconciler(op):
    op.reconciler(ConfigMap, name="Audit")(lambda obj, ctx: None)
    with pytest.raises(kw.DefinitionError, match="main reconciler"):
        op.reconciler(Widget, name="DNS")(lambda widget, ctx: None)
