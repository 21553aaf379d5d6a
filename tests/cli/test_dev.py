import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.operators.hello import HelloApp
from kubewright.testing import eventually
from support.processes import KUBEWRIGHT, environment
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


class Dev:
    def __init__(self, workspace, *arguments, program=KUBEWRIGHT):
        self.workspace, self.temp = workspace, workspace.path / "tmp"
        self.temp.mkdir()
        options = {"env": environment(TMPDIR=str(self.temp)), "cwd": workspace.path}
        self.process = workspace.start("dev", [*program, "dev", *arguments], **options)

    async def shows(self, pattern):
        def check():
            text = self.workspace.log("dev").read_text()
            match = re.search(pattern, text)
            assert match, text
            return match

        return await eventually(check, 120)

    async def ends_clean(self, number):
        """Signalled as a terminal would: its whole process group."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        assert family
        os.killpg(self.process.pid, number)
        await eventually(lambda: self.process.poll() is not None)
        await eventually(lambda: not list(self.temp.iterdir()) and not any(map(alive, family)))
        assert "Traceback" not in self.workspace.log("dev").read_text()
        return self.process.returncode


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


async def test_the_sample_goes_ready_and_ctrl_c_leaves_nothing(workspace):
    dev = Dev(workspace, "hello")
    await dev.shows(r"HelloApp +default +hello +True +Reconciled")
    await dev.shows("The node is simulated")
    async with kw.Client((await dev.shows(r"export KUBECONFIG=(\S+)"))[1]) as client:
        child = await client.get(Deployment, "hello")
        await client.delete(await client.get(HelloApp, "hello"))
        await World(None, client).gone(child)
    assert await dev.ends_clean(signal.SIGINT) == 0


async def test_it_reloads_serves_webhooks_survives_mistakes_and_even_kill_9(workspace, tmp_path):
    (source := tmp_path / "notes.py").write_text(OPERATOR.format(field="", reason="First"))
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
    await bare_world.reaches(
        app := await bare_world.widget("mine", HelloApp, image="a"), "RollingOut"
    )
    assert "hello-dev" in bare_world.kubectl("get", "clusterroles,roles", "-o=name")
    assert await dev.ends_clean(signal.SIGTERM) == 0
    assert "hello-dev" not in bare_world.kubectl(
        "get", "clusterroles,clusterrolebindings,roles", "-o=name"
    )
    assert await bare_world.names(HelloApp) == [app.metadata.name]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
async def test_an_installed_copy_runs_dev_outside_the_checkout(workspace, tmp_path, source):
    root, python = Path(__file__).parents[2], tmp_path / "venv/bin/python"
    subprocess.run([KUBEWRIGHT[0], "-m", "venv", tmp_path / "venv"], check=True)
    pip = [python, "-m", "pip", "--quiet"]
    requirement = f"kubewright[sdk] @ git+file://localhost{root}"  # older pips want a host
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, root], check=True)
        requirement = f"{next(tmp_path.glob('*.whl'))}[sdk]"
    subprocess.run([*pip, "install", "-c", root / "constraints.txt", requirement], check=True)
    assert next(tmp_path.glob("venv/lib/*/site-packages/kubewright/py.typed"))
    dev = Dev(workspace, "hello", program=[python.with_name("kubewright")])
    await dev.shows(r"HelloApp +default +hello +True")
    assert await dev.ends_clean(signal.SIGINT) == 0
