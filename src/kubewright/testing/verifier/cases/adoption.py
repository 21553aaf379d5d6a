"""The verdict on parents with new UIDs, which must adopt what their predecessors left."""

from collections.abc import Callable

from msgspec import UNSET

from kubewright.runtime.base import well_known
from kubewright.testing.verifier.cases.context import Baseline
from kubewright.testing.verifier.harness.run import Record
from kubewright.testing.verifier.oracle.expectation import Mismatch
from kubewright.testing.verifier.oracle.survival import WORKLOADS
from kubewright.testing.verifier.report import Finding


async def compare_new_parents(
    baseline: Baseline,
    record: Record,
    step: str,
    problem: str,
    patient: bool,
    excuse: Callable[[Mismatch], bool] = lambda mismatch: False,
) -> Finding | None:
    """Return a finding unless `step` ends like the clean run's creation."""
    refusing = _accepted_refusals(baseline, record, step)
    # An outside id is known by the status that holds it, which a refusing parent lacks.
    links = tuple(f"<as in {kind} {key} " for kind, key in refusing)

    def is_excused(mismatch: Mismatch) -> bool:
        if mismatch.path[1:3] in refusing or str(mismatch.expected).startswith(links):
            return True
        clean = baseline.clean.records[0]
        return excuse(mismatch) or _is_harmless_successor(mismatch, record, clean)

    steps = {step: "create"}
    return await baseline.judge.compare(
        record, baseline.clean, steps, problem, patient, has_history=True, excuse=is_excused
    )


def _accepted_refusals(baseline: Baseline, record: Record, step: str) -> set[tuple[str, str]]:
    """Return the parents whose refusal `--ignore adoption.KIND.REASON` allows, with children."""
    refusing = set()
    for ident in baseline.lasting_parents:
        ending = record.endings[step].get(str(ident))
        if not ending or not ending.planned:
            continue
        if not baseline.judge.ignores("adoption", f"{ident.kind}.{ending.reason}"):
            continue
        baseline.note(f"A restored or re-created {ident}, which stops at {ending.reason}.")
        refusing.add((ident.kind, ident.key))
        uid = record.stored["create"][ident]["metadata"]["uid"]
        for child, obj in record.stored["create"].items():
            if obj["metadata"].get("labels", {}).get(well_known.OWNER_UID) == uid:
                refusing.add((child.kind, child.key))
    return refusing


def _is_harmless_successor(mismatch: Mismatch, record: Record, clean: Record) -> bool:
    """Return whether the difference is only that a child with a generated name has a successor.

    A parent with a new UID may derive a new name, and leave the old child without an owner. That
    is harmless, unless the child is a PVC, a Secret or a workload.
    """
    _, kind, *rest = mismatch.path
    if kind in ("outside", "PersistentVolumeClaim", "Secret", *WORKLOADS) or not rest:
        return False
    in_both_runs = record.stored["create"].keys() & clean.stored["create"].keys()
    if any((ident.kind, ident.key) == (kind, rest[0]) for ident in in_both_runs):
        return False
    is_addition = len(rest) == 1 and mismatch.expected is UNSET
    return is_addition or rest[1:3] == ["metadata", "owners"]
