"""A controller: it runs a reconcile for each key in its work queue."""

import asyncio
import contextvars
import dataclasses
import logging
import random
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kubewright import clock
from kubewright.runtime.base import exits, well_known
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.base.measures import Gauge
from kubewright.runtime.base.result import SKIPPED, Result, result_of
from kubewright.runtime.base.stats import Histogram
from kubewright.runtime.cache.entry import CachedObject
from kubewright.runtime.cache.informer import CacheEvent
from kubewright.runtime.cache.kind_cache import Dependent
from kubewright.runtime.children.pruning import release_terminating_copies
from kubewright.runtime.context import other_clusters
from kubewright.runtime.controller.reconciliation import Reconciliation
from kubewright.runtime.controller.routing import EventRouter
from kubewright.runtime.controller.watches import (
    ControllerOptions,
    child_selector,
    may_leave_selector,
    parent_selector,
)
from kubewright.runtime.controller.workqueue import WorkQueue
from kubewright.runtime.declarations.spec import ReconcilerSpec
from kubewright.runtime.object_tasks import ObjectTasks
from kubewright.runtime.reconcile.fights import Fights
from kubewright.runtime.reconcile.ownership import annotated_for
from kubewright.runtime.reconcile.scope import ControllerScope, SharedComponents
from kubewright.runtime.reconcile.state import Dependency, ObjectState, ReconcileState, current
from kubewright.runtime.reconcile.unlabelled import UnlabelledChildren

log = logging.getLogger("kubewright.reconcile")


class Completion(NamedTuple):
    """How a reconcile ended, and after how many seconds the next is due, if one is."""

    result: Result
    requeue_after: float | None = None


class Measurement(NamedTuple):
    """The values that `ctx.measure` last gave one gauge for one parent, by label."""

    key: ObjectKey
    gauge: Gauge
    values: Mapping[str, float]


class Controller:
    """Runs one reconciler for all the objects of its kind."""

    def __init__(
        self, spec: ReconcilerSpec[Any], services: SharedComponents, options: ControllerOptions
    ) -> None:
        self.spec = spec
        self.name = f"{spec.api.kind}-{spec.name}".lower().removesuffix("-")
        self.concurrency = options.concurrency or spec.concurrency
        deadlines = services.deadlines
        self.queue = WorkQueue(
            self._schedule_workers, self.concurrency, deadlines.retry, deadlines.retry_max
        )
        self.running: dict[asyncio.Task[None], ObjectKey] = {}
        self.results: Counter[str] = Counter()
        self.durations = Histogram()
        self._services = services
        self._options = options
        self._context = contextvars.copy_context()
        self._is_scheduled = False
        self._object_states: dict[ObjectKey, ObjectState] = {}
        self._awaiting_list: set[ObjectKey] = set()
        """The keys that came up while the parents' informer was outdated."""
        self._identity = spec.identity(services.operator_name)
        children = child_selector(services.operator_name, options)
        self.router = EventRouter(spec, self._identity, children, self.queue)
        self.scope = self._new_scope()
        self._unfiltered = self.scope.parents
        """All parents, even those of an external kind that no longer have the labels."""
        self._add_event_handlers()

    def _new_scope(self) -> ControllerScope:
        caches = self._services.caches
        cache = caches.of(self.spec.kind)
        children = self.router.watch_declared(self.spec, caches)
        return ControllerScope(
            name=self.name,
            identity=self._identity,
            spec=self.spec,
            scheduler=self.router,
            cache=cache,
            parents=cache.watch(parent_selector(self.spec, self._options)),
            children=children,
            unlabelled={item: UnlabelledChildren(item, self.spec.api.kind) for item in children},
            fights=Fights(),
            tasks=ObjectTasks(self._services.spawn, self._services.deadlines, self.queue.add),
        )

    def _add_event_handlers(self) -> None:
        scope = self.scope
        scope.parents.listeners.append(self.router.on_parent_event)
        scope.cache.sync_listeners.append(self._on_parents_listed)
        if may_leave_selector(self.spec):
            self._unfiltered = scope.cache.watch(self._options.selector, bodies=False)
            self._unfiltered.listeners.append(self._on_unfiltered_event)

    async def start(self) -> None:
        await self.wait_for_cache_sync()
        self.router.is_stopping = False
        self._schedule_workers()

    async def wait_for_cache_sync(self) -> None:
        """Wait until the lists of parents and children have each succeeded or failed."""
        for informers in (self.scope.parents, self._unfiltered, *self.scope.children.values()):
            for informer in informers:
                await informer.answered.wait()

    async def run_once(self, parent: CachedObject) -> Completion:
        """Reconcile one parent in a passive manager, whose controllers are never started."""
        return await asyncio.create_task(self._reconcile(parent))

    def stop(self) -> None:
        self.router.is_stopping = True
        self.queue.close()
        self.scope.tasks.cancel_all()

    @property
    def started(self) -> bool:
        return not self.router.is_stopping

    @property
    def idle(self) -> bool:
        return self.started and not self.running and not self.queue

    def is_selected(self, parent: CachedObject) -> bool:
        return self._options.selector.matches(parent.labels)

    def all_keys(self) -> Iterator[ObjectKey]:
        """Yield every key that a first list would put in the queue."""
        for parent in self.scope.parents.entries():
            yield parent.key
        if not may_leave_selector(self.spec):
            return
        for parent in self._unfiltered.entries():
            if self._has_our_finalizer(parent):
                yield parent.key
        for informers in self.scope.children.values():
            yield from filter(None, map(self.router.parent_of, informers.entries()))

    def unfinished_keys(self) -> Iterator[ObjectKey]:
        """Yield the keys that are being reconciled, have tasks, or have an unsaved status."""
        yield from self.running.values()
        yield from self.scope.tasks.parents()
        for key, remembered in self._object_states.items():
            if remembered.unsaved_status:
                yield key

    def measurements(self) -> Iterator[Measurement]:
        for key, remembered in self._object_states.items():
            for gauge, values in (remembered.measures or {}).items():
                yield Measurement(key, gauge, values)

    # What puts a key in the queue, beside the router.

    def wake(self, key: ObjectKey) -> None:
        """Queue a key at an author's request. Any thread may call this."""
        self._services.loop.call_soon_threadsafe(self._wake, key)

    def _wake(self, key: ObjectKey) -> None:
        if not self._options.partition.forward_wake(self.scope, key):
            self.queue.add(key)

    def _on_unfiltered_event(self, event: CacheEvent) -> None:
        parent = event.new
        if parent is None or self._is_known_to_match(parent):
            return
        if self._has_our_finalizer(parent) and not self.router.is_own_write(
            event.writer, parent.key
        ):
            self.queue.add(parent.key)

    def _is_known_to_match(self, parent: CachedObject) -> bool:
        """Tell from its metadata alone whether a parent is one that the reconciler selects."""
        if self.spec.selector.fields:
            return self.scope.parents.get(parent.key) is not None
        return self.spec.selector.matches(parent.labels)

    def _on_parents_listed(self) -> None:
        while self._awaiting_list:
            self.queue.add(self._awaiting_list.pop(), low_priority=True)

    def _has_our_finalizer(self, parent: CachedObject) -> bool:
        ours = well_known.finalizers(self._identity)
        return any(name in parent.finalizers for name in ours)

    # What takes a key out of the queue.

    def _schedule_workers(self) -> None:
        # Workers start on the loop's next turn, since an informer may be half way through a list,
        # and since further changes to a key may then be folded into one reconcile.
        if self.started and not self._is_scheduled:
            self._is_scheduled = True
            self._services.loop.call_soon(self._start_workers, context=self._context)

    def _start_workers(self) -> None:
        self._is_scheduled = False
        while self.started and len(self.running) < self.concurrency and self.queue.has_next():
            key = self.queue.take()
            task = self._services.loop.create_task(self._run_worker(key))
            self.running[task] = key

    async def _run_worker(self, key: ObjectKey) -> None:
        completion = Completion(Result("error"))
        try:
            completion = await self._process_item(key)
        except Exception as error:
            failure = result_of(error)
            log.error("%s %s: %s", self.name, "/".join(key), failure.trace or failure.message)
        finally:
            self.queue.done(
                key,
                failed=completion.result.needs_retry,
                is_blocked=completion.result.state in ("error", "waiting"),
                after=completion.requeue_after,
            )
            task = asyncio.current_task()
            assert task
            del self.running[task]
            self._schedule_workers()

    async def _process_item(self, key: ObjectKey) -> Completion:
        informer = self.scope.parents.for_namespace(key.namespace)
        if informer is not None and informer.outdated:
            self._awaiting_list.add(key)
            return Completion(SKIPPED)
        partition = self._options.partition
        if await partition.relabel(self.scope, key):
            return Completion(SKIPPED)  # The new label is a change, which queues the key again.
        parent = None
        if partition.owns(key):
            parent = self.scope.parents.get(key) or await self._fetch_if_deselected(key)
        else:
            await self._hand_over(key)
        if parent and not self.is_selected(parent):
            parent = None
        remembered = self._object_states.get(key)
        is_other_object = parent is None or (remembered and parent.uid != remembered.uid)
        if is_other_object and key in self.scope.tasks and not await self.scope.tasks.stop(key):
            return Completion(SKIPPED, requeue_after=0)
        if is_other_object and remembered is not None:
            self._remember(key, ObjectState(remembered.uid), remembered.dependencies)
        if parent is None:
            self._services.providers.release(Dependent(self.router, key))
            await self._services.clusters.release(Dependent(self.router, key))
            if partition.owns(key):
                await release_terminating_copies(self.scope, self._services.operator_name, key)
            return Completion(SKIPPED)
        return await self._reconcile(parent)

    async def _hand_over(self, key: ObjectKey) -> None:
        """Save an unsaved status before another replica takes the parent.

        It may hold the id of something that was created in an external system.
        """
        remembered = self._object_states.get(key)
        parent = self.scope.parents.get(key)
        if remembered and remembered.unsaved_status and parent and parent.uid == remembered.uid:
            state = ReconcileState(self._services, self.scope, parent, remembered)
            await Reconciliation(state).flush_pending_writes()

    async def _fetch_if_deselected(self, key: ObjectKey) -> CachedObject | None:
        """Fetch an external parent that has lost its labels, but has our finalizer or children."""
        parent = self._unfiltered.get(key)
        if parent is None or not may_leave_selector(self.spec):
            return None
        owner_key = well_known.owner(self._identity, self.spec.api, *key)
        informers = [item for informers in self.scope.children.values() for item in informers]
        children = [child for item in informers for child in annotated_for(item, owner_key)]
        if self._has_our_finalizer(parent) or any(not child.retained for child in children):
            return await self.scope.cache.fetch(key)
        return None

    async def _reconcile(self, parent: CachedObject) -> Completion:
        remembered = self._object_states.get(parent.key) or ObjectState(parent.uid)
        state = ReconcileState(self._services, self.scope, parent, remembered)
        current.set(state)
        exits.in_author_code.set(True)
        started_at = time.monotonic()
        result = Result("error")
        try:
            result = await self._run_observed(state)
            if state.wanted_tasks or parent.key in self.scope.tasks:
                await self._update_tasks(state)
        finally:
            dropped = remembered.dependencies - state.dependencies
            remembered.dependencies = state.dependencies
            self._remember(parent.key, remembered, dropped)
            has_crashed = bool(result.trace) or result.reason == "Timeout"
            self._services.providers.release(state.dependent, has_crashed)
            self.durations.observe(time.monotonic() - started_at)
        if self.spec.in_other_clusters:
            await other_clusters.release_unused(state)
        if state.requeue.at_once and not result.needs_retry:
            self.queue.add(parent.key)
        delays = [result.after, state.requeue.delay]
        if state.next_ticks:
            until_next_tick = min(state.next_ticks) - clock.current().now()
            delays.append(max(until_next_tick.total_seconds(), 0))
        if self.spec.every and result is not SKIPPED:
            delays.append(self.spec.every * random.uniform(0.9, 1))
        requeue_after = min((delay for delay in delays if delay is not None), default=None)
        if state.requeue.with_backoff:
            result = dataclasses.replace(result, is_incomplete=True)
        completion = Completion(result, requeue_after)
        self._count(completion)
        return completion

    async def _update_tasks(self, state: ReconcileState) -> None:
        if not self.started:  # This holds for a passive manager too, which starts no task.
            return
        wanted = {} if state.finalizing else state.wanted_tasks
        delay = await self.scope.tasks.update(state.key, wanted, state.has_completed)
        if delay is not None:
            state.requeue.after(delay)
        state.object_state.has_tasks = state.key in self.scope.tasks

    async def _run_observed(self, state: ReconcileState) -> Result:
        observer = self._options.observer
        if observer is None:
            return await Reconciliation(state).run()
        with observer.span(state) as finish:
            result = await Reconciliation(state, keeps_error=True).run()
            finish(result)
        return result

    def _remember(self, key: ObjectKey, remembered: ObjectState, dropped: set[Dependency]) -> None:
        """Keep a parent's state if it has any, and stop watching the reads that it has dropped."""
        for dependency in dropped:
            tracker = dependency.cache.dependencies
            tracker.remove(dependency.key, dependency.selector, Dependent(self.router, key))
        if remembered:
            self._object_states[key] = remembered
        else:
            self._object_states.pop(key, None)

    def _count(self, completion: Completion) -> None:
        """Count a reconcile under controller-runtime's names for results."""
        result = completion.result
        if result.state in ("error", "failed"):
            self.results["error"] += 1
        elif result.needs_retry:
            self.results["requeue"] += 1
        elif completion.requeue_after is not None:
            self.results["requeue_after"] += 1
        else:
            self.results["success"] += 1
        if result.state == "failed":
            self.results["terminal"] += 1
        if result.reason == "Timeout":
            self.results["timeout"] += 1
