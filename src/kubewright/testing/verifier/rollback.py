"""The `rollback` check: etcd goes back to a snapshot while the operator keeps running.

Outside systems do not go back. So the operator must bring their settings back to the snapshot's
spec, but may leave behind what the lost edit added there, since it has no record of that.
"""

import asyncio
from dataclasses import dataclass

from msgspec import UNSET

from kubewright.testing.verifier import judge
from kubewright.testing.verifier.baseline import Baseline
from kubewright.testing.verifier.data_loss import EDIT_AGAIN
from kubewright.testing.verifier.examiner import Case
from kubewright.testing.verifier.expectation import Mismatch
from kubewright.testing.verifier.report import Finding
from kubewright.testing.verifier.survival import RUN_TO_COMPLETION, lost_object
from kubewright.testing.verifier.trial import Record, Trial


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
        baseline = self.baseline
        children = baseline.children_in(record, "create")
        wanted = {i: obj for i, obj in children.items() if i.kind not in RUN_TO_COMPLETION}
        if finding := lost_object(baseline.judge, record, wanted, "rollback", "the snapshot's"):
            return finding
        for step, like, problem in (
            ("rollback", "create", "after the rollback it is not as the snapshot's spec asks"),
            (EDIT_AGAIN, "edit", "an edit after the rollback does not end as in the clean run"),
        ):
            if _is_refused(record, step, like):
                continue
            finding = await baseline.judge.compare(
                record,
                baseline.clean,
                {step: like},
                problem,
                patient,
                has_history=True,
                excuse=_is_outside_addition,
            )
            if finding:
                return finding
        return None


def _is_refused(record: Record, step: str, like: str) -> bool:
    """Return whether the operator says with `kw.Failed` that an outside system cannot follow."""
    endings = record.endings[step]
    newly_failed = not judge.same_verdicts(record.endings[like], endings)
    outside_moved = record.states["create"]["outside"] != record.states["edit"]["outside"]
    return outside_moved and newly_failed and judge.is_refusal(endings)


def _is_outside_addition(mismatch: Mismatch) -> bool:
    return mismatch.path[1] == "outside" and mismatch.expected is UNSET
