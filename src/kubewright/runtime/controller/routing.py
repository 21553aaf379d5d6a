"""Decides which parents a watch event concerns, and puts their keys in the work queue."""

import weakref
from collections.abc import Mapping, MutableMapping
from typing import Any

from kubewright.model.selector import Selector
from kubewright.runtime.base import well_known
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.cache.cache_set import CacheSet
from kubewright.runtime.cache.entry import CachedObject
from kubewright.runtime.cache.informer import CacheEvent, Writer
from kubewright.runtime.cache.kind_cache import InformerSet, KindCache
from kubewright.runtime.controller import predicates, siblings
from kubewright.runtime.controller.workqueue import WorkQueue
from kubewright.runtime.declarations.spec import ReconcilerSpec
from kubewright.runtime.declarations.usage import Watch
from kubewright.runtime.reconcile.state import ReconcileState


class EventRouter:
    """The `Scheduler` of one controller, through which caches and reconciles reach its queue."""

    def __init__(
        self, spec: ReconcilerSpec[Any], identity: str, child_selector: Selector, queue: WorkQueue
    ) -> None:
        self.is_stopping = True
        """The controller takes no work, because it has not started yet or has been stopped."""
        self._spec = spec
        self._child_selector = child_selector
        self._queue = queue
        # The owner annotation up to its namespace. The slice drops the `/` before the name.
        self._owner_prefix = well_known.owner(identity, spec.api, "", "")[:-1]
        # The keys are weak, since the caches of another cluster go when nobody uses that.
        self._read_filters: MutableMapping[KindCache, Watch] = weakref.WeakKeyDictionary()
        self._child_filters: MutableMapping[KindCache, Watch] = weakref.WeakKeyDictionary()
        self._watched_children: weakref.WeakSet[KindCache] = weakref.WeakSet()

    def watch_declared(
        self, spec: ReconcilerSpec[Any], caches: CacheSet
    ) -> Mapping[KindCache, InformerSet]:
        children = {}
        for watch in spec.child_watches:
            cache = caches.of(watch.kind)
            children[cache] = self.watch_children(cache)
            if watch.changes:
                self._child_filters[cache] = watch
        for watch in spec.reads:
            cache = caches.of(watch.kind)
            cache.watch(watch.selector, bodies=not watch.metadata_only)
            if watch.changes:
                self._read_filters[cache] = watch
        for index in spec.indexes:
            indexes = caches.of(index.kind).dependencies.indexes
            if index not in indexes:
                indexes.append(index)
        return children

    def watch_children(self, cache: KindCache) -> InformerSet:
        informers = cache.watch(self._child_selector)
        if cache not in self._watched_children:
            self._watched_children.add(cache)
            informers.listeners.append(lambda event: self._on_child_event(cache, event))
        return informers

    def is_requeued(self, key: ObjectKey) -> bool:
        return self._queue.is_requeued(key)

    def requeue(self, key: ObjectKey) -> None:
        self._queue.add(key)

    def passes_predicate(self, cache: KindCache, event: CacheEvent) -> bool:
        """Return False for an edit that a `kw.Watch` with `changes=` says is of no interest."""
        if self._read_filters and cache in self._read_filters:
            return predicates.is_of_interest(self._read_filters[cache], event)
        return not self._child_filters or self._passes_child_filter(cache, event)

    def _passes_child_filter(self, cache: KindCache, event: CacheEvent) -> bool:
        return predicates.is_child_of_interest(self._child_filters.get(cache), event)

    def enqueue_dependent(
        self, key: ObjectKey, writer: Writer, changed_uid: str, low_priority: bool = False
    ) -> None:
        if not (isinstance(writer, ReconcileState) and self.is_own_write(writer, key)):
            self._queue.add(key, low_priority)
        elif changed_uid != writer.uid:
            # The reconcile changed something that it had read, other than its own parent. It is
            # requeued when it ends, unless it fails, in which case the backoff does that.
            writer.requeue.at_once = True

    def on_parent_event(self, event: CacheEvent) -> None:
        parent = event.new or event.old
        assert parent
        is_other_object = event.new is None or event.old is None or event.old.uid != event.new.uid
        if is_other_object:
            self._queue.forget(parent.key)
        elif not self._needs_reconcile(parent.key, event):
            return
        self._queue.add(parent.key, low_priority=event.initial)

    def _needs_reconcile(self, key: ObjectKey, edit: CacheEvent) -> bool:
        assert edit.old and edit.new
        if siblings.affects_ready(self._spec, edit.old, edit.new):
            return True
        if self.is_own_write(edit.writer, key):
            return False
        if siblings.is_only_reworded(self._spec, edit.old, edit.new):
            return False
        return predicates.is_parent_of_interest(self._spec, edit)

    def _on_child_event(self, cache: KindCache, event: CacheEvent) -> None:
        if self._child_filters and not self._passes_child_filter(cache, event):
            return
        for child in (event.old, event.new):
            key = self.parent_of(child) if child else None
            if key and not self.is_own_write(event.writer, key):
                self._queue.add(key, low_priority=event.initial)

    def is_own_write(self, writer: Writer, key: ObjectKey) -> bool:
        if not isinstance(writer, ReconcileState):
            return False
        return writer.scope.scheduler is self and writer.key == key

    def parent_of(self, child: CachedObject) -> ObjectKey | None:
        owner = well_known.without_cluster(child.owner) if "@" in child.owner else child.owner
        if not owner.startswith(self._owner_prefix):
            return None
        namespace, _, name = owner.removeprefix(self._owner_prefix).partition("/")
        return ObjectKey(namespace, name)
