"""Old volumes never stand in for a cluster's data, and no copy is erased before its time."""

import contextlib
import json
import subprocess

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import PersistentVolumeClaim, Pod
from kubewright.testing import eventually
from rig.volumes import folder_of
from support.bundled.postgres import COMPONENT, WAIT_TIMEOUT, Database
from support.world import World

RETIRED = "postgres.kubewright.dev/retired"
LITTLE_WAL = {"max_slot_wal_keep_size": "16MB", "wal_keep_size": "16MB", "max_wal_size": "48MB"}
LITTLE_WAL["min_wal_size"] = "32MB"


@pytest.fixture
def db(new_postgres):
    return new_postgres


async def leave_an_old_volume(db, timelines_since=0):
    """Delete a cluster whose second volume has only the first of its two rows."""
    await db.create()
    await db.wait_until_healthy(2)
    login = db.login().create_table()
    login.commit(1)
    await db.scale_down_to_one()
    for _ in range(timelines_since):
        await db.delete_primary()
        await db.wait_until_healthy(1)
    login.commit(2)
    await db.back_up("last", type="Incremental")
    await db.delete()
    db.world.kubectl("delete", "configmap", "-l=postgres.kubewright.dev/scope=db-patroni")


@contextlib.asynccontextmanager
async def detached(db, pvc_name):
    pvc = await db.world.client.get(PersistentVolumeClaim, pvc_name)
    folder = folder_of(db.world.cluster, pvc)
    hidden = folder.rename(folder.with_suffix(".detached"))
    try:
        yield
    finally:
        hidden.rename(folder)


async def test_an_old_volume_never_leads_while_the_newest_is_late(db, world):
    await leave_an_old_volume(db)
    world.kubectl("annotate", "pvc/data-db-1", f"{RETIRED}-")  # An earlier release marked none.

    async def has_decided():
        status = await db.status()
        ready = status.condition("Ready")
        return status.primary or (ready and ready.reason == "WaitingForVolume")

    async with detached(db, "data-db-0"):
        await db.create(instances=1)
        await eventually(has_decided, WAIT_TIMEOUT)
        assert (await db.status()).primary == ""
        assert "may be with db-0" in await db.reaches("WaitingForVolume")
    await world.client.delete((await db.pods())["db-0"])  # This skips the kubelet's backoff.
    await db.reaches()
    assert db.login().rows() == {1, 2}


async def test_an_old_volume_does_not_keep_a_restore_from_running(db, world):
    await leave_an_old_volume(db)
    world.kubectl("delete", "configmap/db-lineage", "pvc/data-db-0")
    await db.create(restoreFrom={"cluster": "db"})
    await db.wait_until_healthy(2)
    assert db.login().rows() == db.login(service="db-replica").rows() == {1, 2}


@pytest.mark.long
async def test_an_old_volume_that_a_person_chooses_leaves_the_old_backups_whole(db, world):
    await leave_an_old_volume(db, timelines_since=1)
    [stanza] = db.world.kubectl("get", "cm/db-lineage", "-o=yaml").split('"stanza": "')[1:]
    async with detached(db, "data-db-0"):
        await db.create()
        await db.reaches("WaitingForVolume")
        world.kubectl("annotate", "pvc/data-db-1", "postgres.kubewright.dev/start-from=true")
        await db.condition("Available", "HasPrimary")
    await world.client.delete((await db.pods())["db-0"])  # This skips the kubelet's backoff.
    await db.wait_until_healthy(2)
    db.login().commit(3)
    assert db.login().rows() == {1, 3}
    await eventually(lambda: db.login(service="db-replica").rows() == {1, 3})

    source = {"cluster": "db", "stanza": stanza.partition('"')[0]}
    copy = await Database(world, "copy").create(instances=1, restoreFrom=source)
    await copy.reaches()
    assert copy.login().rows() == {1, 2}


def write_past_the_slot(db, primary):
    """Write so much WAL that the primary drops what a replica needs. Return the segments' names."""
    segments = []
    for _ in range(6):
        segments.append(db.finish_segment(primary))
        db.sql(primary, "CHECKPOINT")
    return segments


async def create_with_little_wal(db):
    """Create two members and a backup, and only then have the primary keep little WAL.

    Otherwise the first backup could drop WAL that the new replica has not streamed yet.
    """

    async def has_a_backup():
        return (await db.status()).last_backup_at

    await db.create()
    await db.wait_until_healthy(2)
    await eventually(has_a_backup, WAIT_TIMEOUT)
    await db.reaches(parameters=LITTLE_WAL)
    primary = (await db.primary()).metadata.name
    await eventually(lambda: db.sql(primary, "SHOW wal_keep_size") == "16MB", WAIT_TIMEOUT)


async def test_a_replica_that_is_behind_tries_the_archive_and_is_kept_until_it_can_clone(db, rig):
    await create_with_little_wal(db)
    login = db.login().create_table()
    primary = await db.primary()
    replica = await db.replica()

    def rows_on_the_replica():
        count = "SELECT count(*) FROM numbered"
        with contextlib.suppress(kw.Error):
            return int(db.run(replica.metadata.name, "psql", "-Atd", "app", "-c", count))
        return None

    async def has_dropped(segment):
        db.sql(primary.metadata.name, "CHECKPOINT")
        return segment not in db.run(primary.metadata.name, "ls", "/pgdata/data/pg_wal")

    async def has_tried_to_repair():
        return rows_on_the_replica() == 1 or "Rebuilding" in await db.reasons_of_events()

    with rig.partition(replica.status.pod_ip, [primary.status.pod_ip]):
        login.commit(1)
        segments = write_past_the_slot(db, primary.metadata.name)
        await eventually(lambda: has_dropped(segments[0]), WAIT_TIMEOUT)
        await eventually(has_tried_to_repair, WAIT_TIMEOUT)
        assert "Rebuilding" not in await db.reasons_of_events()

        # It keeps the rest of the pod network, from which the kubelet probes it.
        [repository] = await db.world.client.list(Pod, labels=f"{COMPONENT}=repository")
        with rig.partition(replica.status.pod_ip, [repository.status.pod_ip]):
            login.commit(2)
            segments = write_past_the_slot(db, primary.metadata.name)
            await eventually(lambda: has_dropped(segments[1]), WAIT_TIMEOUT)
            await db.lose_segment(segments[1])
            assert "Its data is kept" in await db.condition("Members", "PrimaryUnreachable")
            assert rows_on_the_replica() == 1
    await db.wait_until_healthy(2)
    assert "Rebuilding" in await db.reasons_of_events()
    assert rows_on_the_replica() == 2
    assert "superseded" not in db.run(replica.metadata.name, "ls", "/pgdata")


BACKED_UP = (
    "persistentvolumeclaims,secrets,configmaps,serviceaccounts,services,deployments,"
    "poddisruptionbudgets,roles,rolebindings,statefulsets,postgresclusters"
)


def as_restored(obj):
    """Strip an object as a backup tool does, of its identity, owners, status and bindings."""
    metadata = obj["metadata"]
    annotations = {k: v for k, v in metadata.get("annotations", {}).items() if "pv.kube" not in k}
    kept = {"name": metadata["name"], "labels": metadata.get("labels"), "annotations": annotations}
    obj.pop("status", None)
    obj.get("spec", {}).pop("volumeName", None)
    if obj["kind"] == "Service" and obj["spec"]["clusterIP"] != "None":
        del obj["spec"]["clusterIP"], obj["spec"]["clusterIPs"]
    return kw.from_dict(obj | {"metadata": {key: value for key, value in kept.items() if value}})


@pytest.mark.long
async def test_a_copy_by_a_backup_tool_comes_up_with_its_data(db, world, rig):
    await db.create()
    await db.wait_until_healthy(2)
    db.login().create_table().commit(1)
    objects = json.loads(world.kubectl("get", BACKED_UP, "-o=json"))["items"]
    namespace = await world.another_namespace()
    kubeconfig = rig.kubeconfig_for("admin", ["system:masters"], namespace=namespace)
    async with kw.Client(kubeconfig) as client:
        for obj in objects:
            name = obj["metadata"]["name"]
            if "db" not in name:
                continue
            if name == "db-patroni-leader":  # It was saved long after the volumes.
                obj["metadata"]["annotations"]["optime"] = str(1 << 40)
            original = kw.from_dict(obj)
            restored = await client.create(as_restored(obj))
            if restored.kind == "PersistentVolumeClaim":
                source = f"{folder_of(rig, original)}/."
                subprocess.run(["cp", "-a", source, folder_of(rig, restored)], check=True)

        copy = Database(World(rig, client), "db")
        await copy.wait_until_healthy(2)
        db.login().commit(2)
        copy.login().commit(3)
        await copy.back_up("own")
        assert (db.login().rows(), copy.login().rows()) == ({1, 2}, {1, 3})
        assert '"own"' not in db.run(
            "deployment/db-repository", "pgbackrest", "info", "--output=json"
        )
        await db.wait_until_healthy(2)
        world.kubectl("delete", "namespace", namespace, "--wait=false")
