"""One reconciler at work: turns changes into keys, and keys into passes."""

import asyncio
import contextlib
import dataclasses
import logging
import random
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from kubewright.model.codec import decode
from kubewright.model.selector import EVERYTHING, Selector
from kubewright.runtime import exits, marks
from kubewright.runtime.cache import KindCache, View
from kubewright.runtime.entry import Entry, Key
from kubewright.runtime.fights import Fights
from kubewright.runtime.lifecycle import Pass
from kubewright.runtime.measures import Gauge
from kubewright.runtime.outcome import SKIPPED, Outcome, outcome_of
from kubewright.runtime.ownership import marked_for
from kubewright.runtime.queue import Queue
from kubewright.runtime.reconciler import Reconciler
from kubewright.runtime.stats import Histogram
from kubewright.runtime.store import News
from kubewright.runtime.unlabelled import UnlabelledChildren
from kubewright.runtime.verdicts import Stale
from kubewright.runtime.work import Memory, Work, current

if TYPE_CHECKING:
    from kubewright.runtime.runtime import Runtime

log = logging.getLogger("kubewright.reconcile")


def needs(reconciler: Reconciler[Any], runtime: "Runtime") -> list[tuple[Any, Selector, bool]]:
    """The views that a reconciler works from: its own kind's, its children's, then its reads'."""
    labels = reconciler.selector if reconciler.api.external else EVERYTHING
    ours = Selector.of({marks.OPERATOR: runtime.name})
    if share := runtime.share:
        labels, ours = labels & share.parents(reconciler), ours & share.children
    return [
        (reconciler.kind, labels & runtime.selector, True),
        *((kind, ours, True) for kind in reconciler.owns),
        *((read.kind, read.selector, not read.metadata_only) for read in reconciler.reads),
        *([(reconciler.kind, runtime.selector, False)] if _can_strand(reconciler) else ()),
    ]


def _can_strand(reconciler: Reconciler[Any]) -> bool:
    """Whether an object could lose its labels while it has our finalizer, and so go unseen."""
    holds = reconciler.cleanup or reconciler.owns
    return bool(reconciler.api.external and reconciler.selector and holds)


class Controller:
    def __init__(self, runtime: "Runtime", reconciler: Reconciler[Any]) -> None:
        self.runtime, self.reconciler = runtime, reconciler
        self.name = reconciler.api.kind.lower()
        self.queue = Queue(self._schedule, runtime.deadlines.retry, runtime.deadlines.retry_max)
        self.running: dict[asyncio.Task[None], Key] = {}
        self.results: Counter[str] = Counter()
        self.durations = Histogram()
        self._memory: dict[Key, Memory] = {}
        self._mark = marks.owner(runtime.name, reconciler.api, "", "")[:-1]
        self.started = self._scheduled = False
        self.cache = runtime.cache(reconciler.kind)
        self.children: dict[KindCache, View] = {}
        own, *others = needs(reconciler, runtime)
        self.view = self.cache.view(own[1])
        self.view.listeners.append(self.on_parent)
        for kind, selector, _ in others[: len(reconciler.owns)]:
            view = self.children[runtime.cache(kind)] = runtime.cache(kind).view(selector)
            view.listeners.append(self._on_child)
        self.unlabelled = {c: UnlabelledChildren(c, reconciler.api.kind) for c in self.children}
        self.fights = Fights()
        self._awaiting_list: set[Key] = set()
        """The keys that came up while the parents' informer was outdated."""
        self.cache.sync_listeners.append(self._resume)
        self._everyone = self.view
        if _can_strand(reconciler):
            self._everyone = self.cache.view(runtime.selector, bodies=False)
            self._everyone.listeners.append(self._on_anyone)
        self._picky = {runtime.cache(read.kind): read for read in reconciler.reads if read.changes}
        for index in reconciler.indexes:
            runtime.cache(index.kind).interests.indexes.append(index)

    async def start(self) -> None:
        await self.listed()
        self.started = True
        self._schedule()

    async def listed(self) -> None:
        """Wait until parents and children have been listed, or are known not to list."""
        for view in (self.view, self._everyone, *self.children.values()):
            for store in view.stores.values():
                await store.answered.wait()

    async def run_once(self, entry: Entry) -> tuple[Outcome, float | None]:
        """One pass in a passive runtime: its outcome, and when the next would be due."""
        return await asyncio.create_task(self._reconcile(entry))

    def stop(self) -> None:
        self.started = False
        self.queue.close()

    @property
    def idle(self) -> bool:
        return self.started and not self.running and not self.queue

    def wake(self, namespace: str, name: str) -> None:
        self.runtime.loop.call_soon_threadsafe(self._wake, (namespace, name))

    def _wake(self, key: Key) -> None:
        if (share := self.runtime.share) and marks.slot(key) not in share.shards.held:
            share.relay(self, key)
        else:
            self.queue.add(key)

    def cares(self, cache: KindCache, news: News) -> bool:
        """False for an edit that a `kw.Watch` with `changes=` says is of no interest."""
        read, old, new = self._picky.get(cache), news.old, news.new
        if not (read and read.changes and old and new and old.raw and new.raw):
            return True
        try:
            before, after = (read.changes(decode(e.body, read.kind)) for e in (old, new))
        except (Exception, SystemExit):  # the pass will hear why
            return True
        return (old.uid, old.labels, old.deleting, before) != (
            new.uid,
            new.labels,
            new.deleting,
            after,
        )

    def known(self) -> Iterator[Key]:
        """All that a first list would bring a pass for."""
        yield from (entry.key for entry in self.view.entries())
        if _can_strand(self.reconciler):
            yield from (entry.key for entry in self._everyone.entries() if self._holds(entry))
            children = (entry for view in self.children.values() for entry in view.entries())
            yield from filter(None, map(self._parent_of, children))

    def unfinished(self) -> Iterator[Key]:
        yield from self.running.values()
        yield from (key for key, memory in self._memory.items() if memory.unsaved)

    def measures(self) -> Iterator[tuple[Key, Gauge, Mapping[str, float]]]:
        for key, memory in self._memory.items():
            yield from ((key, *measure) for measure in (memory.measures or {}).items())

    def concern(self, key: Key, writer: object, uid: str) -> None:
        """Something that the last pass over `key` read has changed."""
        if isinstance(writer, Work) and self._is_by(writer, key):
            writer.again |= uid != writer.uid  # unless that pass fails, and so must back off
        else:
            self.queue.add(key)

    def check_present(self, work: Work) -> None:
        """Children are not made for a parent that is known to be going away."""
        entry = self.view.get(work.key)
        if not work.finalizing and (entry is None or entry.uid != work.uid or entry.deleting):
            raise Stale

    def children_selector(self, uid: str) -> Selector:
        return Selector.of({marks.OPERATOR: self.runtime.name, marks.OWNER_UID: uid})

    def _is_by(self, writer: object, key: Key) -> bool:
        return isinstance(writer, Work) and writer.controller is self and writer.key == key

    def on_parent(self, news: News) -> None:
        entry = news.new or news.old
        assert entry
        replaced = news.new is None or news.old is None or news.old.uid != news.new.uid
        if replaced:
            self.queue.forget(entry.key)
        if replaced or not self._is_by(news.writer, entry.key):
            self.queue.add(entry.key, backlog=news.initial)

    def _on_anyone(self, news: News) -> None:
        entry = news.new
        unlabelled = entry and not self.reconciler.selector.matches(entry.labels)
        if entry and unlabelled and not self._is_by(news.writer, entry.key) and self._holds(entry):
            self.queue.add(entry.key)

    def _holds(self, entry: Entry) -> bool:
        return not set(entry.finalizers).isdisjoint(marks.finalizers(self.runtime.name))

    def _on_child(self, news: News) -> None:
        for entry in (news.old, news.new):
            if entry and (key := self._parent_of(entry)) and not self._is_by(news.writer, key):
                self.queue.add(key, backlog=news.initial)

    def _parent_of(self, child: Entry) -> Key | None:
        namespace, _, name = child.owner.removeprefix(self._mark).partition("/")
        return (namespace, name) if child.owner.startswith(self._mark) else None

    def _resume(self) -> None:
        while self._awaiting_list:
            self.queue.add(self._awaiting_list.pop(), backlog=True)

    def _schedule(self) -> None:
        # Later, not now: a store may be half way through a list, and more changes may be folded in.
        if self.started and not self._scheduled:
            self._scheduled = True
            self.runtime.loop.call_soon(self._fill, context=self.runtime.context)

    def _fill(self) -> None:
        self._scheduled = False
        while self.started and self.queue and len(self.running) < self.reconciler.concurrency:
            key = self.queue.take()
            self.running[self.runtime.loop.create_task(self._serve(key))] = key

    async def _serve(self, key: Key) -> None:
        outcome, after = Outcome("error"), None
        try:
            store = self.view.store(key[0])
            if store is not None and store.outdated:
                self._awaiting_list.add(key)
                outcome = SKIPPED
                return
            if (share := self.runtime.share) and await share.label(self, key):
                outcome = SKIPPED  # the label is a change, and so brings the pass
                return
            entry = None
            if not share or share.has(key):
                entry = self.view.get(key) or await self._left_the_filter(key)
            else:
                await self._hand_over(key)
            memory = self._memory.get(key)
            if entry and not self.runtime.selector.matches(entry.labels):
                entry = None
            if memory is not None and (entry is None or entry.uid != memory.uid):
                self._remember(key, Memory(memory.uid), memory.interests)
            if entry is None:
                self.runtime.providers.release((self, key))
                outcome = SKIPPED
            else:
                outcome, after = await self._reconcile(entry)
        except Exception as error:
            failure = outcome_of(error)
            log.error("%s %s: %s", self.name, "/".join(key), failure.trace or failure.message)
        finally:
            self.queue.done(key, failed=outcome.retried, after=after)
            del self.running[asyncio.current_task()]  # type: ignore[arg-type]
            self._schedule()

    async def _hand_over(self, key: Key) -> None:
        """A status that is still unsaved may hold an outside id, which the next copy needs."""
        memory, entry = self._memory.get(key), self.view.get(key)
        if memory and memory.unsaved and entry and entry.uid == memory.uid:
            await Pass(Work(self, entry, memory)).catch_up()

    async def _left_the_filter(self, key: Key) -> Entry | None:
        """Someone else's object that has our finalizer or children, but no longer the labels."""
        if (entry := self._everyone.get(key)) is None or not _can_strand(self.reconciler):
            return None
        mark = marks.owner(self.runtime.name, self.reconciler.api, *key)
        stores = [store for view in self.children.values() for store in view.stores.values()]
        children = (child for store in stores for child in marked_for(store, mark))
        if self._holds(entry) or any(not child.retained for child in children):
            return await self.cache.fetch(key)
        return None

    async def _reconcile(self, entry: Entry) -> tuple[Outcome, float | None]:
        memory = self._memory.get(entry.key) or Memory(entry.uid)
        work, started, outcome = Work(self, entry, memory), time.monotonic(), Outcome("error")
        current.set(work)
        exits.in_author_code.set(True)
        try:
            tracer = self.runtime.tracer
            with tracer.span(work) if tracer else contextlib.nullcontext(None) as finish:
                outcome = await Pass(work).run()
                if finish:
                    finish(outcome)
        finally:
            dropped, memory.interests = memory.interests - work.interests, work.interests
            self._remember(entry.key, memory, dropped)
            suspect = bool(outcome.trace) or outcome.reason == "Timeout"
            self.runtime.providers.release((self, entry.key), suspect)
            self.durations.observe(time.monotonic() - started)
        if work.again and not outcome.retried:
            self.queue.add(entry.key)
        every = self.reconciler.every if outcome is not SKIPPED else None
        waits = outcome.after, work.requeue, every and every * random.uniform(0.9, 1)
        after = min((wait for wait in waits if wait is not None), default=None)
        if work.retry:
            outcome = dataclasses.replace(outcome, is_incomplete=True)
        self._count(outcome, after)
        return outcome, after

    def _remember(self, key: Key, memory: Memory, dropped: set[Any]) -> None:
        for cache, topic, selector in dropped:
            cache.interests.remove(topic, selector, (self, key))
        if memory:
            self._memory[key] = memory
        else:
            self._memory.pop(key, None)

    def _count(self, outcome: Outcome, after: float | None) -> None:
        """Under controller-runtime's names."""
        failed = outcome.state in ("error", "failed")
        fine = "requeue" if outcome.retried else "success" if after is None else "requeue_after"
        self.results["error" if failed else fine] += 1
        self.results["terminal"] += outcome.state == "failed"
        self.results["timeout"] += outcome.reason == "Timeout"
