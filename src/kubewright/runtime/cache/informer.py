"""An informer: the objects of one watch, with the operator's own writes laid over them.

The reply to a write arrives before its watch event. It goes into the informer at once, and an event
that is no newer than the cached one is dropped. So a reconcile reads its own writes, and their
watch events wake nobody.

A version here is a resourceVersion as a number. It is 0 if it is unknown or not a number.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import NamedTuple

from kubewright.client.errors import NotServed
from kubewright.client.rest.endpoint import ALL_NAMESPACES, Endpoint
from kubewright.client.rest.watch import Reflector
from kubewright.client.wire import PartialObjectMeta, version_of
from kubewright.model.errors import Error
from kubewright.model.selector import Selector
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.cache.entry import CachedObject, cached_object

log = logging.getLogger("kubewright.cache")

Indexer = Callable[[CachedObject], Iterable[Hashable]]
Writer = Hashable
"""Identifies who made a write, such as one reconcile, so that it is not woken by that write."""


class CacheEvent(NamedTuple):
    """A change to one object. `old` is None for a new object, and `new` for one that has gone."""

    old: CachedObject | None
    new: CachedObject | None
    writer: Writer = None
    """Who made the change, if the operator did."""
    initial: bool = False
    """It comes from the first list, or from one that replaces an outdated cache."""


class Knowledge(NamedTuple):
    """What an informer knew of one key at some moment."""

    watched_version: int
    """The resourceVersion up to which the watch had delivered every change, or 0."""
    uid: str
    version: int


class Informer:
    """Lists and watches one kind in one namespace, or in all, and holds what matches a selector.

    `manager` is the operator's field manager. `notify` is given each change. `on_sync` is called
    after the first list, and after one that replaces an outdated cache. `on_rollback` is called
    with a reason when the API server has gone back to an earlier state, as after etcd was restored.
    `on_error` is called when the watch begins to fail, fails in another way, or recovers.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        namespace: str,
        selector: Selector,
        *,
        bodies: bool,
        manager: str,
        notify: Callable[[CacheEvent], None],
        on_sync: Callable[[], None],
        on_rollback: Callable[[str], None],
        on_error: Callable[[], None],
    ) -> None:
        self.endpoint = endpoint
        self.namespace = namespace
        self.selector = selector
        self.bodies = bodies
        """It holds whole objects, and not only their metadata."""
        self.synced = False
        self.watching = False
        self.outdated = False
        """What it holds is not to be trusted until it has been listed again."""
        self.error: Error | None = None
        self.answered = asyncio.Event()
        """Set once there is either a list or a reason why there is none."""
        self.current = asyncio.Event()
        """Set unless it holds a list that was made with an earlier selector."""
        self._manager = manager
        self._notify = notify
        self._on_sync = on_sync
        self._on_rollback = on_rollback
        self._on_error = on_error
        self._entries: dict[str, dict[str, CachedObject]] = {}
        self._indexers: dict[Hashable, Indexer] = {}
        self._indexed: dict[tuple[Hashable, Hashable], set[CachedObject]] = {}
        self._watched_version = 0
        self._tombstones: dict[str, float] = {}
        """The UIDs that we removed, each with the version up to which its events are old."""
        self._deferred_events: dict[ObjectKey, list[list[CacheEvent]]] = {}
        """The events of keys with writes in flight. They wait, as the writes may be the cause.
        """
        self._written_while_listing: set[str] | None = None
        """The UIDs that we have written since a list began. None while no list is under way."""

    def __str__(self) -> str:
        where = "" if self.namespace == ALL_NAMESPACES else f" in {self.namespace}"
        return f"{self.endpoint.api.name}{where}"

    def __len__(self) -> int:
        return sum(map(len, self._entries.values()))

    def get(self, key: ObjectKey) -> CachedObject | None:
        by_name = self._entries.get(key.namespace)
        return by_name.get(key.name) if by_name else None

    def entries(self, namespace: str = ALL_NAMESPACES) -> Iterator[CachedObject]:
        if namespace != ALL_NAMESPACES:
            yield from self._entries.get(namespace, {}).values()
            return
        for by_name in self._entries.values():
            yield from by_name.values()

    def find(self, name: Hashable, indexer: Indexer, value: Hashable) -> Collection[CachedObject]:
        """Return the objects for which `indexer` gives `value`. An index is built on first use."""
        if name not in self._indexers:
            self._indexers[name] = indexer
            for entry in self.entries():
                for key in indexer(entry):
                    self._indexed.setdefault((name, key), set()).add(entry)
        return self._indexed.get((name, value), ())

    async def run(self) -> None:
        """List and watch until cancelled."""
        reflector = Reflector(self.endpoint, self.namespace, self.selector.query(), self.bodies)
        listed: dict[ObjectKey, CachedObject] = {}
        async with contextlib.aclosing(reflector.changes()) as changes:
            async for step, metadata, raw, error in changes:
                if step == "LISTING":
                    listed = {}
                    self._written_while_listing = set()
                elif step == "ITEM":
                    entry = self._entry_for(metadata, raw)
                    held = self.get(entry.key)
                    listed[entry.key] = held if held and _is_same(held, entry) else entry
                elif step == "LISTED":
                    self._replace(listed, version_of(metadata.resource_version))
                    listed = {}
                elif step in ("WATCHING", "BROKEN"):
                    self._set_watch_error(error)
                elif step == "BOOKMARK" or (step != "DELETED" and self._holds(metadata)):
                    self._watched_version = version_of(metadata.resource_version)
                else:
                    self._handle_event(self._entry_for(metadata, raw), deleted=step == "DELETED")

    def invalidate(self) -> None:
        """Stop answering reads until the next list. The caller starts the watch again."""
        self.outdated = self.outdated or self.synced
        self.synced = False
        self.watching = False
        self.answered.clear()
        self._watched_version = 0
        self._written_while_listing = None

    def knowledge_of(self, key: ObjectKey) -> Knowledge:
        held = self.get(key)
        watched_version = self._watched_version if self.synced and self.current.is_set() else 0
        if held is None:
            return Knowledge(watched_version, "", 0)
        return Knowledge(watched_version, held.uid, held.version)

    def is_contradicted(self, before: Knowledge, reply: CachedObject) -> bool:
        """Tell whether a reply could not have followed what was known when it was asked for."""
        if not (before.watched_version and reply.version) or reply.uid in self._tombstones:
            return False
        if reply.version < before.version:
            return True
        is_past = reply.version <= before.watched_version
        return is_past and reply.version != before.version and self._selects(reply)

    def begin_write(self, key: ObjectKey) -> list[CacheEvent]:
        """Defer the events of a key until `end_write`, which takes the list that this returns."""
        deferred: list[CacheEvent] = []
        self._deferred_events.setdefault(key, []).append(deferred)
        return deferred

    def end_write(
        self, key: ObjectKey, deferred: list[CacheEvent], version: int, writer: Writer
    ) -> None:
        """Announce the deferred events. The one with the written version is the writer's own."""
        others = [events for events in self._deferred_events[key] if events is not deferred]
        if others:
            self._deferred_events[key] = others
        else:
            del self._deferred_events[key]
        for event in deferred:
            is_own = event.new is not None and event.new.version == version
            self._notify(event._replace(writer=writer) if is_own else event)

    def observe(self, entry: CachedObject, writer: Writer = None) -> None:
        """Store an object that came in a reply, ahead of the watch."""
        old = self.get(entry.key)
        if not self.synced and self._written_while_listing is None:
            return
        if 0 < entry.version <= self._watched_version or not self._is_new(entry, old):
            return
        if self._written_while_listing is not None:
            self._written_while_listing.add(entry.uid)
        if self._selects(entry):
            self._change(old, entry, writer)
        elif old:
            self._tombstones[old.uid] = entry.version
            self._change(old, None, writer)

    def observe_gone(
        self, key: ObjectKey, uid: str, writer: Writer = None, unseen: bool = False
    ) -> None:
        """Note that an object no longer exists. With `unseen`, its ADDED event is still to come."""
        old = self.get(key)
        is_held = old is not None and old.uid == uid
        if self._written_while_listing is not None:
            self._written_while_listing.add(uid)
        if is_held or unseen or self._written_while_listing is not None:
            self._tombstones[uid] = math.inf
        if is_held:
            self._change(old, None, writer)

    def has_yet_to_deliver(self, entry: CachedObject) -> bool:
        """Tell whether the watch has still to deliver this version of an object."""
        return self._watched_version < entry.version and self._selects(entry)

    def _selects(self, entry: CachedObject) -> bool:
        return entry.matches(self.selector, self.endpoint.api.kind)

    def _entry_for(self, metadata: PartialObjectMeta, raw: bytes) -> CachedObject:
        body = raw if self.bodies else None
        return cached_object(metadata, body, self._manager, self.endpoint.api.kind)

    def _holds(self, metadata: PartialObjectMeta) -> bool:
        """Tell whether a watch event is old news, as that of our own write is."""
        held = self.get(ObjectKey(metadata.namespace, metadata.name))
        return held is not None and not held.is_behind(version_of(metadata.resource_version))

    def _is_new(self, entry: CachedObject, old: CachedObject | None) -> bool:
        """Tell whether `entry` is later than `old`, and than our own removal of that object."""
        if entry.version <= self._tombstones.get(entry.uid, -1):
            return False
        return old is None or old.is_behind(entry.version)

    def _handle_event(self, entry: CachedObject, deleted: bool) -> None:
        self._watched_version = entry.version
        old = self.get(entry.key)
        if deleted:
            self._tombstones.pop(entry.uid, None)
            if old and not 0 < entry.version < old.version:
                self._change(old, None)
        elif self._is_new(entry, old):
            self._change(old, entry)

    def _replace(self, listed: dict[ObjectKey, CachedObject], version: int) -> None:
        """Swap in a whole list in one step, and announce what vanished or changed meanwhile."""
        written = self._written_while_listing or set()
        is_initial = not (self.synced and self.current.is_set())
        has_gone_back = self.synced and self._is_older(listed, version, written)
        self._tombstones = {uid: end for uid, end in self._tombstones.items() if uid in written}
        if self._tombstones:
            listed = {key: entry for key, entry in listed.items() if self._is_new(entry, None)}
        for old in list(self.entries()):
            if old.uid in written and old.version > version:
                listed[old.key] = old
            elif old.key not in listed:
                self._change(old, None)
        for key, entry in listed.items():
            held = self.get(key)
            if held is None or not _is_same(held, entry):
                self._change(held, entry, initial=is_initial)
        self._watched_version = version
        self._written_while_listing = None
        self.synced = True
        self.outdated = False
        self.answered.set()
        self.current.set()
        if is_initial:
            self._on_sync()
        if has_gone_back:  # Not at once, since that cancels the task which is running this.
            why = f"a list of {self} is older than what had been watched"
            asyncio.get_running_loop().call_soon(self._on_rollback, why)

    def _is_older(
        self, listed: dict[ObjectKey, CachedObject], version: int, written: set[str]
    ) -> bool:
        """Tell whether a new list predates what is held, as after etcd was restored."""
        for key, entry in listed.items():
            held = self.get(key)
            if held and held.uid not in written and 0 < entry.version < held.version:
                return True
        return 0 < version < self._watched_version

    def _set_watch_error(self, error: Error | None) -> None:
        if error and str(error) != str(self.error):
            log.warning("Cannot watch %s, and will keep trying: %s", self, error)
        elif self.error and not error:
            log.info("Watching %s", self)
        if type(error) is not type(self.error):
            self._on_error()
        self.error = error
        self.watching = error is None
        self._written_while_listing = None
        if isinstance(error, NotServed) and (self.synced or self.outdated):  # Its CRD was removed.
            self._replace({}, 0)
            self.synced = False
        if not self.synced:
            self.current.set()
        self.answered.set()

    def _change(
        self,
        old: CachedObject | None,
        new: CachedObject | None,
        writer: Writer = None,
        initial: bool = False,
    ) -> None:
        """Replace, add or remove one object, and announce that."""
        if old and new and old.intact and _has_same_ownership(old, new):
            new.mark_intact(old.values_digest)
        if new:
            key = new.key
            self._entries.setdefault(key.namespace, {})[key.name] = new
        else:
            assert old
            key = old.key
            del self._entries[key.namespace][key.name]
            if not self._entries[key.namespace]:
                del self._entries[key.namespace]
        self._update_indexes(old, new)
        event = CacheEvent(old, new, writer, initial)
        if writer is None and key in self._deferred_events:
            self._deferred_events[key][0].append(event)
        else:
            self._notify(event)

    def _update_indexes(self, old: CachedObject | None, new: CachedObject | None) -> None:
        for name, indexer in self._indexers.items():
            if old:
                for value in indexer(old):
                    self._indexed[name, value].discard(old)
                    if not self._indexed[name, value]:
                        del self._indexed[name, value]
            if new:
                for value in indexer(new):
                    self._indexed.setdefault((name, value), set()).add(new)


def _is_same(one: CachedObject, other: CachedObject) -> bool:
    """Tell whether two entries are equal. After an etcd restore, a version can come twice."""
    if not (one.uid == other.uid and one.version == other.version != 0):
        return False
    return one.raw is None or other.raw is None or _content(one.raw) == _content(other.raw)


def _content(raw: bytes) -> bytes:
    """Return an object's bytes without its kind, which the items of some lists lack."""
    return raw[raw.find(b'"metadata":') :].rstrip()


def _has_same_ownership(old: CachedObject, new: CachedObject) -> bool:
    """Tell whether a child cannot have drifted. Another's edit would change the managedFields."""
    return (
        old.uid == new.uid
        and old.generation == new.generation
        and old.applied == new.applied
        and old.fields_digest == new.fields_digest
    )
