"""One reconcile, from the parent's cached bytes to the write of its status."""

import asyncio
import contextlib
import dataclasses
import inspect
import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from kubewright.client.errors import Forbidden
from kubewright.client.rest.objects import Undecodable
from kubewright.client.wire import metadata_of
from kubewright.model.errors import Error
from kubewright.runtime.base import well_known
from kubewright.runtime.base.exceptions import Failed, Stale, Verdict, Wait
from kubewright.runtime.base.result import READY, SKIPPED, STALE, Result, Timeout, result_of
from kubewright.runtime.base.threads import debugging, in_thread
from kubewright.runtime.children import adoption, cascade, pruning, run_time_kinds
from kubewright.runtime.children.cascade import Cascade
from kubewright.runtime.context import other_clusters, timers, unawaited
from kubewright.runtime.context.context import Context
from kubewright.runtime.context.sync import SyncContext
from kubewright.runtime.controller import siblings
from kubewright.runtime.reconcile import finalizers
from kubewright.runtime.reconcile.metadata import AuthorsEdits, hide_records
from kubewright.runtime.reconcile.state import ReconcileState
from kubewright.runtime.reconcile.status import (
    StatusOnly,
    StatusRefused,
    StatusWriter,
    write_status,
)

log = logging.getLogger("kubewright.reconcile")

_UNTRIED_REASONS = ("Conflict", "Invalid", "OperatorMisconfigured", "Undecodable")
"""With `once=True`, these reasons of `Stalled` are not final, since the work was never tried."""
_WITHOUT_REASON = {
    "skipped": "Nothing more to do for this object",
    "stale": "Something has changed, so the reconcile starts again",
}
"""What is logged for the results that have no reason."""


class Reconciliation:
    """Runs the author's function for one parent, with finalizers before and the status after.

    With `keeps_error`, the exception that ended it is left in `state.error` for an observer.
    """

    def __init__(self, state: ReconcileState, keeps_error: bool = False) -> None:
        self._state = state
        self._spec = state.spec
        self._keeps_error = keeps_error
        self._status: StatusWriter | None = None
        self._edits: AuthorsEdits | None = None
        self._thread: asyncio.Future[Any] | None = None
        self._cleanup_finalizer = well_known.cleanup_finalizer(state.identity)
        self._children_finalizer = well_known.children_finalizer(state.identity)

    async def run(self) -> Result:
        state = self._state
        try:
            result = await self._reconcile_within_deadline()
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and state.scope.scheduler.is_stopping:
                state.closed = True  # The process is stopping, and has waited long enough.
                with contextlib.suppress(Exception):
                    await asyncio.wait_for(self._record(SKIPPED), 2)
                raise
            result = result_of(error)
            if self._keeps_error:
                state.error = error
        state.closed = True
        result = await self._record(await self._save_edits(result))
        if state.object_state.unsaved_ticks:
            result = await self._save_ticks(result)
        if self._thread and not self._thread.done():
            # A thread cannot be stopped. No other reconcile may overlap it, and its edits count.
            await asyncio.wait([self._thread])
            self._thread.exception()  # Retrieving it keeps asyncio from logging it.
            await self._record(await self._save_edits(SKIPPED))
        return result

    async def flush_pending_writes(self) -> None:
        """Finish what an earlier reconcile left unconfirmed or unsaved."""
        state = self._state
        remembered = state.object_state
        if not (remembered.unconfirmed_writes or remembered.unsaved_status):
            return
        await state.refetch_unconfirmed()
        self._use_latest_parent()
        unsaved = remembered.unsaved_status
        if unsaved:
            remembered.unsaved_status = None
            try:
                await write_status(state, unsaved)
            except StatusRefused as error:
                log.error("An earlier reconcile's status is lost: %s", state.redact(str(error)))
            self._use_latest_parent()

    def _use_latest_parent(self) -> None:
        state = self._state
        latest = state.scope.parents.get(state.key) or state.parent
        if latest.uid != state.uid:
            raise Stale
        state.parent = latest
        state.generation = latest.generation

    async def _reconcile_within_deadline(self) -> Result:
        services = self._state.services
        limit = self._spec.timeout or services.deadlines.reconcile
        deadline = asyncio.timeout(None)

        def expire() -> None:
            if not debugging():  # It is asked only now, since a breakpoint can be met at any time.
                deadline.reschedule(0)

        timer = services.loop.call_later(limit, expire)
        try:
            async with deadline:
                return await self._reconcile()
        except TimeoutError:
            if deadline.expired():
                raise Timeout(f"the reconcile took more than {limit:g} s") from None
            raise
        finally:
            timer.cancel()

    async def _reconcile(self) -> Result:
        state = self._state
        spec = self._spec
        await self.flush_pending_writes()
        if spec.any_kind_groups:
            await self._include_run_time_kinds()
        await pruning.delete_stale_children(state)
        try:
            obj = state.typed(state.parent, spec.kind)
        except Undecodable as error:
            return await self._handle_undecodable(error)
        hide_records(obj)
        is_selected = state.parent.matches(spec.selector, spec.api.kind)
        is_selected = is_selected and (spec.when is None or bool(spec.when(obj)))
        if not spec.api.external:
            self._status = StatusWriter(state, obj)
        if state.parent.deleting or (spec.api.external and not is_selected):
            return await self._finalize(obj)
        if not is_selected:
            state.has_completed = True
            return SKIPPED
        if self._needs_cleanup(obj):
            await finalizers.change(state, add=[self._cleanup_finalizer])
        elif self._cleanup_finalizer in state.parent.finalizers:
            await self._remove_leftover_finalizer()
        if spec.once and _is_finished(obj.status):
            state.has_completed = True
            return self._final_result(obj.status)
        try:
            await self._call(spec.function, obj)
        finally:
            if state.added_children_finalizer:
                with contextlib.suppress(Error, Stale):  # If it stays on, it does no harm.
                    await adoption.release_parent(state)
        state.has_completed = True
        if state.requeue.postponed:
            raise state.requeue.postponed
        if spec.siblings:
            siblings.require_all_succeeded(state)
        return READY

    async def _include_run_time_kinds(self) -> None:
        state = self._state
        if state.parent.deleting and self._is_abandoned():
            await run_time_kinds.include_those_that_work(state)
        else:
            await run_time_kinds.include_stored(state)

    def _is_abandoned(self) -> bool:
        annotations = metadata_of(self._state.parent.body).annotations or {}
        return annotations.get(well_known.ABANDON) == "true"

    def _final_result(self, status: Any) -> Result:
        """Repeat a finished request's result for a new generation, which tools wait for."""
        state = self._state
        if status.observed_generation == state.generation:
            return SKIPPED
        if status.observed_generation < state.generation:
            message = f"this {self._spec.api.kind} has finished; create another to run it again"
            state.record_event("Warning", "EditIgnored", message)
        stalled = status.condition("Stalled")
        return Result("failed", stalled.reason, stalled.message) if stalled else READY

    async def _remove_leftover_finalizer(self) -> None:
        try:
            await finalizers.change(self._state, remove=[self._cleanup_finalizer])
        except Forbidden:  # With no finalizer, an operator has no right to patch an external kind.
            hint = f'may=[kw.Access({self._spec.kind.__name__}, "patch")]'
            log.warning("An earlier version left a finalizer. To have it removed, add %s", hint)

    def _needs_cleanup(self, obj: Any) -> bool:
        when = self._spec.cleanup_when
        return self._spec.cleanup is not None and (when is None or bool(when(obj)))

    async def _finalize(self, obj: Any) -> Result:
        """Clean up for a parent that is terminating, or is external and no longer selected."""
        state = self._state
        state.finalizing = True
        ours = [self._cleanup_finalizer, self._children_finalizer]
        present = state.parent.finalizers
        if self._is_abandoned():
            ours += siblings.finalizers_of_removed(state)
        else:
            await self._stop_tasks()
            await self._clean_up(obj)
        if any(name in present for name in ours):
            await pruning.release_holds(state)
        if self._status and any(name not in ours for name in present):
            await self._status.save()  # The parent stays for now, so its status still matters.
        if not state.parent.deleting or any(name not in ours for name in present):
            await self._save_edits_now()
        await finalizers.change(state, remove=ours)
        self._status = None
        self._edits = None
        state.object_state.unsaved_ticks = None
        state.has_completed = True
        return SKIPPED

    async def _stop_tasks(self) -> None:
        """Make sure that no task of the parent works against its cleanup."""
        state = self._state
        if state.key in state.scope.tasks and not await state.scope.tasks.stop(state.key):
            raise Wait("StoppingTask", "a background task has not stopped yet", timedelta(0))

    async def _clean_up(self, obj: Any) -> None:
        """Run the author's finalizer, and then deal with the children that Kubernetes will not."""
        state = self._state
        present = state.parent.finalizers
        has_children = state.parent.deleting and self._children_finalizer in present
        if has_children:
            await pruning.refresh_children(state)
            await self._record_cascade()
        if self._cleanup_finalizer in present and obj is not None and self._needs_cleanup(obj):
            assert self._spec.cleanup
            await self._call(self._spec.cleanup, obj)
        state.forget_desired()
        if not state.parent.deleting:
            await pruning.prune(state, ())
            await other_clusters.prune_left_clusters(state)
        elif has_children:
            propagation = await cascade.cascade_of(state)
            if propagation is Cascade.ORPHAN:
                await pruning.orphan_local_children(state)
            else:
                await pruning.delete_remote_children(state, propagation)
                await other_clusters.clean_up(state, propagation)

    async def _record_cascade(self) -> None:
        """Store on the parent whether its deletion orphans its children in other namespaces."""
        state = self._state
        is_recorded = cascade.recorded_cascade(state) is not Cascade.UNKNOWN
        may_be_news = not is_recorded or cascade.ORPHAN_FINALIZER in state.parent.finalizers
        if not may_be_news:
            return
        if other_clusters.has_any(state) or await pruning.remote_children(state):
            await cascade.record(state, await cascade.cascade_of(state))

    async def _handle_undecodable(self, error: Undecodable) -> Result:
        state = self._state
        if state.parent.deleting:
            if self._cleanup_finalizer in state.parent.finalizers and self._spec.cleanup:
                message = f"deleted without its cleanup, since it cannot be read: {error.cause}"
                log.warning("%s was %s", state, message)
                state.record_event("Warning", "CleanupSkipped", message)
            return await self._finalize(None)
        if not state.parent.matches(self._spec.selector, self._spec.api.kind):
            return SKIPPED
        if not self._spec.api.external:
            self._status = StatusWriter(state, StatusOnly.of(state.parent))
        raise Failed("Undecodable", f"not a valid {self._spec.api.kind}: {error.cause}")

    async def _call(self, function: Callable[..., Any], obj: Any) -> None:
        """Call an author's function, and raise what ended it or any of its stages."""
        self._edits = AuthorsEdits(self._state, obj)
        unawaited.note_discarded_calls()
        try:
            await self._invoke_checked(function, obj)
        except Exception as error:
            if not self._state.stage_errors:
                raise
            self._state.stage_errors.append(error)
        self._state.check_stages()

    async def _invoke_checked(self, function: Callable[..., Any], obj: Any) -> None:
        """Call a function. A forgotten `await` overrules its verdict, which it may have caused."""
        try:
            await self._invoke(function, obj)
        except Verdict:
            if not self._state.forgotten_await:
                raise
        if self._state.forgotten_await:
            raise self._state.forgotten_await

    async def _invoke(self, function: Callable[..., Any], obj: Any) -> None:
        if inspect.iscoroutinefunction(function):
            await function(obj, Context(self._state, self._status))
            return
        self._thread = in_thread(function, obj, SyncContext(self._state, self._status))
        returned = await asyncio.shield(self._thread)
        if inspect.iscoroutine(returned):
            returned.close()
            raise TypeError(f"{function!r} returned a coroutine; make it an async def")

    async def _save_edits_now(self) -> None:
        if self._edits:
            await self._edits.save()

    async def _save_edits(self, result: Result) -> Result:
        """Store the author's edits to labels and annotations. A failure can change the result."""
        try:
            await self._save_edits_now()
        except Exception as error:
            failure = result_of(error)
            if result.state in ("ready", "skipped"):
                return failure
            log.warning("Cannot save the labels or annotations: %s", self._state.redact(str(error)))
            return dataclasses.replace(result, is_incomplete=True)
        return result

    async def _save_ticks(self, result: Result) -> Result:
        """Store the timers, but only after the status, which may hold the result of their work."""
        state = self._state
        if state.object_state.unsaved_status:
            return result
        try:
            await timers.save(state)
        except Exception as error:
            failure = result_of(error)
            if failure.state != "stale":
                log.warning("Cannot store a timer: %s", state.redact(failure.message))
                state.record_event("Warning", "TimerNotWritten", failure.message)
            return dataclasses.replace(result, is_incomplete=True)
        return result

    async def _record(self, result: Result) -> Result:
        """Write the status, however the reconcile ended, and report a failure."""
        status = self._status
        try:
            is_new = True
            if status and result.reason:
                is_new = status.set_ready_condition(result)
            self._log(result, is_new)
            if status:
                await status.save()
        except StatusRefused as error:
            if not status or result.reason == "InvalidStatus":
                self._report_unwritten_status(str(error))
                return result
            status.discard_edits()
            return await self._record(Result("error", "InvalidStatus", str(error)))
        except Exception as error:
            failure = result_of(error)
            if failure.state != "stale":
                self._report_unwritten_status(failure.message)
            return result if result.needs_retry else STALE
        return result

    def _report_unwritten_status(self, cause: str) -> None:
        """Say so in the log and in an Event, since the status itself cannot."""
        state = self._state
        log.warning("Cannot write the status of %s: %s", state, state.redact(cause))
        state.record_event("Warning", "StatusNotWritten", cause)

    def _log(self, result: Result, is_new: bool) -> None:
        """Log a result. One that the status already shows is logged only if it is an error."""
        if not (is_new or result.needs_retry or log.isEnabledFor(logging.DEBUG)):
            return
        text = f"{result.reason}: {result.trace or result.message}".strip(": \n")
        text = self._state.redact(text)
        if result.state == "error" or (result.state == "failed" and is_new):
            log.error("%s", text)
            if is_new:
                self._state.record_event("Warning", result.reason, result.message)
        else:
            level = logging.INFO if is_new and self._status and result.reason else logging.DEBUG
            log.log(level, "%s", text or _WITHOUT_REASON.get(result.state))


def _is_finished(status: Any) -> bool:
    """Tell whether an object of a `once=True` reconciler has succeeded or failed for good."""
    ready = status.condition("Ready")
    if ready and ready.status == "True":
        return True
    stalled = status.condition("Stalled")
    return bool(stalled and stalled.reason not in _UNTRIED_REASONS)
