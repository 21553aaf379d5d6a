import asyncio

import pytest

from kubewright.k8s.core.v1 import ConfigMap, Namespace, Secret, ServiceAccount
from kubewright.manifests import rbac
from kubewright.manifests.options import Options
from kubewright.testing import eventually
from kubewright.testing.runner import install
from support.kinds import Widget
from support.world import config_map, meta

OURS = "kubewright.dev/op"


def with_cleanup(op, log, **options):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        log.append("reconcile")
        await ctx.apply(config_map("c"))

    async def clean_up(widget, ctx):
        ctx.event("Cleaning", "up")
        ctx.require(widget.spec.text != "busy", "Draining")
        log.append("cleanup")

    reconcile.finalizer(**options)(clean_up) if options else reconcile.finalizer(clean_up)


async def finalizers(world, widget):
    return (await world.get(widget)).metadata.finalizers


async def test_the_finalizer_comes_first_and_holds_until_cleanup_succeeds(world, op):
    with_cleanup(op, log := [])
    async with world.run(op):
        await world.reaches(widget := await world.widget(text="busy"))
        assert world.writes()[0] == ("patch", "widgets", "w")
        await world.client.delete(widget)
        await world.reaches(widget, "Draining")
        assert await finalizers(world, widget) == [OURS]
        await world.edit(widget, text="idle")
        await world.gone(widget)
    assert log == ["reconcile", "cleanup"]


async def test_the_abandon_annotation_skips_cleanup(world, op):
    with_cleanup(op, log := [])
    async with world.run(op):
        await world.reaches(widget := await world.widget(text="busy"))
        await world.client.delete(widget)
        await asyncio.to_thread(
            world.kubectl, "annotate", "widget/w", "kubewright.dev/abandon=true"
        )
        await world.gone(widget)
    assert "cleanup" not in log


async def test_when_decides_who_carries_the_finalizer(world, op):
    with_cleanup(op, [], when=lambda widget: widget.spec.ref == "outside")
    async with world.run(op):
        widget = await world.widget()
        for ref, expected in (("", []), ("outside", [OURS]), ("inside", [])):
            await world.reaches(await world.edit(widget, ref=ref))
            assert await finalizers(world, widget) == expected


async def test_a_finalizer_that_another_removed_meanwhile_is_not_restored(world, op, relay):
    with_cleanup(op, [])
    widget = await world.client.create(Widget(metadata=meta("w", finalizers=["a.io/a", "b.io/b"])))
    async with world.run(op, relay=relay):
        await world.reaches(widget)
        with relay.hold(method="PATCH", url=r"widgets/w\?") as held:
            await world.client.delete(widget)
            await eventually(lambda: held.hits)
            await world.client.patch(widget, [{"op": "remove", "path": "/metadata/finalizers/0"}])

        async def only_the_third_is_left():
            return await finalizers(world, widget) == ["b.io/b"]

        await eventually(only_the_third_is_left)


async def test_a_version_without_cleanup_removes_its_leftover_finalizers(world, op):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx): ...

    living, dying = [
        await world.client.create(Widget(metadata=meta(name, finalizers=[OURS])))
        for name in ("living", "dying")
    ]
    await world.client.delete(dying)
    async with world.run(op):
        await world.gone(dying)
        await world.reaches(living)
    assert await finalizers(world, living) == []


@pytest.mark.slow
async def test_a_terminating_namespace_is_served_until_it_is_empty(world, op):
    with_cleanup(op, log := [])
    doomed = await world.another_namespace()
    # Cluster-wide roles, since Roles inside the namespace would be deleted along with it.
    op.reconcilers[0].when = lambda widget: widget.metadata.namespace == doomed

    await install(world.cluster, [*rbac.roles(op, Options(name="op", namespace=world.namespace))])
    async with world.run(op, doomed, install_roles=False):
        await world.reaches(await world.widget(namespace=doomed))
        namespace = await world.client.get(Namespace, doomed)
        await world.client.delete(namespace)
        await world.gone(namespace)
    assert "cleanup" in log


async def test_no_child_is_made_for_a_parent_that_is_going_away(world, op):
    entered, proceed = asyncio.Event(), asyncio.Event()

    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        entered.set()
        await proceed.wait()
        await ctx.apply(config_map("c"))

    async with world.run(op) as running:
        widget = await world.client.create(Widget(metadata=meta("w", finalizers=["a.io/a"])))
        await entered.wait()
        await world.client.delete(widget)
        await eventually(running._caches_are_current)
        proceed.set()
        await running.settle()
    assert await world.names(ConfigMap) == []


async def test_someone_elses_object_is_let_go_when_it_stops_asking(world, op):
    cleaned = []

    @op.reconciler(ServiceAccount, owns=[ConfigMap], labels={"mirror": "yes"})
    async def reconcile(account, ctx):
        await ctx.apply(config_map(account.metadata.name))

    async def label(value):
        await world.client.patch(account, {"metadata": {"labels": {"mirror": value}}})

    account = await world.client.create(ServiceAccount(metadata=meta("a")))
    for with_finalizer in (False, True):
        if with_finalizer:
            reconcile.finalizer(lambda account, ctx: cleaned.append(account.metadata.name))
        async with world.run(op):
            await label("yes")
            child = await world.exists(ConfigMap, "a")
        await label(None)  # while the operator is down
        async with world.run(op) as running:
            await world.gone(child)
            await running.settle()
    assert set(cleaned) == {"a"}
    assert await finalizers(world, account) == []
    assert not any(resource.endswith("/status") for _, resource, _ in world.writes())


async def test_an_unlabelled_object_with_no_children_left_still_loses_our_finalizer(world, op):
    op.reconciler(ConfigMap, owns=[Secret], labels="wanted")(lambda obj, ctx: None)
    stranded = await world.client.create(
        ConfigMap(metadata=meta("c", finalizers=[f"{OURS}.children"]))
    )
    await world.client.delete(stranded)
    async with world.run(op):
        await world.gone(stranded)


async def test_a_leftover_that_may_not_be_removed_does_not_stop_the_reconciler(world, op, caplog):
    seen = []
    op.reconciler(Secret)(lambda obj, ctx: seen.append(obj.metadata.name))
    await world.client.create(Secret(metadata=meta("s", finalizers=[OURS])))
    async with world.run(op) as running:
        await running.settle()
    assert seen == ["s"]
    assert 'add may=[kw.Access(Secret, "patch")]' in caplog.text
