"""What the clean runs have established, for the checks that are built on them."""

from collections.abc import Callable
from dataclasses import dataclass

from kubewright.runtime.base import well_known
from kubewright.runtime.operator import Operator
from kubewright.testing.verifier.cases.scripts import Scripts
from kubewright.testing.verifier.harness.deletions import holds_data
from kubewright.testing.verifier.harness.run import Record, Setting
from kubewright.testing.verifier.harness.samples import Ident, is_parent
from kubewright.testing.verifier.oracle.data_loss import DataLossRule
from kubewright.testing.verifier.oracle.oracle import Judge, Reference
from kubewright.testing.verifier.protocol import Json


@dataclass
class Baseline:
    """Holds the operator, its clean runs, and the means to compare another run with them."""

    operator: Operator
    setting: Setting
    judge: Judge
    scripts: Scripts
    clean: Reference
    data_loss: DataLossRule
    note: Callable[[str], None]
    """It is told of what a check does not cover."""
    deletable: bool = True
    """Whether the clean run could delete the parents."""

    @property
    def request_kinds(self) -> set[str]:
        """The kinds whose reconcilers have `once=True`."""
        return {r.api.kind for r in self.operator.reconcilers if r.once}

    @property
    def lasting_parents(self) -> list[Ident]:
        """The samples that the operator reconciles, apart from one-shot requests."""
        return [ident for ident in self.setting.parents if ident.kind not in self.request_kinds]

    def belongs_to_request(self, obj: Json) -> bool:
        """Return whether the object is a one-shot request, or the child of one."""
        return obj["kind"] in self.request_kinds or parent_kind(obj) in self.request_kinds

    def is_parent(self, obj: Json) -> bool:
        """Return whether the operator reconciles this object."""
        return is_parent(self.operator, obj)

    def children_in(self, record: Record, step: str) -> dict[Ident, Json]:
        """Return the operator's children after a step, with the PVCs of its StatefulSets."""
        samples = set(map(Ident.of, self.setting.samples))
        return {
            ident: obj
            for ident, obj in record.stored[step].items()
            if ident not in samples and (holds_data(ident) or ident in record.objects[step])
        }


def parent_kind(obj: Json) -> str:
    """Return the kind of the parent that a child's annotation names, or an empty string."""
    owner: str = obj["metadata"].get("annotations", {}).get(well_known.OWNER, "")
    return owner.split("/")[1].partition(".")[0] if "/" in owner else ""
