"""Tests `why` on the cases that need no kubelet. tests/e2e/test_why.py has those that do."""

import json

import pytest

import kubewright as kw
from kubewright.insight.why import controllers, explain
from kubewright.k8s.core.v1 import ConfigMap, Secret
from kubewright.operators import hello
from kubewright.testing import eventually
from kubewright.testing.runner import install
from support.kinds import Gadget, Widget
from support.processes import cli, refusal
from support.world import config_map, crd_of, meta, secret, unique


def why(world, *arguments):
    login = "--kubeconfig", world.cluster.kubeconfig, "-n", world.namespace
    return cli("why", *arguments, *login)


async def cause_of(world, kind, name):
    return (await explain(world.client, kind, name, world.namespace)).cause


async def test_a_ready_object_is_shown_with_its_tree(world):
    async with world.run(hello.operator) as run:
        app = hello.HelloApp(metadata=meta("web"), spec=hello.HelloAppSpec(image="nginx"))
        await run.ready(await world.client.create(app))
    lines = why(world, "helloapp/web").stdout.splitlines()
    assert lines[0] == f"HelloApp {world.namespace}/web: ready"
    assert [line.split()[1] for line in lines if "└─" in line] == [
        "Deployment",
        "ReplicaSet",
        "Pod",
    ]
    assert lines[-1] == f"HelloApp {world.namespace}/web is ready."
    assert json.loads(why(world, "deploy", "web", "--json").stdout)["ready"] is True


async def test_the_cause_is_followed_through_what_is_awaited(world, op):
    elsewhere = await world.another_namespace()

    @op.reconciler(Widget, reads=[Secret, Widget], owns=[ConfigMap])
    async def reconcile(widget, ctx):
        if widget.spec.ref:
            await ctx.apply(ConfigMap(metadata=meta("far", namespace=elsewhere)))
            ready = kw.is_ready(await ctx.need(Widget, widget.spec.ref))
            ctx.require(ready, "Waiting", f"Widget {widget.spec.ref} is not ready")
        await ctx.need(Secret, "login")

    async with world.run(op, elsewhere):
        await world.reaches(await world.widget("base"), "MissingSecret")
        await world.reaches(await world.widget("top", ref="base"), "Waiting")
        shown = why(world, "widgets.test.kubewright.dev/top").stdout
    assert f"Root cause (MissingSecret): Secret {world.namespace}/login: it does not exist" in shown
    assert f"needs Widget {world.namespace}/base" in shown
    assert f"ConfigMap {elsewhere}/far: ready" in shown


async def test_a_failing_cleanup_is_named_with_the_way_out(world, op):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx): ...

    @reconcile.finalizer
    async def clean_up(widget, ctx):
        raise kw.Wait("Busy", "the cloud is still \x1b[31mbusy")

    async with world.run(op):
        widget = await world.widget()
        await world.reaches(widget)
        await world.client.delete(widget)
        await world.reaches(widget, "Busy")
        shown = why(world, "widget/w").stdout
    assert "Root cause (StuckFinalizer)" in shown
    assert "finalizer kubewright.dev/op: the cloud is still  [31mbusy" in shown
    assert 'kubewright.dev/abandon="true"' in shown


async def test_an_unanswered_object_has_no_operator_only_after_a_while(world, monkeypatch):
    class Stray(kw.Resource, group="stray.test", version="v1"):
        """No other test leaves a role or a Lease behind for it."""

    await install(world.cluster, [crd_of(Stray)])
    await world.client.create(Stray(metadata=meta("w")))
    monkeypatch.setattr(controllers, "RESPONSE_TIMEOUT", 600)
    assert (await cause_of(world, "stray", "w")).reason == "NotSeenYet"
    monkeypatch.setattr(controllers, "RESPONSE_TIMEOUT", 0)
    assert (await cause_of(world, "stray", "w")).reason == "NoOperator"


async def test_kinds_that_are_not_ours(world):
    world.kubectl("create", "service", "clusterip", "lonely", "--tcp=80")
    world.kubectl("create", "ingress", "front", "--rule=a.example.com/=absent:80")
    world.kubectl("create", "quota", "none", "--hard=pods=0")
    await eventually(lambda: "0/0" in world.kubectl("get", "quota"))
    world.kubectl("create", "deployment", "barred", "--image=nginx")
    await world.client.create(secret("s", password="hunter2"))

    async def barred():
        return "exceeded quota" in (await cause_of(world, "deploy", "barred")).message

    await eventually(barred)
    assert (await cause_of(world, "svc", "lonely")).reason == "NoEndpoints"
    assert (await cause_of(world, "ing", "front")).reason == "MissingService"
    assert await cause_of(world, "secret", "s") is None
    assert await cause_of(world, "ns", world.namespace) is None


@pytest.mark.parametrize("status", ["up", {"conditions": [1, {}], "observedGeneration": "x"}])
async def test_a_status_of_any_shape_is_tolerated(world, status):
    gadget = await world.widget(kind=Gadget)
    await world.client.patch(gadget, {"status": status}, subresource="status")
    found = await explain(world.client, "gadget", "w", world.namespace)
    assert found.tree.subject == f"Gadget {world.namespace}/w"


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ({"phase": "Failed"}, "Failed"),
        ({"conditions": [{"type": "Available", "status": "False", "reason": "Down"}]}, "Down"),
        ({"conditions": [{"type": "Degraded", "status": "True", "reason": "Slow"}]}, "Slow"),
    ],
)
async def test_other_words_for_trouble_are_understood(world, status, reason):
    gadget = await world.widget(kind=Gadget)
    await world.client.patch(gadget, {"status": status}, subresource="status")
    assert (await cause_of(world, "gadget", "w")).reason == reason


async def test_what_may_not_be_read_is_noted(world):
    await world.client.create(config_map("c"))
    world.kubectl("create", "role", "r", "--verb=get", "--resource=configmaps")
    world.kubectl("create", "rolebinding", "r", "--role=r", "--user=guest")
    guest = world.cluster.kubeconfig_for("guest", namespace=world.namespace)
    shown = await eventually(lambda: cli("why", "cm/c", "--kubeconfig", guest).stdout)
    assert "Could not read " in shown
    assert "you may not read secrets" in refusal(cli("why", "secret/c", "--kubeconfig", guest))


@pytest.mark.parametrize(
    ("argument", "message"),
    [("web", "not KIND/NAME"), ("deploymnt/a", "did you mean deployment?"), ("po/a", "not exist")],
)
async def test_a_mistake_is_named(world, argument, message):
    assert message in refusal(why(world, argument))


async def test_several_objects_can_share_one_stopped_operator(world):
    name = unique("stopped")
    world.kubectl("create", "deployment", name, "--image=nginx", "--replicas=0")
    labels = f"app.kubernetes.io/name={name}", "app.kubernetes.io/component=operator"
    world.kubectl("label", "deployment", name, *labels)
    parent = await world.client.create(config_map("parent"))
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": parent.metadata.uid}
    metadata = {"ownerReferences": [owner], "finalizers": [f"kubewright.dev/{name}"]}
    widgets = [await world.widget("a"), await world.widget("b")]
    try:
        for widget in widgets:
            await world.client.patch(widget, {"metadata": metadata})
        found = await explain(world.client, "cm", "parent", world.namespace)
    finally:
        for widget in widgets:
            await world.client.patch(widget, {"metadata": {"finalizers": None}})
    assert [child.cause.reason for child in found.tree.children] == ["NoOperator", "NoOperator"]
