"""The rule for every run: it deletes no PVC or Secret that the clean run does not delete.

Comparing end states cannot show this, since an object that was deleted and recreated empty looks
just like the original.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from kubewright.model.codec import Json
from kubewright.testing.verifier.harness.deletions import holds_data
from kubewright.testing.verifier.harness.record import Deletion, RunRecord, Step
from kubewright.testing.verifier.objects import ObjectRef
from kubewright.testing.verifier.oracle.blame import blame
from kubewright.testing.verifier.oracle.oracle import Oracle
from kubewright.testing.verifier.oracle.reference import FAST_RUNS, RUNS_TO_CONFIRM, Reference
from kubewright.testing.verifier.report import Finding


class DataLossRule:
    """Judges a run's deletions by those of the clean runs."""

    def __init__(self, oracle: Oracle, clean: Reference) -> None:
        self._oracle = oracle
        self._clean = clean

    async def judge(self, record: RunRecord) -> Finding | None:
        """Apply the rule to every PVC and Secret that the run deleted."""
        return await self.judge_deletions(record, data_deletions(record))

    async def judge_deletions(
        self, record: RunRecord, deletions: Iterable[Deletion]
    ) -> Finding | None:
        """Return a finding for the first of `deletions` that the clean runs do not make."""
        clean_runs = await self._clean.at_least(RUNS_TO_CONFIRM if record.slow else FAST_RUNS)
        # A name is fixed if every clean run has it. Any other name is taken to be generated.
        fixed_names = set.intersection(*map(_names_in, clean_runs))
        generated_counts: Counter[tuple[Step, str]] = Counter()
        for deletion in deletions:
            if deletion.by_user or self._oracle.ignores(deletion.ref.kind):
                continue
            usual = [_comparable_deletions(deletion, run) for run in clean_runs]
            if deletion.ref in fixed_names:
                allowed = any(other.ref == deletion.ref for run in usual for other in run)
            elif deletion.transient:
                allowed = True  # It was created and deleted within one step.
            else:
                # Generated names cannot be paired between runs, so they are counted.
                limit = max(sum(other.ref not in fixed_names for other in run) for run in usual)
                generated_counts[deletion.step, deletion.ref.kind] += 1
                allowed = generated_counts[deletion.step, deletion.ref.kind] <= limit
            if not allowed:
                return _finding(record, deletion, "which the clean run gives no cause for")
        return None

    async def judge_change(self, record: RunRecord, created_changed: Reference) -> Finding | None:
        """Judge a change and its reversal. Each may delete what the new spec does not ask for.

        `created_changed` holds the runs that create the objects with the changed spec at once.
        """
        during_creation = [item for item in data_deletions(record) if item.step == Step.CREATE]
        return (
            await self.judge_deletions(record, during_creation)
            or await self._judge_spec_change(record, Step.CREATE, Step.CHANGE, created_changed)
            or await self._judge_spec_change(record, Step.CHANGE, Step.BACK, self._clean)
        )

    async def _judge_spec_change(
        self, record: RunRecord, previous: Step, step: Step, with_new_spec: Reference
    ) -> Finding | None:
        deletions = data_deletions(record)
        suspects = [item for item in deletions if item.step == step and not item.transient]
        if not suspects or step not in record.stored:
            return None
        reference = await with_new_spec.first()
        before = record.stored[previous]
        after = record.stored[step]
        wanted = {*after, *reference.stored.get(Step.CREATE, ())}
        for deletion in suspects:
            # An immutable Secret can be changed in no other way.
            is_immutable = before.get(deletion.ref, {}).get("immutable")
            if is_immutable or self._oracle.ignores(deletion.ref.kind):
                continue
            if deletion.ref in wanted or _was_replaced(deletion, before, after):
                return _finding(record, deletion, "though the spec still asks for it")
        return None


def data_deletions(record: RunRecord) -> list[Deletion]:
    """Return the run's deletions of PVCs and Secrets."""
    return [deletion for deletion in record.deletions if holds_data(deletion.ref)]


def _comparable_deletions(deletion: Deletion, clean: RunRecord) -> Sequence[Deletion]:
    """Return the clean run's deletions of the same kind, at the corresponding step."""
    same_kind = [other for other in clean.deletions if other.ref.kind == deletion.ref.kind]
    if deletion.after_parents:
        # If the parents are deleted before the edit, that also deletes what the edit would have.
        return same_kind
    step = Step.EDIT if deletion.step in (Step.EDIT, Step.EDIT_AGAIN) else Step.CREATE
    return [other for other in same_kind if other.step == step]


def _names_in(record: RunRecord) -> set[ObjectRef]:
    names = {ref for objects in record.stored.values() for ref in objects}
    return names | {deletion.ref for deletion in record.deletions}


def _was_replaced(
    deletion: Deletion, before: dict[ObjectRef, Json], after: dict[ObjectRef, Json]
) -> bool:
    """Return whether a new object was made from the deleted one's `generateName`."""
    prefix = before.get(deletion.ref, {}).get("metadata", {}).get("generateName")
    if prefix is None:
        return False
    return any(
        ref.kind == deletion.ref.kind and after[ref]["metadata"].get("generateName") == prefix
        for ref in after.keys() - before.keys()
    )


def _finding(record: RunRecord, deletion: Deletion, reason: str) -> Finding:
    return Finding(
        problem=f"{deletion.ref} is deleted in the step '{deletion.step}', {reason}",
        line=deletion.line or blame(deletion.ref.snapshot_path, record),
    )
