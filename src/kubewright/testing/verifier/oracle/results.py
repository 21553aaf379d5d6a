"""Judges a run by how its reconciles ended, and by whether it settled at all."""

from collections.abc import Mapping

from kubewright.testing.verifier.harness.record import RunRecord
from kubewright.testing.verifier.protocol import ReconcileResult
from kubewright.testing.verifier.report import Finding

Results = Mapping[str, ReconcileResult]
"""How the latest reconcile of each parent had ended, after one step."""


def find_not_converged(record: RunRecord) -> Finding | None:
    error = record.not_converged
    if error is None:
        return None
    return Finding(problem=f"it does not settle: {error}", line=error.line)


def find_lasting_error(results: Results, bugs_only: bool = False) -> Finding | None:
    """Find a parent whose reconcile ends in an error, however often it is retried.

    A `kw.Failed` that the author raised is `planned`, and is no error. With `bugs_only`, only an
    exception such as `KeyError` counts.
    """
    for result in results.values():
        is_error = result.state == "error" or (result.state == "failed" and not result.planned)
        if result.is_bug or (is_error and not bugs_only):
            problem = f"every reconcile of {result.parent} fails: {result.summary}"
            return Finding(problem=problem, line=result.line)
    return None


def still_succeed(before: Results, after: Results) -> bool:
    """Return whether each parent that succeeded before, and still exists, succeeds afterwards."""
    parents = before.keys() & after.keys()
    return all(after[parent].succeeded for parent in parents if before[parent].succeeded)


def operator_refuses(results: Results) -> bool:
    """Return whether the author's code has raised `kw.Failed` for some parent."""
    return any(result.state == "failed" and result.planned for result in results.values())
