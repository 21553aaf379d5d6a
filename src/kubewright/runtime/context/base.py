"""`BaseContext`, which has the calls on `ctx` that need no `await`."""

import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import ParamSpec, TypeVar

from kubewright.model.errors import DefinitionError
from kubewright.runtime.base.exceptions import Wait, checked_reason, seconds
from kubewright.runtime.base.measures import Gauge
from kubewright.runtime.base.result import READY, result_of
from kubewright.runtime.context import timers
from kubewright.runtime.cron import Cron
from kubewright.runtime.object_tasks import TaskRequest
from kubewright.runtime.reconcile.recorder import EventType
from kubewright.runtime.reconcile.state import ReconcileState
from kubewright.runtime.reconcile.status import MAIN_CONDITIONS, StatusWriter

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("kubewright.reconcile")


class BaseContext:
    """The calls that do no I/O, and so are the same in `async def` and plain `def` functions."""

    def __init__(self, state: ReconcileState, status_writer: StatusWriter | None) -> None:
        self._state = state
        self._status_writer = status_writer

    def require(
        self, ok: object, reason: str, message: str = "", poll: timedelta | None = None
    ) -> None:
        """Unless `ok`, end the reconcile with `Ready=False` and wait. That is no error."""
        if not ok:
            raise Wait(reason, message, poll)

    def condition(self, type: str, ok: bool | None, reason: str, message: str = "") -> None:
        """Set a condition beside Ready. `None` is Unknown."""
        self._check_type(type)
        self._status("condition").set_condition(type, ok, checked_reason(reason), message)

    @contextlib.contextmanager
    def stage(self, type: str = "") -> Iterator[None]:
        """`with ctx.stage("DNS"):` sets the condition `DNS` from how the block ends.

        Whatever would end the reconcile ends only the block. The reconcile then ends as the most
        severe stage did. Without a type, the stage has no condition.
        """
        self._check_type(type)
        state = self._state.home
        outer_start = state.stage_start
        state.stage_start = len(state.stage_errors)
        state.open_stages += 1
        try:
            yield
        except Exception as error:
            result = result_of(error)
            if result.state == "stale":
                raise
            state.stage_errors.append(error)
            if type:
                self.condition(type, False, result.reason, result.message)
        else:
            if type:
                self.condition(type, True, READY.reason)
        finally:
            state.open_stages -= 1
            state.stage_start = outer_start

    def requeue(self, after: timedelta) -> None:
        """Reconcile again no later than this, however this reconcile ends."""
        self._state.requeue.after(max(seconds(after, "ctx.requeue"), 0))

    def last_tick(self, schedule: Cron | timedelta) -> datetime:
        """The latest time that a schedule has named. The parent is reconciled again at the next."""
        return timers.last_tick(self._state, schedule)

    def timer(
        self,
        name: str,
        schedule: Cron | timedelta,
        *,
        deadline: timedelta | None = None,
        since: datetime | None = None,
    ) -> contextlib.AbstractContextManager[datetime | None]:
        """`with ctx.timer("backup", schedule) as due:` gives the tick that is due, or `None`.

        A tick stays due, even after a restart, until the block ends without an exception. Of
        several missed ticks only the latest is due, and none is that is older than `deadline`. A
        new timer counts the ticks after `since`, by default those after its first use.
        """
        return timers.timer(self._state.home, name, schedule, deadline, since)

    def background(
        self,
        function: Callable[P, AsyncIterator[T] | Iterator[T] | Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T | None:
        """Keep a task running for this parent, and return what it has last yielded or returned.

        A new value has the parent reconciled. The task is stopped when the parent goes, when its
        arguments change, and when a reconcile succeeds without asking for it.
        """
        state = self._state.home
        state.check_open()
        request = TaskRequest(function, args, kwargs, _failure_reporter(state))
        key = request.checked_key()
        state.wanted_tasks = {**state.wanted_tasks, key: request}
        value: T | None = state.scope.tasks.value_of(state.key, key)
        return value

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Record an Event on the object. It is best effort, and repeats are grouped."""
        type: EventType = "Warning" if warning else "Normal"
        loop = self._state.services.loop
        loop.call_soon_threadsafe(self._state.record_event, type, checked_reason(reason), message)

    def measure(self, gauge: Gauge, value: float | Mapping[str, float]) -> None:
        """Export a figure about the object, until it is measured again or the object goes."""
        if isinstance(value, Mapping) != bool(gauge.by):
            raise DefinitionError(f"{gauge.name} takes {'a mapping' if gauge.by else 'a number'}")
        values = value if isinstance(value, Mapping) else {"": value}
        samples = {_label_value(gauge, label): float(number) for label, number in values.items()}
        remembered = self._state.object_state
        remembered.measures = (remembered.measures or {}) | {gauge: samples}

    def _check_type(self, type: str) -> None:
        spec = self._state.spec
        names = [reconciler.name for reconciler in (spec, *spec.siblings) if reconciler.name]
        if type in (*MAIN_CONDITIONS, *names):
            raise DefinitionError(f"the runtime keeps {type}; use ctx.require or kw.Failed")

    def _status(self, call: str) -> StatusWriter:
        if self._status_writer is None:
            raise DefinitionError(
                f"ctx.{call} needs a status of ours, and {self._state.spec.api.kind} is "
                "an external kind; use ctx.event"
            )
        return self._status_writer


def _failure_reporter(state: ReconcileState) -> Callable[[str, str], None]:
    """Return a function that reports a task's failure on the parent, with Secrets redacted."""

    def report(message: str, trace: str) -> None:
        log.error("%s: %s", state, state.redact(f"{message}\n{trace}".strip()))
        state.record_event("Warning", "TaskFailed", message)

    return report


def _label_value(gauge: Gauge, label: object) -> str:
    """Return a label's value as valid UTF-8 text, without which no metric could be scraped."""
    text = str(label).encode(errors="backslashreplace").decode()
    if text != str(label):
        log.warning("A label of %s is not valid text, and is exported as %s", gauge.name, text)
    return text
