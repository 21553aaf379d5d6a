"""The runs without faults that another run is compared with."""

from collections.abc import Awaitable, Callable

from kubewright.testing.verifier.harness.record import RunRecord
from kubewright.testing.verifier.harness.run import Script

FAST_RUNS = 2
"""Two runs are the fewest that show which values are generated."""
RUNS_TO_CONFIRM = 4
"""A finding is confirmed against this many runs. Those after `FAST_RUNS` are slow runs.

A slow run waits longer for each step to settle.
"""


class Reference:
    """Runs one script without faults, as often as a comparison needs, and keeps the records."""

    def __init__(self, run: Callable[[Script, bool], Awaitable[RunRecord]], script: Script) -> None:
        """`run` makes one run of a script. Its second argument asks for a slow run."""
        self.records: list[RunRecord] = []
        self._run = run
        self._script = script

    async def at_least(self, count: int) -> list[RunRecord]:
        """Make runs until there are `count` of them, and return all the records."""
        while len(self.records) < count:
            slow = len(self.records) >= FAST_RUNS
            self.records.append(await self._run(self._script, slow))
        return self.records

    async def first(self) -> RunRecord:
        records = await self.at_least(1)
        return records[0]
