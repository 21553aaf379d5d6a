"""The `orphan` check: parents are deleted with `--cascade=orphan`, and then created again."""

import functools
from dataclasses import dataclass

from kubewright.testing.verifier.cases.adoption import compare_new_parents
from kubewright.testing.verifier.cases.context import Baseline, parent_kind
from kubewright.testing.verifier.cases.runner import Case
from kubewright.testing.verifier.harness.deletions import Deletion
from kubewright.testing.verifier.harness.run import Record, Trial
from kubewright.testing.verifier.oracle.data_loss import data_deletions
from kubewright.testing.verifier.oracle.survival import lost_object, overwritten_password
from kubewright.testing.verifier.protocol import KindName
from kubewright.testing.verifier.report import Finding


def cases(baseline: Baseline) -> list[Case]:
    """Return one plain case, and one with a lagging watch for each kind that has children."""
    children = baseline.children_in(baseline.clean.records[0], "create").values()
    with_children = set(map(parent_kind, children))
    kinds = {(p.group, p.kind): None for p in baseline.lasting_parents if p.kind in with_children}
    if not kinds or not baseline.deletable:
        return []
    orphaning = _Orphaning(baseline)
    found = []
    for lagging in (None, *kinds):
        step = "the parents were deleted with --cascade=orphan, and created again"
        if lagging:
            step += f", while the watch on {lagging[1]} lagged"
        script = functools.partial(orphaning.script, lagging=lagging)
        found.append(Case("orphan", step, script, orphaning.verdict, deletions=orphaning.deletions))
    return found


@dataclass
class _Orphaning:
    """The real garbage collector removes the owner references, and the children must stay."""

    baseline: Baseline

    async def script(self, trial: Trial, lagging: KindName | None) -> None:
        trial.lagging = lagging
        await self.baseline.scripts.create(trial)
        trial.step = "orphan"
        if lagging:
            await trial.order("lag", True)
        for ident in reversed(self.baseline.lasting_parents):
            await trial.stage.delete(ident, propagation="Orphan")
        await trial.settle()
        if lagging:
            await trial.order("lag", False)
            await trial.settle()
        trial.step = "create again"
        await self.baseline.scripts.create(trial)

    async def deletions(self, record: Record, patient: bool) -> Finding | None:
        """Apply the rule on deletions to all but the finalizer's usual cleanup."""
        cleanup = self._cleanup_in(record)
        parents = self.baseline.setting.parents
        suspects = [
            deletion
            for deletion in data_deletions(record)
            if not cleanup & {deletion.uid, *deletion.owners} and deletion.ident not in parents
        ]
        return await self.baseline.data_loss.check(record, suspects, patient)

    async def verdict(self, record: Record, patient: bool) -> Finding | None:
        baseline = self.baseline
        cleanup = self._cleanup_in(record)
        cleanup |= {deletion.uid for deletion in record.deletions if cleanup & deletion.owners}
        children = {}
        for ident, obj in baseline.children_in(record, "create").items():
            metadata = obj["metadata"]
            owners = {owner["uid"] for owner in metadata.get("ownerReferences", ())}
            if not cleanup & {metadata["uid"], *owners}:
                children[ident] = obj
        if finding := lost_object(baseline.judge, record, children, "orphan", "the orphaned"):
            return finding
        # Without a volume, a new password can be right: the finalizer has deleted what it opened.
        if any(ident.kind == "PersistentVolumeClaim" for ident in children):
            finding = overwritten_password(
                baseline.judge, record, children, "create again", "the orphaned"
            )
            if finding:
                return finding
        problem = "the new parents do not take up the orphaned children"
        return await compare_new_parents(baseline, record, "create again", problem, patient)

    def _cleanup_in(self, record: Record) -> set[str]:
        """Return the UIDs of what a finalizer deleted here, and deletes in the clean run too."""
        return {
            deletion.uid
            for deletion in record.deletions
            if deletion.step == "orphan" and deletion.by_author and self._is_usual(deletion)
        }

    def _is_usual(self, deletion: Deletion) -> bool:
        for clean in self.baseline.clean.records:
            # A name that the clean run lacks by then was generated, or was deleted by the edit.
            is_named = deletion.ident in clean.stored.get("edit", ())
            for other in clean.deletions:
                if other.step != "delete" or not other.by_author:
                    continue
                same_site = (other.ident.kind, other.line) == (deletion.ident.kind, deletion.line)
                if other.ident == deletion.ident or (same_site and not is_named):
                    return True
        return False
