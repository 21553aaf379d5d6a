"""Tests `kubewright dev` as a process, by what it prints and what it leaves behind."""

import signal

import pytest

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.operators.hello import HelloApp
from support.dev import Dev
from support.world import World

OPERATOR = """
import kubewright as kw

class Spec(kw.Model):
    text: str = ""
    {field}

class Note(kw.Resource, group="dev.test", version="v1"):
    spec: Spec

operator = kw.Operator("notes")

@operator.reconciler(Note)
async def reconcile(note, ctx):
    ctx.require(False, "{reason}", note.spec.text)

@operator.defaulter(Note)
def default(note):
    note.spec.text += "" if note.spec.text.endswith("!") else "!"
"""
SAMPLE = "apiVersion: dev.test/v1\nkind: Note\nmetadata: {{name: {}}}\nspec: {{{}}}\n"


async def test_the_sample_goes_ready_and_ctrl_c_leaves_nothing(workspace):
    dev = Dev(workspace, "hello")
    await dev.shows(r"HelloApp +default +hello +True +Reconciled")
    await dev.shows("The node is simulated")
    async with kw.Client((await dev.shows(r"export KUBECONFIG=(\S+)"))[1]) as client:
        child = await client.get(Deployment, "hello")
        await client.delete(await client.get(HelloApp, "hello"))
        await World(None, client).gone(child)
    assert await dev.ends_clean(signal.SIGINT) == 0


@pytest.mark.slow
async def test_it_reloads_serves_webhooks_survives_mistakes_and_even_kill_9(workspace, tmp_path):
    source = tmp_path / "notes.py"
    source.write_text(OPERATOR.format(field="", reason="First"))
    (tmp_path / "samples").mkdir()
    (tmp_path / "samples/a.yaml").write_text(SAMPLE.format("a", "text: '[red]hi'"))
    dev = Dev(workspace, source)
    await dev.shows(r"Note +default +a +False +First +\[red\]hi!")
    source.write_text("def broken(:")
    await dev.shows("notes.py, line 1: SyntaxError.*\nThe last good version keeps running")
    source.write_text(OPERATOR.format(field="size: int = 1", reason="Second"))
    await dev.shows(r"Note +default +a +False +Second")
    (tmp_path / "samples/b.yaml").write_text(SAMPLE.format("b", "size: many"))
    await dev.shows("error: b.yaml: .*size")
    (tmp_path / "samples/b.yaml").write_text(SAMPLE.format("b", "size: 2"))
    await dev.shows(r"Note +default +b +False +Second")
    await dev.ends_clean(signal.SIGKILL)


async def test_on_your_own_cluster_it_applies_no_samples_and_removes_its_roles(
    bare_world, workspace
):
    kubeconfig = bare_world.cluster.kubeconfig_for(
        "me", ["system:masters"], namespace=bare_world.namespace
    )
    dev = Dev(workspace, "hello", "--kubeconfig", kubeconfig)
    await dev.shows("Running hello")
    app = await bare_world.widget("mine", HelloApp, image="a")
    await bare_world.reaches(app, "RollingOut")
    assert "hello-dev" in bare_world.kubectl("get", "clusterroles,roles", "-o=name")
    assert await dev.ends_clean(signal.SIGTERM) == 0
    assert "hello-dev" not in bare_world.kubectl(
        "get", "clusterroles,clusterrolebindings,roles", "-o=name"
    )
    assert await bare_world.names(HelloApp) == [app.metadata.name]
