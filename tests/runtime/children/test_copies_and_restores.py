"""A copy of a child is left alone, and a parent that is restored with its children adopts them."""

import asyncio
import secrets

import pytest

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import ConfigMap, PersistentVolumeClaim, Secret
from support.backups import backed_up, keeping_data, lost, pvc
from support.kinds import Widget
from support.world import meta, secret


async def children_of_w(world):
    return [*await world.client.list(PersistentVolumeClaim), *await world.client.list(Secret)]


@pytest.mark.parametrize(
    ("elsewhere", "suffix", "keep"),
    [
        (True, "", ()),
        (True, "-copy", ()),
        (False, "-copy", ()),
        (False, "-copy", ["ownerReferences"]),
    ],
    ids=["moved", "moved and renamed", "renamed", "renamed with its owner reference"],
)
async def test_a_copy_is_neither_pruned_nor_changed(world, op, elsewhere, suffix, keep):
    keeping_data(op)
    other = await world.another_namespace()
    async with world.run(op, other) as running:
        await world.reaches(widget := await world.widget(items=["data", "old"]))
        old = await world.client.get(PersistentVolumeClaim, "old")
        copies = []
        for child in await children_of_w(world):
            place = other if elsewhere else None, child.metadata.name + suffix
            copies.append(await world.client.create(backed_up(child, *place, keep=keep)))
        await world.reaches(await world.edit(widget, items=["data"]))
        await running.settle()
    assert await lost(world.client, old, *copies) == ["old"]
    assert not [name for _, _, name in world.writes() if name and name.endswith("-copy")]


async def test_a_copy_is_not_listed_or_deleted_and_is_adopted_only_on_request(world, op):
    @op.reconciler(Widget, owns=[PersistentVolumeClaim])
    async def reconcile(widget, ctx):
        listed = await ctx.list(PersistentVolumeClaim, owned=True)
        widget.status.seen = " ".join(found.metadata.name for found in listed)
        for item in widget.spec.items:
            await ctx.apply(pvc(item), adopt=widget.spec.text == "adopt")
        if widget.spec.text == "delete":
            await ctx.delete(pvc("copy"))

    async with world.run(op) as running:
        await world.reaches(widget := await world.widget(items=["data"]))
        data = await world.client.get(PersistentVolumeClaim, "data")
        copy = await world.client.create(backed_up(data, name="copy"))
        await running.settle()
        await world.reaches(await world.edit(widget, text="delete"), "Conflict")
        ready = await world.reaches(await world.edit(widget, text="", items=["copy"]), "Conflict")
        assert f"is a copy of PersistentVolumeClaim {world.namespace}/data" in ready["message"]
        await world.shows(widget, seen="data")
        await world.reaches(await world.edit(widget, text="adopt"))
        await world.shows(widget, seen="copy data")
    assert await lost(world.client, copy) == []


@pytest.mark.parametrize("where", ["in place", "beside the original"])
async def test_a_restored_parent_adopts_its_volumes_and_passwords(world, op, where):
    keeping_data(op)
    other = await world.another_namespace()
    home = world.namespace if where == "in place" else other
    async with world.run(op, other):
        await world.reaches(widget := await world.widget(items=["data", "spare", "old"]))
    originals = await children_of_w(world)
    saved = await world.edit(widget, items=["data", "spare"])
    if where == "in place":
        await world.client.delete(widget)
        for child in originals:
            await world.gone(child)
    else:
        await world.edit(widget, items=["data", "spare", "old"])
    restored = [await world.client.create(backed_up(child, home)) for child in originals]
    parent = await world.client.create(backed_up(saved, home))

    async with world.run(op, other) as running:
        await world.reaches(parent)
        await running.settle()
        assert await lost(world.client, *restored) == []
        adopted = {child.metadata.name: await world.get(child) for child in restored}
        owners = {n: [o.uid for o in c.metadata.owner_references] for n, c in adopted.items()}
        ours = [parent.metadata.uid]
        assert owners == {"data": ours, "spare": ours, "w-login": ours, "old": []}
        assert adopted["w-login"].data == originals[-1].data
        assert (await world.get(parent)).metadata.finalizers == []
        await world.reaches(await world.edit(parent, items=["data"]))
        assert await lost(world.client, *restored) == ["spare"]
    if where != "in place":
        assert await lost(world.client, *originals) == []


async def test_a_restored_parent_keeps_children_with_generated_names(world, op):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        ctx.require(not widget.spec.text, "Waiting")
        if not await ctx.list(ConfigMap, owned=True):
            await ctx.create(ConfigMap(metadata=kw.ObjectMeta(generate_name="worker-")))

    other = await world.another_namespace()
    async with world.run(op, other):
        await world.reaches(await world.widget())
    [name] = await world.names(ConfigMap)
    # The parent comes first, and has a status by the time that it lists its children.
    parent = await world.widget(namespace=other, text="wait")
    await asyncio.sleep(1.1)  # Creation times are in whole seconds.
    child = await world.client.create(backed_up(await world.client.get(ConfigMap, name), other))
    async with world.run(op, other):
        await world.reaches(parent, "Waiting")
        await world.reaches(await world.edit(parent, text=""))
    assert await world.names(ConfigMap, namespace=other) == [name]
    assert (await world.get(child)).metadata.owner_references[0].uid == parent.metadata.uid


async def test_a_namesake_elsewhere_neither_takes_a_remote_child_nor_prunes_a_copy(world, op):
    other = await world.another_namespace()

    @op.reconciler(Widget, owns=[PersistentVolumeClaim])
    async def reconcile(widget, ctx):
        for item in widget.spec.items:
            await ctx.apply(pvc(item, other if item == "remote" else None))
        await ctx.prune()

    async with world.run(op, other) as running:
        await world.reaches(await world.widget(items=["data", "remote"]))
        await world.reaches(namesake := await world.widget(namespace=other))
        data = await world.client.get(PersistentVolumeClaim, "data")
        copy = await world.client.create(backed_up(data, other))
        await world.reaches(await world.edit(namesake, text="again"))
        await world.reaches(await world.edit(namesake, items=["remote"]), "Conflict")
        await running.settle()
    assert await lost(world.client, copy) == []


@pytest.mark.parametrize("read", ["get", "list"])
async def test_a_password_that_the_cache_has_not_seen_is_not_overwritten(world, op, relay, read):
    @op.reconciler(Widget, owns=[Secret], reads=[Secret])
    async def reconcile(widget, ctx):
        if read == "get":
            await workloads.passwords(ctx, meta("passwords"), {"app": ""})
            return
        found = await ctx.list(Secret, owned=True)
        password = found[0].data["app"].decode() if found else secrets.token_hex()
        await ctx.apply(secret("passwords", app=password))

    other = await world.another_namespace()
    async with world.run(op, other, relay=relay) as running:
        await world.reaches(widget := await world.widget())
        await running.settle()
        original = await world.client.get(Secret, "passwords")
        assert relay.stall(method="WATCH", url="secrets").hits
        restored = await world.client.create(backed_up(original, other))
        await world.reaches(await world.client.create(backed_up(widget, other)))
    assert (await world.get(restored)).data == original.data


@pytest.mark.parametrize("has_parent", [True, False])
async def test_a_copy_of_a_held_child_can_be_deleted(world, op, has_parent):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        await ctx.ensure(ConfigMap(metadata=meta("held")), hold=True)

    async with world.run(op):
        await world.reaches(widget := await world.widget())
        held = await world.client.get(ConfigMap, "held")
        if not has_parent:
            await world.client.delete(widget)
            await world.gone(widget)
        copy = await world.client.create(backed_up(held, name="copy"))
        assert copy.metadata.finalizers
        await world.client.delete(copy)
        await world.gone(copy)
