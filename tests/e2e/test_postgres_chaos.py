"""Random faults on three nodes, with clients writing throughout. `make chaos` runs it longer."""

import asyncio
import collections
import contextlib
import functools
import os
import random
import subprocess
import threading
import time
from typing import NamedTuple

import psycopg
import pytest

from kubewright.k8s.core.v1 import Pod
from rig import Rig
from rig.deployed import Deployed
from rig.guests import S3, start_minio
from rig.shell import variables_for
from support.bundled.postgres import COMPONENT, Database, Writer, run_briefly

pytestmark = pytest.mark.long

SECONDS = int(os.environ.get("CHAOS_SECONDS", "120"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))
WORKERS = ("node2", "node3")
"""The nodes that may die. The control plane is on the first."""


@pytest.fixture(scope="module")
def rig():
    with Rig(nodes=3) as rig:
        yield rig


@pytest.fixture(scope="module")
def operator(rig):
    return Deployed(rig, variables_for(rig), "postgres")


class Write(NamedTuple):
    """An acknowledged insert, with the timeline of the server that took it."""

    row: int
    timeline: int
    sent: float
    acknowledged: float


class Probes:
    """A thread for each member, which tries to write to it past the Services and their labels."""

    def __init__(self, login):
        self.addresses = {}
        self.writes = []
        self._login = login
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._write, args=[n]) for n in range(4)]
        for thread in self._threads:
            thread.start()

    def stop(self):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def assert_one_primary_at_a_time(self):
        """Once a later primary has acknowledged a write, no earlier one may take a new one."""
        first_acknowledged = {}
        for write in sorted(self.writes, key=lambda write: write.acknowledged):
            first_acknowledged.setdefault(write.timeline, write.acknowledged)
        for write in self.writes:
            later = [at for timeline, at in first_acknowledged.items() if timeline > write.timeline]
            assert write.sent < min(later, default=float("inf")), write

    def _write(self, ordinal):
        row = (ordinal + 2) * 10_000_000
        while not self._stop.wait(1):
            port = self.addresses.get(f"db-{ordinal}")
            if port is None:
                continue
            with contextlib.suppress(psycopg.Error):
                db = self._login.connect_or_give_up(port=port)
                with contextlib.closing(db):
                    while not self._stop.wait(0.2) and self.addresses[f"db-{ordinal}"] == port:
                        row += 1
                        if not self._try(db, row):
                            break

    def _try(self, db, row):
        sent = time.monotonic()
        is_replica = run_briefly(db.pgconn, "SELECT pg_is_in_recovery()")
        if is_replica != "f":
            return is_replica
        segment = "pg_walfile_name(pg_current_wal_lsn())"
        name = run_briefly(db.pgconn, f"INSERT INTO numbered VALUES ({row}) RETURNING {segment}")
        if name:
            self.writes.append(Write(row, int(name[:8], 16), sent, time.monotonic()))
        return name


class Chaos:
    """The faults. Those that last a while have a short one in their middle, half of the time."""

    def __init__(self, db, operator, instances):
        self.db = db
        self.rig = db.world.cluster
        self.operator = operator
        self.instances = instances
        self.chance = random.Random(SEED)
        self.done = collections.Counter()
        self.short = [self.kill, self.delete_pod, self.switch_over, self.scale, self.kill_operator]
        self.long = [self.dead_node, self.drain, self.archive_outage, self.operator_outage]

    async def run(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            faults = self.chance.sample(self.short + self.long, len(self.short + self.long))
            for fault in faults:
                if time.monotonic() < deadline:
                    await self._inject(fault)
                    await asyncio.sleep(self.chance.uniform(2, 25))

    async def _inject(self, fault):
        print(f"{time.strftime('%X')} {fault.__name__}", flush=True)
        self.done[fault.__name__] += 1
        await fault()

    async def _meanwhile(self):
        await asyncio.sleep(self.chance.uniform(5, 25))
        if self.chance.random() < 0.5:
            await self._inject(self.chance.choice([self.kill, self.delete_pod, self.scale]))
        await asyncio.sleep(self.chance.uniform(5, 25))

    async def _some_pod(self):
        """Return a member's pod, with the primary's as likely as all the others together."""
        pods = list((await self.db.pods()).values())
        primaries = [pod for pod in pods if "primary" in pod.metadata.labels.values()]
        return self.chance.choice(self.chance.choice([primaries or pods, pods]) or [None])

    async def kill(self):
        pod = await self._some_pod()
        if pod and pod.status.container_statuses:
            with contextlib.suppress(subprocess.CalledProcessError):  # It may not be running.
                self.rig.kill(pod)

    async def delete_pod(self):
        pod = await self._some_pod()
        if pod:
            await self.db.world.client.delete(pod)

    async def switch_over(self):
        await self.db.edit(switchover={"id": str(self.done.total())})

    async def scale(self):
        await self.db.edit(instances=self.chance.choice(self.instances))

    async def kill_operator(self):
        await asyncio.to_thread(self.operator.kill)

    async def dead_node(self):
        with self.rig.cut_off(await self._some_worker()):
            await self._meanwhile()

    async def drain(self):
        node = await self._some_worker()
        with self.rig.cordoned(node):
            await self.db.drain(node, seconds=60)

    async def archive_outage(self):
        async with self.db.repository_cut_off():
            await self._meanwhile()

    async def operator_outage(self):
        with self.operator.stopped():
            await self._meanwhile()

    async def _some_worker(self):
        pod = await self._some_pod()
        if pod and pod.spec.node_name in WORKERS:
            return pod.spec.node_name
        return self.chance.choice(WORKERS)


async def follow_members(db, probes):
    reach = functools.cache(lambda address: db.world.cluster.reach(address, 5432))
    async for event in db.world.client.watch(Pod, labels=f"{COMPONENT}=member"):
        if event.object.status.pod_ip:
            probes.addresses[event.object.metadata.name] = reach(event.object.status.pod_ip)


@pytest.mark.timeout(SECONDS + 1200)
@pytest.mark.parametrize("variant", ["Synchronous", "Strict", "Asynchronous", "S3"])
async def test_no_row_is_lost_and_it_ends_ready_and_restorable(operator, world, variant):
    spec = {"instances": 3, "pooler": {"mode": "transaction"}}
    if variant == "S3":
        await start_minio(world)
        spec["backups"] = {"s3": S3}
    else:
        spec["replication"] = variant
    db = await Database(world, "db").create(**spec)
    await db.wait_until_healthy(3)
    login = db.login()
    writers = [Writer(login), Writer(db.login(service="db-pooler"), first=10_000_000)]
    probes = Probes(login)
    follower = asyncio.create_task(follow_members(db, probes))
    chaos = Chaos(db, operator, instances=[3, 4] if variant == "Strict" else [2, 3, 4])
    try:
        await chaos.run(SECONDS)
        await db.reaches(instances=3)
        await db.wait_until_healthy(3)
        for writer in writers:
            await writer.wait_for_more_rows()
    except AssertionError as failure:
        failure.add_note(world.kubectl("describe", "pg"))
        failure.add_note(world.cluster.last_words(world.namespace))
        raise
    finally:
        follower.cancel()
        for client in (*writers, probes):
            client.stop()

    acknowledged = {write.row for write in probes.writes}
    acknowledged.update(*(writer.acknowledged for writer in writers))
    rows = login.rows()
    timelines = {write.timeline for write in probes.writes}
    print(dict(chaos.done))
    print(f"{len(acknowledged)} rows acknowledged, {len(acknowledged - rows)} lost")
    print(f"{len(timelines)} timelines took writes")
    probes.assert_one_primary_at_a_time()
    assert variant == "Asynchronous" or acknowledged <= rows

    await db.condition("ArchiveComplete", "AsExpected")
    [period] = (await db.status()).restorable
    assert period.latest is None
    copy = await Database(world, "copy").create(instances=1, restoreFrom={"cluster": "db"})
    await copy.reaches()
    assert copy.login().rows() == rows
    world.kubectl("delete", "namespace", world.namespace, "--wait=false")
