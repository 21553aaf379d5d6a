"""Measures how long writes stop in a switchover and in a failover.

It runs real pods on the rig, so it needs root. It prints one row of a Markdown table for each case.
"""

import asyncio
import itertools
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from kubewright.operators.postgres import operator
from rig import Rig
from support.bundled.postgres import Database, Writer
from support.world import world_in

REPEATS = 3


async def measure_outage(db, writer, disrupt):
    """Disrupt the cluster once, and return the longest time between two acknowledged writes."""
    began = time.monotonic()
    await writer.wait_for_more_rows()
    await disrupt()
    await db.wait_until_healthy(2)
    await writer.assert_nothing_lost()
    times = [moment for moment in writer.acknowledged.copy().values() if moment > began]
    return max(later - earlier for earlier, later in itertools.pairwise(times))


async def measure_all(world):
    db = await Database(world, "db").create(failoverSeconds=30)
    await db.wait_until_healthy(2)
    writer = Writer(db.login())
    switchover_ids = itertools.count()
    disruptions = {
        "Switchover": lambda: db.reaches(switchover={"id": str(next(switchover_ids))}),
        "The primary's pod is deleted": db.delete_primary,
        "The primary is cut off": db.partition_primary,
    }
    for name, disrupt in disruptions.items():
        outages = [await measure_outage(db, writer, disrupt) for _ in range(REPEATS)]
        median = statistics.median(outages)
        print(f"| {name} | {median:.1f} s ({min(outages):.1f}-{max(outages):.1f}) |")
    writer.stop()


async def main(rig):
    async for world in world_in(rig):
        async with world.run(operator, install_crds=True):
            await measure_all(world)


if __name__ == "__main__":
    with Rig() as rig:
        asyncio.run(main(rig))
