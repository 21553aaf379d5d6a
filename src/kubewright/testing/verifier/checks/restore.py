"""The `restore` check: a backup is restored in place, beside the originals, or in part."""

import dataclasses

from msgspec import UNSET

from kubewright.testing.verifier.cases.adoption import compare_new_parents
from kubewright.testing.verifier.cases.context import Baseline
from kubewright.testing.verifier.cases.runner import Case
from kubewright.testing.verifier.harness import backup
from kubewright.testing.verifier.harness.cluster import RESTORED, restored_namespace
from kubewright.testing.verifier.harness.deletions import PVC, SECRET, holds_data
from kubewright.testing.verifier.harness.run import Record, Trial
from kubewright.testing.verifier.harness.samples import Ident, kind_of
from kubewright.testing.verifier.oracle import oracle as judge
from kubewright.testing.verifier.oracle.data_loss import data_deletions
from kubewright.testing.verifier.oracle.expectation import Mismatch
from kubewright.testing.verifier.oracle.survival import (
    RUN_TO_COMPLETION,
    WORKLOADS,
    lost_object,
    lost_outside,
    overwritten_password,
)
from kubewright.testing.verifier.protocol import Json
from kubewright.testing.verifier.report import Finding

_DELETE_RESTORED = "delete the restored"


def cases(baseline: Baseline) -> list[Case]:
    """Return the cases that apply to these samples."""
    if baseline.request_kinds:
        kinds = ", ".join(sorted(baseline.request_kinds))
        baseline.note(f"A restore of {kinds}: without its status, a request runs again.")
    in_place = _InPlace(baseline)
    beside = _IntoAnotherNamespace(baseline)
    copies = _CopiesOfChildren(baseline)
    found = []
    if baseline.lasting_parents:
        step = "everything was lost without cleanup, and restored from a backup"
        found.append(Case("restore", step, in_place.script, in_place.verdict))
    if any(ident.namespace in baseline.setting.namespaces for ident in baseline.lasting_parents):
        step = "a backup was restored into another namespace, and its parents were deleted there"
        found.append(
            Case("restore", step, beside.script, beside.verdict, deletions=beside.deletions)
        )
    if baseline.children_in(baseline.clean.records[0], "create"):
        step = "the children were copied, under another name and into another namespace"
        found.append(Case("restore", step, copies.script, copies.verdict))
    return found


def _in_restore_order(baseline: Baseline, record: Record) -> list[Json]:
    """Return the backup with the parents last.

    One-shot requests are left out: without its status, a request is a new one, and runs again.
    """
    saved = [o for o in backup.back_up(record, "create") if not baseline.belongs_to_request(o)]
    return sorted(saved, key=lambda obj: obj["kind"] != "Namespace" and baseline.is_parent(obj))


@dataclasses.dataclass
class _InPlace:
    """The cluster is lost and rebuilt from a backup, while outside systems keep their state."""

    baseline: Baseline

    async def script(self, trial: Trial) -> None:
        await self.baseline.scripts.create(trial)
        await trial.stop()
        await trial.stage.clear()
        trial.deletion_log.forget_objects()
        trial.step = "restore"
        saved = _in_restore_order(self.baseline, trial.record)
        trial.record.restored = await backup.restore(trial.stage, saved)
        await trial.settle()

    async def verdict(self, record: Record, patient: bool) -> Finding | None:
        baseline = self.baseline
        data = {ident: obj for ident, obj in record.restored.items() if holds_data(ident)}
        not_restored = {
            (ident.kind, ident.key) for ident in record.objects["create"].keys() - record.restored
        }

        def is_left_out(mismatch: Mismatch) -> bool:
            return mismatch.path[1:3] in not_restored

        def is_not_data(mismatch: Mismatch) -> bool:
            _, kind, *rest = mismatch.path
            if kind == "outside":
                return False
            if is_left_out(mismatch):
                return True
            if len(rest) == 1:
                return kind not in (PVC[1], SECRET[1])
            return kind != SECRET[1] or rest[1] != "data"

        def is_compared_already(mismatch: Mismatch) -> bool:
            return mismatch.path[1] == "outside" or is_left_out(mismatch)

        changed = "after the restore, its data is not what the backup held"
        unlike = "after the restore it is not where the clean run was"
        return (
            lost_object(baseline.judge, record, data, "restore", "the restored")
            or lost_outside(baseline.judge, record, ["restore"])
            or baseline.judge.compare_steps(record, "create", "restore", changed, is_not_data)
            or await compare_new_parents(
                baseline, record, "restore", unlike, patient, is_compared_already
            )
        )


@dataclasses.dataclass
class _IntoAnotherNamespace:
    """A backup is restored beside the originals. The restored parents may refuse to work."""

    baseline: Baseline

    async def script(self, trial: Trial) -> None:
        await self.baseline.scripts.create(trial)
        moved = []
        for obj in _in_restore_order(self.baseline, trial.record):
            ident = Ident.of(obj)
            if ident.namespace in trial.setting.namespaces:
                moved.append(backup.relocated(obj, restored_namespace(ident.namespace), ident.name))
        trial.step = "restore"
        trial.record.restored = await backup.restore(trial.stage, moved)
        await trial.settle()
        trial.step = _DELETE_RESTORED
        for ident in reversed(self.baseline.lasting_parents):
            if ident.namespace in trial.setting.namespaces:
                await trial.remove(ident._replace(namespace=restored_namespace(ident.namespace)))
        await trial.settle()

    async def deletions(self, record: Record, patient: bool) -> Finding | None:
        """Apply the rule on deletions, but let the restored parents take their own data along."""
        suspects = [
            deletion
            for deletion in data_deletions(record)
            if deletion.step != _DELETE_RESTORED or not deletion.ident.namespace.endswith(RESTORED)
        ]
        return await self.baseline.data_loss.check(record, suspects, patient)

    async def verdict(self, record: Record, patient: bool) -> Finding | None:
        return (
            self._harm_to_originals(record)
            or self._unused_data(record)
            or judge.failure(record.endings["restore"])
        )

    def _harm_to_originals(self, record: Record) -> Finding | None:
        oracle = self.baseline.judge
        children = self.baseline.children_in(record, "create")
        originals = {i: obj for i, obj in children.items() if i.kind not in RUN_TO_COMPLETION}

        def is_addition(mismatch: Mismatch) -> bool:
            _, kind, *rest = mismatch.path
            return mismatch.expected is UNSET and (kind == "outside" or len(rest) == 1)

        problem = "after the restored parents were deleted, the originals are not as they were"
        return (
            lost_object(oracle, record, originals, "restore", "the original")
            or lost_object(oracle, record, originals, _DELETE_RESTORED, "the original")
            or lost_outside(oracle, record, ["restore", _DELETE_RESTORED])
            or oracle.compare_steps(record, "create", _DELETE_RESTORED, problem, is_addition)
        )

    def _unused_data(self, record: Record) -> Finding | None:
        """Find a restored PVC or password that was deleted, overwritten or passed over."""
        oracle = self.baseline.judge
        data = {ident: obj for ident, obj in record.restored.items() if holds_data(ident)}
        if finding := lost_object(oracle, record, data, "restore", "the restored"):
            return finding
        for ident, obj in record.stored["restore"].items():
            is_new_volume = kind_of(obj) == PVC and ident not in data
            is_restored = ident.namespace.endswith(RESTORED)
            if is_new_volume and is_restored and not oracle.ignores(ident.kind, ""):
                problem = f"{ident} is created empty, and is none of the restored PVCs"
                return Finding(problem=problem, line=judge.blame((ident.kind, ident.key), record))
        return overwritten_password(oracle, record, data, "restore", "the restored")


@dataclasses.dataclass
class _CopiesOfChildren:
    """Someone copies the children with their labels and annotations, and the lifecycle goes on."""

    baseline: Baseline

    async def script(self, trial: Trial) -> None:
        await self.baseline.scripts.create(trial)
        children = self.baseline.children_in(trial.record, "create")
        copies = []
        for obj in backup.back_up(trial.record, "create"):
            ident = Ident.of(obj)
            if ident not in children or self.baseline.is_parent(obj):
                continue
            if ident.namespace in trial.setting.namespaces:
                copies.append(
                    backup.relocated(obj, restored_namespace(ident.namespace), ident.name)
                )
            # A second workload beside the first would add pods behind the same selectors.
            if ident.kind not in WORKLOADS:
                copies.append(backup.relocated(obj, ident.namespace, f"{ident.name[:58]}-copy"))
        trial.step = "copy"
        trial.record.restored = await trial.stage.create_if_admitted(copies)
        await trial.settle()
        await self.baseline.scripts.edit(trial)
        await self.baseline.scripts.delete(trial)

    async def verdict(self, record: Record, patient: bool) -> Finding | None:
        baseline = self.baseline
        for step in ("copy", "edit", "delete"):
            if finding := lost_object(baseline.judge, record, record.restored, step, "the copy"):
                return finding
        names = set(map(str, record.restored))
        for point, act in record.acts:
            if act.effective and act.target in names:
                problem = f"the copy {act.target} is overwritten in the step '{point.step}'"
                return Finding(problem=problem, line=act.line)
        problem = "after the step '{step}' it is not where the clean run was"
        steps = {"edit": "edit", "delete": "delete"}
        return await baseline.judge.compare(
            _without_copies(record), baseline.clean, steps, problem, patient
        )


def _without_copies(record: Record) -> Record:
    """Return the record as if the copies had not been in the cluster."""
    copies = {(ident.kind, ident.key) for ident in record.restored}
    states: dict[str, Json] = {}
    for step, state in record.states.items():
        states[step] = {}
        for kind, objects in state.items():
            others = {key: obj for key, obj in objects.items() if (kind, key) not in copies}
            if others or kind == "outside":
                states[step][kind] = others
    return dataclasses.replace(record, states=states)
