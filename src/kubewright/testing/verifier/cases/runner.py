"""Runs cases, confirms what they find, and keeps the report."""

import hashlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace

from kubewright.testing.verifier.harness.run import Point, Record, Setting, Trial
from kubewright.testing.verifier.oracle.oracle import Script, restlessness
from kubewright.testing.verifier.oracle.secret_leaks import Secrecy
from kubewright.testing.verifier.protocol import STATUS, Act
from kubewright.testing.verifier.report import Finding, Report

Verdict = Callable[[Record, bool], Awaitable[Finding | None]]
"""Of a run, and whether that was a patient one."""


@dataclass(frozen=True)
class Case:
    check: str
    step: str
    script: Script
    verdict: Verdict
    fault: str = ""
    points: Collection[Point] = ()
    deletions: Verdict | None = None
    """It judges the run's deletions in place of the usual rule."""

    @property
    def id(self) -> str:
        if len(self.points) > 1:
            return self.check
        what = self.fault, *self.points, "" if self.points else self.step
        return f"{self.check}:{hashlib.sha256(repr(what).encode()).hexdigest()[:6]}"


class Enough(Exception):
    """There is no sense in going on."""


class Examiner:
    def __init__(
        self, setting: Setting, report: Report, only: Sequence[str], thorough: bool, first: bool
    ) -> None:
        self.setting, self.report = setting, report
        self.secrecy: Secrecy | None = None
        self.deletions: Verdict | None = None
        """The usual rule on deletions, which is known once the clean runs are made."""
        self.matched: set[str] = set()
        self._only, self._thorough, self._first = only, thorough, first

    def wants(self, check: str, id: str = "") -> bool:
        """Without `id`, whether any case of the check is wanted."""
        asked = [
            o for o in self._only if o in (check, id) or (not id and o.startswith(f"{check}:"))
        ]
        self.matched |= {check, id}
        return bool(asked or not self._only)

    async def run(
        self, script: Script, patient: bool, fault: str = "", points: Collection[Point] = ()
    ) -> Record:
        self.report.runs += 1
        return await Trial(self.setting, fault, points, patient).run(script)

    async def examine(self, cases: Sequence[Case]) -> None:
        """Up to the first finding, since one bug tends to show in all that follow."""
        for case in (case for case in cases if self.wants(case.check, case.id)):
            self.count(case.check)
            if finding := (await self._confirmed(case))[1]:
                return self.add(finding)
        return None

    async def examine_together(self, cases: Sequence[Case]) -> None:
        """Cases of one fault each. One run meets them all, and only a finding is narrowed down."""
        if not cases or self._thorough or any(":" in name for name in self._only):
            return await self.examine(cases)
        waiting = {point: case for case in cases for point in case.points}
        while True:  # a fault can turn the run away from a later point
            step = f"{cases[0].fault} at each of {len(waiting)} steps, in one run"
            group = replace(cases[0], step=step, points=set(waiting))
            record, finding = await self._confirmed(group)
            met = [waiting.pop(point) for point in record.struck]
            self.count(group.check, len(met))
            if finding:
                for case in met:
                    if narrowed := (await self._confirmed(case))[1]:
                        return self.add(narrowed)
                return self.add(finding)
            if not met or all(point.what.startswith(STATUS) for point in waiting):
                break
        if missed := [point for point in waiting if not point.what.startswith(STATUS)]:
            self.note(f"{cases[0].fault}: {len(missed)} steps of the clean run did not come again.")
        return None

    def count(self, check: str, more: int = 1) -> None:
        self.report.covered[check] = self.report.covered.get(check, 0) + more

    def note(self, text: str) -> None:
        if text not in self.report.not_covered:
            self.report.not_covered.append(text)

    def add(self, finding: Finding) -> None:
        self.report.findings.append(finding)
        if self._first:
            raise Enough

    def filled(self, finding: Finding, check: str, step: str, id: str, record: Record) -> Finding:
        finding.check, finding.step, finding.case = check, step, id
        shown = [(p, a) for p, a in record.acts if a.effective is not False or p in record.struck]
        unmarked = set(record.struck)  # A retry has the same point as the write that was struck.
        finding.writes = []
        for point, act in shown[:200]:
            finding.writes.append(_told(point, act, point in unmarked))
            unmarked.discard(point)
        return finding

    def look_for_secrets(self, record: Record, step: str, id: str) -> None:
        known = any(finding.check == "secrets" for finding in self.report.findings)
        if self.secrecy and not known:
            self.count("secrets")
            if leak := self.secrecy.leak_in(record):
                self.add(self.filled(leak, "secrets", step, id, record))

    async def _confirmed(self, case: Case) -> tuple[Record, Finding | None]:
        """A finding counts only if it comes again in a run that is given more time."""
        doubt: Finding | None = None
        for patient in (False, True):
            record = await self.run(case.script, patient, case.fault, case.points)
            if len(case.points) == 1 and not record.struck:
                return record, None
            self.look_for_secrets(record, case.step, case.id)
            if not (finding := await self._judged(case, record, patient)):
                if doubt:
                    seen = [line for d in doubt.differences[:1] for line in d.lines()][:1]
                    self.note(f"{case.id} went wrong only once: {''.join(seen) or doubt.problem}")
                return record, None
            doubt = finding
        assert finding
        located = finding.line and (case.fault == "delete" or not finding.differences)
        if len(record.struck) == 1 and not located:
            finding.line = next(iter(record.struck.values())).line or finding.line
        return record, self.filled(finding, case.check, case.step, case.id, record)

    async def _judged(self, case: Case, record: Record, patient: bool) -> Finding | None:
        """Put a deletion first, since it is the cause of whatever else differs."""
        deletions = case.deletions or self.deletions
        if deletions and (finding := await deletions(record, patient)):
            return finding
        return restlessness(record) or await case.verdict(record, patient)


def _told(point: Point, act: Act, struck: bool) -> str:
    place = f" (line {act.line.number})" if act.line else ""
    return f"{point.step}: {act}{place}{'  <- the fault' * struck}"
