"""Promise 4: when what a pass looked up changes or appears, its parent is reconciled again."""

import asyncio
from collections import Counter

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap, Secret, ServiceAccount
from kubewright.model.selector import Selector
from kubewright.testing import eventually
from support.kinds import Gadget, Widget
from support.world import config_map, meta, secret


def bodies_held(running, kind):
    stores = [s for view in running._manager.caches.of(kind).informer_sets for s in view]
    return {entry.key[1] for store in stores for entry in store.entries() if entry.raw}


@pytest.mark.parametrize("declared", ["reads", "owns"])
async def test_appearing_changing_and_going_each_wake_the_reader_alone(world, op, declared):
    passes = Counter()

    @op.reconciler(Widget, **{declared: [Secret]})
    async def reconcile(widget, ctx):
        passes[widget.metadata.name] += 1
        widget.status.seen = (await ctx.need(Secret, widget.spec.ref)).data["k"].decode()

    async with world.run(op) as running:
        widget, _ = await world.widget(ref="s"), await world.widget("bystander", ref="other")
        ready = await world.reaches(widget, "MissingSecret")
        assert ready["message"] == f"Secret {world.namespace}/s does not exist"
        source = await world.client.create(secret("s", k="1"))
        await world.shows(widget, seen="1")
        await world.client.patch(source, {"stringData": {"k": "2"}})
        await world.shows(widget, seen="2")
        await world.client.delete(source)
        await world.reaches(widget, "MissingSecret")
        await running.settle()
    assert passes == {"w": 4, "bystander": 1}


async def test_only_the_secrets_in_use_are_kept_and_each_is_fetched_once(world, op):
    @op.reconciler(Widget, reads=[Secret])
    async def reconcile(widget, ctx):
        await ctx.need(Secret, widget.spec.ref)

    await asyncio.gather(*(world.client.create(secret(f"s{n}", k="x" * 50_000)) for n in range(40)))
    widget = await world.widget(ref="s1")
    async with world.run(op) as running:
        await running.settle()
        await world.edit(widget, text="again")
        await running.settle()
        assert bodies_held(running, Secret) == {"s1"}
        await world.edit(widget, ref="s2")
        await running.settle()
        assert bodies_held(running, Secret) == {"s2"}
        await world.client.delete(widget)
        await running.settle()
        assert bodies_held(running, Secret) == set()
    gets = [
        name for verb, resource, name in world.requests() if (verb, resource) == ("get", "secrets")
    ]
    assert gets == ["s1", "s2"]


async def test_get_alone_reads_by_name_with_no_hidden_watch(world, op):
    @op.reconciler(Widget, may=[kw.Access(Secret, "get")])
    async def reconcile(widget, ctx):
        widget.status.count = len((await ctx.need(Secret, "s")).data["k"])

    await world.client.create(secret("s", k="123"))
    async with world.run(op) as running:
        await world.shows(await world.widget(), count=3)
        await eventually(lambda: running.problems() == [])
    assert [r for r in world.requests() if r[1] == "secrets"] == [("get", "secrets", "s")]


@pytest.mark.parametrize("kind", [ConfigMap, ServiceAccount])
async def test_a_list_wakes_when_an_object_enters_or_leaves_it(world, op, kind):
    passes = []

    @op.reconciler(Widget, reads=[kind])
    async def reconcile(widget, ctx):
        passes.append(1)
        found = await ctx.list(kind, labels="team=a,tier!=old")
        widget.status.seen = ",".join(obj.metadata.name for obj in found)

    async with world.run(op) as running:
        widget = await world.widget()
        for name in "ba":
            member = await world.client.create(kind(metadata=meta(name, labels={"team": "a"})))
        await world.shows(widget, seen="a,b")
        await world.client.patch(member, {"metadata": {"labels": {"tier": "old"}}})
        await world.shows(widget, seen="b")
        await running.settle()
        before = len(passes)
        await world.client.create(kind(metadata=meta("c", labels={"team": "b"})))
        await running.settle()
    assert len(passes) == before


async def test_an_index_wakes_the_one_parent_that_is_named(world, op):
    passes, by_ref = Counter(), kw.Index(Gadget, lambda gadget: gadget.spec.ref)

    @op.reconciler(Widget, reads=[by_ref], concurrency=2)
    async def reconcile(widget, ctx):
        passes[widget.metadata.name] += 1
        widget.status.count = len(await ctx.list(Gadget, where=by_ref(widget.metadata.name)))

    # More objects than workers: filling caches and indexes takes no worker.
    widgets = await asyncio.gather(*(world.widget(f"w{n}") for n in range(100)))
    gadget = await world.widget("g", Gadget, ref="w1")
    async with world.run(op) as running:
        await running.settle()
        await world.edit(gadget, ref="w2")
        await running.settle()
    assert [(await world.status(w))["count"] for w in widgets[:3]] == [0, 0, 1]
    assert {name for name, count in passes.items() if count > 1} == {"w1", "w2"}


async def test_a_status_write_wakes_those_who_read_the_object(world, op):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        source = await ctx.need(Widget, widget.spec.ref) if widget.spec.ref else None
        widget.status.seen = source.status.seen if source else widget.spec.text

    async with world.run(op):
        follower, leader = (
            await world.widget("follower", ref="a"),
            await world.widget("a", text="1"),
        )
        await world.shows(follower, seen="1")
        await world.edit(leader, text="2")
        await world.shows(follower, seen="2")


async def test_a_filtered_watch_still_finds_by_name_but_refuses_a_wider_list(world, op):
    @op.reconciler(Widget, reads=[kw.Watch(ConfigMap, labels={"ours": "yes"})])
    async def reconcile(widget, ctx):
        widget.status.seen = (await ctx.need(ConfigMap, "unlabelled")).data["a"]
        widget.status.count = len(await ctx.list(ConfigMap, labels={"ours": "yes", "b": "c"})) + 7
        await ctx.list(ConfigMap)

    await world.client.create(config_map("unlabelled", a="found"))
    async with world.run(op):
        ready = await world.reaches(widget := await world.widget(), "OperatorMisconfigured")
    assert 'asks for more than is watched; pass labels="ours=yes"' in ready["message"]
    await world.shows(widget, seen="found", count=7)


async def test_nothing_is_remembered_of_deleted_objects(world, op):
    @kw.provider
    async def client(name):
        yield name

    @op.reconciler(Widget, owns=[ConfigMap], reads=[Secret])
    async def reconcile(widget, ctx):
        name = widget.metadata.name
        await ctx.use(client, name)
        child = await ctx.apply(config_map(name))
        if not widget.status.count:
            widget.status.count = 1
            await ctx.delete(child)
        await ctx.get(Secret, name)
        await ctx.list(Secret, labels={"of": name})
        if name.endswith("0"):
            raise RuntimeError("retried for ever")

    async with world.run(op) as running:
        await asyncio.gather(*(world.widget(f"w{n}") for n in range(30)))
        await running.settle()
        await world.client.delete_all(Widget, labels={})
        await world.client.delete_all(ConfigMap, labels="kubewright.dev/operator")
        await running.settle()
        runtime = running._manager
        [controller] = runtime.controllers
        stores = [s for cache in runtime.caches for s in cache.informers(world.namespace)]
        leftovers = [
            controller._object_states,
            controller.queue._failures,
            controller.queue._timers,
        ]
        leftovers += [runtime.providers._shared, runtime.providers._used]
        leftovers += [cache.dependencies._subscriptions for cache in runtime.caches]
        leftovers += [part for s in stores for part in (s._entries, s._indexed, s._deferred_events)]
        assert not any(leftovers), leftovers


async def test_an_object_that_arrives_in_a_first_list_wakes_its_reader(world, op, relay):
    @op.reconciler(Widget, reads=[kw.Watch(ConfigMap, labels="ours")])
    async def reconcile(widget, ctx):
        await ctx.need(ConfigMap, "c")

    held = relay.hold(url="configmaps.*labelSelector")
    async with world.run(op, relay=relay):
        await world.reaches(widget := await world.widget(), "MissingConfigMap")
        await world.client.create(ConfigMap(metadata=meta("c", labels={"ours": ""})))
        held.clear()
        await world.reaches(widget)


async def test_an_edit_outside_what_changes_returns_wakes_nobody(world, op):
    seen = []

    @op.reconciler(Widget, reads=[kw.Watch(Gadget, labels="of", changes=lambda g: g.spec.size)])
    async def reconcile(widget, ctx):
        seen.append([g.spec.size for g in await ctx.list(Gadget, labels={"of": "w"})])

    gadget, _ = await world.widget(kind=Gadget, labels={"of": "w"}), await world.widget()
    async with world.run(op) as running:
        for change in ({"text": "noise"}, {"size": 2}, {"text": "more"}):
            await running.settle()
            await world.edit(gadget, **change)
        await running.settle()
        await world.client.delete(gadget)
        await running.settle()
    assert seen == [[1], [2], []]


async def test_a_list_by_several_labels_looks_only_at_the_objects_with_the_rarest(
    world, op, monkeypatch
):
    looked_at = set()
    matches = Selector.matches

    def recording(selector, labels):
        looked_at.add(labels.get("instance"))
        return matches(selector, labels)

    @op.reconciler(Widget, reads=[ConfigMap])
    async def reconcile(widget, ctx):
        await ctx.get(ConfigMap, "c0")
        with monkeypatch.context() as patch:
            patch.setattr(Selector, "matches", recording)
            [found] = await ctx.list(ConfigMap, labels={"component": "db", "instance": "c3"})
        assert found.metadata.name == "c3"

    for name in ("c0", "c1", "c2", "c3"):
        labels = {"component": "db", "instance": name}
        await world.client.create(ConfigMap(metadata=kw.ObjectMeta(name=name, labels=labels)))
    async with world.run(op):
        await world.reaches(await world.widget())
    assert looked_at == {"c3"}
