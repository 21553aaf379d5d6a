"""The cache of one kind: its informers, which also learn from the replies to reads and writes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from kubewright.client.errors import NotFound
from kubewright.client.rest.endpoint import ALL_NAMESPACES, Endpoint
from kubewright.client.wire import Object, metadata_of, parse
from kubewright.model.errors import DefinitionError
from kubewright.model.resource import describe
from kubewright.model.selector import EVERYTHING, Selector
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.cache.dependencies import (
    ByName,
    DependencyKey,
    DependencyTracker,
    UntilSynced,
)
from kubewright.runtime.cache.entry import CachedObject, cached_object, is_gone
from kubewright.runtime.cache.informer import CacheEvent, Informer, Knowledge, Writer

MAX_URGENT_DEPENDENTS = 100
"""A change that concerns more parents queues them at low priority, so that others can overtake."""

Spawn = Callable[[str, Callable[[], Awaitable[None]]], asyncio.Task[None]]
"""Starts a named task, which is started again if it fails."""


class Subscriber(Protocol):
    """A controller, as a cache sees it."""

    def __hash__(self) -> int: ...

    def passes_predicate(self, cache: "KindCache", event: CacheEvent) -> bool:
        """Tell whether this change is of interest at all."""

    def enqueue_dependent(
        self, key: ObjectKey, writer: Writer, changed_uid: str, low_priority: bool = False
    ) -> None:
        """Reconcile this parent again, since an object that it read has changed."""


class Dependent(NamedTuple):
    """A parent whose latest reconcile read some object, and its controller."""

    subscriber: Subscriber
    key: ObjectKey


class ObjectRef(NamedTuple):
    """One object of any kind."""

    cache: "KindCache"
    key: ObjectKey


class InformerSet:
    """The informers for one selector: one for each watched namespace, or one for all."""

    def __init__(self, selector: Selector, bodies: bool) -> None:
        self.selector = selector
        self.bodies = bodies
        self.is_narrowed = False
        """It holds only one shard's part of what the selector matches, so it answers no list."""
        self.by_namespace: dict[str, Informer] = {}
        self.listeners: list[Callable[[CacheEvent], None]] = []

    def __iter__(self) -> Iterator[Informer]:
        return iter(self.by_namespace.values())

    def for_namespace(self, namespace: str) -> Informer | None:
        for_all = self.by_namespace.get(ALL_NAMESPACES)
        return self.by_namespace.get(namespace) if for_all is None else for_all

    def get(self, key: ObjectKey) -> CachedObject | None:
        informer = self.for_namespace(key.namespace)
        return None if informer is None else informer.get(key)

    def entries(self) -> Iterator[CachedObject]:
        for informer in self:
            yield from informer.entries()


class KindCache:
    """The informers of one kind. Requests for single objects go through it, to keep them fresh.

    `manager` is the operator's field manager. `on_rollback` is called with a reason when the API
    server has gone back to an earlier state, as after etcd was restored. An object's body is its
    whole JSON, as against its metadata alone.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        namespaces: Sequence[str],
        manager: str,
        spawn: Spawn,
        on_rollback: Callable[[str], None],
        on_watch_error: Callable[[], None],
    ) -> None:
        self.endpoint = endpoint
        self.api = endpoint.api
        self.namespaces = namespaces if namespaces and self.api.namespaced else [ALL_NAMESPACES]
        self.informer_sets: list[InformerSet] = []
        self.is_declared = True
        """A declaration names this kind. The operator is ready without any other kind's watch."""
        self.dependencies: DependencyTracker[Dependent] = DependencyTracker(self._release_body)
        self.sync_listeners: list[Callable[[], None]] = []
        """Each is called when one of the informers has been listed afresh."""
        self.full_list_lock = asyncio.Lock()
        """Held while a reconcile lists the whole kind because its watch lags."""
        self.full_list_started = 0.0
        """The monotonic time at which the last such list began."""
        self._manager = manager
        self._spawn = spawn
        self._on_rollback = on_rollback
        self._on_watch_error = on_watch_error
        self._watches: dict[Informer, asyncio.Task[None]] = {}

    def watch(self, selector: Selector = EVERYTHING, bodies: bool = True) -> InformerSet:
        """Return informers that hold at least what `selector` matches. Start them if none do."""
        for informers in self.informer_sets:
            if informers.selector.covers(selector) and (informers.bodies or not bodies):
                return informers
        informers = InformerSet(selector, bodies)
        self.informer_sets.append(informers)
        for namespace in self.namespaces:
            informers.by_namespace[namespace] = Informer(
                self.endpoint,
                namespace,
                selector,
                bodies=bodies,
                manager=self._manager,
                notify=lambda event: self._announce(informers, event),
                on_sync=self._announce_sync,
                on_rollback=self._on_rollback,
                on_error=self._on_watch_error,
            )
            self._start_watch(informers.by_namespace[namespace])
        return informers

    def narrow(self, informers: InformerSet, part: Selector) -> None:
        """Have informers hold only this part of what they select. They list again."""
        informers.is_narrowed = True
        for informer in informers:
            if informer.selector != informers.selector & part:
                informer.selector = informers.selector & part
                informer.current.clear()
                self._start_watch(informer)

    def relist(self) -> None:
        """Distrust all that is held, and fill every informer from a new list."""
        for informer in self._watches:
            informer.invalidate()
            self._start_watch(informer)

    def check_scope(self, namespace: str) -> None:
        """Raise if the operator does not watch this namespace."""
        if ALL_NAMESPACES in self.namespaces or namespace in self.namespaces:
            return
        asked = "all namespaces" if namespace == ALL_NAMESPACES else f"namespace {namespace}"
        raise DefinitionError(
            f"a reconcile asked for {self.api.name} in {asked}, but the operator watches only "
            f"{', '.join(self.namespaces)}; widen --namespace"
        )

    def informers(self, namespace: str) -> Iterator[Informer]:
        """Yield each informer that covers a namespace."""
        for informers in self.informer_sets:
            informer = informers.for_namespace(namespace)
            if informer is not None:
                yield informer

    async def wait_for_sync(self, informer: Informer) -> bool:
        """Wait until an informer has listed its kind or has failed to, and tell whether it has."""
        while not informer.synced and not informer.answered.is_set():
            await informer.answered.wait()
        return informer.synced

    async def fetch(self, key: ObjectKey) -> CachedObject | None:
        """Read an object from the server, and let the informers learn from the answer."""
        before = self._knowledge_of(key)
        raw = await self.endpoint.get(*key)
        if raw is not None:
            entry = self.upsert_from_response(raw)
            self._check_history(before, entry)
            return entry
        known_uids = {known.uid for known in before.values() if known.uid}
        for informer in self.informers(key.namespace):
            for uid in known_uids:
                informer.observe_gone(key, uid)
        return None

    def upsert_from_response(self, raw: bytes, writer: Writer = None) -> CachedObject:
        """Give the informers an object from a reply, and return it."""
        metadata = metadata_of(raw)
        entry = cached_object(metadata, raw, self._manager, self.api.kind)
        for informer in self.informers(entry.key.namespace):
            if writer and is_gone(metadata):
                informer.observe_gone(entry.key, entry.uid, writer)
            elif informer.bodies:
                informer.observe(entry, writer)
            else:
                self._observe_metadata(informer, entry, writer)
        return entry

    async def write(
        self, method: str, key: ObjectKey, writer: Writer, subresource: str = "", **request: Any
    ) -> CachedObject:
        """Create or change an object, and give the informers the reply."""
        before = self._knowledge_of(key)
        deferred = {informer: informer.begin_write(key) for informer in before}
        written_version = -1  # No event has this version, so none is ours if the write fails.
        try:
            name = None if method == "POST" else key.name
            raw = await self.endpoint.call(method, key.namespace, name, subresource, **request)
            entry = self.upsert_from_response(raw, writer)
            written_version = entry.version
            self._check_history(before, entry)
            return entry
        finally:
            for informer, events in deferred.items():
                informer.end_write(key, events, written_version, writer)

    async def delete(self, entry: CachedObject, writer: Writer, options: dict[str, Any]) -> None:
        """Delete an object, and tell the informers that it is gone or terminating."""
        try:
            raw = await self.endpoint.call("DELETE", *entry.key, body=options)
            reply = parse(raw, Object)
            if reply.kind != "Status" and reply.metadata.deletion_timestamp:
                self.upsert_from_response(raw, writer)
                return
        except NotFound:
            pass
        for informer in self.informers(entry.key.namespace):
            informer.observe_gone(
                entry.key, entry.uid, writer, unseen=informer.has_yet_to_deliver(entry)
            )

    def _start_watch(self, informer: Informer) -> None:
        if informer in self._watches:
            self._watches[informer].cancel()
        self._watches[informer] = self._spawn(f"watch of {informer}", informer.run)

    def _observe_metadata(self, informer: Informer, entry: CachedObject, writer: Writer) -> None:
        """Store an object's metadata, and its body too while some reconcile depends on it."""
        without_body = msgspec.structs.replace(entry, raw=None, fields=b"", foreign_fields=())
        informer.observe(without_body, writer)
        held = informer.get(entry.key)
        if held and held.version == entry.version and ByName(entry.key) in self.dependencies:
            held.raw = entry.raw

    def _release_body(self, dependency: DependencyKey) -> None:
        """Keep only the metadata of an object that no reconcile depends on any more."""
        if not isinstance(dependency, ByName):
            return
        for informer in self.informers(dependency.key.namespace):
            entry = informer.get(dependency.key)
            if entry and not informer.bodies:
                entry.raw = None

    def _knowledge_of(self, key: ObjectKey) -> dict[Informer, Knowledge]:
        return {informer: informer.knowledge_of(key) for informer in self.informers(key.namespace)}

    def _check_history(self, before: dict[Informer, Knowledge], reply: CachedObject) -> None:
        """Report a rollback if a reply is older than what an informer knew before the request."""
        for informer, known in before.items():
            if informer.synced and informer.is_contradicted(known, reply):
                name = describe(self.api.kind, *reply.key)
                self._on_rollback(f"the server's {name} is older than what had been watched")

    def _announce(self, informers: InformerSet, event: CacheEvent) -> None:
        for listener in informers.listeners:
            listener(event)
        if not self.dependencies:
            return
        versions = [entry for entry in (event.old, event.new) if entry]
        dependents = {item for entry in versions for item in self.dependencies.dependents_of(entry)}
        low_priority = len(dependents) > MAX_URGENT_DEPENDENTS
        for subscriber, key in dependents:
            if subscriber.passes_predicate(self, event):
                subscriber.enqueue_dependent(key, event.writer, versions[0].uid, low_priority)

    def _announce_sync(self) -> None:
        for listener in self.sync_listeners:
            listener()
        for subscriber, key in self.dependencies.dependents_of_key(UntilSynced()):
            subscriber.enqueue_dependent(key, None, "")
