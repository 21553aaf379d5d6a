"""Measures an operator's memory while HelloApps are created, edited and deleted.

No name is used twice, so whatever is kept for an object that has gone adds up.
"""

import argparse
import asyncio
import json
import time

import apps
import etcd
from harness import OperatorProcess, kubewright_run

from kubewright.k8s.apps.v1 import Deployment

OBJECTS = 2000
REPORT_SECONDS = 300


async def replace_oldest(client, oldest):
    """Create one HelloApp, edit another, and delete the oldest with its Deployment."""
    await client.create(apps.app(oldest + OBJECTS))
    await apps.resize(client, oldest + OBJECTS // 2, 3)
    await client.delete(apps.app(oldest))
    child = await client.get(Deployment, f"app-{oldest}")
    await client.delete(child)  # This cluster has no garbage collector.


async def churn(minutes, rate):
    async with apps.populated(OBJECTS) as (cluster, client):
        with OperatorProcess(cluster, "hello", kubewright_run("hello"), is_scraped=True) as running:
            while etcd.count(cluster, "deployments") < OBJECTS:
                await running.sleep(1)
            began = time.monotonic()
            replaced = 0
            for seconds in range(0, 60 * minutes + 1, REPORT_SECONDS):
                while time.monotonic() < began + seconds:
                    await replace_oldest(client, replaced)
                    replaced += 1
                    await running.sleep(began + replaced / rate - time.monotonic())
                reconciles = (await running.scrape()).total("controller_runtime_reconcile_total")
                line = {"minutes": seconds // 60, "replaced": replaced, "reconciles": reconciles}
                print(json.dumps(line | {"memory": round(running.memory, 1)}), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--rate", type=float, default=4, help="objects replaced in a second")
    options = parser.parse_args()
    asyncio.run(churn(options.minutes, options.rate))


if __name__ == "__main__":
    main()
