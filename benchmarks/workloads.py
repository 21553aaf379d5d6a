"""The workloads that each framework is measured with. Each returns its figures by name."""

import asyncio
import contextlib
import gc
import json
import os
import statistics
import time
from pathlib import Path
from unittest import mock

from harness import (
    OperatorProcess,
    count_stored,
    count_writes,
    etcd_writer,
    multiply,
    wait_for_idle_machine,
)

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import Secret, ServiceAccount
from kubewright.manifests.cluster import apply
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.operators.hello import HelloApp, HelloAppSpec, operator
from kubewright.testing import LocalCluster

IDLE_SECONDS = 15
EDITS = {40: 600, 100: 1000}
"""For each rate in edits a second, the number of edits that are made."""
APPS = "hello.kubewright.dev/helloapps"


def app(number, size=2):
    metadata = kw.ObjectMeta(name=f"app-{number}")
    return HelloApp(metadata=metadata, spec=HelloAppSpec(image="nginx:1.29", size=size))


@contextlib.asynccontextmanager
async def populated(count):
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, GOMEMLIMIT="8GiB"):  # for the servers alone
            cluster = stack.enter_context(LocalCluster(controllers=False, node=False))
        async with kw.Client(cluster.kubeconfig) as client:
            await apply(client, crds(operator, Options(name="hello", namespace="default")))
            await client.create(app(0))
            multiply(cluster, APPS, "helloapps", count)
            yield cluster, client


async def resize(client, number, size):
    await client.patch(app(number), {"spec": {"size": size}})


async def until_resized(client, running, number, size, pause=0.02):
    while (await client.get(Deployment, f"app-{number}") or Deployment()).spec.replicas != size:
        await running.sleep(pause)


async def lifecycle(name, count, with_idle, with_edits):
    """Measure a cold start with one edit during it, idling, a restart, and a stream of edits."""
    found = {}
    last = max(range(count), key=str)  # This object comes last in the server's lists.
    async with populated(count) as (cluster, client):
        before = count_writes(cluster)
        with OperatorProcess(cluster, name) as running:
            while not count_stored(cluster, "deployments"):
                await running.sleep(0.1)
            began = time.monotonic()
            await resize(client, last, 3)
            await until_resized(client, running, last, 3, pause=0.05)
            found["cold_edit"] = time.monotonic() - began
            while count_stored(cluster, "deployments") < count:
                await running.sleep(1)
            await running.wait_until_idle()
            running.scrape()
            found |= {"cpu": running.cpu, "memory": running.peak_memory}
            found["writes"] = (count_writes(cluster) - before) / count
            for it in await client.list(HelloApp):
                assert it.status.observed_generation == it.metadata.generation, it
            if with_idle:
                began = running.cpu
                await running.sleep(IDLE_SECONDS)
                found["idle"] = 1000 * (running.cpu - began) / IDLE_SECONDS

        await resize(client, last, 4)  # its Deployment shows when the restart has got to its work
        with OperatorProcess(cluster, name) as running:
            await until_resized(client, running, last, 4, pause=0.2)
            await running.wait_until_idle()
            found |= {"restart_cpu": running.cpu, "restart_memory": running.peak_memory}
            if with_edits:
                for rate in EDITS:
                    found |= await latency(cluster, client, count, rate)
    return found


async def latency(cluster, client, count, rate):
    """Measure the time from storing an edit to seeing the child's change in a watch."""
    sent = {}
    delays = []
    listed = asyncio.Event()
    apps = [obj.to_dict() for obj in (await client.list(HelloApp))[: EDITS[rate]]]

    async def watch():
        seen = 0
        async for event in client.watch(Deployment):
            seen += 1
            if seen == count:
                listed.set()
            child = event.object
            if child.spec.replicas == rate and (at := sent.pop(child.metadata.name, 0)):
                delays.append(1000 * (time.monotonic() - at))
                if len(delays) == len(apps):
                    return

    async with (
        asyncio.timeout(300),
        etcd_writer(cluster, APPS) as put,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(watch())
        await listed.wait()
        gc.collect()
        gc.freeze()  # a pause of ours would count against the operator
        await wait_for_idle_machine()
        began = time.monotonic()
        for number, obj in enumerate(apps):
            del obj["metadata"]["resourceVersion"]
            obj["metadata"]["generation"] += 1
            obj["spec"]["size"] = rate
            await asyncio.sleep(began + number / rate - time.monotonic())
            sent[obj["metadata"]["name"]] = time.monotonic()
            tasks.create_task(put(obj))
    gc.unfreeze()
    cuts = statistics.quantiles(delays, n=100)
    return {f"p50_at_{rate}": cuts[49], f"p99_at_{rate}": cuts[98]}


async def add_pods(cluster, client):
    await client.create(ServiceAccount(metadata=kw.ObjectMeta(name="default")))
    [pod] = kw.from_yaml(Path(__file__).with_name("pod.yaml").read_text())
    await client.create(pod)
    status = json.dumps({"status": pod.status.to_dict()})
    cluster.kubectl("patch", "pod", "pod-0", "--subresource=status", "--type=merge", "-p", status)
    multiply(cluster, "pods", "pods", 20_000)


async def add_secrets(cluster, client):
    data = {"release": os.urandom(50 << 10)}
    await client.create(Secret(metadata=kw.ObjectMeta(name="secret-0"), data=data))
    multiply(cluster, "secrets", "secrets", 5_000)


async def caches(reads, turns):
    """Measure an operator of ten HelloApps that also reads a large kind, on one shared server."""
    async with populated(10) as (cluster, client):
        if reads == "pods":
            await add_pods(cluster, client)
        else:
            await add_secrets(cluster, client)
        for size, name in enumerate(turns, 3):
            cluster.kubectl("delete", "deployments", "--all", "--wait=false")
            await resize(client, 0, size)
            with OperatorProcess(cluster, name, reads) as running:
                await until_resized(client, running, 0, size, pause=0.2)
                await running.wait_until_idle(2)
                yield name, {"cpu": running.cpu, "memory": running.peak_memory}
