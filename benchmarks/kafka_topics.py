"""Times 1,000 KafkaTopics on a real broker, against one bare request that creates as many."""

import asyncio
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from confluent_kafka.admin import NewTopic

import kubewright as kw
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.operators.kafka import KafkaTopic, operator
from kubewright.testing import LocalCluster, eventually, running
from kubewright.testing.runner import install
from kubewright.testing.workspace import Workspace
from support.systems.kafka import WRITES, Broker, counting_requests
from support.world import meta, world_in

COUNT = 1000


async def is_served(broker, prefix):
    topics = await asyncio.to_thread(broker.topics)
    return sum(name.startswith(prefix) for name in topics) == COUNT


async def measure(world, broker):
    await install(world.cluster, crds(operator, Options(name="kafka", namespace="default")))
    await broker.connect(world)
    for n in range(COUNT):
        await world.client.create(KafkaTopic(metadata=meta(f"t{n}")))
    for name in ("Converge", "Restart"):
        with counting_requests() as counts:
            began = time.monotonic()
            async with running(operator, world.cluster, stand_ins=[], install_crds=False) as live:
                before = len(world.writes(live.user))
                await live.settle(600)
                while not all(map(kw.is_ready, await world.client.list(KafkaTopic))):
                    await asyncio.sleep(1)
                seconds = time.monotonic() - began
                stored = len(world.writes(live.user)) - before
        writes = sum(count for call, count in counts.items() if call.startswith(WRITES))
        print(f"| {name} | {seconds:.1f} s | {counts.total()} | {writes} | {stored} |")
    bare = [NewTopic(f"bare.{n}") for n in range(COUNT)]
    began = time.monotonic()
    for future in broker.admin.create_topics(bare, operation_timeout=60).values():
        future.result()
    await eventually(lambda: is_served(broker, "bare."), 600)
    print(f"| One bare request | {time.monotonic() - began:.1f} s | 1 | 1 | |")


async def main(cluster, broker):
    async for world in world_in(cluster):
        await measure(world, broker)


if __name__ == "__main__":
    with LocalCluster(audit=True) as cluster, Workspace() as workspace:
        asyncio.run(main(cluster, Broker(workspace)))
