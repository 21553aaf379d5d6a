"""What each framework is put through. Each workload returns its figures by name."""

import asyncio
import contextlib
import gc
import json
import os
import statistics
import time
from pathlib import Path
from unittest import mock

from stage import Running, calm, editor, multiply, stored, writes

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import Secret, ServiceAccount
from kubewright.manifests.cluster import apply
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.operators.hello import HelloApp, HelloAppSpec, operator
from kubewright.testing import LocalCluster

IDLE, EDITS = 15, {40: 600, 100: 1000}
"""Seconds of rest; and for each rate, how many edits are made."""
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
        await running.rest(pause)


async def life(name, count, with_idle, with_edits):
    """A cold start, with one edit in the midst of it; a rest; a restart; and a stream of edits."""
    found, last = {}, max(range(count), key=str)  # in the order of the server's lists
    async with populated(count) as (cluster, client):
        before = writes(cluster)
        with Running(cluster, name) as running:
            while not stored(cluster, "deployments"):
                await running.rest(0.1)
            began = time.monotonic()
            await resize(client, last, 3)
            await until_resized(client, running, last, 3, pause=0.05)
            found["cold_edit"] = time.monotonic() - began
            while stored(cluster, "deployments") < count:
                await running.rest(1)
            await running.quiet()
            running.scrape()
            found |= {"cpu": running.cpu, "memory": running.peak}
            found["writes"] = (writes(cluster) - before) / count
            for it in await client.list(HelloApp):
                assert it.status.observed_generation == it.metadata.generation, it
            if with_idle:
                began = running.cpu
                await running.rest(IDLE)
                found["idle"] = 1000 * (running.cpu - began) / IDLE

        await resize(client, last, 4)  # its Deployment shows when the restart has got to its work
        with Running(cluster, name) as running:
            await until_resized(client, running, last, 4, pause=0.2)
            await running.quiet()
            found |= {"restart_cpu": running.cpu, "restart_memory": running.peak}
            if with_edits:
                for rate in EDITS:
                    found |= await latency(cluster, client, count, rate)
    return found


async def latency(cluster, client, count, rate):
    """From storing an edit to seeing the child's change in a watch."""
    sent, delays, listed = {}, [], asyncio.Event()
    apps = [obj.to_dict() for obj in (await client.list(HelloApp))[: EDITS[rate]]]

    async def watch():
        seen = 0
        async for event in client.watch(Deployment):
            if (seen := seen + 1) == count:
                listed.set()
            child = event.object
            if child.spec.replicas == rate and (at := sent.pop(child.metadata.name, 0)):
                delays.append(1000 * (time.monotonic() - at))
                if len(delays) == len(apps):
                    return

    async with (
        asyncio.timeout(300),
        editor(cluster, APPS) as put,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(watch())
        await listed.wait()
        gc.collect()
        gc.freeze()  # a pause of ours would count against the operator
        await calm()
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
    """An operator of ten HelloApps that also reads a large kind. The turns share one server."""
    async with populated(10) as (cluster, client):
        await {"pods": add_pods, "secrets": add_secrets}[reads](cluster, client)
        for size, name in enumerate(turns, 3):
            cluster.kubectl("delete", "deployments", "--all", "--wait=false")
            await resize(client, 0, size)
            with Running(cluster, name, reads) as running:
                await until_resized(client, running, 0, size, pause=0.2)
                await running.quiet(2)
                yield name, {"cpu": running.cpu, "memory": running.peak}
