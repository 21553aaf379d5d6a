"""A case is one scenario of a check: a script, a fault, and the rule that judges the run.

Users replay a case by its ID, which is a hash. So whatever feeds that hash must stay as it is: the
values of `Fault` and `Step`, the fields of the injection point, and the description of a case that
has no injection point.
"""

import hashlib
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from kubewright.testing.verifier.harness.record import InjectionPoint, RunRecord
from kubewright.testing.verifier.harness.run import Script
from kubewright.testing.verifier.protocol import Fault
from kubewright.testing.verifier.report import Finding

Judge = Callable[[RunRecord], Awaitable[Finding | None]]
"""Returns a finding if the record shows a problem."""


@dataclass(frozen=True)
class Case:
    """One scenario that a check tries."""

    check: str
    description: str
    """What is done to the operator. A finding shows it as its "Step"."""
    script: Script
    judge: Judge
    fault: Fault | None = None
    points: Collection[InjectionPoint] = ()
    """The fault is injected once at each of these."""
    judge_deletions: Judge | None = None
    """It replaces the usual rule, that a run deletes no PVC or Secret that the clean run keeps."""

    @property
    def id(self) -> str:
        """The name by which `--only` selects this case, such as `crash:5d1c07`."""
        # A case that combines many faults in one run has no ID of its own.
        if len(self.points) > 1:
            return self.check
        digest = hashlib.sha256(self._hashed_text().encode()).hexdigest()
        return f"{self.check}:{digest[:6]}"

    def _hashed_text(self) -> str:
        """Return the text that the ID is made from. Its format is frozen, so IDs stay valid."""
        fault = self.fault.value if self.fault else ""
        if not self.points:
            return repr((fault, self.description))
        [point] = self.points
        place = (
            f"Point(step={point.step.value!r}, parent={point.parent!r}, "
            f"what={point.action!r}, code={point.code!r}, nth={point.nth})"
        )
        return f"({fault!r}, {place}, '')"
