"""Each object gets one pass, whose writes are server-side dry runs. No outside client is opened."""

import contextlib
import logging
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator

from kubewright.cli.common import (
    add_json,
    add_list,
    add_login,
    add_target,
    print_json,
    printable,
    with_client,
)
from kubewright.cli.target import load
from kubewright.insight.changes import Change
from kubewright.insight.plan import Plan, plan

_SIGNS = {"create": "+", "update": "~", "status": "~", "delete": "-"}
_ENDINGS = {
    "stopped": "stops here, since",
    "waiting": "would then wait:",
    "failed": "would fail:",
    "error": "would end in an error:",
    "stale": "changed while it was planned; run this again",
}


def arguments(parser: ArgumentParser) -> None:
    add_target(parser)
    add_login(parser)
    add_list(parser, "-n", "--namespace", metavar="NAME", help="only here; default: in all")
    parser.add_argument("-l", "--selector", help="only the objects with these labels")
    add_json(parser)


def main(args: Namespace) -> None:
    operator = load(args.target)
    logging.disable()  # the passes would speak of things as done
    with contextlib.redirect_stdout(sys.stderr):
        found = with_client(
            args, lambda c: plan(c, operator, args.namespace, args.selector), operator.name
        )
    if args.json:
        print_json(found)
    else:
        print("\n".join(map(printable, _report(found))))


def _report(found: Plan) -> Iterator[str]:
    for change in found.crds:
        yield from _change(change, "")
    yield from (f"! breaks {line}" for line in found.breaking)
    for step in found.passes:
        if step.changes or step.outcome in _ENDINGS:
            yield step.subject
        for change in step.changes:
            yield from _change(change, "  ")
        if step.outcome in _ENDINGS:
            yield f"  ! {_ENDINGS[step.outcome]} {step.message}"
            yield from [f"    at {step.line}"] if step.line else ()
    yield from found.notes
    changes = [*found.crds, *(change for step in found.passes for change in step.changes)]
    counts = Counter(change.action for change in changes)
    totals = ", ".join(f"{counts[action]} to {action}" for action in ("create", "update", "delete"))
    yield f"Passes: {len(found.passes)}. Objects: {totals}."
    if restarts := sum(change.restarts_pods or change.stops_pods for change in changes):
        yield f"Changes that restart or stop pods: {restarts}."
    if stopped := sum(step.outcome == "stopped" for step in found.passes):
        yield f"Passes that had to stop: {stopped}. What they would do next is not shown."


def _change(change: Change, margin: str) -> Iterator[str]:
    what = f"the status of {change.subject}" if change.action == "status" else change.subject
    effects = "  [restarts pods]" * change.restarts_pods + "  [stops pods]" * change.stops_pods
    yield f"{margin}{_SIGNS[change.action]} {what}{effects}"
    for difference in change.differences:
        yield from (f"{margin}    {line}" for line in difference.lines())
