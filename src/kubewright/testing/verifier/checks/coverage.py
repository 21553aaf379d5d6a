"""What a clean run shows that the checks cannot cover."""

from collections.abc import Iterator

from kubewright.runtime.operator import Operator
from kubewright.testing.verifier.harness.cluster import Stage
from kubewright.testing.verifier.harness.run import Record


def gaps(
    operator: Operator, stage: Stage, clean: Record, edited: bool, deletable: bool
) -> Iterator[str]:
    for ending in clean.endings["create"].values():
        if ending.state not in ("ready", "skipped"):
            verdict = f"{ending.reason}: {ending.message}".strip(": ")
            yield f"Whatever follows for {ending.parent}, which stops at {verdict}."
    seen = {parent.split()[0] for step in clean.endings.values() for parent in step}
    for kind in (r.api.kind for r in operator.reconcilers if r.api.kind not in seen):
        yield f"{kind}, of which there is no sample."
    for kind in stage.unserved:
        yield f"{kind}, whose CRD is not among the samples."
    if not edited:
        yield "Faults during an edit: no change made the operator write. Add one to the samples."
    if not deletable:
        yield "Deletion, which the operator refused or could not finish here."
    if operator.tasks:
        yield "The writes and calls of background tasks."
    if ("", "Pod") in stage.endpoints:
        yield "Containers: pods are reported Ready, but nothing runs in them."
    yield "Races between passes: each reconciler worked on one object at a time."
