"""The `refusal` check: the server refuses each write for a while, as a policy or a quota does."""

from dataclasses import dataclass

from kubewright.testing.verifier.cases.context import Baseline
from kubewright.testing.verifier.harness.run import Record, Trial
from kubewright.testing.verifier.report import Finding


@dataclass
class Refusals:
    """A write stays refused until the operator has settled, or has tried it many times."""

    baseline: Baseline

    async def script(self, trial: Trial) -> None:
        """Run the lifecycle, and end each step with every write allowed again."""
        scripts = self.baseline.scripts
        for step in (scripts.create, scripts.edit, scripts.delete):
            await step(trial)
            while trial.refused:
                trial.refused.clear()
                # An author may answer a refusal with `kw.Failed`, which only a resync retries.
                await trial.order("repeat")
                await trial.settle()

    async def deletions(self, record: Record, patient: bool) -> Finding | None:
        """Apply the rule on deletions to every kind, since a refusal justifies none."""
        judge = self.baseline.judge
        suspects = [d for d in record.deletions if not judge.ignores("refusal", d.ident.kind)]
        return await self.baseline.data_loss.check(record, suspects, patient)
