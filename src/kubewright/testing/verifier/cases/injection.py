"""Builds the case that injects one fault into one operation of the clean run."""

from kubewright.testing.verifier.cases.case import Case, Judge
from kubewright.testing.verifier.cases.context import CheckContext
from kubewright.testing.verifier.harness.record import InjectionPoint
from kubewright.testing.verifier.harness.run import Script
from kubewright.testing.verifier.protocol import Fault

_DESCRIPTIONS = {
    Fault.CRASH_BEFORE: "the operator was killed before",
    Fault.CRASH_AFTER: "the operator was killed after",
    Fault.LOST_REPLY: "the reply was lost to",
    Fault.FAILURE: "an error prevented",
    Fault.CONFLICT: "someone else changed the object just before",
    Fault.DELETE: "the parent was deleted just before",
    Fault.CRASH_DELETE: "the operator was killed, and the parent deleted, after",
    Fault.INVALID: "the server answered 422 Invalid for a while to",
    Fault.FORBIDDEN: "the server answered 403 Forbidden for a while to",
}


def fault_case(
    context: CheckContext,
    check: str,
    fault: Fault,
    point: InjectionPoint,
    *,
    script: Script | None = None,
    judge: Judge | None = None,
    judge_deletions: Judge | None = None,
) -> Case:
    """Return the case of `check` that injects `fault` at `point`.

    By default, it creates, edits and deletes the samples, and must end each step like the clean
    run. `judge` replaces that comparison, and `judge_deletions` the usual rule against data loss.
    """
    operation = context.observed.operations[point]
    # Only a write with an optimistic lock is described with the name of its object. For any other,
    # that name may differ in the next run.
    what = str(operation) if operation.locked_object else operation.action
    when = f"on {point.step} of {point.parent}" if point.parent else f"on {point.step}"
    description = f"{when}, {_DESCRIPTIONS[fault]} `{what}`"
    if point.nth:
        description += f" (number {point.nth + 1})"
    return Case(
        check,
        description,
        script or context.lifecycle.script,
        judge or context.compare_with_clean_run,
        fault,
        [point],
        judge_deletions,
    )
