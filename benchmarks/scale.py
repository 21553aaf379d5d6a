"""Measures very many HelloApps, on one replica and on shards."""

import argparse
import asyncio
import contextlib
import json
import time

import apps
import etcd
from harness import OperatorProcess, kubewright_run, server_metrics

POLL_SECONDS = 5


@contextlib.contextmanager
def replicas(cluster, count):
    flags = [f"--shards={count}"] if count > 1 else []
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                OperatorProcess(cluster, f"replica-{n}", kubewright_run("hello", *flags), True)
            )
            for n in range(count)
        ]


async def until_reconciled(running, count):
    """Wait until these processes have reconciled every object, and return their figures."""
    while True:
        for replica in running:
            await replica.sleep(POLL_SECONDS / len(running))
        scrapes = [await replica.scrape() for replica in running]

        def total(name, scrapes=scrapes, **labels):
            return sum(metrics.total(name, **labels) for metrics in scrapes)

        with_status = total("kubewright_objects", condition="Ready", status="False")
        reconciles = total("controller_runtime_reconcile_total")
        if with_status == count and reconciles >= count and not total("workqueue_depth"):
            return {
                "seconds": round(time.monotonic() - running[0].began),
                "cpu": [round(replica.cpu, 1) for replica in running],
                "memory": [round(replica.peak_memory) for replica in running],
            }


async def measure(count, shards):
    async with apps.populated(count) as (cluster, _):
        for step in ("converge", "restart"):
            before = server_metrics(cluster).total("apiserver_request_total", **apps.WRITES)
            with replicas(cluster, shards) as running:
                found = await until_reconciled(running, count)
            assert etcd.count(cluster, "deployments") == count
            after = server_metrics(cluster).total("apiserver_request_total", **apps.WRITES)
            line = {"replicas": shards, "step": step, "writes": after - before, **found}
            print(json.dumps(line), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=100_000)
    parser.add_argument("--replicas", type=int, nargs="+", default=[1, 4])
    options = parser.parse_args()
    for shards in options.replicas:
        asyncio.run(measure(options.objects, shards))


if __name__ == "__main__":
    main()
