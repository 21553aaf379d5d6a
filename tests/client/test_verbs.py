import asyncio
import contextlib

import pytest

import kubewright as kw
from kubewright.client.rest import endpoint
from kubewright.k8s.core.v1 import ConfigMap, Endpoints, Namespace, Pod, Secret, ServiceAccount
from kubewright.k8s.policy.v1 import PodDisruptionBudget
from kubewright.testing import eventually
from support.kinds import Gadget, Widget
from support.world import config_map, meta, quick


async def test_create_get_patch_replace_and_delete(world):
    client = world.client
    assert await client.create(config_map("c"), dry_run=True)
    assert await client.get(ConfigMap, "c") is None
    first = await client.create(config_map("c", a="1"))
    with pytest.raises(kw.AlreadyExists):
        await client.create(config_map("c"))
    await client.patch(first, {"data": {"b": "2"}})
    await client.patch(first, {"data": {"c": "3"}}, strategic=True)
    latest = await client.patch(first, [{"op": "remove", "path": "/data/a"}])
    assert latest.data == {"b": "2", "c": "3"}
    with pytest.raises(kw.Conflict):
        await client.replace(first)
    latest.data = {}
    assert (await client.replace(latest)).data == {}
    assert [await client.delete(first), await client.delete(first)] == [True, False]
    with pytest.raises(kw.NotFound):
        await client.patch(first, {})
    await client.create(config_map("c"))
    with pytest.raises(kw.Conflict):
        await client.delete(first)


async def test_apply_respects_other_managers_unless_forced(world):
    await world.client.create(config_map("c", a="theirs"))
    with pytest.raises(kw.Conflict, match=r"\.data\.a"):
        await world.client.apply(config_map("c", a="ours"))
    fetched = await world.client.apply(config_map("c", a="ours"), force=True)
    assert (await world.client.apply(fetched)).data == {"a": "ours"}
    with pytest.raises(kw.Invalid, match="field not declared"):
        await world.client.apply(kw.from_dict({"metadata": {"name": "c"}, "dta": {}}, ConfigMap))


async def test_lists_are_paged_and_start_over_when_a_page_expires(world, relay, monkeypatch):
    monkeypatch.setattr(endpoint, "PAGE_SIZE", 3)
    await asyncio.gather(*(world.widget(f"w{n}") for n in range(7)))
    expired = relay.answer(410, url="continue=", times=1)
    async with kw.Client(relay.kubeconfig_for("admin", ["system:masters"])) as client:
        assert len(await client.list(Widget, namespace=world.namespace)) == 7
        assert (expired.hits, len(relay.seen)) == (1, 5)
        where = f"metadata.namespace={world.namespace},metadata.name=w3"
        assert len(await client.list(Widget, namespace=kw.ALL_NAMESPACES, fields=where)) == 1


async def test_a_bad_item_fails_a_list_unless_handled(world):
    await world.widget("good", Gadget), await world.widget("bad", Gadget, size="x")
    with pytest.raises(kw.Undecodable, match="/bad cannot be read"):
        await world.client.list(Gadget)
    assert (
        len(await world.client.list(Gadget, on_error=(skipped := []).append)) == len(skipped) == 1
    )


async def test_a_watch_reports_what_it_missed_while_its_history_expired(world, relay):
    a, b, _ = [await world.widget(name) for name in "abc"]
    kubeconfig = relay.kubeconfig_for("admin", ["system:masters"], namespace=world.namespace)

    async def take(count):
        events = [await anext(watch) for _ in range(count)]
        return {(event.type, event.object.metadata.name) for event in events}

    async with (
        kw.Client(kubeconfig, deadlines=quick()) as client,
        contextlib.aclosing(client.watch(Widget)) as watch,
    ):
        assert await take(3) == {("ADDED", name) for name in "abc"}
        await world.edit(a, size=2)
        assert await take(1) == {("MODIFIED", "a")}
        relay.stall()
        await world.client.delete(a)
        await world.edit(b, size=2)
        relay.expire()
        relay.cut()
        assert await take(2) == {("DELETED", "a"), ("MODIFIED", "b")}


async def test_errors_never_pass_for_absence(world):
    class Missing(kw.Resource, group="missing.test", version="v1"): ...

    class Unknown(kw.Resource, group="test.kubewright.dev", version="v1"): ...

    for kind in (Missing, Unknown):
        with pytest.raises(kw.NotServed, match="run `kubewright install`"):
            await world.client.get(kind, "a")
    async with kw.Client(world.cluster.kubeconfig_for("nobody")) as client:
        with pytest.raises(kw.Forbidden, match='"nobody" cannot get resource "secrets".*Role'):
            await client.get(Secret, "a")
        with pytest.raises(kw.Forbidden):
            await anext(client.watch(Secret))


async def test_names_stay_names(world):
    for name in ("", "..", "a/status", "%2e%2e"):
        with pytest.raises(kw.Error, match="cannot be the name"):
            await world.client.get(ConfigMap, name)
    await world.client.create(config_map("c"))
    assert await world.client.get(ConfigMap, "c?watch=true#") is None


async def test_discovery_and_untyped_kinds(world):
    assert (await world.client.version()).startswith("v1.")
    assert await world.client.list(Endpoints) == []
    untyped = await world.client.kind("v1", "Namespace")
    live = await world.client.get(untyped, world.namespace)
    assert live.to_dict() == (await world.client.get(Namespace, world.namespace)).to_dict()
    with pytest.raises(kw.NotServed):
        await world.client.kind("v1", "Nope")


async def test_eviction_respects_a_budget(world, op):
    @op.reconciler(Widget, reads=[Pod], may=[kw.Access(Pod, "create", subresource="eviction")])
    async def reconcile(widget, ctx):
        if pod := await ctx.get(Pod, "p"):
            await ctx.evict(pod)

    await world.exists(ServiceAccount, "default")
    body = {"metadata": {"name": "p", "labels": {"a": "b"}}}
    pod = kw.from_dict(body | {"spec": {"containers": [{"name": "a", "image": "a"}]}}, Pod)
    pod = await world.client.create(pod)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"a": "b"}}}
    budget = await world.client.create(kw.from_dict(body | {"spec": spec}, PodDisruptionBudget))

    async def guarded():
        return (await world.get(budget)).status.current_healthy == 1

    await eventually(guarded)
    with pytest.raises(kw.TooManyRequests, match="disruption budget"):
        await world.client.evict(pod)
    async with world.run(op):
        await world.reaches(widget := await world.widget(), "DisruptionBudget")
        await world.client.delete(budget)
        await world.edit(widget, size=2)
        await world.gone(pod)


async def test_a_complaint_about_a_secret_does_not_quote_it(world):
    leaky = Secret(metadata=meta("s", labels={"a": "top secret"}), string_data={"k": "top secret"})
    with pytest.raises(kw.Invalid, match=r'Invalid value: "\*\*\*"'):
        await world.client.create(leaky)
