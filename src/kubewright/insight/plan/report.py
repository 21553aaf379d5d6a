"""The result of `kubewright plan`. With `--json`, these structures are printed as they are."""

from typing import Literal

import msgspec

from kubewright.insight.lines import Line
from kubewright.insight.plan.changes import Change

Outcome = Literal["", "ready", "waiting", "failed", "error", "stale", "skipped", "stopped"]
"""How a reconcile ended. It is empty while the reconcile runs.

`waiting` and `failed` come from endings such as `kw.Wait` and `kw.Failed`, and `error` from an
unexpected exception. `stale` means that an object changed in the meantime, and `stopped` that
`plan` had to cut the reconcile short.
"""


class PlannedReconcile(msgspec.Struct):
    """What the reconcile of one object would do."""

    subject: str
    """The object's kind, namespace and name."""
    changes: list[Change] = []
    outcome: Outcome = ""
    message: str = ""
    line: Line | None = None
    """The line of the operator's code at which the reconcile ended early, if it did."""

    def add(self, change: Change) -> None:
        """Add a change. Several updates of one object, as in an adoption, are shown as one."""
        earlier = self._update_of(change.subject)
        if change.action != "update" or earlier is None:
            self.changes.append(change)
            return
        differences = [*earlier.differences, *change.differences]
        latest_by_path = {difference.path: difference for difference in differences}
        earlier.differences = list(latest_by_path.values())
        earlier.restarts_pods |= change.restarts_pods
        earlier.stops_pods |= change.stops_pods

    def _update_of(self, subject: str) -> Change | None:
        for change in self.changes:
            if change.action == "update" and change.subject == subject:
                return change
        return None


class Plan(msgspec.Struct):
    """Everything that an operator would change in a cluster."""

    crds: list[Change] = []
    breaking: list[str] = []
    """The changes to CRDs that would break existing objects or clients."""
    reconciles: list[PlannedReconcile] = msgspec.field(default_factory=list, name="passes")
    """In the JSON, this field is called `passes`."""
    notes: list[str] = []
    """Sentences about what the plan leaves out."""
