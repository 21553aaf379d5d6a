"""How long writes stop in a switchover and in a failover. It runs on the rig, so it needs root."""

import asyncio
import itertools
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from kubewright.operators.postgres import operator
from rig import Rig
from support.postgres import Database, Writer
from support.world import world_in

REPEATS = 3


async def measure(world):
    db, ids = await Database(world, "db").create(failoverSeconds=30), itertools.count()
    await db.is_whole(2)
    writer = Writer(db.login())
    for name, mishap in {
        "Switchover": lambda: db.reaches(switchover={"id": str(next(ids))}),
        "The primary's pod is deleted": db.delete_primary,
        "The primary is cut off": db.partition_primary,
    }.items():
        gaps = []
        for _ in range(REPEATS):
            began = time.monotonic()
            await writer.goes_on()
            await mishap()
            await db.is_whole(2)
            await writer.lost_nothing()
            times = [moment for moment in writer.acknowledged.copy().values() if moment > began]
            gaps.append(max(b - a for a, b in itertools.pairwise(times)))
        print(f"| {name} | {statistics.median(gaps):.1f} s ({min(gaps):.1f}-{max(gaps):.1f}) |")
    writer.stop()


async def main(rig):
    async for world in world_in(rig):
        async with world.run(operator, install_crds=True):
            await measure(world)


if __name__ == "__main__":
    with Rig() as rig:
        asyncio.run(main(rig))
