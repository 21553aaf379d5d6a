"""Promise 6, and the life of children: nothing is seized, and only what is ours is deleted."""

import secrets

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap, Secret, Service
from kubewright.testing import eventually
from support.kinds import Widget
from support.world import config_map, meta, secret


@pytest.mark.parametrize("call", ["apply", "ensure", "create", "delete"])
async def test_a_foreign_object_is_left_alone_until_it_goes(world, op, call):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        if call != "create" or not await ctx.list(ConfigMap, owned=True):
            await getattr(ctx, call)(config_map("c", by="us"))

    stranger = await world.client.create(config_map("c", by="them"))
    async with world.run(op) as running:
        ready = await world.reaches(widget := await world.widget(), "Conflict")
        assert (ready["status"], f"ConfigMap {world.namespace}/c" in ready["message"]) == (
            "False",
            True,
        )
        await running.settle()
        assert await world.get(stranger) == stranger
        await world.client.delete(stranger)
        await world.reaches(widget)


async def test_a_foreign_object_that_appears_just_before_our_write_is_not_seized(world, op, relay):

    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        await ctx.apply(config_map("c", by="us"))

    async with world.run(op, relay=relay):
        with relay.hold(method="PATCH", url="configmaps") as held:
            widget = await world.widget()
            await eventually(lambda: held.hits)
            stranger = await world.client.create(config_map("c", by="them"))
        await world.reaches(widget, "Conflict")
    assert await world.get(stranger) == stranger


async def test_adopt_takes_an_unowned_object_but_never_another_parents(world, op):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        await ctx.apply(config_map("c", by=widget.metadata.name), adopt=True)

    stranger = await world.client.create(config_map("c", by="them", kept="yes"))
    async with world.run(op):
        await world.reaches(first := await world.widget("first"))
        ready = await world.reaches(await world.widget("second"), "Conflict")
    live = await world.get(stranger)
    assert live.data == {"by": "first", "kept": "yes"}
    assert [owner.uid for owner in live.metadata.owner_references] == [first.metadata.uid]
    assert f"belongs to Widget {world.namespace}/first" in ready["message"]


async def test_a_password_is_made_once_and_outlives_its_parent(world, op):
    @op.reconciler(Widget, owns=[Secret])
    async def reconcile(widget, ctx):
        await ctx.ensure(secret("s", password=secrets.token_hex()), retain=True)
        await ctx.prune()

    async with world.run(op) as running:
        await world.reaches(widget := await world.widget())
        first = await world.client.get(Secret, "s")
        await world.client.delete(widget, propagation="Foreground")
        await world.gone(widget)
        await world.reaches(await world.widget())  # the same name finds it again
        await running.settle()
    assert await world.get(first) == first
    assert not first.metadata.owner_references


@pytest.mark.parametrize("call", ["apply", "ensure"])
async def test_turning_retain_on_and_off_moves_the_owner_reference(world, op, call):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        await getattr(ctx, call)(config_map("c"), retain=widget.spec.text == "keep")

    async with world.run(op):
        widget = await world.widget()
        for text, owners in (("", 1), ("keep", 0), ("drop", 1)):
            await world.reaches(await world.edit(widget, text=text))
            child = await world.client.get(ConfigMap, "c")
            assert len(child.metadata.owner_references) == owners


async def test_prune_deletes_only_what_this_parent_no_longer_wants(world, op):
    @op.reconciler(Widget, owns=[ConfigMap, Service])
    async def reconcile(widget, ctx):
        for name in widget.spec.items:
            await ctx.apply(config_map(name), retain=name == "retained")
        if widget.spec.text != "no prune":
            await ctx.prune()

    await world.client.create(config_map("stranger"))
    async with world.run(op):
        await world.reaches(await world.widget("other", items=["theirs"]))
        await world.reaches(widget := await world.widget(items=["a", "b", "retained"]))
        await world.reaches(await world.edit(widget, items=["a"], text="no prune"))
        assert "b" in await world.names(ConfigMap)
        await world.reaches(await world.edit(widget, text=""))
    assert await world.names(ConfigMap) == ["a", "retained", "stranger", "theirs"]


async def test_a_child_in_another_namespace_is_repaired_and_goes_with_its_parent(world, op):
    other = await world.another_namespace()

    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        await ctx.apply(ConfigMap(metadata=meta("c", namespace=other)))
        await ctx.apply(ConfigMap(metadata=meta("kept", namespace=other)), retain=True)

    async with world.run(op, other):
        widget = await world.widget()
        await world.client.delete(await world.exists(ConfigMap, "c", other))
        child = await world.exists(ConfigMap, "c", other)
        assert not child.metadata.owner_references
    assert world.writes()[0] == ("patch", "widgets", "w")  # the finalizer comes before the child
    await world.client.delete(widget)
    async with world.run(op, other):
        await world.gone(widget)
    assert await world.names(ConfigMap, namespace=other) == ["kept"]


async def test_delete_never_hits_a_later_object_of_the_same_name(world, op, relay):

    @op.reconciler(Widget, may=[kw.Access(ConfigMap, "delete")], once=True)
    async def reconcile(widget, ctx):
        await ctx.delete(first)

    first = await world.client.create(config_map("c"))
    async with world.run(op, relay=relay):
        with relay.hold(method="DELETE") as held:
            widget = await world.widget()
            await eventually(lambda: held.hits)
            await world.client.delete(first)
            second = await world.client.create(config_map("c"))
        await world.reaches(widget)
    assert await world.get(second) == second


async def test_a_late_apply_does_not_change_another_object_of_the_same_name(world, op, relay):

    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        await ctx.apply(config_map("c", text=widget.spec.text))

    async with world.run(op, relay=relay):
        await world.reaches(widget := await world.widget(text="1"))
        with relay.hold(method="PATCH", url="configmaps") as held:
            await world.edit(widget, text="2")
            await eventually(lambda: held.hits)
            await world.client.delete(await world.client.get(ConfigMap, "c"))
            stranger = await world.client.create(config_map("c", text="theirs"))
        await world.reaches(widget, "Conflict")
    assert await world.get(stranger) == stranger


@pytest.mark.parametrize(
    ("call", "mend"),
    [
        (lambda ctx: ctx.apply(config_map("c")), "add owns=[ConfigMap] to @operator.reconciler"),
        (lambda ctx: ctx.get(Secret, "s"), "add reads=[Secret] to @operator.reconciler(Widget)"),
        (lambda ctx: ctx.list(Secret), "add reads=[Secret]"),
        (lambda ctx: ctx.delete(config_map("c")), 'kw.Access(ConfigMap, "delete")'),
        (lambda ctx: ctx.patch(config_map("c"), print), 'kw.Access(ConfigMap, "patch")'),
        (lambda ctx: ctx.list(Widget, namespace=kw.ALL_NAMESPACES), "widen --namespace"),
        (lambda ctx: ctx.get(Widget, "w", namespace="default"), "watches only t-"),
    ],
)
async def test_what_is_not_declared_or_watched_is_refused_in_one_line(
    world, op, caplog, call, mend
):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        await call(ctx)

    async with world.run(op) as running:
        ready = await world.reaches(await world.widget(), "OperatorMisconfigured")
        await running.settle()
    assert mend in ready["message"]
    [logged] = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert mend in logged
    assert "\n" not in logged


async def test_deleting_a_child_that_was_asked_for_brings_another_reconcile(world, op, relay):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        child = await ctx.ensure(config_map("attempt"))
        if not widget.status.count:
            widget.status.count = 1
            await ctx.delete(child)
            raise kw.Wait("Retrying")

    widget = await world.widget()
    relay.hold(method="WATCH", url="resourceVersion=")
    async with world.run(op, relay=relay):
        await world.reaches(widget)


async def test_an_earlier_parents_children_go_even_if_the_collector_misses_them(bare_world, op):
    world = bare_world

    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        for name in widget.spec.items:
            await ctx.apply(config_map(name))

    async with world.run(op):
        await world.reaches(old := await world.widget(items=["both", "old", "orphaned"]))
    before = {child.metadata.name: child for child in await world.client.list(ConfigMap)}
    await world.client.patch(before["orphaned"], {"metadata": {"ownerReferences": None}})
    await world.client.delete(old)
    new = await world.widget(items=["both"])
    async with world.run(op):
        await world.reaches(new)
    assert await world.names(ConfigMap) == ["both", "orphaned"]
    assert (await world.get(before["both"])).metadata.uid != before["both"].metadata.uid
