"""`changes=` and `fields=` keep reconciles and watches to what is of interest."""

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap, Pod, Secret, Service
from kubewright.model.selector import Selector
from kubewright.testing import eventually
from support.kinds import Widget
from support.world import config_map, meta, secret


def annotation(**values):
    return {"metadata": {"annotations": values}}


def pod(name, **spec):
    spec = {"containers": [{"name": "c", "image": "i"}], **spec}
    return kw.from_dict({"metadata": {"name": name}, "spec": spec}, Pod)


async def reconciles_caused(run, write):
    await run.settle()
    before = run.passes
    await write
    await run.settle()
    return run.passes - before


async def test_only_an_edit_of_interest_wakes_a_parent(world, op):
    @op.reconciler(Widget, changes=lambda widget: widget.metadata.annotations.get("wanted"))
    async def reconcile(widget, ctx):
        pass

    async with world.run(op) as run:
        widget = await world.widget()
        assert await reconciles_caused(run, world.client.patch(widget, annotation(other="a"))) == 0
        assert await reconciles_caused(run, world.client.patch(widget, annotation(wanted="a"))) == 1
        await world.reaches(await world.edit(widget, size=2))


async def test_a_filter_on_children_never_hides_drift(world, op):
    watch = kw.Watch(Service, changes=lambda service: service.status.load_balancer.to_dict())

    @op.reconciler(Widget, owns=[watch])
    async def reconcile(widget, ctx):
        spec = {"type": "LoadBalancer", "ports": [{"port": 80}], "selector": {"app": "a"}}
        await ctx.apply(kw.from_dict({"metadata": {"name": "s"}, "spec": spec}, Service))
        await ctx.list(Service, owned=True)

    def set_status(**status):
        return world.client.patch(service, {"status": status}, subresource="status")

    async with world.run(op) as run:
        await world.widget()
        service = await world.exists(Service, "s")
        condition = {"type": "A", "status": "True", "reason": "B", "message": ""}
        condition["lastTransitionTime"] = "2030-01-01T00:00:00Z"
        assert await reconciles_caused(run, set_status(conditions=[condition])) == 0
        balancer = {"ingress": [{"hostname": "a.example.com"}]}
        assert await reconciles_caused(run, set_status(loadBalancer=balancer)) == 1
        await world.client.patch(service, {"spec": {"selector": {"app": "drift"}}})
        await run.settle()
        assert (await world.get(service)).spec.selector == {"app": "a"}


async def test_a_field_selector_narrows_the_watch_and_the_list(world, op):
    tokens = {"type": "example.com/token"}

    @op.reconciler(Widget, reads=[kw.Watch(Secret, fields=tokens)])
    async def reconcile(widget, ctx):
        fields = {} if widget.spec.text else tokens | {"metadata.labels.use": "yes"}
        found = await ctx.list(Secret, fields=fields, fresh=widget.spec.size > 1)
        widget.status.seen = ",".join(item.metadata.name for item in found)

    def create(name, use, **more):
        return world.client.create(Secret(metadata=meta(name, labels={"use": use}), **more))

    async with world.run(op) as run:
        widget = await world.widget()
        assert await reconciles_caused(run, create("opaque", "yes")) == 0
        await create("spare", "no", **tokens)
        await create("token", "yes", **tokens)
        await world.shows(widget, seen="token")
        await world.reaches(await world.edit(widget, size=2))
        await world.shows(widget, seen="token")
        ready = await world.reaches(await world.edit(widget, text="all"), "OperatorMisconfigured")
        assert 'pass fields="type=example.com/token"' in ready["message"]
    watches = [e["requestURI"] for e in world.cluster.audit_log(world.user) if e["verb"] == "watch"]
    assert all("fieldSelector" in url for url in watches if "/secrets" in url)


async def test_a_parent_that_stops_matching_its_fields_is_cleaned_up(bare_world, op):
    world = bare_world
    cleaned = []

    @op.reconciler(Pod, owns=[ConfigMap], fields="spec.nodeName=a,status.phase!=Failed")
    async def reconcile(pod, ctx):
        await ctx.apply(config_map(pod.metadata.name), retain=False)

    reconcile.finalizer(lambda pod, ctx: cleaned.append(pod.metadata.name))
    async with world.run(op) as run:
        await world.client.create(pod("elsewhere", nodeName="b"))
        here = await world.client.create(pod("here", nodeName="a"))
        await run.settle()
        assert await world.names(ConfigMap) == ["here"]
        await world.client.patch(here, {"status": {"phase": "Failed"}}, subresource="status")
        await eventually(lambda: cleaned)
        await run.settle()
        assert set(cleaned) == {"here"}  # It runs twice if one of the two watches is late.
        assert await world.names(ConfigMap) == []
        assert not (await world.get(here)).metadata.finalizers


async def test_cleanup_finishes_although_the_watch_of_all_parents_is_late(world, op, relay):
    cleaned = []

    @op.reconciler(Secret, owns=[ConfigMap], labels="wanted")
    async def reconcile(parent, ctx):
        await ctx.apply(config_map(parent.metadata.name), retain=False)

    async def is_released():
        return not (await world.get(parent)).metadata.finalizers

    reconcile.finalizer(lambda parent, ctx: cleaned.append(parent.metadata.name))
    parent = await world.client.create(Secret(metadata=meta("s", labels={"wanted": ""})))
    async with world.run(op, relay=relay) as run:
        await run.settle()
        assert await world.names(ConfigMap) == ["s"]
        await eventually(lambda: relay.stall(method="WATCH", url=r"secrets\?(?!.*wanted)").hits)
        await world.client.patch(parent, {"metadata": {"labels": None}})
        await eventually(is_released)
    assert set(cleaned) == {"s"}
    assert await world.names(ConfigMap) == []


@pytest.mark.parametrize(
    "fields",
    [
        "spec.hostNetwork=false",
        "spec.hostNetwork==true",
        "spec.nodeName=",
        "spec.nodeName!=a,status.phase=Pending",
        {"spec.schedulerName": "a,b=c\\d"},
        {"metadata.name": "plain"},
    ],
)
async def test_the_cache_selects_what_the_api_server_selects(bare_world, fields):
    client = bare_world.client
    await client.create(pod("plain"))
    await client.create(pod("host", nodeName="a", hostNetwork=True))
    await client.create(pod("odd", schedulerName="a,b=c\\d"))
    selector = Selector.of(None, fields)
    by_server = await client.list(Pod, fields=selector.query()["fieldSelector"])
    by_cache = [p for p in await client.list(Pod) if selector.matches_fields("Pod", p.to_dict())]
    assert by_cache == by_server != []


@pytest.mark.parametrize("fields", ["spec.nodeName", "a in (b)", "=a", "a=b=c", {"a": 1}])
def test_a_bad_field_selector_is_refused(fields):
    with pytest.raises(kw.Error, match=r"field selector|path like"):
        kw.Watch(Pod, fields=fields)


@pytest.mark.parametrize(
    ("kind", "path"), [(Pod, "spec.node_name"), (Pod, "nodeName"), (Widget, "spec.sise")]
)
def test_a_field_that_the_kind_lacks_is_refused(kind, path):
    with pytest.raises(kw.DefinitionError, match=f"no field {path}"):
        kw.Watch(kind, fields={path: "a"})


def test_children_cannot_be_selected(op):
    with pytest.raises(kw.DefinitionError, match="only changes="):
        op.reconciler(Widget, owns=[kw.Watch(Secret, labels="a")])(lambda widget, ctx: secret("s"))
