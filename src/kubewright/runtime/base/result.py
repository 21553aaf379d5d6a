"""How a reconcile ended, which decides its status, its log line and when the next one runs."""

import traceback
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Literal

from kubewright.client.errors import ApiError, Conflict, Invalid, Unreachable
from kubewright.client.rest.objects import Undecodable
from kubewright.model.errors import DefinitionError, Error
from kubewright.runtime.base.exceptions import Failed, Stale, Verdict, Wait

INVALID_RETRY_DELAY = 120
"""The seconds before an invalid write is retried, in case an admission policy has changed."""


class Timeout(Error):
    """A reconcile took longer than it may."""


@dataclass(frozen=True)
class Result:
    """The ending of one reconcile."""

    state: Literal["ready", "waiting", "failed", "error", "stale", "skipped"]
    """`waiting` and `failed` are planned by the author. `error` and `stale` are retried."""
    reason: str = ""
    message: str = ""
    after: float | None = None
    """The seconds after which the object is reconciled again, even if nothing changes."""
    trace: str = ""
    """The traceback of an exception that nobody planned for."""
    is_incomplete: bool = False
    """Something was left undone that does not show in the status, such as a prune."""

    @property
    def needs_retry(self) -> bool:
        return self.is_incomplete or self.state in ("error", "stale")


READY = Result("ready", "Reconciled")
SKIPPED = Result("skipped")
STALE = Result("stale")
_MOST_SEVERE_FIRST = "error", "stale", "failed", "waiting"


def result_of(error: BaseException) -> Result:
    """Classify the exception that ended a reconcile."""
    if isinstance(error, BaseExceptionGroup):  # It comes from a TaskGroup, or from stages.
        results = [result_of(part) for part in error.exceptions]
        most_severe = min(results, key=lambda result: _MOST_SEVERE_FIRST.index(result.state))
        delays = [result.after for result in results if result.after is not None]
        return replace(most_severe, after=min(delays, default=None))
    if isinstance(error, Failed):
        return Result("failed", error.reason, error.message)
    if isinstance(error, Verdict):
        poll = error.poll if isinstance(error, Wait) else None
        return Result("waiting", error.reason, error.message, poll)
    if isinstance(error, Stale | Conflict):
        return STALE
    if isinstance(error, Invalid):
        return Result("failed", "Invalid", str(error), INVALID_RETRY_DELAY)
    if isinstance(error, DefinitionError):
        return Result("failed", "OperatorMisconfigured", str(error))
    if isinstance(error, ApiError | Unreachable | Undecodable | Timeout):
        return Result("error", type(error).__name__, str(error))
    if isinstance(error, Error):
        return Result("error", "Error", str(error))
    summary = traceback.format_exception_only(error)[-1].strip()
    return Result("error", "Error", summary, trace=_trace_of(error))


def _trace_of(error: BaseException) -> str:
    """Format a traceback, without the runtime's frames that lead to the author's code."""
    authors = error.__traceback__
    while authors and _is_in_runtime(authors):
        authors = authors.tb_next
    return "".join(traceback.format_exception(type(error), error, authors or error.__traceback__))


def _is_in_runtime(entry: TracebackType) -> bool:
    module: str = entry.tb_frame.f_globals.get("__name__", "")
    return module.startswith("kubewright.runtime.")
