"""The `rollback` check: etcd goes back to a snapshot while the operator keeps running.

Outside systems do not go back. So the operator must bring their settings back to the snapshot's
spec, but may leave behind what the lost edit added there, since it has no record of that.
"""

import asyncio
import copy
from dataclasses import dataclass, replace

from msgspec import UNSET

from kubewright.testing.verifier.cases.context import Baseline
from kubewright.testing.verifier.cases.runner import Case
from kubewright.testing.verifier.harness.run import Record, Trial
from kubewright.testing.verifier.oracle import oracle as judge
from kubewright.testing.verifier.oracle.data_loss import EDIT_AGAIN
from kubewright.testing.verifier.oracle.expectation import Mismatch
from kubewright.testing.verifier.oracle.survival import (
    RUN_TO_COMPLETION,
    lost_object,
    lost_outside,
    overwritten_password,
)
from kubewright.testing.verifier.report import Finding
from kubewright.testing.verifier.worker.external import removed_keys


def cases(baseline: Baseline) -> list[Case]:
    """Return the one case. Its snapshot already holds the verdict of each one-shot request."""
    rollback = _Rollback(baseline)
    step = "etcd went back to a snapshot from before the edit, and the edit was made again"
    return [Case("rollback", step, rollback.script, rollback.verdict)]


@dataclass
class _Rollback:
    """The edit is lost with the rollback. Making it again shows that the operator still listens."""

    baseline: Baseline

    async def script(self, trial: Trial) -> None:
        cluster = trial.setting.cluster
        scripts = self.baseline.scripts
        await scripts.create(trial)
        snapshot = await asyncio.to_thread(cluster.snapshot_etcd)
        try:
            await scripts.edit(trial)
            trial.step = "rollback"
            trial.deletion_log.forget_objects()
            await asyncio.to_thread(cluster.restore_etcd, snapshot)
        finally:
            snapshot.unlink()
        await trial.stage.await_garbage_collector()
        await trial.settle()
        await scripts.edit(trial, EDIT_AGAIN)

    async def verdict(self, record: Record, patient: bool) -> Finding | None:
        if finding := self._lost_data(record):
            return finding
        for step, like, problem in (
            ("rollback", "create", "after the rollback it is not as the snapshot's spec asks"),
            (EDIT_AGAIN, "edit", "an edit after the rollback does not end as in the clean run"),
        ):
            if step == "rollback" and _is_refused(record):
                self.baseline.note("The state after a rollback, which a parent refuses to follow.")
                continue
            # The operator may go on with what the lost edit added outside, or may not know of it.
            finding = await self._compare(record, {step: like}, problem, patient)
            trimmed = _without_lost_additions(record, step)
            if finding and await self._compare(trimmed, {step: like}, problem, patient):
                return finding
        return None

    def _lost_data(self, record: Record) -> Finding | None:
        """Find what the rollback destroyed, apart from what the lost edit had replaced anyway."""
        oracle = self.baseline.judge
        children = self.baseline.children_in(record, "create")
        wanted = {i: obj for i, obj in children.items() if i.kind not in RUN_TO_COMPLETION}
        edited = record.stored["edit"]
        unedited = {
            ident: obj
            for ident, obj in wanted.items()
            if edited.get(ident, {}).get("data") == obj.get("data")
        }
        removed_by_edit = [
            path for point, act in record.acts if point.step == "edit" for path in act.removed
        ]
        return (
            lost_object(oracle, record, wanted, "rollback", "the snapshot's")
            or lost_outside(oracle, record, ["rollback"], removed_by_edit)
            or overwritten_password(oracle, record, unedited, "rollback", "the snapshot's")
        )

    async def _compare(
        self, record: Record, steps: dict[str, str], problem: str, patient: bool
    ) -> Finding | None:
        baseline = self.baseline
        return await baseline.judge.compare(
            record, baseline.clean, steps, problem, patient, has_history=True, excuse=_is_addition
        )


def _without_lost_additions(record: Record, step: str) -> Record:
    """Return the record as if, after `step`, outside systems lacked what the lost edit added."""
    state = copy.deepcopy(record.states[step])
    added = removed_keys(record.states["edit"]["outside"], record.states["create"]["outside"])
    for *parents, key in added:
        holder = state["outside"]
        for parent in parents:
            holder = holder.get(parent) if isinstance(holder, dict) else None
        if isinstance(holder, dict):
            holder.pop(key, None)
    return replace(record, states=record.states | {step: state})


def _is_refused(record: Record) -> bool:
    """Return whether the operator says with `kw.Failed` that an outside system cannot follow."""
    endings = record.endings["rollback"]
    newly_failed = not judge.same_verdicts(record.endings["create"], endings)
    outside_moved = record.states["create"]["outside"] != record.states["edit"]["outside"]
    return outside_moved and newly_failed and judge.is_refusal(endings)


def _is_addition(mismatch: Mismatch) -> bool:
    return mismatch.path[1] == "outside" and mismatch.expected is UNSET
