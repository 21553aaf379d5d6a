"""All that is known of one kind: its watches, and the writes and reads that run ahead of them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

import msgspec

from kubewright.client.endpoint import ALL_NAMESPACES, Endpoint
from kubewright.client.errors import NotFound
from kubewright.client.wire import Object, head_of, parse
from kubewright.model.errors import DefinitionError
from kubewright.model.resource import describe
from kubewright.model.selector import EVERYTHING, Selector
from kubewright.runtime.entry import Entry, Key, entry_of, is_gone
from kubewright.runtime.interests import SYNCED, Interests, Topic
from kubewright.runtime.store import Knowledge, News, Store

Parent = tuple[Any, Key]
"""A controller, and the key of one of its objects."""


class View:
    """The objects of a kind that match a selector, in all the namespaces that are watched."""

    def __init__(self, selector: Selector, bodies: bool) -> None:
        self.selector, self.bodies = selector, bodies
        self.is_narrowed = False
        """It holds only a share of that, and so can answer no list."""
        self.stores: dict[str, Store] = {}
        self.listeners: list[Callable[[News], None]] = []

    def store(self, namespace: str) -> Store | None:
        found = self.stores.get(ALL_NAMESPACES)
        return self.stores.get(namespace) if found is None else found

    def get(self, key: Key) -> Entry | None:
        store = self.store(key[0])
        return None if store is None else store.get(key)

    def entries(self) -> Iterator[Entry]:
        for store in self.stores.values():
            yield from store.entries()


class KindCache:
    def __init__(
        self,
        endpoint: Endpoint,
        namespaces: Sequence[str],
        manager: str,
        spawn: Callable[[str, Callable[[], Awaitable[None]]], asyncio.Task[None]],
        on_rollback: Callable[[str], None],
    ) -> None:
        self.endpoint, self.api = endpoint, endpoint.api
        self.namespaces = namespaces if namespaces and self.api.namespaced else [ALL_NAMESPACES]
        self.views: list[View] = []
        self.sync_listeners: list[Callable[[], None]] = []
        """Each is called when one of the stores has been listed afresh."""
        self.interests: Interests[Parent] = Interests(self._release_body)
        self._manager, self._spawn = manager, spawn
        self._on_rollback = on_rollback
        self._watches: dict[Store, asyncio.Task[None]] = {}

    def view(self, selector: Selector = EVERYTHING, bodies: bool = True) -> View:
        """A view that holds at least this; a watch is started only if none does yet."""
        for view in self.views:
            if view.selector.covers(selector) and view.bodies >= bodies:
                return view
        view = View(selector, bodies)
        self.views.append(view)
        for namespace in self.namespaces:
            store = view.stores[namespace] = Store(
                self.endpoint,
                namespace,
                selector,
                bodies=bodies,
                manager=self._manager,
                notify=lambda news: self._announce(view, news),
                on_sync=self._announce_sync,
                on_rollback=self._on_rollback,
            )
            self._watches[store] = self._spawn(f"watch of {store}", store.run)
        return view

    def narrow(self, view: View, part: Selector) -> None:
        """From now on it holds only this part of what it selects. It is listed again."""
        view.is_narrowed = True
        for store in view.stores.values():
            if store.selector != view.selector & part:
                self._watches[store].cancel()
                store.selector = view.selector & part
                store.current.clear()
                self._watches[store] = self._spawn(f"watch of {store}", store.run)

    def list_again(self) -> None:
        """Distrust all that is held, and fill every store from a new list."""
        for store, watch in self._watches.items():
            watch.cancel()
            store.invalidate()
            self._watches[store] = self._spawn(f"watch of {store}", store.run)

    def check_scope(self, namespace: str) -> None:
        if ALL_NAMESPACES not in self.namespaces and namespace not in self.namespaces:
            asked = "all namespaces" if namespace == ALL_NAMESPACES else f"namespace {namespace}"
            raise DefinitionError(
                f"a pass asked for {self.api.name} in {asked}, but the operator watches only "
                f"{', '.join(self.namespaces)}; widen --namespace"
            )

    def stores(self, namespace: str) -> Iterator[Store]:
        for view in self.views:
            if (store := view.store(namespace)) is not None:
                yield store

    async def fetch(self, key: Key) -> Entry | None:
        """Ask the server, and let the cache learn from the answer."""
        before = self._knowledge_of(key)
        raw = await self.endpoint.get(*key)
        if raw is not None:
            entry = self.take_in(raw)
            self._check_history(before, entry)
            return entry
        for store in self.stores(key[0]):
            for uid in {known.uid for known in before.values() if known.uid}:
                store.observe_gone(key, uid)
        return None

    def take_in(self, raw: bytes, writer: object = None) -> Entry:
        head = head_of(raw)
        entry = entry_of(head, raw, self._manager, self.api.kind)
        for store in self.stores(entry.key[0]):
            if writer and is_gone(head):
                store.observe_gone(entry.key, entry.uid, writer)
            elif store.bodies:
                store.observe(entry, writer)
            else:
                metadata = msgspec.structs.replace(entry, raw=None, fields=b"", foreign_fields=())
                store.observe(metadata, writer)
                held = store.get(entry.key)
                if held and held.version == entry.version and ("name", entry.key) in self.interests:
                    held.raw = entry.raw
        return entry

    async def write(
        self, method: str, key: Key, writer: object, subresource: str = "", **request: Any
    ) -> Entry:
        """Create or change an object, and take the reply in."""
        held = [(store, store.begin_write(key)) for store in self.stores(key[0])]
        before = self._knowledge_of(key)
        version = -1
        try:
            name = None if method == "POST" else key[1]
            raw = await self.endpoint.call(method, key[0], name, subresource, **request)
            entry = self.take_in(raw, writer)
            version = entry.version
            self._check_history(before, entry)
            return entry
        finally:
            for store, news in held:
                store.end_write(key, news, version, writer)

    async def delete(self, entry: Entry, writer: object, options: dict[str, Any]) -> None:
        try:
            raw = await self.endpoint.call("DELETE", *entry.key, body=options)
            reply = parse(raw, Object)
            if reply.kind != "Status" and reply.metadata.deletion_timestamp:
                self.take_in(raw, writer)
                return
        except NotFound:
            pass
        for store in self.stores(entry.key[0]):
            store.observe_gone(entry.key, entry.uid, writer, unseen=store.is_before(entry))

    async def synced(self, store: Store) -> bool:
        while not store.synced and not store.answered.is_set():
            await store.answered.wait()
        return store.synced

    def _knowledge_of(self, key: Key) -> dict[Store, Knowledge]:
        return {store: store.knowledge_of(key) for store in self.stores(key[0])}

    def _check_history(self, before: dict[Store, Knowledge], reply: Entry) -> None:
        for store, known in before.items():
            if store.synced and store.is_contradicted(known, reply):
                name = describe(self.api.kind, *reply.key)
                self._on_rollback(f"the server's {name} is older than what had been watched")

    def _announce(self, view: View, news: News) -> None:
        for listener in view.listeners:
            listener(news)
        if self.interests:
            changed = [entry for entry in (news.old, news.new) if entry]
            for controller, key in {p for e in changed for p in self.interests.concerned(e)}:
                if controller.cares(self, news):
                    controller.concern(key, news.writer, changed[0].uid)

    def _announce_sync(self) -> None:
        for listener in self.sync_listeners:
            listener()
        for controller, key in self.interests.of(SYNCED):
            controller.concern(key, None, "")

    def _release_body(self, topic: Topic) -> None:
        if len(topic) == 2 and topic[0] == "name":
            key: Any = topic[1]
            for store in self.stores(key[0]):
                if not store.bodies and (entry := store.get(key)):
                    entry.raw = None
