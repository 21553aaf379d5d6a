"""The reconcilers of one kind have children, finalizers and conditions of their own."""

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.runtime.base import well_known
from kubewright.testing import one_pass
from support.kinds import Widget
from support.world import config_map, meta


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
        conditions = {c["type"]: c["status"] for c in (await world.status(widget))["conditions"]}
        assert conditions == {"DNS": "True", "Ready": "True"}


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
