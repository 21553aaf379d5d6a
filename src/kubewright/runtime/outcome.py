"""What the way in which a pass ended means for its status, its logs and its next pass."""

import traceback
from dataclasses import dataclass, replace
from typing import Literal

from kubewright.client.errors import ApiError, Conflict, Invalid, Unreachable
from kubewright.client.objects import Undecodable
from kubewright.model.errors import DefinitionError, Error
from kubewright.runtime.verdicts import Failed, Stale, Verdict, Wait

SLOW_RETRY = 120
"""For an object that the server refuses: only a changed policy or operator could help it."""


class Timeout(Error):
    """A pass took longer than it may."""


@dataclass(frozen=True)
class Outcome:
    state: Literal["ready", "waiting", "failed", "error", "stale", "skipped"]
    reason: str = ""
    message: str = ""
    after: float | None = None
    trace: str = ""
    """For an exception that nobody planned for."""
    is_incomplete: bool = False
    """Something was left undone that does not show in the status, such as a prune."""

    @property
    def retried(self) -> bool:
        return self.is_incomplete or self.state in ("error", "stale")


READY, SKIPPED, STALE = Outcome("ready", "Reconciled"), Outcome("skipped"), Outcome("stale")
_GRAVITY = "error", "stale", "failed", "waiting"


def outcome_of(error: BaseException) -> Outcome:
    if isinstance(error, BaseExceptionGroup):  # from a TaskGroup, or from stages
        outcomes = list(map(outcome_of, error.exceptions))
        gravest = min(outcomes, key=lambda outcome: _GRAVITY.index(outcome.state))
        polls = [outcome.after for outcome in outcomes if outcome.after is not None]
        return replace(gravest, after=min(polls, default=None))
    if isinstance(error, Verdict):
        poll = error.poll if isinstance(error, Wait) else None
        state: Literal["waiting", "failed"] = "failed" if isinstance(error, Failed) else "waiting"
        return Outcome(state, error.reason, error.message, poll)
    if isinstance(error, Stale | Conflict):
        return STALE
    if isinstance(error, Invalid):
        return Outcome("failed", "Invalid", str(error), SLOW_RETRY)
    if isinstance(error, DefinitionError):
        return Outcome("failed", "OperatorMisconfigured", str(error))
    if isinstance(error, ApiError | Unreachable | Undecodable | Timeout):
        return Outcome("error", type(error).__name__, str(error))
    if isinstance(error, Error):
        return Outcome("error", "Error", str(error))
    summary = traceback.format_exception_only(error)[-1].strip()
    return Outcome("error", "Error", summary, trace="".join(traceback.format_exception(error)))
