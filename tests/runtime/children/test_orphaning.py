"""`kubectl delete --cascade=orphan` keeps every child, however late the operator hears of it."""

import pytest

import kubewright as kw
from kubewright.client.client import rest_client_of
from kubewright.k8s.core.v1 import ConfigMap, PersistentVolumeClaim, Secret
from kubewright.testing import eventually
from support.backups import backed_up, collect_garbage, keeping_data, lost
from support.kinds import Widget
from support.world import config_map, meta


def mirroring(op, namespace):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        await ctx.apply(ConfigMap(metadata=meta(widget.metadata.name, namespace=namespace)))
        if widget.spec.text == "local too":
            await ctx.apply(config_map(widget.metadata.name))

    return reconcile


async def orphan(world, widget):
    """Delete it, and return once the garbage collector has removed its own finalizer."""

    async def is_done():
        live = await world.get(widget)
        return live is None or "orphan" not in live.metadata.finalizers

    await world.client.delete(widget, propagation="Orphan")
    await eventually(is_done)


async def test_a_stale_cache_does_not_restore_owner_references(world, op, relay):
    keeping_data(op)
    async with world.run(op, relay=relay) as running:
        await world.reaches(widget := await world.widget(items=["data"]))
        kept = [*await world.client.list(PersistentVolumeClaim), *await world.client.list(Secret)]
        await collect_garbage(world)
        with relay.stall(method="WATCH", url="widgets"):
            await orphan(world, widget)
            await eventually(lambda: ("get", "widgets", "w") in world.requests())
        await running.settle()
        await collect_garbage(world)
        assert await lost(world.client, *kept) == []

        # A new parent of the name adopts what it asks for, and prunes nothing else.
        await world.reaches(again := await world.widget())
    assert await lost(world.client, *kept) == []
    assert (await world.get(kept[1])).metadata.owner_references[0].uid == again.metadata.uid


async def test_an_apply_in_flight_does_not_put_the_reference_back(world, op, relay):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        await ctx.apply(config_map("c", text=widget.spec.text))

    async with world.run(op, relay=relay) as running:
        await world.reaches(widget := await world.widget())
        child = await world.client.get(ConfigMap, "c")
        await collect_garbage(world)
        with relay.hold(method="PATCH", url="configmaps") as held:
            await world.edit(widget, text="new")
            await eventually(lambda: held.hits)
            await orphan(world, widget)
        await running.settle()
    assert (await world.get(child)).metadata.owner_references == []


async def test_an_adoption_in_flight_is_undone(world, op, relay):
    keeping_data(op)
    other = await world.another_namespace()
    async with world.run(op, other, relay=relay):
        await world.reaches(widget := await world.widget())
        login = await world.client.get(Secret, "w-login")
        restored = await world.client.create(backed_up(login, other))
        with relay.hold(method="PATCH", url="secrets") as held:
            parent = await world.client.create(backed_up(widget, other))
            await eventually(lambda: held.hits)
            await orphan(world, parent)
        await world.gone(parent)
    await collect_garbage(world)
    assert (await world.get(restored)).metadata.owner_references == []


@pytest.mark.parametrize("propagation", ["Orphan", "Background", "Foreground"])
async def test_remote_children_follow_a_deletion_that_the_operator_missed(world, op, propagation):
    mirroring(op, other := await world.another_namespace())
    async with world.run(op, other):
        await world.reaches(widget := await world.widget())
    if propagation == "Orphan":
        await orphan(world, widget)
    else:
        await world.client.delete(widget, propagation=propagation)
    await world.client.patch(widget, {"metadata": {"labels": {"changed": "since"}}})
    async with world.run(op, other):
        await world.gone(widget)
    assert await world.names(ConfigMap, namespace=other) == ["w"] * (propagation == "Orphan")


async def forget_history(world, obj):
    query = {"resourceVersion": obj.metadata.resource_version, "resourceVersionMatch": "Exact"}

    async def is_compacted():
        await world.client.create(Secret(metadata=kw.ObjectMeta(generate_name="churn-")))
        try:
            await (
                rest_client_of(world.client)
                .endpoint(Widget)
                .call("GET", world.namespace, query=query)
            )
        except kw.Expired:
            return True

    await eventually(is_compacted)


async def test_without_history_remote_children_go_only_if_a_local_one_proves_it(bare_world, op):
    world = bare_world
    mirroring(op, other := await world.another_namespace())
    async with world.run(op, other):
        await world.reaches(unknown := await world.widget("unknown"))
        await world.reaches(proven := await world.widget("proven", text="local too"))
    for widget in (unknown, proven):
        await world.client.delete(widget)
    await forget_history(world, await world.get(proven))
    async with world.run(op, other) as running:
        await world.gone(unknown)
        await world.gone(proven)
        await running.settle()
    assert await world.names(ConfigMap, namespace=other) == ["unknown"]
    [event] = await world.events()
    assert (event["reason"], f"{other}/unknown was kept" in event["note"]) == ("ChildKept", True)


async def test_a_slow_cleanup_does_not_forget_what_the_deletion_asked_for(bare_world, op):
    world = bare_world
    reconcile = mirroring(op, other := await world.another_namespace())

    @reconcile.finalizer
    async def clean_up(widget, ctx):
        ctx.require("go" in widget.metadata.labels, "Slow")

    async with world.run(op, other):
        await world.reaches(widget := await world.widget())
        await world.client.delete(widget)
        await world.reaches(widget, "Slow")
    await forget_history(world, await world.get(widget))
    await world.client.patch(widget, {"metadata": {"labels": {"go": ""}}})
    async with world.run(op, other):
        await world.gone(widget)
    assert await world.names(ConfigMap, namespace=other) == []


async def test_a_cleanup_neither_prunes_nor_adopts_what_is_being_orphaned(bare_world, op):
    world = bare_world  # With no garbage collector, the references are still on at the cleanup.

    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        for name in ("pruned", "applied"):
            await ctx.apply(config_map(name))

    @reconcile.finalizer
    async def clean_up(widget, ctx):
        await ctx.apply(config_map("applied", by="cleanup"))
        await ctx.prune()

    async with world.run(op):
        await world.reaches(widget := await world.widget())
    await world.client.delete(widget, propagation="Orphan")
    await world.client.patch(config_map("applied"), {"metadata": {"ownerReferences": None}})
    async with world.run(op) as running:
        await running.settle()
    assert await world.names(ConfigMap) == ["applied", "pruned"]
    applied = await world.client.get(ConfigMap, "applied")
    assert (applied.data, applied.metadata.owner_references) == ({"by": "cleanup"}, [])


@pytest.mark.parametrize("is_down", [False, True])
async def test_a_second_deletion_can_still_orphan_remote_children(world, op, is_down):
    reconcile = mirroring(op, other := await world.another_namespace())

    @reconcile.finalizer
    async def clean_up(widget, ctx):
        ctx.require("go" in widget.metadata.labels, "Slow")

    async with world.run(op, other):
        await world.reaches(widget := await world.widget())
        await world.client.delete(widget)
        await world.reaches(widget, "Slow")
        if not is_down:
            await orphan(world, widget)
    if is_down:
        await orphan(world, widget)
    await world.client.patch(widget, {"metadata": {"labels": {"go": ""}}})
    async with world.run(op, other):
        await world.gone(widget)
    assert await world.names(ConfigMap, namespace=other) == ["w"]
