"""One pass, from the cached bytes to the status write."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import Callable
from typing import Any

from kubewright.client.errors import Forbidden
from kubewright.client.objects import Undecodable
from kubewright.client.wire import head_of
from kubewright.model.errors import Error
from kubewright.runtime import adoption, cascade, finalizers, marks, removal
from kubewright.runtime.cascade import Cascade
from kubewright.runtime.context import Context
from kubewright.runtime.outcome import READY, SKIPPED, Outcome, Timeout, outcome_of
from kubewright.runtime.report import Report, StatusRefused, salvaged, write_status
from kubewright.runtime.sync import SyncContext, in_thread
from kubewright.runtime.verdicts import Failed, Stale
from kubewright.runtime.watchdog import debugging
from kubewright.runtime.work import Work

log = logging.getLogger("kubewright.reconcile")


class Pass:
    def __init__(self, work: Work) -> None:
        self.work, self.reconciler = work, work.reconciler
        self.report: Report | None = None
        self.thread: asyncio.Future[Any] | None = None
        self.finalizers = marks.finalizers(work.runtime.name)

    async def run(self) -> Outcome:
        try:
            outcome = await self._within_deadline()
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and not self.work.controller.started:
                self.work.closed = True  # the process is stopping, and has waited long enough
                with contextlib.suppress(Exception):
                    await asyncio.wait_for(self._record(SKIPPED), 2)
                raise
            outcome = outcome_of(error)
            self.work.ending = error if self.work.runtime.tracer else None
        self.work.closed = True
        outcome = await self._record(outcome)
        if self.thread and not self.thread.done():
            # A thread cannot be stopped. No other pass may overlap it, and its edits still count.
            await asyncio.wait([self.thread])
            self.thread.exception()
            await self._record(SKIPPED)
        return outcome

    async def _within_deadline(self) -> Outcome:
        limit = self.reconciler.timeout or self.work.runtime.deadlines.reconcile
        deadline = asyncio.timeout(None)

        def expire() -> None:
            if not debugging():  # asked only now, since a breakpoint can be met in mid-pass
                deadline.reschedule(0)

        timer = self.work.runtime.loop.call_later(limit, expire)
        try:
            async with deadline:
                return await self._decide()
        except TimeoutError:
            if deadline.expired():
                raise Timeout(f"the pass took more than {limit:g} s") from None
            raise
        finally:
            timer.cancel()

    async def _decide(self) -> Outcome:
        work, reconciler = self.work, self.reconciler
        await self.catch_up()
        await removal.delete_stale_children(work)
        try:
            obj = work.typed(work.entry, reconciler.kind)
        except Undecodable as error:
            return await self._undecodable(error)
        wanted = reconciler.selector.matches(work.entry.labels)
        wanted = wanted and (reconciler.when is None or bool(reconciler.when(obj)))
        if not reconciler.api.external:
            self.report = Report(work, obj)
        if work.entry.deleting or (reconciler.api.external and not wanted):
            return await self._let_go(obj)
        if not wanted:
            return SKIPPED
        if self._needs_cleanup(obj):
            await finalizers.change(work, add=self.finalizers[:1])
        elif self.finalizers[0] in work.entry.finalizers:
            await self._drop_leftover()
        if reconciler.once and _has_verdict(obj.status):
            return SKIPPED
        try:
            await self._call(reconciler.function, obj)
        finally:
            if work.added_children_finalizer:
                with contextlib.suppress(Error, Stale):  # If it stays on, it does no harm.
                    await adoption.release_parent(work)
        if work.postponed:
            raise work.postponed
        return READY

    async def catch_up(self) -> None:
        """Finish what an earlier pass left in doubt, before anything is decided."""
        work, memory = self.work, self.work.memory
        if memory.doubts or memory.unsaved:
            await work.settle_doubts()
            self._take_latest()
            if unsaved := memory.unsaved:
                memory.unsaved = None
                try:
                    await write_status(work, *unsaved)
                except StatusRefused as error:
                    log.error("An earlier reconcile's status is lost: %s", work.redact(str(error)))
                self._take_latest()

    def _take_latest(self) -> None:
        work = self.work
        latest = work.controller.view.get(work.key) or work.entry
        if latest.uid != work.uid:
            raise Stale
        work.entry, work.generation = latest, latest.generation

    async def _drop_leftover(self) -> None:
        try:
            await finalizers.change(self.work, remove=self.finalizers[:1])
        except Forbidden:  # a version that adds none to someone else's kind has no such right
            mend = f'may=[kw.Access({self.reconciler.kind.__name__}, "patch")]'
            log.warning("An earlier version left a finalizer. To have it removed, add %s", mend)

    def _needs_cleanup(self, obj: Any) -> bool:
        when = self.reconciler.cleanup_when
        return self.reconciler.cleanup is not None and (when is None or bool(when(obj)))

    async def _let_go(self, obj: Any) -> Outcome:
        """The object is being deleted, or is someone else's and no longer asks for us."""
        work, (cleanup, remote) = self.work, self.finalizers
        work.finalizing = True
        held = work.entry.finalizers
        abandoned = (head_of(work.entry.body).annotations or {}).get(marks.ABANDON) == "true"
        how = Cascade.DELETE
        if work.entry.deleting and remote in held and not abandoned:
            await removal.refresh_children(work)
            how = await cascade.cascade_of(work)
            if await removal.remote_children(work):
                await cascade.record(work, how)
        if cleanup in held and obj is not None and not abandoned and self._needs_cleanup(obj):
            assert self.reconciler.cleanup
            await self._call(self.reconciler.cleanup, obj)
        work.forget_desired()
        if not work.entry.deleting and not abandoned:
            await removal.prune(work, ())
        elif how is Cascade.ORPHAN:
            await removal.orphan_local_children(work)
        elif remote in held and not abandoned:
            await removal.delete_remote_children(work, how)
        if remote in held or cleanup in held:
            await removal.release_holds(work)
        if self.report and set(held) - {cleanup, remote}:  # it stays, so its status still matters
            await self.report.save()
        await finalizers.change(work, remove=self.finalizers)
        self.report = None
        return SKIPPED

    async def _undecodable(self, error: Undecodable) -> Outcome:
        work = self.work
        if work.entry.deleting:
            if self.finalizers[0] in work.entry.finalizers and self.reconciler.cleanup:
                message = f"deleted without its cleanup, since it cannot be read: {error.cause}"
                log.warning("%s was %s", work, message)
                work.runtime.events.emit(work, "Warning", "CleanupSkipped", message)
            return await self._let_go(None)
        if not self.reconciler.selector.matches(work.entry.labels):
            return SKIPPED
        if not self.reconciler.api.external:
            self.report = Report(work, salvaged(work.entry))
        raise Failed("Undecodable", f"not a valid {self.reconciler.api.kind}: {error.cause}")

    async def _call(self, function: Callable[..., Any], obj: Any) -> None:
        try:
            await self._invoke(function, obj, Context(self.work, self.report))
        except Exception as error:
            if not self.work.unfinished:
                raise
            self.work.unfinished.append(error)
        self.work.check_stages()

    async def _invoke(self, function: Callable[..., Any], obj: Any, context: Context) -> None:
        if inspect.iscoroutinefunction(function):
            await function(obj, context)
            return
        self.thread = in_thread(function, obj, SyncContext(context))
        if inspect.iscoroutine(result := await asyncio.shield(self.thread)):
            result.close()
            raise TypeError(f"{function!r} returned a coroutine; make it an async def")

    async def _record(self, outcome: Outcome) -> Outcome:
        """Write the status, whatever the outcome, and tell people of failures."""
        report = self.report
        news = True
        try:
            if report and outcome.reason:
                news = report.conclude(
                    outcome.reason,
                    outcome.message,
                    ready=outcome.state == "ready",
                    stalled=outcome.state == "failed",
                    final=outcome.state != "error",
                )
            self._announce(outcome, news)
            if report:
                await report.save()
        except StatusRefused as error:
            if not report or outcome.reason == "InvalidStatus":
                self._report_unwritten(str(error))
                return outcome
            report.discard_edits()
            return await self._record(Outcome("error", "InvalidStatus", str(error)))
        except Exception as error:
            failure = outcome_of(error)
            if failure.state != "stale":
                self._report_unwritten(failure.message)
            return outcome if outcome.retried else Outcome("stale")
        return outcome

    def _report_unwritten(self, cause: str) -> None:
        """Say so in the log and in an Event, since the status itself cannot."""
        work = self.work
        log.warning("Cannot write the status of %s: %s", work, work.redact(cause))
        work.runtime.events.emit(work, "Warning", "StatusNotWritten", cause)

    def _announce(self, outcome: Outcome, news: bool) -> None:
        work = self.work
        if not (news or outcome.retried or log.isEnabledFor(logging.DEBUG)):
            return
        text = work.redact(f"{outcome.reason}: {outcome.trace or outcome.message}".strip(": \n"))
        if outcome.state == "error" or (outcome.state == "failed" and news):
            log.error("%s", text)
            if news:
                work.runtime.events.emit(work, "Warning", outcome.reason, outcome.message)
        else:
            level = logging.INFO if news and self.report and outcome.reason else logging.DEBUG
            log.log(level, "%s", text or outcome.state)


def _has_verdict(status: Any) -> bool:
    ready, stalled = status.condition("Ready"), status.condition("Stalled")
    # The runtime's own reasons mean that the request was never tried, so they are not final.
    untried = ("Conflict", "Invalid", "OperatorMisconfigured", "Undecodable")
    return bool((ready and ready.status == "True") or (stalled and stalled.reason not in untried))
