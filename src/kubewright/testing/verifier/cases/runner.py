"""Runs cases, confirms what they find, and writes the report.

A run can go wrong by bad timing alone. So a finding counts only if it comes again in a slow run,
which waits longer for each step to settle, and is compared with more clean runs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kubewright.testing.verifier.cases.case import Case, Judge
from kubewright.testing.verifier.harness.faults import FaultPlan
from kubewright.testing.verifier.harness.record import RunRecord
from kubewright.testing.verifier.harness.run import Run, RunEnvironment, Script
from kubewright.testing.verifier.oracle.results import find_not_converged
from kubewright.testing.verifier.oracle.secret_leaks import SecretLeakScanner
from kubewright.testing.verifier.protocol import Fault
from kubewright.testing.verifier.report import Finding, Report

MAX_OPERATIONS_LISTED = 200
SECRETS_CHECK = "secrets"
"""The name under which leaked secrets are reported. Every run is searched for them."""


class FailFast(Exception):
    """A finding ends the verification, and the remaining checks are skipped."""


class _Outcome(NamedTuple):
    """The last run of a case, and its finding if that was confirmed."""

    record: RunRecord
    finding: Finding | None


class CaseRunner:
    """Makes every run of a verification, and collects the findings in the report.

    `only` holds the checks and case IDs to run, or is empty for all. With `thorough`, each fault
    gets a run of its own. With `fail_fast`, the first finding ends the verification.
    """

    def __init__(
        self,
        environment: RunEnvironment,
        report: Report,
        *,
        only: Sequence[str],
        thorough: bool,
        fail_fast: bool,
    ) -> None:
        self.report = report
        self.offered: set[str] = set()
        """The checks and case IDs that have come up, whether or not `only` selected them."""
        self._environment = environment
        self._only = only
        self._thorough = thorough
        self._fail_fast = fail_fast
        self._judge_deletions: Judge | None = None
        self._leak_scanner: SecretLeakScanner | None = None

    def apply_to_every_case(self, judge_deletions: Judge, leak_scanner: SecretLeakScanner) -> None:
        """Set the rules against data loss and leaked secrets, which hold for every case.

        Both are learned from the clean runs, so they cannot be set before those have been made.
        """
        self._judge_deletions = judge_deletions
        self._leak_scanner = leak_scanner

    def selects_check(self, check: str) -> bool:
        """Return whether `only` selects the check, or any of its cases."""
        self.offered.add(check)
        return not self._only or any(name.partition(":")[0] == check for name in self._only)

    async def run_without_faults(self, script: Script, slow: bool = False) -> RunRecord:
        return await self._run(script, FaultPlan(), slow)

    async def run_each(self, cases: Sequence[Case]) -> None:
        """Give each case a run. Stop at a finding, since one bug tends to show in many cases."""
        for case in cases:
            if not self._selects_case(case):
                continue
            self.count(case.check)
            outcome = await self._run_and_confirm(case)
            if outcome.finding:
                self.add_finding(outcome.finding)
                return

    async def run_together(self, cases: Sequence[Case]) -> None:
        """Inject the faults of many cases into one run, and separate them only after a finding.

        The cases must differ only in their injection point, of which each has one.
        """
        # A case ID has a colon, as in `crash:5d1c07`, and the name of a check has none.
        names_a_case = any(":" in name for name in self._only)
        if not cases or self._thorough or names_a_case:
            await self.run_each(cases)
            return
        fault = cases[0].fault
        waiting = {point: case for case in cases for point in case.points}
        # A fault can make the operator skip a later point, so reaching all may take several runs.
        while True:
            description = f"{fault} at each of {len(waiting)} steps, in one run"
            combined = replace(cases[0], description=description, points=set(waiting))
            outcome = await self._run_and_confirm(combined)
            reached = [waiting.pop(point) for point in outcome.record.injected]
            self.count(combined.check, len(reached))
            if outcome.finding:
                self.add_finding(await self._first_finding(reached) or outcome.finding)
                return
            # The number of status writes depends on timing, so those need not all be reached.
            missed = [point for point in waiting if not point.is_status_write]
            if not missed:
                return
            if not reached:
                self.not_covered(
                    f"{fault}: {len(missed)} steps of the clean run did not come again."
                )
                return

    def count(self, check: str, tried: int = 1) -> None:
        """Add to the number of faults, changes or objects that the report says a check tried."""
        self.report.covered[check] = self.report.covered.get(check, 0) + tried

    def not_covered(self, note: str) -> None:
        """Add a note to the report's list of what was not tested."""
        if note not in self.report.not_covered:
            self.report.not_covered.append(note)

    def add_finding(self, finding: Finding) -> None:
        """Add a finding to the report, and raise `FailFast` if the user asked for that."""
        self.report.findings.append(finding)
        if self._fail_fast:
            raise FailFast

    def scan_for_leaks(self, record: RunRecord, description: str, case_id: str) -> None:
        """Report a secret value in the run's output, unless one has been reported already."""
        if self._leak_scanner is None or self.report.has_finding(SECRETS_CHECK):
            return
        self.count(SECRETS_CHECK)
        leak = self._leak_scanner.find_leak(record)
        if leak:
            self.add_finding(with_case(leak, record, SECRETS_CHECK, description, case_id))

    def _selects_case(self, case: Case) -> bool:
        self.offered.update((case.check, case.id))
        return not self._only or case.check in self._only or case.id in self._only

    async def _run(self, script: Script, faults: FaultPlan, slow: bool) -> RunRecord:
        self.report.runs += 1
        return await Run(self._environment, faults, slow).execute(script)

    async def _first_finding(self, cases: Sequence[Case]) -> Finding | None:
        for case in cases:
            outcome = await self._run_and_confirm(case)
            if outcome.finding:
                return outcome.finding
        return None

    async def _run_and_confirm(self, case: Case) -> _Outcome:
        first = await self._run_case(case, slow=False)
        if first.finding is None:
            return first
        record, finding = await self._run_case(case, slow=True)
        if finding is None:
            if not _missed_its_point(case, record):
                self.not_covered(f"{case.id} went wrong only once: {_headline(first.finding)}")
            return _Outcome(record, None)
        _blame_the_fault(finding, case, record)
        return _Outcome(record, with_case(finding, record, case.check, case.description, case.id))

    async def _run_case(self, case: Case, slow: bool) -> _Outcome:
        record = await self._run(case.script, FaultPlan(case.fault, case.points), slow)
        if _missed_its_point(case, record):
            return _Outcome(record, None)
        self.scan_for_leaks(record, case.description, case.id)
        return _Outcome(record, await self._judge(case, record))

    async def _judge(self, case: Case, record: RunRecord) -> Finding | None:
        # A wrongful deletion comes first, since it is the cause of whatever else differs.
        judge_deletions = case.judge_deletions or self._judge_deletions
        if judge_deletions:
            finding = await judge_deletions(record)
            if finding:
                return finding
        return find_not_converged(record) or await case.judge(record)


def with_case(
    finding: Finding, record: RunRecord, check: str, description: str, case_id: str
) -> Finding:
    """Fill in which case a finding comes from, and the operations of its run. Return it."""
    finding.check = check
    finding.step = description
    finding.case = case_id
    finding.writes = _list_operations(record)
    return finding


def _list_operations(record: RunRecord) -> list[str]:
    lines = []
    # A retry has the same point as the operation that failed, so each point is marked only once.
    unmarked = set(record.injected)
    for point, operation in record.operations:
        if not operation.may_have_effect and point not in record.injected:
            continue
        text = f"{point.step}: {operation}"
        if operation.line:
            text += f" (line {operation.line.number})"
        if point in unmarked:
            text += "  <- the fault"
            unmarked.remove(point)
        lines.append(text)
    return lines[:MAX_OPERATIONS_LISTED]


def _missed_its_point(case: Case, record: RunRecord) -> bool:
    """Return whether a case's only fault was never injected, so that the run shows nothing."""
    return len(case.points) == 1 and not record.injected


def _blame_the_fault(finding: Finding, case: Case, record: RunRecord) -> None:
    """Point the finding at the line of the run's only fault, unless it has a better line.

    If the finding is a difference in state, its own line is only a guess. If it is an error or a
    deletion, its line is known, and is kept. It is also kept if the fault is the deletion of the
    parents, since the operation at which that was injected did nothing wrong.
    """
    has_better_line = finding.line and (case.fault is Fault.DELETE or not finding.differences)
    if len(record.injected) == 1 and not has_better_line:
        [operation] = record.injected.values()
        finding.line = operation.line or finding.line


def _headline(finding: Finding) -> str:
    if finding.differences:
        return next(finding.differences[0].lines())
    return finding.problem
