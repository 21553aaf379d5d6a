"""One watch's objects, with our own writes laid over them.

Replies to writes arrive before their watch events. Each goes in at once, and whatever is no newer
than what is held is dropped. So a pass reads its own writes, and their echoes wake nobody.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from kubewright.client.endpoint import ALL_NAMESPACES, Endpoint
from kubewright.client.errors import NotServed
from kubewright.client.watch import Follower
from kubewright.client.wire import Head, version_of
from kubewright.model.errors import Error
from kubewright.model.selector import Selector
from kubewright.runtime.entry import Entry, Key, entry_of

log = logging.getLogger("kubewright.cache")

Indexer = Callable[[Entry], Iterable[Hashable]]


class News(NamedTuple):
    old: Entry | None
    new: Entry | None
    writer: object = None
    """The pass whose write this is."""
    initial: bool = False
    """From the first list."""


class Knowledge(NamedTuple):
    """What a store knew of one key at some moment."""

    position: int
    """The resourceVersion up to which the watch had delivered every change, or 0."""
    uid: str
    version: int


class Store:
    def __init__(
        self,
        endpoint: Endpoint,
        namespace: str,
        selector: Selector,
        *,
        bodies: bool,
        manager: str,
        notify: Callable[[News], None],
        on_sync: Callable[[], None],
        on_rollback: Callable[[str], None],
    ) -> None:
        self.endpoint, self.namespace = endpoint, namespace
        self.selector, self.bodies = selector, bodies
        self.synced = False
        self.watching = False
        self.error: Error | None = None
        self.answered = asyncio.Event()
        """Set once there is either a list or a reason why not."""
        self.current = asyncio.Event()
        """Set unless it holds a list that was made by an earlier selector."""
        self.outdated = False
        """What it holds is not to be trusted until it has been listed again."""
        self._on_rollback = on_rollback
        self._manager, self._notify, self._on_sync = manager, notify, on_sync
        self._entries: dict[str, dict[str, Entry]] = {}
        self._indexers: dict[Hashable, Indexer] = {}
        self._indexed: dict[tuple[Hashable, Hashable], set[Entry]] = {}
        self._position = 0
        self._hidden: dict[str, float] = {}
        """UIDs that we removed, up to which version, until the watch says so too."""
        self._held: dict[Key, list[list[News]]] = {}
        """News of keys with writes under way, which may turn out to be those writes' echoes."""
        self._recent: set[str] | None = None
        """UIDs that we wrote while a list was being fetched."""

    def __str__(self) -> str:
        where = "" if self.namespace == ALL_NAMESPACES else f" in {self.namespace}"
        return f"{self.endpoint.api.name}{where}"

    def __len__(self) -> int:
        return sum(map(len, self._entries.values()))

    def get(self, key: Key) -> Entry | None:
        names = self._entries.get(key[0])
        return names.get(key[1]) if names else None

    def entries(self, namespace: str = ALL_NAMESPACES) -> Iterator[Entry]:
        everywhere = namespace == ALL_NAMESPACES
        for names in self._entries.values() if everywhere else [self._entries.get(namespace, {})]:
            yield from names.values()

    def find(self, name: Hashable, indexer: Indexer, value: Hashable) -> Iterable[Entry]:
        """The entries for which `indexer` gives `value`. An index is built on its first use."""
        if name not in self._indexers:
            self._indexers[name] = indexer
            for entry in self.entries():
                for key in indexer(entry):
                    self._indexed.setdefault((name, key), set()).add(entry)
        return self._indexed.get((name, value), ())

    async def run(self) -> None:
        selectors = {"labelSelector": str(self.selector)} if self.selector else {}
        follower = Follower(self.endpoint, self.namespace, selectors, self.bodies)
        kind = self.endpoint.api.kind
        listed: dict[Key, Entry] = {}
        async with contextlib.aclosing(follower.changes()) as changes:
            async for step, head, raw, error in changes:
                if step == "BOOKMARK":
                    self._position = version_of(head.resource_version)
                elif step == "LISTING":
                    listed, self._recent = {}, set()
                elif step == "LISTED":
                    self._replace(listed, version_of(head.resource_version))
                    listed = {}
                elif step in ("WATCHING", "BROKEN"):
                    self._report(error)
                elif step in ("ADDED", "MODIFIED") and self._has(head):
                    self._position = version_of(head.resource_version)  # the echo of our own write
                else:
                    entry = entry_of(head, raw if self.bodies else None, self._manager, kind)
                    if step == "ITEM":
                        held = self.get(entry.key)
                        listed[entry.key] = held if held and _same(held, entry) else entry
                    else:
                        self._event(entry, deleted=step == "DELETED")

    def invalidate(self) -> None:
        """Stop answering reads until the next list. The caller starts the watch anew."""
        self.outdated = self.outdated or self.synced
        self.synced = self.watching = False
        self.answered.clear()
        self._position = 0
        self._recent = None

    def knowledge_of(self, key: Key) -> Knowledge:
        held = self.get(key)
        position = self._position if self.synced and self.current.is_set() else 0
        return Knowledge(position, held.uid if held else "", held.version if held else 0)

    def is_contradicted(self, before: Knowledge, reply: Entry) -> bool:
        """Tell whether a reply could not have followed what was known when it was asked for."""
        if not (before.position and reply.version) or reply.uid in self._hidden:
            return False
        if reply.version < before.version:
            return True
        is_delivered = reply.version <= before.position and self.selector.matches(reply.labels)
        return is_delivered and reply.version != before.version

    def begin_write(self, key: Key) -> list[News]:
        held: list[News] = []
        self._held.setdefault(key, []).append(held)
        return held

    def end_write(self, key: Key, held: list[News], version: int, writer: object) -> None:
        self._held[key] = [other for other in self._held[key] if other is not held]
        if not self._held[key]:
            del self._held[key]
        for news in held:
            ours = news.new is not None and news.new.version == version
            self._notify(news._replace(writer=writer) if ours else news)

    def observe(self, entry: Entry, writer: object = None) -> None:
        """Take in an object that came in a reply, ahead of the watch."""
        old = self.get(entry.key)
        if not self.synced and self._recent is None:
            return
        if 0 < entry.version <= self._position or not self._is_new(entry, old):
            return
        if self._recent is not None:
            self._recent.add(entry.uid)
        if self.selector.matches(entry.labels):
            self._change(old, entry, writer)
        elif old:
            self._hidden[old.uid] = entry.version
            self._change(old, None, writer)

    def observe_gone(self, key: Key, uid: str, writer: object = None, unseen: bool = False) -> None:
        """Take in that an object is no more. `unseen`: the watch has yet to report it at all."""
        old = self.get(key)
        if (old and old.uid == uid) or unseen or self._recent is not None:
            self._hidden[uid] = math.inf
            if self._recent is not None:
                self._recent.add(uid)
        if old and old.uid == uid:
            self._change(old, None, writer)

    def is_before(self, entry: Entry) -> bool:
        """Whether the watch has still to deliver this version of an object."""
        return self._position < entry.version and self.selector.matches(entry.labels)

    def _has(self, head: Head) -> bool:
        held = self.get((head.namespace, head.name))
        return held is not None and not held.is_behind(version_of(head.resource_version))

    def _is_new(self, entry: Entry, old: Entry | None) -> bool:
        if entry.uid in self._hidden and entry.version <= self._hidden[entry.uid]:
            return False
        return old is None or old.is_behind(entry.version)

    def _event(self, entry: Entry, deleted: bool) -> None:
        self._position, old = entry.version, self.get(entry.key)
        if deleted:
            self._hidden.pop(entry.uid, None)
            if old and not (entry.version and entry.version < old.version):
                self._change(old, None)
        elif self._is_new(entry, old):
            self._change(old, entry)

    def _replace(self, listed: dict[Key, Entry], version: int) -> None:
        """Swap in a whole list in one step, and announce what vanished or changed meanwhile."""
        recent, initial = self._recent or set(), not (self.synced and self.current.is_set())
        has_gone_back = self.synced and self._is_older(listed, version, recent)
        self._hidden = {uid: until for uid, until in self._hidden.items() if uid in recent}
        for key, entry in list(listed.items()) if self._hidden else ():
            if entry.version <= self._hidden.get(entry.uid, -1):
                del listed[key]
        for old in list(self.entries()):
            if old.uid in recent and old.version > version:
                listed[old.key] = old
            elif old.key not in listed:
                self._change(old, None)
        for key, entry in listed.items():
            if (held := self.get(key)) is None or not _same(held, entry):
                self._change(held, entry, initial=initial)
        self._position, self._recent, self.synced = version, None, True
        self.outdated = False
        self.answered.set()
        self.current.set()
        if initial:
            self._on_sync()
        if has_gone_back:  # Not at once, since that cancels the task which is running this.
            why = f"a list of {self} is older than what had been watched"
            asyncio.get_running_loop().call_soon(self._on_rollback, why)

    def _is_older(self, listed: dict[Key, Entry], version: int, recent: set[str]) -> bool:
        """Tell whether a new list predates what is held, as after etcd was restored."""
        for key, entry in listed.items():
            held = self.get(key)
            if held and held.uid not in recent and 0 < entry.version < held.version:
                return True
        return 0 < version < self._position

    def _report(self, error: Error | None) -> None:
        if error and str(error) != str(self.error):
            log.warning("Cannot watch %s, and will keep trying: %s", self, error)
        elif self.error and not error:
            log.info("Watching %s", self)
        self.error, self.watching, self._recent = error, error is None, None
        if isinstance(error, NotServed) and (self.synced or self.outdated):  # its CRD was removed
            self._replace({}, 0)
            self.synced = False
        if not self.synced:
            self.current.set()
        self.answered.set()

    def _change(
        self, old: Entry | None, new: Entry | None, writer: object = None, initial: bool = False
    ) -> None:
        key = (new or old).key  # type: ignore[union-attr]
        if old and new and old.intact and _untouched(old, new):
            new.mark_intact(old.values_digest)
        if new:
            self._entries.setdefault(key[0], {})[key[1]] = new
        else:
            del self._entries[key[0]][key[1]]
            if not self._entries[key[0]]:
                del self._entries[key[0]]
        for name, indexer in self._indexers.items():
            for value in indexer(old) if old else ():
                self._indexed[name, value].discard(old)
                if not self._indexed[name, value]:
                    del self._indexed[name, value]
            for value in indexer(new) if new else ():
                self._indexed.setdefault((name, value), set()).add(new)  # type: ignore[arg-type]
        news = News(old, new, writer, initial)
        if writer is None and key in self._held:
            self._held[key][0].append(news)
        else:
            self._notify(news)


def _same(a: Entry, b: Entry) -> bool:
    """After etcd is restored, a resourceVersion can come again, for other content."""
    if not (a.uid == b.uid and a.version == b.version != 0):
        return False
    return a.raw is None or b.raw is None or _content(a.raw) == _content(b.raw)


def _content(raw: bytes) -> bytes:
    """Return an object's bytes without its kind, which the items of some lists lack."""
    return raw[raw.find(b'"metadata":') :].rstrip()


def _untouched(a: Entry, b: Entry) -> bool:
    """A foreign edit of a field of ours takes it from us, which changes the digest."""
    return (a.uid, a.generation, a.applied, a.fields_digest) == (
        b.uid,
        b.generation,
        b.applied,
        b.fields_digest,
    )
