"""Measures the same HelloApp in each framework, in turns. See docs/explanation/benchmarks.md."""

import argparse
import asyncio
import compileall
import json
import sys
from pathlib import Path

import frameworks
import workloads

import kubewright as kw

FEWEST_FOR_EDITS = 2000
MOST_FOR_KOPF = 2000


async def measure(options):
    """Yield each run's workload, framework and figures."""
    rate = None if options.brief else options.rate or await workloads.sustained_rate()
    for count in options.objects:
        names = [name for name in options.only if name != "kopf" or count <= MOST_FOR_KOPF]
        for _ in range(options.repeats):
            for name in names:
                has_edits = name in frameworks.WITH_EDITS and count >= FEWEST_FOR_EDITS
                its_rate = rate if has_edits else None
                figures = await workloads.lifecycle(name, count, its_rate, options.scrape)
                yield str(count), name, figures
            names = [name for name in reversed(names) if name != "kopf"]  # kopf runs once.
    for reads in options.caches:
        turns = [name for name in options.only if name in frameworks.WITH_EDITS] * options.repeats
        async for name, figures in workloads.caches(reads, turns):
            yield reads, name, figures


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--objects", type=int, nargs="*", default=[200, 2000, 10_000])
    add("--caches", nargs="*", choices=["pods", "secrets"], default=["pods", "secrets"])
    add("--only", nargs="+", choices=frameworks.NAMES, default=frameworks.NAMES)
    add("--repeats", type=int, default=3)
    add("--brief", action="store_true", help="measure no edits")
    add("--rate", type=int, help="edits a second; by default, what the API server sustains")
    add("--scrape", action="store_true", help="read the operators' metrics every 15 s")
    add("-o", "--output", type=Path, default=Path("build/benchmark.jsonl"))
    options = parser.parse_args()
    compileall.compile_dir(kw.__path__[0], quiet=2)  # An image has the bytecode too.
    for name in options.only:
        frameworks.build(name)
    options.output.parent.mkdir(exist_ok=True)
    with options.output.open("w") as output:
        async for workload, name, figures in measure(options):
            rounded = {key: round(value, 3) for key, value in figures.items()}
            line = {"workload": workload, "name": name, **rounded}
            for file in (output, sys.stderr):
                print(json.dumps(line), file=file, flush=True)


if __name__ == "__main__":
    asyncio.run(main())
