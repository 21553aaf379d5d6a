"""Tests `plan` against a real API server, whose audit log shows that nothing was written."""

import json
import socket

import pytest

from kubewright.cli.target import load
from kubewright.insight.plan.changes import change_between
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import ServiceAccount
from kubewright.model.wire.redact import Redactor
from support.kinds import Widget
from support.processes import cli, operator_file, refusal
from support.world import WRITES, config_map, unique

VERSION = """
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.hello import HelloApp, HelloAppSpec
from kubewright.operators.hello.children import deployment_for

@operator.reconciler(Widget, owns=[ConfigMap, Secret, Deployment])
async def reconcile(widget, ctx):
    def meta(name):
        return kw.ObjectMeta(name=name)
    app = HelloApp(metadata=meta("web"), spec=HelloAppSpec(image="nginx:VERSION"))
    await ctx.apply(deployment_for(app))
    await ctx.apply(Secret(metadata=meta("login"), string_data={"password": "hun" "ter-VERSION"}))
    await ctx.apply(ConfigMap(metadata=meta("only-VERSION")))
    await ctx.apply(ConfigMap(metadata=meta("same"), data={"a": "b"}))
    await ctx.ensure(Secret(metadata=meta("once"), string_data={"key": os.urandom(8).hex()}))
    await ctx.prune()
    ctx.event("Done", "it is done")
    widget.status.seen = "VERSION"
"""


@pytest.fixture
def plan(world):
    user = unique("planner")
    kubeconfig = world.cluster.kubeconfig_for(user, ["system:masters"])

    def plan(target, *flags):
        result = cli("plan", target, "--kubeconfig", kubeconfig, "-n", world.namespace, *flags)
        assert result.returncode == 0, result.stderr
        return result.stdout

    plan.log = lambda: [e for e in world.cluster.audit_log(user) if e["verb"] in WRITES]
    return plan


def stored(world):
    listed = world.kubectl("get", "widgets,deployments,secrets,configmaps", "-ojson")
    return [
        (o["metadata"]["uid"], o.get("spec"), o.get("data")) for o in json.loads(listed)["items"]
    ]


async def test_a_new_version_is_shown_and_nothing_is_written(world, plan, tmp_path):
    def write_version(number):
        module_name = unique("v").replace("-", "")
        return operator_file(tmp_path, VERSION.replace("VERSION", number), f"{module_name}.py")

    old = write_version("1")
    new = write_version("2")
    async with world.run(load(str(old))) as run:
        widget = await world.widget()
        await world.reaches(widget)
        await run.ready(await world.exists(Deployment, "web"))
        await run.settle()
    before = stored(world)
    event_count = len(await world.events())
    assert "Reconciles: 1. Objects: 0 to create, 0 to update, 0 to delete." in plan(old)

    shown = plan(new)
    ns = world.namespace
    assert f"~ Deployment {ns}/web  [restarts pods]" in shown
    assert 'spec.template.spec.containers.app.image: "nginx:1" -> "nginx:2"' in shown
    assert 'data.password: "***" -> "*** (new)"' in shown
    assert f"+ ConfigMap {ns}/only-2" in shown
    assert f"- ConfigMap {ns}/only-1" in shown
    assert 'status.seen: "1" -> "2"' in shown
    assert "/same" not in shown
    assert "/once" not in shown

    as_json = plan(new, "--json")
    changes = json.loads(as_json)["passes"][0]["changes"]
    assert [c["action"] for c in changes] == ["update", "update", "create", "delete", "status"]
    assert "deployment_for(app)" in changes[0]["line"]["text"]
    assert not any(text in shown + as_json for text in ("hunter", "aHVudGVy"))

    assert {e["verb"] for e in plan.log()} == {"patch", "delete"}
    assert all("dryRun=All" in e["requestURI"] for e in plan.log())
    assert stored(world) == before
    assert len(await world.events()) == event_count
    assert (await world.status(widget))["seen"] == "1"


async def test_a_reconcile_stops_before_it_reaches_an_external_system(world, plan, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        source = f"""
            import contextlib, socket, subprocess

            @kw.provider
            async def cloud():
                Path({str(tmp_path / "opened")!r}).touch()
                yield

            @operator.reconciler(Widget, owns=[ConfigMap])
            async def reconcile(widget, ctx):
                await ctx.apply(ConfigMap(metadata=kw.ObjectMeta(name=widget.metadata.name)))
                with contextlib.suppress(Exception):
                    if widget.metadata.name == "a":
                        await ctx.use(cloud)
                    elif widget.metadata.name == "b":
                        await asyncio.open_connection(*{listener.getsockname()})
                    elif widget.metadata.name == "c":
                        subprocess.run(["touch", {str(tmp_path / "opened")!r}])
                if widget.metadata.name == "d":
                    dial = socket.create_connection, {listener.getsockname()}
                    await asyncio.get_running_loop().run_in_executor(None, *dial)
                await ctx.apply(ConfigMap(metadata=kw.ObjectMeta(name="later")))

            @reconcile.finalizer
            async def clean_up(widget, ctx): ...

            @operator.background
            async def task():
                Path({str(tmp_path / "opened")!r}).touch()
        """
        for name in "abcd":
            await world.widget(name)
        shown = plan(operator_file(tmp_path, source))
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not (tmp_path / "opened").exists()
    assert "stops here, since it would open the provider `cloud`" in shown
    assert ": await ctx.use(cloud)" in shown
    assert "since it would connect to ('127.0.0.1'" in shown
    assert "since it would run a program" in shown
    assert "Reconciles that had to stop: 4." in shown
    assert "/later" not in shown
    assert not any(w.metadata.finalizers for w in await world.client.list(Widget))


async def test_an_eviction_and_a_refused_change_are_shown(world, plan, tmp_path):
    source = """
        from kubewright.k8s.core.v1 import Pod
        may = [kw.Access(Pod, "create", subresource="eviction")]

        @operator.reconciler(Widget, reads=[Pod], owns=[ConfigMap], may=may)
        async def reconcile(widget, ctx):
            await ctx.evict(await ctx.need(Pod, "p"))
            await ctx.apply(ConfigMap(metadata=kw.ObjectMeta(name="Not a name")))
    """

    await world.exists(ServiceAccount, "default")
    world.kubectl("run", "p", "--image=nginx")
    await world.widget()
    shown = plan(operator_file(tmp_path, source))
    assert f"- Pod {world.namespace}/p  [stops pods]" in shown
    assert "! would fail: Invalid: " in shown
    assert "deletionTimestamp" not in world.kubectl("get", "pod/p", "-ojson")


def test_secret_values_outside_secrets_are_hidden_and_scaling_down_is_marked():
    def app(replicas, *env):
        pod = {"spec": {"containers": [{"name": "c", "env": list(env)}]}}
        head = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}}
        return head | {"spec": {"replicas": replicas, "template": pod}}

    redact = Redactor()
    key = "first-line-of-a-hunter-key\nsecond-line-of-a-hunter-key"
    redact.learn({"stringData": {"a": "new-hunter", "b": key}})
    old = {"A": "moved-hunter", "B": "old-hunter", "DB_PASSWORD": "gone-hunter", "C": "x", "D": "1"}
    new = {"B": "new-hunter", "C": "key: |\n  " + key.replace("\n", "\n  "), "D": "2"}
    before = [{"name": name, "value": value} for name, value in old.items()]
    after = [{"name": name, "value": value} for name, value in new.items()]
    moved = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    change = change_between(app(2, *before), app(1, moved, *after)).redacted(redact)
    assert "hunter" not in str(change)
    assert "D.value', before='1', after='2'" in str(change)
    assert change.restarts_pods
    assert change.stops_pods


async def test_changes_to_crds_are_shown(world, plan, tmp_path):
    source = """
        class Spec(kw.Model):
            size: str = "big"

        class Changed(kw.Resource, group="test.kubewright.dev", version="v1", kind="Widget"):
            spec: Spec

        class Novel(kw.Resource, group="test.kubewright.dev", version="v1"): ...

        operator = kw.Operator("op", kinds=[Changed])
        operator.reconciler(Novel)(lambda obj, ctx: None)
    """
    shown = plan(operator_file(tmp_path, source))
    assert "+ CustomResourceDefinition novels.test.kubewright.dev" in shown
    assert "~ CustomResourceDefinition widgets.test.kubewright.dev" in shown
    assert "! breaks widgets.test.kubewright.dev: v1 .spec.size changed from integer to" in shown
    assert "novels" not in world.kubectl("get", "crds")


async def test_a_user_who_may_not_list_is_told_so(world):
    kubeconfig = world.cluster.kubeconfig_for("nobody")
    assert "forbidden" in refusal(cli("plan", "hello", "--kubeconfig", kubeconfig))


async def test_an_adoption_is_shown_as_one_update(world, plan, tmp_path):
    body = """
        @operator.reconciler(Widget, owns=[ConfigMap])
        async def reconcile(widget, ctx):
            child = ConfigMap(metadata=kw.ObjectMeta(name="c"), data={"a": "ours"})
            await ctx.apply(child, adopt=True)
    """
    await world.client.create(config_map("c", a="theirs"))
    await world.widget()
    [step] = json.loads(plan(operator_file(tmp_path, body), "--json"))["passes"]
    [update] = [change for change in step["changes"] if change["action"] != "status"]
    paths = [difference["path"] for difference in update["differences"]]
    assert update["subject"] == f"ConfigMap {world.namespace}/c"
    assert {"data.a", "metadata.ownerReferences"} <= set(paths)
