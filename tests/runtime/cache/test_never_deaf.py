"""Promise 8: a stalled or refused watch recovers, or readiness says why it cannot."""

import asyncio

import pytest

import kubewright as kw
from kubewright.client.client import rest_client_of
from kubewright.k8s.core.v1 import ConfigMap, Secret
from kubewright.manifests import rbac
from kubewright.manifests.cluster import apply
from kubewright.manifests.options import Options
from kubewright.runtime.cache.informer import Informer
from kubewright.testing import Relay, eventually
from support.kinds import Widget
from support.world import config_map, crd_of, quick, secret, unique


def echoing(op, kind=Widget):
    @op.reconciler(kind)
    async def reconcile(widget, ctx):
        widget.status.seen = widget.spec.text


def lists(relay):
    return [s for s in relay.seen if s.method == "GET" and "widgets?limit=500" in s.url]


def test_by_default_a_silent_watch_is_replaced_within_90_seconds():
    deadlines = kw.Deadlines()
    assert 61 < deadlines.watch_silence <= 90 - deadlines.connect


async def test_a_silent_watch_is_resumed_without_a_new_list(world, op, relay):
    echoing(op)
    async with world.run(op, relay=relay, deadlines=quick(watch_silence=1.5)):
        await world.reaches(widget := await world.widget())
        await eventually(lambda: relay.stall(method="WATCH").hits)
        await world.shows(await world.edit(widget, text="heard"), seen="heard")
    assert len(lists(relay)) == 1
    assert all("allowWatchBookmarks=true" in s.url for s in relay.seen if s.method == "WATCH")
    assert (
        len({s.url.split("timeoutSeconds=")[1][:3] for s in relay.seen if s.method == "WATCH"}) > 1
    )


async def test_a_refused_watch_names_the_permission_and_recovers_when_granted(world, op, caplog):
    echoing(op)
    roles = [
        *rbac.roles(op, Options(name="op", namespace=world.namespace, watch=(world.namespace,)))
    ]
    verbs = next(rule for rule in roles[0]["rules"] if rule["resources"] == ["widgets"])["verbs"]
    verbs.remove("watch")
    await apply(world.client, roles)
    async with world.run(op, install_roles=False) as running:
        await eventually(lambda: 'cannot watch resource "widgets"' in str(running.problems()))
        widget = await world.widget(text="heard")
        verbs.append("watch")
        await apply(world.client, roles)
        await world.shows(widget, seen="heard")
        await eventually(lambda: not running.problems())
    assert "grant it with a Role" in caplog.text


async def test_a_watch_task_that_crashes_is_started_again(world, op, monkeypatch):
    echoing(op)
    original, crashes = Informer._handle_event, []

    def crash_once(*args, **kwargs):
        if not crashes:
            crashes.append(1)
            raise ZeroDivisionError
        original(*args, **kwargs)

    monkeypatch.setattr(Informer, "_handle_event", crash_once)
    async with world.run(op) as running:
        await running.settle()
        await world.shows(await world.widget(text="heard"), seen="heard")
    assert crashes


@pytest.mark.parametrize("expiry", ["real", "in stream", "as status"])
async def test_expired_history_brings_a_new_list_with_its_deletions(bare_world, op, expiry):
    world = bare_world

    @op.reconciler(Widget, reads=[ConfigMap])
    async def reconcile(widget, ctx):
        found = await ctx.list(ConfigMap)
        widget.status.seen = " ".join(f"{c.metadata.name}={c.data['v']}" for c in found)

    a, b = [await world.client.create(config_map(name, v="1")) for name in "ab"]
    with Relay(world.cluster) as relay:
        async with world.run(op, relay=relay) as running:
            await world.shows(widget := await world.widget(), seen="a=1 b=1")
            with relay.refuse(method="WATCH"):
                relay.cut()
                await eventually(running.problems)
                await world.client.delete(a)
                b = await world.client.patch(b, {"data": {"v": "2"}})
                if expiry == "real":
                    await eventually(lambda: compacted(world, b))
                else:
                    relay.expire(in_stream=expiry == "in stream", url="configmaps")
            await world.shows(widget, seen="b=2")
            await eventually(lambda: not running.problems())
        asked = [s.url for s in relay.seen if "configmaps" in s.url]
    streamed, paged = (sum(mark in url for url in asked) for mark in ("sendInitial", "limit=500"))
    # Pages take over for good once a streamed list fails: 1.31 refuses it, and here it can expire.
    assert (streamed >= 2 and not paged) or (streamed >= 1 and paged >= 1)
    if "1.31." in await world.client.version():
        assert streamed == 1


async def compacted(world, obj):
    await world.client.apply(secret("churn", at=unique()))
    query = {"resourceVersion": obj.metadata.resource_version, "resourceVersionMatch": "Exact"}
    try:
        await (
            rest_client_of(world.client)
            .endpoint(ConfigMap)
            .call("GET", world.namespace, query=query)
        )
    except kw.Expired:
        return True


@pytest.mark.parametrize("fault", ["throttle", "plain throttle", "refuse", "close", "html"])
async def test_a_watch_that_is_turned_away_is_reopened_without_a_new_list(world, op, relay, fault):
    echoing(op)
    async with world.run(op, relay=relay):
        await world.reaches(widget := await world.widget())
        match = {"method": "WATCH", "times": 3}
        turned = {
            "throttle": lambda: relay.throttle(0, **match),
            "plain throttle": lambda: relay.throttle(0, plain=True, **match),
            "refuse": lambda: relay.refuse(**match),
            "close": lambda: relay.answer(200, **match),
            "html": lambda: relay.answer(200, "<html>Sign in\n</html>\n", **match),
        }[fault]()
        relay.cut()
        await eventually(lambda: turned.hits == 3)
        await world.shows(await world.edit(widget, text="heard"), seen="heard")
    assert len(lists(relay)) == 1


async def test_a_server_is_listed_again_after_an_etcd_rollback(world, op, relay):
    echoing(op)
    future = '{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"99999999999"}}}\n'
    relay.answer(200, future, method="WATCH", url="resourceVersion=", times=1)
    async with world.run(op, relay=relay, deadlines=quick(watch_silence=1)):
        await eventually(lambda: any("99999999999" in seen.url for seen in relay.seen))
        await world.shows(await world.widget(text="heard"), seen="heard")


async def test_a_long_line_split_inside_characters_arrives_whole(world, op, relay):
    text = "é☃😀" * 100_000

    @op.reconciler(Widget, reads=[kw.Watch(ConfigMap, metadata_only=False), Secret])
    async def reconcile(widget, ctx):
        widget.status.count = len((await ctx.need(Secret, "s")).data["k"])
        widget.status.seen = str((await ctx.need(ConfigMap, "c")).data["k"] == text)

    with relay.fragment(4099):
        async with world.run(op, relay=relay) as running:
            widget = await world.widget()
            await running.settle()
            await world.client.create(secret("s", k="x" * (2**20 - 1)))
            await world.client.create(config_map("c", k=text))
            await world.shows(widget, count=2**20 - 1, seen="True")


async def test_a_crd_can_come_and_go_while_the_operator_runs(bare_world, op):
    world = bare_world

    class Late(Widget, group=f"{unique()}.test", version="v1"): ...

    class Optional(kw.Resource, group=f"{unique()}.test", version="v1"): ...

    @op.reconciler(Late, owns=[Optional])
    async def reconcile(late, ctx):
        await ctx.prune()
        late.status.count = len(await ctx.list(Optional)) + 1

    async with world.run(op, deadlines=quick(retry=600)) as running:
        for _ in range(2):
            await eventually(lambda: "run `kubewright install`" in str(running.problems()))
            [crd] = await apply(world.client, [crd_of(Late)])
            late = await world.widget(kind=Late)
            await eventually(lambda: not running.problems())  # a missing child kind is no outage
            if not _:
                await world.reaches(late, "NotServed")
                await apply(world.client, [crd_of(Optional)])
            await world.shows(late, count=1)
            await world.client.delete(crd)
            await world.gone(crd)


async def test_several_namespaces_are_served_and_no_other(world, op):
    echoing(op)
    second, third = await world.another_namespace(), await world.another_namespace()
    async with world.run(op, second) as running:
        widgets = await asyncio.gather(*(world.widget(namespace=n) for n in (None, second, third)))
        await running.settle()
    assert [(await world.status(w))["observedGeneration"] for w in widgets] == [1, 1, 0]
