"""What `verify` found, and what it did not look at."""

from collections.abc import Iterator

import msgspec

from kubewright.insight.diff import Difference
from kubewright.insight.lines import Line

SHOWN = 8


class Finding(msgspec.Struct, kw_only=True):
    check: str = ""
    step: str = ""
    """What was done to the operator."""
    problem: str
    line: Line | None = None
    differences: list[Difference] = []
    """From what was expected to what was found."""
    writes: list[str] = []
    """The writes and outside calls of the run that shows it."""
    case: str = ""
    """As `--only` takes it."""
    replay: str = ""

    def lines(self, with_writes: bool) -> Iterator[str]:
        yield f"{self.check}: {self.problem}"
        yield f"  Step:   {self.step}"
        yield from [f"  Line:   {self.line}"] if self.line else ()
        yield from ["  Expected -> found:"] if self.differences else ()
        for difference in self.differences[:SHOWN]:
            yield from (f"    {line}" for line in difference.lines())
        if len(self.differences) > SHOWN:
            yield f"    and {len(self.differences) - SHOWN} more"
        if with_writes and self.writes:
            yield from ("  Writes and calls:", *(f"    {write}" for write in self.writes))
        yield f"  Replay: {self.replay}"


class Report(msgspec.Struct):
    operator: str
    findings: list[Finding] = []
    covered: dict[str, int] = {}
    """How many faults, changes or objects each check tried."""
    not_covered: list[str] = []
    runs: int = 0
    seconds: float = 0

    def text(self, with_writes: bool = False) -> str:
        lines = [line for finding in self.findings for line in (*finding.lines(with_writes), "")]
        lines += ["Not covered:", *(f"  - {note}" for note in self.not_covered), ""]
        count = len(self.findings)
        found = f"{count or 'no'} finding{'s' * (count != 1)}"
        runs = f"{self.runs} run{'s' * (self.runs != 1)}"
        return "\n".join([*lines, f"{self.operator}: {found} in {runs}, {self.seconds:.0f} s."])
