"""A pass's look-ups. Each one is remembered, so that a change to its result brings a new pass."""

import copy
from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

from kubewright.client.endpoint import ALL_NAMESPACES
from kubewright.client.errors import NotServed
from kubewright.client.objects import OnError, Undecodable
from kubewright.client.wire import head_of
from kubewright.model.codec import encode
from kubewright.model.errors import DefinitionError
from kubewright.model.resource import Resource
from kubewright.model.selector import EVERYTHING, Selector
from kubewright.runtime import ownership
from kubewright.runtime.cache import KindCache, View
from kubewright.runtime.declarations import Where, same_kind
from kubewright.runtime.entry import Entry, Key, entry_of
from kubewright.runtime.interests import SYNCED, UNREADABLE, Topic, keys_in
from kubewright.runtime.store import Store
from kubewright.runtime.work import Work

R = TypeVar("R", bound=Resource)


async def ready(work: Work, cache: KindCache, view: View, namespace: str) -> Store:
    """The view's store for a namespace. An unsynced cache never passes for an empty one."""
    work.check_open()
    if work.memory.doubts:
        await work.settle_doubts()
    cache.check_scope(namespace)
    store = view.store(namespace)
    assert store is not None
    if not await cache.synced(store):
        work.note(cache, SYNCED)
        assert store.error
        raise copy.copy(store.error)
    return store


def _watched(work: Work, kind: type[Resource]) -> list[Selector]:
    """The selectors within which this reconciler may read `kind` from a watch."""
    reconciler = work.reconciler
    declared = [read.selector for read in reconciler.reads if same_kind(read.kind, kind)]
    related = reconciler.is_owned(kind) or same_kind(reconciler.kind, kind)
    return declared or ([EVERYTHING] if related else [])


async def lookup(work: Work, cache: KindCache, key: Key, widen: bool = True) -> Entry | None:
    """An object with its body.

    A miss in a filtered view proves nothing. With `widen`, it starts a watch on the metadata of
    the whole kind, so that the object's coming and going is seen from then on.
    """
    for view in cache.views:
        store = view.store(key[0])
        if store is not None and store.synced and (entry := store.get(key)) and entry.raw:
            work.note(cache, ("name", key))
            return entry
    whole = next((view for view in cache.views if not view.selector), None)
    if whole or widen:
        store = await ready(work, cache, whole or cache.view(bodies=False), key[0])
        work.note(cache, ("name", key))
        if (entry := store.get(key)) is None or entry.raw:
            return entry
    work.note(cache, ("name", key))
    return await cache.fetch(key)


async def get(work: Work, kind: type[R], name: str, namespace: str | None, fresh: bool) -> R | None:
    cache, watched = work.runtime.cache(kind), _watched(work, kind)
    if not watched and not work.reconciler.allows(kind, "get"):
        raise work.reconciler.undeclared("get", kind, f"reads=[{kind.__name__}]")
    key = work.key_for(cache, namespace, name)
    await cache.endpoint.path(*key)  # refuses what cannot be a name, as a fetch would
    work.check_open()
    await work.settle_doubts()
    if watched:
        cache.check_scope(key[0])
        entry = await lookup(work, cache, key, widen=EVERYTHING in watched)
    if fresh or not watched:
        entry = await cache.fetch(key)
    work.note_read(cache, key, entry)
    return work.typed(entry, kind) if entry else None


async def list_(
    work: Work,
    kind: type[R],
    namespace: str | None,
    selector: Selector,
    where: Where[Any] | None,
    owned: bool,
    fresh: bool,
    on_error: OnError | None,
) -> list[R]:
    cache, watched = work.runtime.cache(kind), _watched(work, kind)
    if where and (where.index not in work.reconciler.indexes or where.index.kind is not kind):
        raise work.reconciler.undeclared("list by an index", kind, "that index to reads=")
    if owned:
        if not work.reconciler.is_owned(kind):
            raise work.reconciler.undeclared("list", kind, f"owns=[{kind.__name__}]")
        work.note(cache, ("owner", work.mark))
        scope = namespace or ALL_NAMESPACES
        if fresh:
            await fetch_children(work, cache, scope)
        entries = [e for e in await children(work, cache) if scope in (ALL_NAMESPACES, e.key[0])]
    else:
        scope = work.key_for(cache, namespace, "")[0] or ALL_NAMESPACES
        if not watched and work.reconciler.allows(kind, "list"):
            entries = await _fetch_all(work, cache, scope, selector)
        elif not watched:
            raise work.reconciler.undeclared("list", kind, f"reads=[{kind.__name__}]")
        elif not any(limit.covers(selector) for limit in watched):
            raise DefinitionError(
                f"ctx.list of {kind.__name__} asks for more than is watched; "
                f'pass labels="{watched[0]}", or widen the kw.Watch'
            )
        else:
            entries = await _cached(work, cache, scope, selector, where, fresh)
    objects = []
    for entry in sorted(entries, key=lambda entry: entry.key):
        keys = keys_in(where.index, entry) if where else ()
        if not selector.matches(entry.labels) or (
            where and not {where.key, UNREADABLE} & set(keys)
        ):
            continue
        try:
            objects.append(_checked(work.typed(entry, kind), where if UNREADABLE in keys else None))
        except Undecodable as error:
            if on_error is None:
                raise
            on_error(error)
    return objects


def _checked(obj: R, failed: Where[Any] | None) -> R:
    if failed:
        try:
            frozenset(failed.index.key(obj) or ())
        except Exception as error:
            name = obj.metadata.namespace, obj.metadata.name
            raise Undecodable(obj.kind, *name, f"its index key failed: {error!r}") from error
    return obj


async def _cached(
    work: Work,
    cache: KindCache,
    scope: str,
    selector: Selector,
    where: Where[Any] | None,
    fresh: bool,
) -> list[Entry]:
    whole = (view for view in cache.views if not view.is_narrowed)
    fitting = [view for view in whole if view.selector.covers(EVERYTHING if where else selector)]
    view = max(fitting, key=lambda view: view.bodies) if fitting else cache.view(bodies=False)
    store = await ready(work, cache, view, scope)
    label = min((t for t in selector.terms if t.wanted and len(t.values) == 1), default=None)
    found: Iterable[Entry]
    if where:
        index, found = where.index, []
        for key in (where.key, UNREADABLE):
            work.note(cache, (scope, index, key), selector)
            found = [*found, *store.find(index, lambda entry: keys_in(index, entry), key)]
    elif label:
        work.note(cache, (scope, label.key, label.values[0]), selector)
        found = store.find(label.key, lambda entry: _label(entry, label.key), label.values[0])
    else:
        work.note(cache, (scope, None, None), selector)
        found = store.entries(scope)
    entries = [
        e for e in found if scope in (ALL_NAMESPACES, e.key[0]) and selector.matches(e.labels)
    ]
    for entry in () if store.bodies else entries:
        work.note(cache, ("name", entry.key))  # keeps its body for the next pass
    if fresh or any(entry.raw is None for entry in entries):
        return await _fetch_all(work, cache, scope, selector)
    return entries


def _label(entry: Entry, key: str) -> tuple[Hashable, ...]:
    return (entry.labels[key],) if key in entry.labels else ()


async def _fetch_all(work: Work, cache: KindCache, scope: str, selector: Selector) -> list[Entry]:
    work.check_open()
    before = [
        e for s in cache.stores(scope) for e in s.entries(scope) if selector.matches(e.labels)
    ]
    query = {"labelSelector": str(selector)} if selector else {}
    pages = cache.endpoint.pages(scope, query)
    entries = [cache.take_in(raw) async for _, items in pages for raw in items]
    uids = {entry.uid for entry in entries}
    for key in {entry.key for entry in before if entry.uid not in uids}:
        await cache.fetch(key)  # deleted, or only relabelled?
    return entries


async def children(work: Work, cache: KindCache, absent_ok: bool = False) -> list[Entry]:
    """Return the parent's children of one kind, in every namespace that is watched."""
    found = await marked(work, cache, absent_ok)
    return [entry for entry in found if ownership.is_listed(work, entry)]


async def marked(work: Work, cache: KindCache, absent_ok: bool) -> list[Entry]:
    """Return the objects of one kind that have the parent's marks, copies included."""
    view = work.controller.children[cache]
    found: list[Entry] = []
    for namespace in cache.namespaces:
        try:
            store = await ready(work, cache, view, namespace)
        except NotServed:
            if absent_ok:
                continue
            raise
        found += ownership.marked_for(store, work.mark)
    return found


async def fetch_children(work: Work, cache: KindCache, scope: str = ALL_NAMESPACES) -> list[Entry]:
    """Ask the server for the objects of one kind that are labelled with the parent's UID."""
    selector = work.controller.children_selector(work.uid)
    found = []
    for namespace in cache.namespaces if scope == ALL_NAMESPACES else [scope]:
        found += await _fetch_all(work, cache, namespace, selector)
    return found


async def refresh(work: Work, cache: KindCache, topic: Topic, selector: Selector) -> None:
    """Repeat a read on the server. The cache announces whatever it learns from the answer."""
    match topic:
        case ("name", (str(namespace), str(name))):
            await cache.fetch((namespace, name))
        case ("owner", _):
            await fetch_children(work, cache)
        case (str(scope), _, _):
            await _fetch_all(work, cache, scope, selector)


async def known(work: Work, cache: KindCache, key: Key, obj: Resource) -> Entry | None:
    """The latest state of an object that the pass is about to change, without watching it."""
    work.check_open()
    await work.settle_doubts()
    held = [entry for store in cache.stores(key[0]) if (entry := store.get(key)) and entry.raw]
    if obj.metadata.uid and obj.metadata.resource_version and not held:
        raw = encode(obj.to_dict())
        return entry_of(head_of(raw), raw, work.runtime.name, cache.api.kind)
    return max(held, key=lambda entry: entry.version) if held else await cache.fetch(key)
