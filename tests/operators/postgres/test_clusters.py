"""Decisions that need no real database: the API server is real, and the pods are stood in for."""

import json
import subprocess
import types

import pytest

import kubewright as kw
from kubewright.k8s.apps.v1 import StatefulSet
from kubewright.k8s.core.v1 import ConfigMap, PersistentVolumeClaim, Pod, Secret
from kubewright.manifests.monitoring import alert_rules
from kubewright.manifests.options import Options
from kubewright.model import yaml
from kubewright.operators.postgres import PostgresCluster, operator, registry
from kubewright.operators.postgres.backup import backups
from kubewright.operators.postgres.catalog import Backup
from kubewright.operators.postgres.clients.patroni import MemberState, WalPosition
from kubewright.operators.postgres.clients.pod_exec import ArchiverStatus, BackupProgress
from kubewright.operators.postgres.samples import stand_ins
from kubewright.testing import eventually
from kubewright.workloads import Storage
from support.bundled.postgres import Database
from support.world import config_map, secret


@pytest.fixture
async def databases(world):
    """Run the operator with fakes. Yield them, and a function that creates the cluster `db`."""
    patroni = stand_ins.FakePatroni()
    agent = stand_ins.FakeAgent()

    async def create(**spec):
        await world.widget("db", PostgresCluster, image="a", storage={"size": "1Gi"}, **spec)
        return Database(world, "db")

    async with world.run(operator, install_crds=True, stand_ins=[patroni, agent]):
        yield types.SimpleNamespace(create=create, patroni=patroni, agent=agent)


@pytest.fixture(autouse=True)
def poll_backups_quickly(monkeypatch):
    monkeypatch.setattr(backups, "POLL_INTERVAL", kw.Duration("50ms"))


async def test_a_bad_spec_is_named_and_the_rest_goes_on(databases):
    db = await databases.create()
    await db.reaches()
    for reason, message, spec in (
        ("InvalidParameter", "set by the operator", {"parameters": {"Archive_Mode": False}}),
        ("InvalidParameter", "one line", {"parameters": {"work_mem": "1MB\nfsync=off"}}),
        ("InvalidParameter", "not a parameter's name", {"parameters": {"a=b": 1}}),
        ("InvalidParameter", "at least 25", {"parameters": {"max_connections": 5}}),
        ("InvalidParameter", "Asynchronous", {"parameters": {"synchronous_commit": False}}),
        ("InvalidName", "'postgres' is reserved", {"users": [{"name": "postgres"}]}),
        ("InvalidName", "longer than 63 bytes", {"users": [{"name": "é" * 40}]}),
        ("InvalidName", "is taken", {"users": [{"name": "a", "secretName": "db-repository"}]}),
        ("InvalidSchedule", "full: 'daily'", {"backups": {"schedule": {"full": "daily"}}}),
        ("InvalidCertificate", "has no tls.crt", {"tls": {"secretName": "db-passwords"}}),
        ("UnknownMember", "db-7", {"switchover": {"id": "1", "to": "db-7"}}),
    ):
        assert message in await db.reaches(reason, **spec)
        assert (await db.status()).condition("Available").status == "True"
        await db.edit(**dict.fromkeys(spec))
    await db.reaches()


async def test_a_passphrase_is_never_replaced(databases, world):
    db = await databases.create()
    await db.reaches()
    old = await world.client.get(Secret, "db-repository")
    await world.client.create(secret("own", key="another"))
    await db.reaches("PassphraseChanged", backups={"passphrase": {"name": "own", "key": "key"}})
    await db.reaches(backups=None)
    await world.client.delete(old)
    await db.reaches("PassphraseLost")
    assert await world.client.get(Secret, "db-repository") is None
    again = secret("db-repository", passphrase=old.data["passphrase"].decode() + "\n")
    again.metadata.labels = {"postgres.kubewright.dev/cluster": "db"}
    await world.client.create(again)
    await db.reaches()
    assert (await world.client.get(Secret, "db-repository")).data == old.data


async def test_initdb_is_allowed_only_once_even_if_the_record_is_lost(databases, world):
    db = await databases.create()
    await db.reaches()
    stanza = (await db.status()).stanza
    record = await world.client.get(ConfigMap, "db-lineage")
    await world.client.delete(record)
    await world.gone(record)
    assert stanza in (await world.exists(ConfigMap, "db-lineage")).data["record.json"]
    await db.delete()
    world.kubectl("delete", "configmap", "db-lineage")
    world.cluster.node_paused.set()
    try:
        await eventually(lambda: is_absent(world, ConfigMap, "db-files"))
        await databases.create()
        assert "bootstrap" not in (await world.exists(ConfigMap, "db-files")).data["patroni.yaml"]
    finally:
        world.cluster.node_paused.clear()


async def is_absent(world, kind, name):
    return await world.client.get(kind, name) is None


async def test_a_primary_keeps_its_role_while_it_has_wal_to_archive(databases, monkeypatch):
    async def stuck(primary):
        return ArchiverStatus(stuck_segment="07")

    db = await databases.create()
    await db.reaches()
    before = (await db.status()).primary
    with monkeypatch.context() as patched:
        patched.setattr(databases.agent, "read_archiver_status", stuck)
        await db.reaches("ArchivingFails", switchover={"id": "1"})
        status = await db.status()
        assert (status.primary, status.condition("Members").reason) == (before, "ArchivingFails")
    await db.reaches(failoverSeconds=31)
    assert (await db.status()).primary != before


async def test_after_a_restore_each_member_is_told_to_load_its_settings(
    databases, world, monkeypatch
):
    told = set()

    async def reload(pod):
        told.add(pod.metadata.name)

    async def has_loaded(pod, config):
        return pod.metadata.name in told

    db = await databases.create()
    await db.reaches()
    monkeypatch.setattr(databases.patroni, "reload", reload)
    monkeypatch.setattr(databases.agent, "has_loaded_config", has_loaded)
    record = await world.client.get(ConfigMap, "db-lineage")
    done = {"name": "r", "uid": "u", "plan": {}, "epoch": 1, "done": True}
    text = json.dumps(json.loads(record.data["record.json"]) | {"restores": [done]})
    await world.client.patch(record, {"data": {"record.json": text}})
    await eventually(lambda: told == {"db-0", "db-1"})
    await db.reaches()


async def test_the_only_volume_being_deleted_is_reported_and_its_pod_is_spared(databases, world):
    db = await databases.create(instances=1)
    await db.reaches()
    before = await db.pods()
    await world.client.delete(await world.client.get(PersistentVolumeClaim, "data-db-0"))
    await db.reaches("LastCopy", metrics=True)
    assert (await db.pods())["db-0"].metadata.uid == before["db-0"].metadata.uid


async def test_a_failed_restore_is_given_up_by_deleting_the_volume_that_it_spoiled(
    databases, world
):
    db = await databases.create()
    await db.reaches()
    await db.reaches("ShutDown", shutdown=True)
    record = await world.client.get(ConfigMap, "db-lineage")
    failed = {"name": "r", "uid": "u", "plan": {}, "epoch": 1, "error": "it broke"}
    text = json.dumps(json.loads(record.data["record.json"]) | {"restores": [failed]})
    await world.client.patch(record, {"data": {"record.json": text}})
    assert await db.reaches("RestoreFailed", shutdown=False) == "it broke"
    await world.client.delete(await world.client.get(PersistentVolumeClaim, "data-db-0"))
    await db.reaches()


@pytest.mark.parametrize(("position", "expected"), [(999, {"db-1"}), (1000, set()), (None, set())])
async def test_a_replica_is_reinitialized_only_if_the_wal_that_it_needs_is_gone(
    databases, world, monkeypatch, position, expected
):
    db = await databases.create()
    await db.reaches()
    await db.reaches(switchover={"id": "1", "to": "db-0"})
    read_state = databases.patroni.read_state
    reinitialized = set()

    async def with_a_stalled_replica(members):
        state = await read_state(members)
        if "db-1" not in state.members:
            xlog = WalPosition(replayed_location=position)
            state.members["db-1"] = MemberState(state="running", role="replica", xlog=xlog)
        return state

    async def with_recycled_wal(primary):
        return ArchiverStatus(oldest_lsn=1000)

    async def reinitialize(replica):
        reinitialized.add(replica.metadata.name)

    monkeypatch.setattr(databases.patroni, "read_state", with_a_stalled_replica)
    monkeypatch.setattr(databases.patroni, "reinitialize", reinitialize)
    monkeypatch.setattr(databases.agent, "read_archiver_status", with_recycled_wal)
    not_ready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    await world.client.patch(await world.client.get(Pod, "db-1"), not_ready, subresource="status")
    await db.reaches("Rebuilding" if expected else "MemberNotReady")
    assert reinitialized == expected


async def test_other_data_halts_it(databases, monkeypatch):
    db = await databases.create()
    await db.reaches()
    monkeypatch.setattr(stand_ins, "SYSTEM_IDENTIFIER", "42")
    assert "has the database 42" in await db.reaches("OtherData", users=[{"name": "new"}])
    assert "new" not in databases.agent.roles["db"]


async def test_a_foreign_volume_is_never_mounted(databases, world):
    await world.client.create(Storage(size=kw.Quantity("1Gi")).claim("data-db-1"))
    await world.client.create(config_map("db-config", theirs="too"))
    assert "data-db-1" in await (await databases.create()).reaches("Conflict")
    assert await world.names(StatefulSet) == []


async def test_paused_it_changes_nothing_and_shut_down_it_keeps_the_volumes(databases, world):
    db = await databases.create(replication="Asynchronous")
    await db.reaches()
    await db.reaches("Paused", paused=True, instances=3)
    assert len(await db.pods()) == 2
    await db.reaches("ShutDown", paused=False, shutdown=True, instances=1)
    assert await db.pods() == {}
    assert databases.patroni.configs["db"]["maximum_lag_on_failover"] == 0
    assert await world.names(PersistentVolumeClaim) == ["data-db-0", "data-db-1", "db-repository"]
    await db.reaches(shutdown=False)
    assert databases.patroni.configs["db"]["maximum_lag_on_failover"] > 0


async def test_a_missed_backup_is_taken_once_and_until_then_is_stale(databases, monkeypatch):
    db = await databases.create()
    await db.reaches()
    [stored] = databases.agent._backups.values()
    stored.clear()
    stored["old"] = Backup("old", "full", 1000, 1001)
    with monkeypatch.context() as patched:
        patched.setattr(databases.agent, "ensure_backup", never_done)
        assert "due at 1970-01-01 01:00" in await db.reaches("Stale", failoverSeconds=31)
    await db.reaches(failoverSeconds=32)
    assert [backup.type for backup in stored.values()] == ["full", "full"]


async def never_done(*arguments):
    return BackupProgress()


@pytest.mark.slow
def test_the_alerts_fire(tmp_path):
    options = Options(name="postgres", namespace="default")
    (tmp_path / "rules.yaml").write_text(yaml.dump([alert_rules(options, operator.alerts)]))
    values = {
        registry.AVAILABLE: 0,
        registry.ARCHIVING: 0,
        registry.BACKUP_STALE_AT: 1,
        registry.LAG: 1e9,
    }
    series = [
        {"series": f'{gauge.name}{{job="postgres-metrics"}}', "values": f"{value:.0f}+0x30"}
        for gauge, value in values.items()
    ]
    firing = {
        "expr": 'count(ALERTS{alertname=~"Postgres.*",alertstate="firing"})',
        "eval_time": "20m",
    }
    firing["exp_samples"] = [{"labels": "{}", "value": len(operator.alerts)}]
    tests = [{"interval": "1m", "input_series": series, "promql_expr_test": [firing]}]
    (tmp_path / "test.yaml").write_text(yaml.dump([{"rule_files": ["rules.yaml"], "tests": tests}]))
    subprocess.run(["promtool", "test", "rules", "test.yaml"], cwd=tmp_path, check=True)
