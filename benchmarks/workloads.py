"""The workloads that each framework is measured with. Each returns its figures by name."""

import json
import os
import time
from pathlib import Path

import apps
import etcd
import frameworks
from harness import server_metrics
from latency import Editor

import kubewright as kw
from kubewright.k8s.core.v1 import Secret, ServiceAccount

LIGHT_RATE = 40
"""In edits a second. The API server has time to spare at this rate."""
SUSTAINED_SHARE = 1 / 2
"""The share of a burst's throughput that the API server keeps up while it also takes the edits.

At two thirds, a backlog builds up in some runs, with each of the frameworks.
"""


async def lifecycle(name, count, rate=None, is_scraped=False):
    """Measure a cold start and a restart. With a `rate`, also measure edits at that rate."""
    async with apps.populated(count) as (cluster, client):
        with frameworks.start(cluster, name, is_scraped=is_scraped) as running:
            found = await converge(running, client, count)
        last = apps.last_listed(count)
        await apps.resize(client, last, 4)  # Its Deployment shows that the restart has got to work.
        with frameworks.start(cluster, name, is_scraped=is_scraped) as running:
            await apps.until_resized(client, running, last, 4, pause=0.2)
            await running.wait_until_idle()
            found |= {"restart_cpu": running.cpu, "restart_memory": running.peak_memory}
            if rate:
                found |= await edits(running, client, rate)
    return found


async def converge(running, client, count):
    """Measure a cold start, with one edit during it."""
    cluster = running.cluster
    last = apps.last_listed(count)
    while not etcd.count(cluster, "deployments"):
        await running.sleep(0.1)
    began = time.monotonic()
    await apps.resize(client, last, 3)
    await apps.until_resized(client, running, last, 3, pause=0.05)
    cold_edit = time.monotonic() - began
    while etcd.count(cluster, "deployments") < count:
        await running.sleep(1)
    await running.wait_until_idle()
    found = {"cpu": running.cpu, "memory": running.peak_memory, "cold_edit": cold_edit}
    writes = server_metrics(cluster).total("apiserver_request_total", **apps.WRITES)
    await apps.check_converged(client)
    return found | {"writes": writes / count}


async def edits(running, client, rate):
    editor = Editor(client, running)
    found = {"burst": await editor.burst()}
    steps = {"light": await editor.stream(LIGHT_RATE), "sustained": await editor.stream(rate)}
    if running.name == "kubewright":  # The Go peer ignores an edit that has no new generation.
        steps["no_status"] = await editor.stream(rate, changes_status=False)
    for step, figures in steps.items():
        found |= {f"{step}_{key}": value for key, value in figures.items()}
    return found | {"rate": rate}


async def sustained_rate():
    """Return the highest rate of edits that the API server sustains for each framework.

    That is kubewright's rate, since its writes cost the server most.
    """
    count = 1000
    async with apps.populated(count) as (cluster, client):
        with frameworks.start(cluster, "kubewright") as running:
            await converge(running, client, count)
            editor = Editor(client, running)
            bursts = sorted([await editor.burst() for _ in range(3)])
    return int(round(SUSTAINED_SHARE * bursts[1], -1))


async def add_pods(cluster, client):
    await client.create(ServiceAccount(metadata=kw.ObjectMeta(name="default")))
    [pod] = kw.from_yaml(Path(__file__).with_name("pod.yaml").read_text())
    await client.create(pod)
    status = json.dumps({"status": pod.status.to_dict()})
    cluster.kubectl("patch", "pod", "pod-0", "--subresource=status", "--type=merge", "-p", status)
    etcd.multiply(cluster, "pods", "pods", 20_000)


async def add_secrets(cluster, client):
    data = {"release": os.urandom(50 << 10)}
    await client.create(Secret(metadata=kw.ObjectMeta(name="secret-0"), data=data))
    etcd.multiply(cluster, "secrets", "secrets", 5_000)


async def caches(reads, turns):
    """Measure an operator of ten HelloApps that also reads a large kind, on one shared server."""
    async with apps.populated(10) as (cluster, client):
        if reads == "pods":
            await add_pods(cluster, client)
        else:
            await add_secrets(cluster, client)
        for size, name in enumerate(turns, 3):
            cluster.kubectl("delete", "deployments", "--all", "--wait=false")
            await apps.resize(client, 0, size)
            with frameworks.start(cluster, name, reads) as running:
                await apps.until_resized(client, running, 0, size, pause=0.2)
                await running.wait_until_idle(2)
                yield name, {"cpu": running.cpu, "memory": running.peak_memory}
