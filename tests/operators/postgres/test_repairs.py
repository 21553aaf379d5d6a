"""A replica is cloned anew only if nothing else would bring it back, and the clone can work."""

import copy
from types import SimpleNamespace

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres.catalog import WAL_SEGMENT_SIZE as SIZE
from kubewright.operators.postgres.clients.agent import ArchiverStatus, PrimaryStatus, VolumeUsage
from kubewright.operators.postgres.clients.patroni import ClusterState, MemberState, WalPosition
from kubewright.operators.postgres.instances.observation import Observation
from kubewright.operators.postgres.instances.repairs import repair_replicas
from kubewright.testing import eventually
from kubewright.workloads import Member
from support.world import meta


def returning(value):
    async def call(*arguments):
        return value

    return call


@pytest.fixture
async def db(databases):
    db = await databases.create()
    await db.reaches(switchover={"id": "1", "to": "db-0"})
    return db


@pytest.fixture
def stall(db, databases, world, monkeypatch):
    """Make db-1 unready and report this state. The result collects the members reinitialized."""
    read_state = databases.patroni.read_state
    reinitialized = set()

    async def reinitialize(pod):
        reinitialized.add(pod.metadata.name)

    async def stall(replica, oldest_lsn):
        async def with_the_replica(members):
            state = await read_state(members)
            state.members["db-0"].timeline = 1
            state.members.setdefault("db-1", copy.deepcopy(replica))
            return state

        primary = PrimaryStatus(archiver=ArchiverStatus(oldest_lsn=oldest_lsn))
        monkeypatch.setattr(databases.patroni, "read_state", with_the_replica)
        monkeypatch.setattr(databases.patroni, "reinitialize", reinitialize)
        monkeypatch.setattr(databases.agent, "read_primary_status", returning(primary))
        not_ready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        pod = await world.client.get(Pod, "db-1")
        await world.client.patch(pod, not_ready, subresource="status")
        return reinitialized

    return stall


# The fake's archive has only the first segment.
@pytest.mark.parametrize(
    ("position", "oldest_lsn", "stalled_seconds", "error", "reason"),
    [
        (2 * SIZE, 2 * SIZE, 0, "", "MemberNotReady"),
        (None, 2 * SIZE, 0, "", "MemberNotReady"),
        (9, SIZE, 0, "", "CatchingUp"),
        (9, SIZE, 100, "", "Rebuilding"),
        (9, 2 * SIZE, 0, "timeout expired", "PrimaryUnreachable"),
        (9, 2 * SIZE, 0, "", "Rebuilding"),
    ],
)
async def test_a_replica_that_does_not_stream(
    db, databases, stall, monkeypatch, position, oldest_lsn, stalled_seconds, error, reason
):
    xlog = WalPosition(replayed_location=position)
    replica = MemberState(state="running", role="replica", xlog=xlog)
    monkeypatch.setattr(databases.agent, "use_archive", returning(stalled_seconds))
    monkeypatch.setattr(databases.agent, "try_replication", returning(error))
    reinitialized = await stall(replica, oldest_lsn)
    await db.reaches(reason)
    assert reinitialized == ({"db-1"} if reason == "Rebuilding" else set())


@pytest.mark.parametrize(
    "change",
    [
        {"replication_state": "streaming"},
        {"xlog": WalPosition(replayed_location=2 * SIZE)},
        {"state": "starting"},
    ],
)
async def test_a_replica_that_recovers_during_the_reconcile_is_kept(
    db, databases, stall, monkeypatch, change
):
    replica = MemberState(state="running", role="replica", xlog=WalPosition(replayed_location=9))

    async def recover(*arguments):
        for field, value in change.items():
            setattr(replica, field, value)
        return ""

    monkeypatch.setattr(databases.agent, "try_replication", recover)
    reinitialized = await stall(replica, 2 * SIZE)
    await eventually(lambda: all(getattr(replica, field) == change[field] for field in change))
    await db.reaches("MemberNotReady")
    assert reinitialized == set()


@pytest.mark.parametrize(
    ("state", "role_of_leader", "used_percent", "expected"),
    [
        ("starting", "primary", 0, {"db-0"}),
        ("starting", "primary", 100, set()),
        ("starting", "standby_leader", 0, set()),
        ("running", "primary", 0, set()),
        ("stopped", "primary", 0, set()),
    ],
)
async def test_a_primary_that_can_write_advances_its_wal_for_a_replica_that_is_starting(
    state, role_of_leader, used_percent, expected
):
    asked = set()

    async def fail_to_advance(primary):
        asked.add(primary.metadata.name)
        raise kw.Wait("PodUnreachable", "db-0 does not answer")

    states = {"db-0": MemberState("running", role_of_leader), "db-1": MemberState(state, "replica")}
    observed = Observation(
        members=[Member(name, Pod(metadata=meta(name))) for name in states],
        state=ClusterState(states, primary="db-0"),
        patroni=None,
        agent=SimpleNamespace(advance_wal=fail_to_advance),
        primary=PrimaryStatus(archiver=ArchiverStatus()),
        volumes={"db-0": VolumeUsage(used_percent)},
    )
    await repair_replicas(None, observed)
    assert asked == expected


async def test_a_member_is_not_removed_while_it_has_wal_to_archive(db, databases, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(
            databases.agent, "read_usage", returning(VolumeUsage(0, has_leftover_wal=True))
        )
        assert "db-1 must archive" in await db.reaches("ArchivingFails", instances=1)
        assert len(await db.pods()) == 2
    await db.scale_down_to_one()
