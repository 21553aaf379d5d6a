"""Promises 2 and 5: nothing is written that is already so, and only what was set is sent."""

import asyncio

import pytest

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment, StatefulSet
from kubewright.k8s.core.v1 import ConfigMap, Secret, Service
from kubewright.k8s.networking.v1 import NetworkPolicy
from kubewright.k8s.rbac.v1 import RoleBinding
from kubewright.testing import eventually
from support.kinds import Fleet, Gadget, Widget, WidgetSpec, WidgetStatus
from support.world import config_map, meta, secret


def pod_template():
    container = {
        "name": "a",
        "image": "a:1",
        "args": ["one", "two"],
        "ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
        "resources": {"limits": {"cpu": "1000m", "memory": "1024Mi"}},
        "env": [
            {"name": "EMPTY", "value": ""},
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        ],
        "volumeMounts": [],
    }
    spec = {"containers": [container, {"name": "b", "image": "b:1"}], "nodeSelector": {}}
    spec["volumes"] = [{"name": "tmp", "emptyDir": {}}]
    return {"metadata": {"labels": {"app": "c"}}, "spec": spec}


def workload(kind, size="1024Mi", **spec):
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "c"}}, **spec}
    if kind is StatefulSet:
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    metadata = {"name": "c", "labels": {"tier": "x"}, "finalizers": []}
    return kw.from_dict({"metadata": metadata, "spec": spec | {"template": pod_template()}}, kind)


def built(kind, **body):
    return kw.from_dict({"metadata": {"name": "c"}, **body}, kind)


CHILDREN = {
    "statefulset": workload(StatefulSet),
    "deployment": workload(Deployment, strategy={}),
    "service": built(Service, spec={"ports": [{"port": 80}], "selector": {"a": "b"}}),
    "secret": secret("c", password="in stringData"),
    "empty": config_map("c"),
    "policy": built(NetworkPolicy, spec={"podSelector": {}, "ingress": [{"ports": [{"port": 1}]}]}),
    "binding": built(RoleBinding, roleRef={"kind": "Role", "name": "op"}, subjects=[]),
    "custom": Gadget(metadata=meta("c"), spec=WidgetSpec(config={"a": {"b": [1], "c": None}})),
}


def applying(op, child, **options):
    @op.reconciler(Widget, owns=[type(child)])
    async def reconcile(widget, ctx):
        await ctx.apply(child, **options)

    return reconcile


@pytest.mark.parametrize("name", CHILDREN)
async def test_what_the_server_rewrites_is_not_drift_even_after_a_restart(world, op, name):
    reconcile = applying(op, CHILDREN[name])
    await world.widget()
    async with world.run(op) as running:
        await running.settle()
        for _ in range(3):
            reconcile.wake("w", world.namespace)
            await asyncio.sleep(0)
            await running.settle()
    child = await world.client.get(type(CHILDREN[name]), "c")
    # A foreign addition is no drift. It raises the generation, so the whole spec has to be checked.
    extra = {"statefulset": {"minReadySeconds": 1}, "deployment": {"minReadySeconds": 1}}
    extra |= {"custom": {"text": "theirs"}, "policy": {"policyTypes": ["Ingress", "Egress"]}}
    patch = {"metadata": {"annotations": {"theirs": "x"}}}
    await world.client.patch(child, patch | ({"spec": extra[name]} if name in extra else {}))
    async with world.run(op) as running:
        await running.settle()
    plural = child.__api__.plural
    assert world.writes() == [("patch", plural, "c"), ("patch", "widgets/status", "w")]


CONTAINER = "/spec/template/spec/containers/0"
DRIFTS = {
    "value": [{"op": "replace", "path": f"{CONTAINER}/image", "value": "evil:1"}],
    "removed field": [{"op": "remove", "path": f"{CONTAINER}/resources/limits/cpu"}],
    "atomic list": [{"op": "add", "path": f"{CONTAINER}/args/-", "value": "three"}],
    "removed item": [{"op": "remove", "path": f"{CONTAINER}/ports/0"}],
    "order": [{"op": "move", "from": f"{CONTAINER}/env/0", "path": f"{CONTAINER}/env/1"}],
    "label": [{"op": "remove", "path": "/metadata/labels/tier"}],
    "all our marks": [{"op": "remove", "path": "/metadata/labels"}],
    "owner": [{"op": "remove", "path": "/metadata/ownerReferences"}],
    "managed fields": [
        {"op": "replace", "path": "/metadata/managedFields", "value": [{}]},
        {"op": "replace", "path": "/spec/replicas", "value": 1},
    ],
}


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
async def test_drift_is_repaired(world, op, stopped):
    applying(op, workload(Deployment))
    await world.widget()

    async def state():
        live = await world.client.get(Deployment, "c")
        return live.spec, live.metadata.labels, live.metadata.owner_references

    async with world.run(op) as running:
        await running.settle()
        live, wanted = await world.client.get(Deployment, "c"), await state()
        for name, patch in {} if stopped else DRIFTS.items():
            await world.client.patch(live, patch)
            await running.settle()
            assert await state() == wanted, name
    for name, patch in DRIFTS.items() if stopped else {}:
        await world.client.patch(live, patch)
        async with world.run(op, install_roles=False) as running:
            await running.settle()
        assert await state() == wanted, name


async def test_drift_in_a_secret_and_in_a_schemaless_map_is_repaired(world, op):
    @op.reconciler(Widget, owns=[Secret, Gadget])
    async def reconcile(widget, ctx):
        await ctx.apply(secret("c", password=widget.spec.text))
        await ctx.apply(Gadget(metadata=meta("c"), spec=WidgetSpec(config={"a": {"b": 1}})))

    widget = await world.widget(text="first")
    async with world.run(op) as running:
        await running.settle()
        before = await world.client.get(Secret, "c")
        await world.edit(widget, text="second")
        await running.settle()
        after = await world.client.get(Secret, "c")
        assert after.data == {"password": b"second"}
        assert after.metadata.annotations == before.metadata.annotations  # no hash of the value
        await world.client.patch(after, {"stringData": {"password": "theirs"}})
        await world.edit(await world.client.get(Gadget, "c"), config={"a": {"b": 2}})
        await running.settle()
    assert (await world.client.get(Secret, "c")).data == {"password": b"second"}
    assert (await world.client.get(Gadget, "c")).spec.config == {"a": {"b": 1}}


async def test_a_field_that_is_dropped_leaves_the_child_and_foreign_ones_stay(world, op):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        await ctx.apply(config_map("c", **dict.fromkeys(widget.spec.items, "ours")))

    async with world.run(op) as running:
        widget = await world.widget(items=["a", "b"])
        await world.client.patch(await world.exists(ConfigMap, "c"), {"data": {"z": "theirs"}})
        await world.edit(widget, items=["a"])
        await running.settle()
    assert (await world.client.get(ConfigMap, "c")).data == {"a": "ours", "z": "theirs"}


async def test_unset_is_not_sent_but_zero_is(world, op):
    @op.reconciler(Widget, owns=[Deployment])
    async def reconcile(widget, ctx):
        child = workload(Deployment)
        child.metadata.name = widget.metadata.name
        child.spec.replicas = 0 if widget.metadata.name == "zero" else kw.UNSET
        assert not child.spec.template.spec.affinity.node_affinity  # reading sets nothing
        await ctx.apply(child)

    async with world.run(op) as running:
        await world.widget("zero")
        await world.widget("unset")
        await running.settle()
    zero, unset = [await world.client.get(Deployment, name) for name in ("zero", "unset")]
    assert (zero.spec.replicas, unset.spec.replicas) == (0, 1)
    assert not kw.is_set(unset.spec.template.spec, "affinity")


async def test_fields_that_our_types_lack_survive_a_patch_and_a_status_write(world, op):
    @op.reconciler(Gadget)
    async def reconcile(gadget, ctx):
        await ctx.patch(gadget, lambda latest: setattr(latest.spec, "text", "patched"))
        gadget.status = WidgetStatus(seen="yes") if gadget.spec.size == 2 else gadget.status
        gadget.status.count = 1

    gadget = await world.widget(kind=Gadget, future={"a": 1})
    await world.client.patch(gadget, {"status": {"theirs": [1]}}, subresource="status")
    async with world.run(op) as running:
        await running.settle()
        await world.reaches(gadget)
    live = (await world.get(gadget)).to_dict()
    assert live["spec"] == {"future": {"a": 1}, "text": "patched"}
    assert (live["status"]["theirs"], live["status"]["count"]) == ([1], 1)
    assert not any(verb == "update" for verb, *_ in world.writes())


async def test_a_status_write_does_not_trigger_itself(world, op):
    passes = []

    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        passes.append(widget.metadata.name)
        widget.status.count = len(passes)  # differs on every pass, like a timestamp
        ctx.condition("Synced", True, "Synced")

    async with world.run(op) as running:
        await asyncio.gather(*(world.widget(f"w{n}") for n in range(100)))
        await running.settle()
    assert len(passes) == len(world.writes()) == 100


async def test_replacing_the_whole_status_with_an_equal_one_writes_nothing(world, op):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        widget.status = WidgetStatus(seen="yes", outside_id=None)

    await world.widget()
    for _ in range(2):
        async with world.run(op) as running:
            await running.settle()
    assert len(world.writes()) == 1


async def test_an_initial_field_is_set_once_and_left_to_the_autoscaler(world, op):
    @op.reconciler(Widget, owns=[Deployment])
    async def reconcile(widget, ctx):
        child = workload(Deployment, replicas=widget.spec.size, paused=True)
        child.spec.template.spec.containers[0].image = widget.spec.text
        await ctx.apply(child, initial=["spec.replicas"] if widget.spec.ref else [])

    async def after(**spec):
        await world.edit(widget, **spec)
        await running.settle()
        return (await world.client.get(Deployment, "c")).spec.replicas

    widget = await world.widget(text="v1", size=3)
    async with world.run(op) as running:
        assert await after() == 3
        assert await after(ref="hand over", text="v2", size=9) == 3  # not reset to 1
        await world.client.scale(await world.client.get(Deployment, "c"), 5)
        assert await after() == 5
        assert await after(text="v3") == 5
        await world.client.delete(await world.client.get(Deployment, "c"))
        assert await after() == 9


async def test_a_fight_over_a_field_is_reported(world, op):
    applying(op, config_map("c", a="ours"))
    async with world.run(op) as running:
        await world.widget()
        child = await world.exists(ConfigMap, "c")
        for _ in range(5):
            await world.client.patch(child, {"data": {"a": "theirs"}})
            await running.settle()
    [event] = await world.events()
    assert event["reason"] == "FieldConflict"
    assert "changed by test" in event["note"]


@pytest.mark.parametrize("recreate", [None, "Orphan"])
async def test_an_immutable_field_is_named_and_recreated_only_when_asked(world, op, recreate):
    @op.reconciler(Widget, owns=[StatefulSet])
    async def reconcile(widget, ctx):
        await ctx.apply(workload(StatefulSet, widget.spec.text), recreate=recreate)

    async with world.run(op) as running:
        widget = await world.widget(text="1Gi")
        first = await world.exists(StatefulSet, "c")
        await world.edit(widget, text="2Gi")
        ready = await world.reaches(widget, "Reconciled" if recreate else "Invalid")
        await running.settle()
    live = await world.client.get(StatefulSet, "c")
    size = live.spec.volume_claim_templates[0].spec.resources.requests["storage"]
    if recreate:
        assert (size, live.metadata.uid != first.metadata.uid) == (kw.Quantity("2Gi"), True)
    else:
        assert live.metadata.uid == first.metadata.uid
        assert "updates to statefulset spec for fields other than" in ready["message"]
        assert world.writes().count(("patch", "statefulsets", "c")) < 6


async def test_a_cluster_scoped_parent_owns_children_in_a_namespace(world, op):
    @op.reconciler(Fleet, owns=[ConfigMap], when=lambda fleet: fleet.spec.ref == world.namespace)
    async def reconcile(fleet, ctx):
        await ctx.apply(ConfigMap(metadata=meta("c", namespace=fleet.spec.ref)))

    async with world.run(op):
        fleet = await world.widget(world.namespace, Fleet, ref=world.namespace)
        child = await world.exists(ConfigMap, "c")
        await eventually(lambda: world.reaches(fleet))
        assert child.metadata.owner_references[0].uid == fleet.metadata.uid
        await world.client.delete(fleet)
        await world.gone(child)


async def test_an_edit_to_the_key_of_a_list_item_is_repaired(world, op):
    @op.reconciler(Widget, owns=[Service])
    async def reconcile(widget, ctx):
        await ctx.apply(built(Service, spec={"ports": [{"port": widget.spec.size}]}))

    async def ports():
        await running.settle()
        return [port.port for port in (await world.client.get(Service, "c")).spec.ports]

    async with world.run(op) as running:
        widget = await world.widget(size=90)
        edit = [{"op": "replace", "path": "/spec/ports/0/port", "value": 91}]
        await world.client.patch(await world.exists(Service, "c"), edit)
        assert await ports() == [90]
        await world.edit(widget, size=92)
        assert await ports() == [92]


async def test_a_working_child_is_not_deleted_for_a_replacement_that_is_invalid(world, op):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        child = ConfigMap(metadata=meta("c"), immutable=True, data={widget.spec.text: ""})
        await ctx.apply(child, recreate="Background")

    async with world.run(op):
        await world.reaches(widget := await world.widget(text="good"))
        child = await world.client.get(ConfigMap, "c")
        await world.reaches(await world.edit(widget, text="not a key"), "Invalid")
    assert await world.get(child) == child


async def test_pruning_a_kind_that_is_not_installed_costs_no_request_for_each_parent(world, op):
    class Optional(
        kw.Resource, group="absent.example", version="v1", plural="optionals", external=True
    ):
        pass

    @op.reconciler(Widget, owns=[Optional])
    async def reconcile(widget, ctx):
        await ctx.prune()

    async with world.run(op):
        await world.reaches(await world.widget())
    events = world.cluster.audit_log(world.user)
    uris = [event["requestURI"] for event in events if "absent.example" in event["requestURI"]]
    assert uris
    assert not [uri for uri in uris if "labelSelector=%21" in uri]
