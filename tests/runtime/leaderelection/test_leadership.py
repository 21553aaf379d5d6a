"""Real processes: who acts, and how each one ends."""

import asyncio
import signal
import subprocess
from datetime import datetime

import pytest

import kubewright as kw
from kubewright.client.client import rest_client_of
from kubewright.k8s.coordination.v1 import Lease
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.runtime.leaderelection.elector import LeaderElector, LeadershipLost
from kubewright.testing import eventually
from support.processes import Copy, operator_file
from support.world import WRITES, config_map, quick, unique

LEASE = "--leader-elect", "--deadline=lease=7,lease_renew=5,lease_retry=0.25"
BUSY = """
    @operator.reconciler(Widget, every=timedelta(milliseconds=100))
    async def reconcile(widget, ctx):
        widget.status.count += 1
        if widget.spec.text == os.environ["ME"]:
            time.sleep(600)
        if widget.spec.text == "suspend " + os.environ["ME"]:
            import signal

            os.kill(os.getpid(), signal.SIGSTOP)
"""


@pytest.fixture
def start(world, workspace, relay, tmp_path):
    def start(body, *flags, me="", relayed=False):
        user = unique(me or "copy")
        source = relay if relayed else world.cluster
        kubeconfig = source.kubeconfig_for(user, ["system:masters"], namespace=world.namespace)
        target = operator_file(tmp_path, body, f"{user}.py")
        copy = Copy(workspace, target, kubeconfig, "-n", world.namespace, *flags, ME=me or "-")
        copy.user = user
        return copy

    return start


def acted(world, copy):
    """When the server received each of a copy's writes, other than those to the Lease."""
    return [
        datetime.fromisoformat(event["requestReceivedTimestamp"])
        for event in world.cluster.audit_log(copy.user)
        if event["verb"] in WRITES and event["objectRef"]["resource"] != "leases"
    ]


@pytest.mark.parametrize("trouble", ["lease traffic stalls", "suspended", "loop blocked", "killed"])
@pytest.mark.slow
async def test_a_standby_takes_over_and_two_replicas_never_act_at_once(
    world, start, relay, trouble
):
    widget = await world.widget()
    leader = start(BUSY, *LEASE, me="leader", relayed=True)
    await eventually(lambda: acted(world, leader))
    standby = await start(BUSY, *LEASE, me="standby").ready()
    assert [copy.metric("leader_election_master_status") for copy in (leader, standby)] == [1, 0]
    assert standby.metric('kubewright_objects{condition="Ready"') == 1  # its cache is warm
    if trouble == "lease traffic stalls":
        relay.hold(url="leases")
    elif trouble == "loop blocked":
        await world.edit(widget, text="leader")
    elif trouble == "suspended":  # From outside, it could come between a check and its write.
        await world.edit(widget, text="suspend leader")
    else:
        leader.process.send_signal(signal.SIGKILL)
    await eventually(lambda: acted(world, standby))
    leader.process.send_signal(signal.SIGCONT)
    assert await leader.exits() == (-signal.SIGKILL if trouble == "killed" else 1)
    assert max(acted(world, leader)) < min(acted(world, standby))
    assert trouble == "killed" or "lost the Lease" in leader.log
    assert trouble != "loop blocked" or "time.sleep(600)" in leader.log
    lists = [r for r in world.requests(standby.user) if r[:2] == ("list", "widgets")]
    assert len(lists) <= 2  # Once at start-up, and once on becoming the leader.


async def test_a_standby_leaves_without_acting_and_a_leader_hands_over_at_once(world, start):
    slow = "--leader-elect", "--deadline=lease=600,lease_renew=500,lease_retry=0.25"
    await world.widget()
    leader = start(BUSY, *slow)
    await eventually(lambda: acted(world, leader))
    leaving, staying = await start(BUSY, *slow).ready(), await start(BUSY, *slow).ready()
    leaving.process.terminate()
    assert await leaving.exits() == 0
    leader.process.terminate()
    assert await leader.exits() == 0
    await eventually(lambda: acted(world, staying))
    assert not world.writes(leaving.user)
    assert (await world.client.get(Lease, "op")).spec.lease_transitions == 1


async def test_a_write_is_refused_the_moment_that_the_lease_has_run_out(world):
    deadlines = quick(lease=0.3, lease_renew=0.2, lease_retry=0.1)
    async with kw.Client(world.cluster.kubeconfig, deadlines=deadlines) as client:
        election = LeaderElector(rest_client_of(client).transport, world.namespace, "lease")
        rest_client_of(client).transport.before_write = election.check
        await eventually(lambda: election._attempt(5))
        await asyncio.sleep(0.25)
        with pytest.raises(LeadershipLost):
            await client.create(config_map("c"), dry_run=True)


async def test_another_clock_is_not_trusted_and_a_deleted_lease_is_waited_out(world):
    spec = {"holderIdentity": "other", "leaseDurationSeconds": 600}
    spec["renewTime"] = "2001-01-01T00:00:00.000000Z"
    lease = await world.client.create(
        kw.from_dict({"metadata": {"name": "l"}, "spec": spec}, Lease)
    )
    election = LeaderElector(rest_client_of(world.client).transport, world.namespace, "l")
    assert not await election._attempt(30)
    await world.client.delete(lease)
    assert not await election._attempt(30)
    election._seen_at -= 601
    assert await election._attempt(30)


async def test_a_running_reconcile_is_finished_before_the_exit(world, start, tmp_path):
    body = """
        @operator.reconciler(Widget, concurrency=1)
        async def reconcile(widget, ctx):
            logging.warning("working on %s", widget.metadata.name)
            while not Path(__file__).with_name("go").exists():
                await asyncio.sleep(0.02)
    """
    widgets = [await world.widget(name) for name in "ab"]
    copy = start(body, *LEASE)
    await copy.says("working on a")
    copy.process.terminate()
    await eventually(lambda: copy.probe() == (503, "shutting down\n"))
    (tmp_path / "go").touch()
    assert await copy.exits() == 0
    assert [(await world.status(w))["observedGeneration"] for w in widgets] == [1, 0]
    assert (await world.client.get(Lease, "op")).spec.holder_identity == ""


async def test_a_reconcile_that_never_ends_is_named_and_the_lease_is_not_released(world, start):
    body = """
        import threading
        threading.Thread(target=time.sleep, args=[600]).start()

        @operator.reconciler(Widget)
        def reconcile(widget, ctx):
            widget.status.outside_id = "made"
            logging.warning("working")
            time.sleep(600)
    """
    widget = await world.widget("stuck")
    copy = start(body, *LEASE, "--deadline=shutdown=0.2")
    await copy.says("working")
    copy.process.terminate()
    assert await copy.exits() == 0
    assert f"without waiting longer for: Widget {world.namespace}/stuck" in copy.log
    assert (await world.client.get(Lease, "op")).spec.holder_identity
    await world.shows(widget, outsideId="made")


async def test_saturation_shows_in_metrics_and_loses_no_object(world, start, tmp_path):
    body = """
        @operator.reconciler(Widget, concurrency=40)
        def reconcile(widget, ctx):
            while not Path(__file__).with_name("go").exists():
                time.sleep(0.2)
    """
    widgets = await asyncio.gather(*(world.widget(f"w{n}") for n in range(100)))
    copy = await start(body).ready()
    await eventually(lambda: copy.metric("controller_runtime_active_workers") == 40)
    assert copy.metric("workqueue_depth") == 60
    (tmp_path / "go").touch()
    for widget in widgets:
        await world.reaches(widget)
    await eventually(lambda: copy.metric("controller_runtime_reconcile_total") == 100)


@pytest.mark.parametrize("debugger", [False, True])
async def test_a_blocked_loop_is_logged_and_loses_no_event_but_a_breakpoint_is_fine(
    world, start, debugger
):
    body = f"""
        import sys
        if {debugger}:
            sys.modules["pydevd"] = sys

        @operator.reconciler(Widget, timeout=timedelta(seconds=0.5 if {debugger} else 60))
        async def reconcile(widget, ctx):
            if widget.spec.text == "block":
                logging.warning("about to block")
                time.sleep(2)
                await asyncio.sleep(0.1)
    """
    copy = await start(body, "--deadline=blocked_loop=0.3").ready()
    blocker = await world.widget("blocker", text="block")
    await copy.says("about to block")
    await world.reaches(await world.widget("meanwhile"))
    await world.reaches(blocker)
    assert ("time.sleep(2)" in copy.log) != debugger
    assert bool(copy.metric("kubewright_loop_stalls_total")) != debugger


async def test_a_pause_in_pdb_trips_neither_the_timeout_nor_the_watchdog(
    world, workspace, tmp_path
):
    body = """
        import pdb

        @operator.reconciler(Widget, timeout=timedelta(seconds=1.5))
        async def reconcile(widget, ctx):
            breakpoint()
            await asyncio.sleep(0.1)
    """
    target, flags = operator_file(tmp_path, body), ("-n", world.namespace)
    copy = Copy(workspace, target, world.cluster.kubeconfig, *flags, stdin=subprocess.PIPE)
    widget = await world.widget()
    await copy.says("(Pdb)")
    before = copy.log
    await asyncio.sleep(2.5)
    with copy.process.stdin as keyboard:
        keyboard.write(b"continue\n")
    await world.reaches(widget)
    assert "Timeout" not in copy.log
    assert "blocked" not in copy.log.removeprefix(before)


@pytest.mark.slow
async def test_a_new_leader_lists_again_before_it_acts(world, start, relay):
    echoing = """
        @operator.reconciler(Widget, owns=[ConfigMap])
        async def reconcile(widget, ctx):
            data = {"text": widget.spec.text, "by": os.environ["ME"]}
            await ctx.apply(ConfigMap(metadata=kw.ObjectMeta(name="c"), data=data))
    """
    widget = await world.widget(text="old")
    leader = start(echoing, *LEASE, me="leader")
    await world.reaches(widget)
    standby = await start(echoing, *LEASE, me="standby", relayed=True).ready()
    await standby.says("Standing by")
    assert relay.stall(method="WATCH").hits
    await world.reaches(await world.edit(widget, text="new"))
    child = await world.client.get(ConfigMap, "c")
    leader.process.terminate()
    async for event in world.client.watch(ConfigMap, fields="metadata.name=c"):
        if event.object.data != child.data:
            assert event.object.data == {"text": "new", "by": "standby"}
            break


async def test_a_standby_runs_only_the_tasks_that_are_for_every_replica(start, tmp_path):
    body = f"""
    @operator.background
    async def lead():
        open("{tmp_path}/lead-" + os.environ["ME"], "w").close()

    @operator.every_replica
    async def serve():
        open("{tmp_path}/serve-" + os.environ["ME"], "w").close()
    """
    start(body, *LEASE, me="a")
    await eventually((tmp_path / "lead-a").exists)
    start(body, *LEASE, me="b")
    await eventually((tmp_path / "serve-b").exists)
    assert (tmp_path / "serve-a").exists()
    assert not (tmp_path / "lead-b").exists()
