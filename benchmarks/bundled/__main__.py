"""Measures the bundled operators at rest, after a restart, and while some of their work hangs."""

import argparse
import asyncio
import contextlib
import json
import statistics
import time
from typing import NamedTuple

from harness import OperatorProcess, kubewright_run, large_cluster

import kubewright as kw
from bundled.scenarios import SCENARIOS
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.testing.runner import install

REPAIRS = 30


class Usage(NamedTuple):
    """What an operator's process has used."""

    cpu: float
    requests: float
    """The requests to the API server."""
    execs: float
    calls: float
    """The other requests to the system that it manages."""


async def usage_of(running):
    metrics = await running.scrape()
    return Usage(
        running.cpu,
        metrics.total("rest_client_requests_total"),
        metrics.total("benchmark_calls_total", client="exec"),
        metrics.total("benchmark_calls_total", client="(?!exec).*"),
    )


async def until_reconciled(scenario, running, count):
    """Wait until this process has reconciled every object, and all are ready."""
    controller = scenario.kind.__name__.lower()
    while True:
        await running.sleep(2)
        try:
            metrics = await running.scrape()
        except OSError:  # It is not listening yet.
            continue
        labels = {"controller": controller}
        ready = metrics.total("kubewright_objects", condition="Ready", status="True", **labels)
        reconciles = metrics.total("controller_runtime_reconcile_total", **labels)
        if ready == count and reconciles >= count and not metrics.total("workqueue_depth"):
            return


async def at_rest(running, seconds):
    """Return what the operator uses in a minute, while nothing changes."""
    before = await usage_of(running)
    began = time.monotonic()
    while time.monotonic() < began + seconds:
        await running.sleep(1)
    after = await usage_of(running)
    minutes = (time.monotonic() - began) / 60
    return Usage(*((new - old) / minutes for old, new in zip(before, after, strict=True)))


async def repairs(scenario, running):
    """Damage healthy objects one after another, and return the median and the longest repair."""
    delays = []
    for _ in range(REPAIRS):
        delays.append(await scenario.time_repair())
        await running.sleep(1 - min(delays[-1], 1))
    return {"median_ms": 1000 * statistics.median(delays), "longest_ms": 1000 * max(delays)}


async def measure(scenario, total, rest_seconds):
    """Yield the name and the figures of each step, first with a quarter of the objects."""
    command = kubewright_run(f"bundled.targets.{scenario.name}")

    def start():
        return OperatorProcess(scenario.cluster, scenario.name, command, is_scraped=True)

    for count in (total // 4, total):
        await scenario.grow_to(count)
        with start() as running:
            await until_reconciled(scenario, running, count)
            await scenario.save_stand_ins(running)
        with start() as running:
            await until_reconciled(scenario, running, count)
            yield count, "restart", (await usage_of(running))._asdict()
            per_minute = await at_rest(running, rest_seconds)
            yield count, "rest", per_minute._asdict() | {"memory": running.peak_memory}
            if count < total:
                await scenario.save_stand_ins(running)
                continue
            yield count, "repair", await repairs(scenario, running)
            async for outage in scenario.outages():
                yield count, f"repair, {outage}", await repairs(scenario, running)


async def run(scenario_class, options):
    with contextlib.ExitStack() as exits:
        cluster = exits.enter_context(large_cluster(**scenario_class.cluster_options))
        async with kw.Client(cluster.kubeconfig) as client:
            scenario = scenario_class(cluster, client, exits)
            names = Options(name=scenario.name, namespace="default")
            await install(cluster, crds(scenario.operator, names))
            await scenario.set_up()
            total = round(scenario.total * options.scale)
            steps = measure(scenario, total, options.rest or scenario.rest_seconds)
            async for count, step, figures in steps:
                rounded = {key: round(value, 2) for key, value in figures.items()}
                line = {"operator": scenario.name, "objects": count, "step": step, **rounded}
                print(json.dumps(line), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--scale", type=float, default=1, help="a factor for the objects' number")
    parser.add_argument("--rest", type=int, help="seconds; the default is a whole resync period")
    options = parser.parse_args()
    for name in options.only:
        asyncio.run(run(SCENARIOS[name], options))


main()
