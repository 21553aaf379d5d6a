"""Measures the same HelloApp in each framework, in turns. See docs/explanation/benchmarks.md."""

import argparse
import asyncio
import compileall
import json
import sys
from pathlib import Path

import harness
import workloads

import kubewright as kw

NAMES = ["kubewright", "controller-runtime", "kube-rs", "kopf"]


async def measure(options):
    """Yield each run's workload, framework and figures."""
    for reads in options.caches:
        turns = [name for name in options.only if name != "kopf"] * options.repeats
        async for name, figures in workloads.caches(reads, turns):
            yield reads, name, figures
    for count in options.objects:
        repeats = options.repeats if count in (2000, 10_000) else options.other_repeats
        names = [name for name in options.only if name != "kopf" or count <= options.kopf_up_to]
        for repeat in range(repeats):
            order = names[::-1] if repeat % 2 else names
            for name in order:
                idle = repeat == 0 and not options.brief
                edits = count in (2000, 10_000) and not options.brief
                yield str(count), name, await workloads.lifecycle(name, count, idle, edits)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--objects", type=int, nargs="*", default=[2000, 10_000, 1000, 20_000])
    add("--caches", nargs="*", choices=["pods", "secrets"], default=["pods", "secrets"])
    add("--only", nargs="+", choices=NAMES, default=NAMES)
    add("--repeats", type=int, default=3)
    add("--other-repeats", type=int, default=1, help="for other counts than 2,000 and 10,000")
    add("--kopf-up-to", type=int, default=2000)
    add("--brief", action="store_true", help="no rest, and no stream of edits")
    add("-o", "--output", type=Path, default=Path("build/benchmark.jsonl"))
    options = parser.parse_args()
    compileall.compile_dir(kw.__path__[0], quiet=2)  # No run should pay for compiling.
    for name in options.only:
        harness.build(name)
    options.output.parent.mkdir(exist_ok=True)
    with options.output.open("w") as output:
        async for workload, name, figures in measure(options):
            rounded = {key: round(value, 3) for key, value in figures.items()}
            line = {"workload": workload, "name": name, **rounded}
            for file in (output, sys.stderr):
                print(json.dumps(line), file=file, flush=True)


if __name__ == "__main__":
    asyncio.run(main())
