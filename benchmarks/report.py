"""Makes the tables and the chart of docs/explanation/benchmarks.md, from what run.py wrote."""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from frameworks import WITH_EDITS
from matplotlib.figure import Figure

CHART = Path(__file__).parents[1] / "docs/images/benchmarks.png"
FIGURES = {
    "cpu": "CPU to converge, s",
    "memory": "Peak memory, MiB",
    "restart_cpu": "CPU to restart, s",
    "writes": "Writes per object",
    "cold_edit": "An edit in a cold start, s",
    "light_p50": "Edit to child at 40 edits/s, median, ms",
    "light_p99": "The same, p99",
    "sustained_p50": "Edit to child at the sustained rate, median, ms",
    "sustained_p99": "The same, p99",
    "burst": "Edits a second in a burst",
}
PARTS_OF_AN_EDIT = {
    "mean": "From edit to child, mean",
    "queued": "Waiting in the operator's work queue",
    "child_write": "The API server's time for the child's write",
    "server_cpu": "CPU of the API server and etcd",
}
CACHES = {"pods": "20,000 Pods", "secrets": "5,000 Secrets"}


class EditColumn(NamedTuple):
    """One framework's figures in one step of the edits."""

    title: str
    name: str
    step: str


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
    print(f"| | Objects | Ratio | {' | '.join(names)} |\n|---|---|---|{'---|' * len(names)}")
    for key, title in FIGURES.items():
        for workload in (*map(str, counts), *CACHES):
            cells = [cell(found[workload, name, key]) for name in names]
            if any(cells):
                what = CACHES.get(workload) or f"{int(workload):,}"
                print(f"| {title} | {what} | {ratio(found, workload, key)} | {' | '.join(cells)} |")
                title = ""


def ratio(found, workload, key):
    """Return kubewright's median as a multiple of controller-runtime's."""
    ours = found[workload, "kubewright", key]
    theirs = found[workload, "controller-runtime", key]
    if not (ours and theirs):
        return ""
    return f"{statistics.median(ours) / statistics.median(theirs):.2f}"


def edit_table(runs, names):
    """Print where an edit's time goes at the sustained rate, over all numbers of objects."""
    columns = [EditColumn(name, name, "sustained") for name in names if name in WITH_EDITS]
    columns.insert(1, EditColumn("kubewright, with no status writes", "kubewright", "no_status"))
    rates = ", ".join({str(run["rate"]) for run in runs if "rate" in run})
    titles = " | ".join(column.title for column in columns)
    print(f"\n| In ms, at {rates} edits/s | {titles} |\n|---|{'---|' * len(columns)}")
    for key, title in PARTS_OF_AN_EDIT.items():
        cells = []
        for column in columns:
            figure = f"{column.step}_{key}"
            its_runs = [run for run in runs if run["name"] == column.name and figure in run]
            cells.append(cell([run[figure] for run in its_runs]))
        print(f"| {title} | {' | '.join(cells)} |")


def chart(found, names, counts):
    figure = Figure((10, 3.2), layout="constrained")
    for axes, key in zip(figure.subplots(1, 3), FIGURES, strict=False):
        for name in names:
            known = [count for count in counts if found[str(count), name, key]]
            medians = [statistics.median(found[str(count), name, key]) for count in known]
            axes.plot(known, medians, marker="o", label=name)
        axes.set(title=FIGURES[key], xlabel="HelloApps", xlim=0, ylim=0)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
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
    edit_table(runs, names)
    chart(found, names, counts)


if __name__ == "__main__":
    main(*sys.argv[1:])
