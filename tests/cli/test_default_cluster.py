"""Which cluster an author's own `kw.Client()` and kubectl reach, when they name none."""

import asyncio
import contextlib
import json
import os
import subprocess
import threading
from pathlib import Path

import pytest

import kubewright as kw
from kubewright.client import default_login
from kubewright.client.client import rest_client_of
from kubewright.k8s.authentication.v1 import SelfSubjectReview
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.testing import eventually, one_pass
from kubewright.testing.programs import control_plane
from support.dev import Dev
from support.kinds import Widget
from support.processes import Copy, cli, operator_file
from support.world import config_map, meta

ELSEWHERE = "http://127.0.0.1:1"
"""It plays the developer's real cluster. The tests read addresses, and never dial this one."""


def with_another_context(kubeconfig, current):
    config = json.loads(kubeconfig.read_text())
    config["clusters"].append({"name": "real", "cluster": {"server": ELSEWHERE}})
    config["contexts"].append({"name": "real", "context": {"cluster": "real"}})
    kubeconfig.write_text(json.dumps(config | {"current-context": current}))
    return kubeconfig


@pytest.fixture
def developers(cluster, monkeypatch):
    """The developer's kubeconfig, whose current context is not the local cluster."""
    kubeconfig = with_another_context(cluster.kubeconfig_for("admin", ["system:masters"]), "real")
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    return kubeconfig


def server_of_client():
    try:
        return rest_client_of(kw.Client()).transport.server
    except kw.ConfigError as error:
        return str(error)


def server_of_kubectl():
    view = "config", "view", "--minify", "--output=jsonpath={..server}"
    return subprocess.run([control_plane() / "kubectl", *view], capture_output=True).stdout.decode()


def servers_by_every_route():
    found = {server_of_client(), server_of_kubectl()}
    thread = threading.Thread(target=lambda: found.add(server_of_client()))
    thread.start()
    thread.join()
    return found


async def test_under_running_all_of_an_authors_code_gets_the_local_cluster(world, op, developers):
    found = {}

    @kw.provider
    async def outside():
        found["provider"] = servers_by_every_route()
        yield

    @op.reconciler(Widget)
    def reconcile(widget, ctx):
        ctx.use(outside)
        found["reconciler"] = servers_by_every_route()

    @reconcile.finalizer
    async def finalize(widget, ctx):
        found["finalizer"] = await asyncio.to_thread(servers_by_every_route)

    @op.validator(ConfigMap)
    async def validate(config, old):
        found["webhook"] = servers_by_every_route()

    @op.background
    async def background():
        found["background"] = servers_by_every_route()

    async with world.run(op) as run:
        widget = await run.ready(await world.widget())
        await world.client.create(config_map("c"))
        await world.client.delete(widget)
        await world.gone(widget)
    places = "provider", "reconciler", "finalizer", "webhook", "background"
    assert found == {place: {world.cluster.server} for place in places}
    assert servers_by_every_route() == {ELSEWHERE}


async def test_two_operators_in_one_test_each_keep_their_own_login(world, developers):
    users = {}

    def recording(name):
        operator = kw.Operator(name)

        @operator.reconciler(Widget, labels={"for": name})
        async def reconcile(widget, ctx):
            async with kw.Client() as client:
                users[name] = (await client.create(SelfSubjectReview())).status.user_info.username

        return operator

    async with world.run(recording("first")) as first, world.run(recording("second")) as second:
        for name in ("first", "second"):
            await first.ready(await world.widget(name, labels={"for": name}))
    assert users == {"first": first.user, "second": second.user}


def test_the_environment_is_restored_in_whichever_order_blocks_end(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "mine")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    first = contextlib.ExitStack()
    first.enter_context(default_login.only(Path("first")))
    with default_login.only(Path("second")):
        first.close()
        assert os.environ["KUBECONFIG"] == "second"
        assert "KUBERNETES_SERVICE_HOST" not in os.environ
    assert os.environ["KUBECONFIG"] == "mine"
    assert os.environ["KUBERNETES_SERVICE_HOST"] == "127.0.0.1"


async def test_under_one_pass_there_is_no_cluster(op, developers):
    found = set()

    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        found.update(servers_by_every_route())

    await one_pass(op, Widget(metadata=meta("w")), stand_ins=[])
    [message] = found - {""}
    assert message.startswith("there is no cluster here")
    assert server_of_client() == ELSEWHERE


REPORTING = """
    import subprocess, sys
    from kubewright.client.client import rest_client_of

    def report(moment):
        try:
            ours = rest_client_of(kw.Client()).transport.server
        except kw.ConfigError:
            ours = "none"
        view = "config", "view", "--minify", "--output=jsonpath={..server}"
        kubectl = subprocess.run([os.environ["KUBECTL"], *view], capture_output=True, text=True)
        with Path(__file__).with_name("found").open("a") as found:
            print(moment, ours, kubectl.stdout or "none", file=found)

    report("import")

    @operator.reconciler(Widget)
    def reconcile(widget, ctx):
        report(widget.metadata.name)
"""


@pytest.fixture
def reporting(tmp_path, monkeypatch):
    """An operator that writes down, in the file `found`, which servers it would reach."""
    monkeypatch.setenv("KUBECTL", str(control_plane() / "kubectl"))
    (tmp_path / "found").touch()
    return operator_file(tmp_path, REPORTING)


def reports_of(target, moment):
    lines = [line.split() for line in target.with_name("found").read_text().splitlines()]
    return [line[1:] for line in lines if line[0] == moment]


@pytest.mark.parametrize("flags", ["kubeconfig", "context", "both"])
def test_a_commands_flags_hold_for_the_authors_code(world, developers, reporting, tmp_path, flags):
    other = with_another_context(world.cluster.kubeconfig_for("a", ["system:masters"]), "real")
    given = {
        "kubeconfig": [f"--kubeconfig={world.cluster.kubeconfig}"],
        "context": ["--context=local"],
        "both": [f"--kubeconfig={other}", "--context=local"],
    }
    variables = {"KUBECONFIG": str(developers), "KUBEWRIGHT_CACHE": str(tmp_path)}
    result = cli("plan", reporting, "-n", world.namespace, *given[flags], **variables)
    assert result.returncode == 0, result.stderr
    assert reports_of(reporting, "import") == [[world.cluster.server] * 2]


async def test_run_stays_on_its_cluster_when_the_current_context_changes(
    world, workspace, developers, reporting
):
    kubeconfig = world.cluster.kubeconfig_for("admin", ["system:masters"])
    flags = f"--namespace={world.namespace}"
    await Copy(workspace, reporting, kubeconfig, flags, KUBECONFIG=str(developers)).ready()
    await world.reaches(await world.widget("before"))
    with_another_context(kubeconfig, "real")
    await world.reaches(await world.widget("after"))
    assert reports_of(reporting, "before")[0] == [world.cluster.server] * 2
    assert reports_of(reporting, "after")[0][0] == world.cluster.server


@pytest.mark.slow
async def test_under_dev_an_authors_code_gets_the_local_cluster_or_none(
    workspace, developers, reporting, tmp_path
):
    (tmp_path / "w.json").write_text(json.dumps(Widget(metadata=meta("w")).to_dict()))
    dev = Dev(workspace, reporting, "-f", tmp_path / "w.json", KUBECONFIG=str(developers))
    local = rest_client_of(
        kw.Client((await dev.shows(r"export KUBECONFIG=(\S+)"))[1])
    ).transport.server
    await eventually(lambda: reports_of(reporting, "w"))
    assert reports_of(reporting, "import") == [["none", "none"], [local, local]]
    assert reports_of(reporting, "w")[0] == [local, local]
