"""Writes go on while nodes die and are drained. The benchmarks say how soon."""

import asyncio
import re
import time

import pytest

from kubewright.testing import eventually
from support.bundled.postgres import ONE_MEMBER_ON_EACH_NODE, WAIT_TIMEOUT, Writer, fill_pool

pytestmark = pytest.mark.long

FAILOVER_SECONDS = 20
SEGMENT_HEADER_BYTES = 40


@pytest.fixture
def db(new_postgres):
    return new_postgres


@pytest.fixture
def start_writer():
    writers = []

    def start(login):
        writers.append(Writer(login))
        return writers[-1]

    yield start
    for writer in writers:
        writer.stop()


async def test_the_pooler_follows_a_failover_while_the_primarys_node_stays_dead(
    db, rig, start_writer
):
    await db.create_with_pooler_on_first_node(failoverSeconds=FAILOVER_SECONDS)
    await db.move_primary_to("node2")
    writer = start_writer(db.login(service="db-pooler"))
    fill_pool(writer.login)
    with rig.cut_off("node2"):
        began = time.monotonic()
        await asyncio.sleep(1)
        await writer.assert_nothing_lost()
        assert writer.longest_pause(began) < 3 * FAILOVER_SECONDS

        async def names_the_node():
            return "node2, which does not answer" in str((await db.status()).conditions)

        await eventually(names_the_node, WAIT_TIMEOUT)
    await db.wait_until_healthy(2)


async def test_commits_stop_waiting_for_a_dead_synchronous_replica(db, rig, start_writer):
    await db.create(failoverSeconds=FAILOVER_SECONDS)
    await db.wait_until_healthy(2)
    writer = start_writer(db.login())
    primary = await db.primary()
    with rig.partition((await db.replica()).status.pod_ip, [primary.status.pod_ip]):
        began = time.monotonic()
        await asyncio.sleep(1)
        await writer.assert_nothing_lost()
        assert writer.longest_pause(began) < 2 * FAILOVER_SECONDS
    await db.wait_until_healthy(2)


async def test_draining_each_node_in_turn_leaves_a_primary(db, rig, start_writer):
    await db.create(
        storage={"size": "1Gi", "className": "local"}, placement=ONE_MEMBER_ON_EACH_NODE
    )
    await db.wait_until_healthy(2)
    writer = start_writer(db.login())
    first = await db.replica()
    second = await db.primary()
    for pod in (first, second, first):
        with rig.cordoned(pod.spec.node_name):
            assert await db.drain(pod.spec.node_name)
            await writer.assert_nothing_lost()
    assert "SwitchingOver" in await db.reasons_of_events()
    await db.wait_until_healthy(2)


async def test_members_that_a_scale_down_leaves_on_one_node_are_reported(db, rig):
    with rig.cordoned("node2"):
        await db.create()
        await db.wait_until_healthy(2)
    await db.reaches(instances=3)
    await db.reaches(instances=2)
    found = (await db.status()).condition("Spread")
    assert (found.status, found.message) == ("False", "db-0 and db-1 are on the same node, node1")


async def test_rollout_restart_replaces_each_member_and_loses_nothing(db, world, start_writer):
    await db.create()
    await db.wait_until_healthy(2)
    writer = start_writer(db.login())
    before = set((await db.uids()).values())
    world.kubectl("rollout", "restart", "statefulset/db")

    async def has_replaced_all():
        now = set((await db.uids()).values())
        return len(now) == 2 and not now & before

    await eventually(has_replaced_all, WAIT_TIMEOUT)
    await db.wait_until_healthy(2)
    assert "SwitchingOver" in await db.reasons_of_events()
    await writer.assert_nothing_lost()


async def test_an_old_primary_rejoins_a_primary_that_writes_nothing(db, rig):
    quiet = {"autovacuum": "off", "checkpoint_timeout": "1h", "archive_timeout": "30s"}
    await db.create(parameters=quiet)
    await db.wait_until_healthy(2)
    old = await db.primary()
    new = (await db.replica()).metadata.name

    async def has_backed_up_the_new_primary():
        return len((await db.status()).backups) == 2

    def is_idle_at_the_start_of_a_segment():
        offset = "(pg_current_wal_insert_lsn() - '0/0') % pg_size_bytes('16MB')"
        return db.sql(new, f"SELECT {offset}") == str(SEGMENT_HEADER_BYTES)

    with rig.partition(old.status.pod_ip, [rig.networks[0].api]):
        rig.kill(old)
        await eventually(has_backed_up_the_new_primary, WAIT_TIMEOUT)
        # PostgreSQL adds one record soon after the last write, well before `archive_timeout`.
        db.finish_segment(new)
        db.sql(new, "VACUUM")  # Otherwise pg_rewind's own queries set hint bits, which writes WAL.
        await eventually(is_idle_at_the_start_of_a_segment, WAIT_TIMEOUT)

    await db.wait_until_healthy(2)
    log = db.world.kubectl("logs", old.metadata.name, "--container=postgres")
    assert "pg_rewind exit code=0" in log
    # Only one commit record follows the header. A pg_rewind that asks for less stops before both.
    assert re.search(r"consistent recovery state reached at 0/\w+0000(50|00)$", log, re.MULTILINE)
