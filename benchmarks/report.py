"""Makes the tables and the chart of docs/explanation/benchmarks.md, from what run.py wrote."""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

CHART = Path(__file__).parents[1] / "docs/images/benchmarks.png"
FIGURES = {
    "cpu": "CPU to converge, s",
    "memory": "Peak memory, MiB",
    "restart_cpu": "CPU to restart, s",
    "writes": "Writes per object",
    "idle": "CPU at rest, ms a second",
    "cold_edit": "An edit in a cold start, s",
    "p50_at_40": "Latency from edit to child at 40 edits/s, p50, ms",
    "p99_at_40": "The same, p99",
    "p50_at_100": "Latency from edit to child at 100 edits/s, p50, ms",
    "p99_at_100": "The same, p99",
}
CACHES = {"pods": "20,000 Pods", "secrets": "5,000 Secrets"}


def cell(values):
    """Return the median of some measurements, with their range if they differ."""

    def shown(number):
        return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"

    if not values:
        return ""
    median = shown(statistics.median(values))
    if len(set(map(shown, values))) == 1:
        return median
    return f"{median} ({shown(min(values))}-{shown(max(values))})"


def table(found, names, counts):
    print(f"| | Objects | {' | '.join(names)} |\n|---|---|{'---|' * len(names)}")
    for key, title in FIGURES.items():
        for workload in (*map(str, counts), *CACHES):
            cells = [cell(found[workload, name, key]) for name in names]
            if any(cells):
                what = CACHES.get(workload) or f"{int(workload):,}"
                print(f"| {title} | {what} | {' | '.join(cells)} |")
                title = ""


def chart(found, names, counts):
    figure = Figure((10, 3.2), layout="constrained")
    for axes, key in zip(figure.subplots(1, 3), FIGURES, strict=False):
        for name in names:
            known = [count for count in counts if found[str(count), name, key]]
            medians = [statistics.median(found[str(count), name, key]) for count in known]
            axes.plot(known, medians, marker="o", label=name)
        axes.set(title=FIGURES[key], xlabel="HelloApps", xlim=0, ylim=0)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(CHART, dpi=90)


def main(path="build/benchmark.jsonl"):
    runs = [json.loads(line) for line in Path(path).read_text().splitlines()]
    found = defaultdict(list)
    for run in runs:
        for key in run.keys() & FIGURES.keys():
            found[run["workload"], run["name"], key].append(run[key])
    names = list(dict.fromkeys(run["name"] for run in runs))
    counts = sorted({int(run["workload"]) for run in runs if run["workload"] not in CACHES})
    table(found, names, counts)
    chart(found, names, counts)


if __name__ == "__main__":
    main(*sys.argv[1:])
