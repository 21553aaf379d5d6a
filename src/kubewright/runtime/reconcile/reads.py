"""A reconcile's reads. Each is recorded, so that a change to its result brings a new reconcile.

An argument named `scope` is a namespace, or `ALL_NAMESPACES`. An object's body is its whole JSON,
which an informer of metadata does not hold.
"""

import contextlib
import copy
from collections.abc import Collection, Hashable, Iterable
from typing import Any, TypeVar

from kubewright.client.errors import NotServed
from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.client.rest.objects import OnError, Undecodable
from kubewright.client.wire import metadata_of
from kubewright.model.codec import encode
from kubewright.model.errors import DefinitionError
from kubewright.model.resource import Resource, describe
from kubewright.model.selector import EVERYTHING, Selector, Term
from kubewright.runtime.base import well_known
from kubewright.runtime.base.exceptions import Failed, Wait
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.cache.dependencies import (
    UNREADABLE,
    ByIndex,
    ByLabel,
    ByName,
    ByNamespace,
    ByOwner,
    UntilSynced,
    keys_in,
)
from kubewright.runtime.cache.entry import CachedObject, cached_object
from kubewright.runtime.cache.informer import Informer
from kubewright.runtime.cache.kind_cache import InformerSet, KindCache, ObjectRef
from kubewright.runtime.declarations.access import check_limits
from kubewright.runtime.declarations.usage import Where, same_kind
from kubewright.runtime.reconcile import ownership
from kubewright.runtime.reconcile.state import Dependency, NotingFailure, ReconcileState

R = TypeVar("R", bound=Resource)


async def get(
    state: ReconcileState, kind: type[R], name: str, namespace: str | None, fresh: bool
) -> R | None:
    """Carry out `ctx.get`."""
    cache = state.caches.of(kind)
    watched = _watched_selectors(state, kind)
    if not watched and not state.spec.allows(kind, "get"):
        raise state.spec.undeclared("get", kind, f"reads=[{kind.__name__}]")
    key = state.key_for(cache, namespace, name)
    if not watched:
        check_limits(state.spec.may, kind, "get", key)
    await cache.endpoint.path(*key)  # It refuses what cannot be a name, as a request would.
    state.check_open()
    await state.refetch_unconfirmed()
    if watched:
        cache.check_scope(key.namespace)
        entry = await lookup(state, cache, key, widen=EVERYTHING in watched)
    if fresh or not watched:
        entry = await cache.fetch(key)
    state.read_contents.record_read(cache, key, entry)
    return state.typed(entry, kind) if entry else None


async def need(
    state: ReconcileState, kind: type[R], name: str, namespace: str | None, fresh: bool
) -> R:
    """Carry out `ctx.need`."""
    with NotingFailure(state, is_write=False):
        obj = await get(state, kind, name, namespace, fresh)
    if obj is None:
        cache = state.caches.of(kind)
        what = describe(cache.api.kind, *state.key_for(cache, namespace, name))
        missing = Wait(f"Missing{cache.api.kind}", f"{what} does not exist")
        state.locate(missing)
        raise missing
    return obj


async def secret_text(state: ReconcileState, name: str, key: str, namespace: str | None) -> str:
    """Carry out `ctx.secret`."""
    from kubewright.k8s.core.v1 import Secret

    found = await need(state, Secret, name, namespace, fresh=False)
    what = describe(found.kind, found.metadata.namespace, name)
    if not found.data.get(key):
        raise Wait("MissingKey", f"{what} has no value for {key}")
    try:
        return found.data[key].decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise Failed("InvalidSecret", f"{key} in {what} is not UTF-8 text") from None


async def list_(
    state: ReconcileState,
    kind: type[R],
    namespace: str | None,
    selector: Selector,
    where: Where[Any] | None,
    owned: bool,
    fresh: bool,
    on_error: OnError | None,
) -> list[R]:
    """Carry out `ctx.list`."""
    if where and (where.index not in state.spec.indexes or where.index.kind is not kind):
        raise state.spec.undeclared("list by an index", kind, "that index to reads=")
    cache = state.caches.of(kind)
    if owned:
        scope = namespace or ALL_NAMESPACES
        entries = await _list_owned(state, kind, scope, fresh)
    else:
        scope = state.key_for(cache, namespace, "").namespace or ALL_NAMESPACES
        entries = await _list_any(state, kind, scope, selector, where, fresh)

    def matches(entry: CachedObject) -> bool:
        if scope not in (ALL_NAMESPACES, entry.key.namespace):
            return False
        if not entry.matches(selector, cache.api.kind):
            return False
        return not where or not keys_in(where.index, entry).isdisjoint([where.key, UNREADABLE])

    def would_include(entry: CachedObject) -> bool:
        is_foreign = owned and ownership.relation(state, entry) is ownership.Relation.FOREIGN
        return matches(entry) and not is_foreign

    entries = sorted(filter(matches, entries), key=lambda entry: entry.key)
    state.read_contents.record_list(cache, entries, would_include)
    objects = []
    for entry in entries:
        try:
            obj = state.typed(entry, kind)
            if where and UNREADABLE in keys_in(where.index, entry):
                _raise_index_error(obj, where)
            objects.append(obj)
        except Undecodable as error:
            if on_error is None:
                raise
            on_error(error)
    return objects


async def synced_informer(
    state: ReconcileState, cache: KindCache, informers: InformerSet, namespace: str
) -> Informer:
    """Return the informer for a namespace. If it cannot list, raise its error.

    So an informer that has no list is never taken for an empty one.
    """
    state.check_open()
    if state.object_state.unconfirmed_writes:
        await state.refetch_unconfirmed()
    cache.check_scope(namespace)
    informer = informers.for_namespace(namespace)
    assert informer is not None
    if not await cache.wait_for_sync(informer):
        state.record_dependency(cache, UntilSynced())
        assert informer.error
        raise copy.copy(informer.error)
    return informer


async def lookup(
    state: ReconcileState, cache: KindCache, key: ObjectKey, widen: bool = True
) -> CachedObject | None:
    """Return an object with its body, and watch it.

    A miss in an informer with a selector proves nothing. With `widen`, it starts a watch on the
    metadata of the whole kind, so that the object's creation and deletion are seen from then on.
    """
    for informer in cache.informers(key.namespace):
        entry = informer.get(key)
        if informer.synced and entry and entry.raw:
            state.record_dependency(cache, ByName(key))
            return entry
    unfiltered = next((item for item in cache.informer_sets if not item.selector), None)
    if unfiltered or widen:
        unfiltered = unfiltered or cache.watch(bodies=False)
        informer = await synced_informer(state, cache, unfiltered, key.namespace)
        state.record_dependency(cache, ByName(key))
        entry = informer.get(key)
        if entry is None or entry.raw:
            return entry
    state.record_dependency(cache, ByName(key))
    return await cache.fetch(key)


async def latest_known(
    state: ReconcileState, cache: KindCache, key: ObjectKey, obj: Resource
) -> CachedObject | None:
    """Return the latest known state of an object that is about to be changed, without a watch."""
    state.check_open()
    await state.refetch_unconfirmed()
    cached = [informer.get(key) for informer in cache.informers(key.namespace)]
    with_body = [entry for entry in cached if entry and entry.raw]
    if with_body:
        return max(with_body, key=lambda entry: entry.version)
    if obj.metadata.uid and obj.metadata.resource_version:
        raw = encode(obj.to_dict())
        return cached_object(metadata_of(raw), raw, state.operator_name, cache.api.kind)
    return await cache.fetch(key)


async def children(
    state: ReconcileState, cache: KindCache, absent_ok: bool = False
) -> list[CachedObject]:
    """Return the parent's children of one kind. With `absent_ok`, an unserved kind has none."""
    found = await children_and_copies(state, cache, absent_ok)
    return [entry for entry in found if ownership.is_listed(state, entry)]


async def children_and_copies(
    state: ReconcileState, cache: KindCache, absent_ok: bool
) -> list[CachedObject]:
    """Return the objects of one kind whose owner annotation names the parent."""
    found: list[CachedObject] = []
    for namespace in cache.namespaces:
        try:
            informer = await synced_informer(state, cache, state.children[cache], namespace)
        except NotServed:
            if absent_ok:
                continue
            raise
        found += ownership.annotated_for(informer, state.owner_key)
    return found


async def unlabelled_children(state: ReconcileState, cache: KindCache) -> list[CachedObject]:
    """Return the objects that the parent controls, but that lack our label and are not cached."""
    finder = state.scope.unlabelled.get(cache)
    if finder is None or state.spec.api.external:
        return []
    informers = state.children[cache]
    if all(not item.synced and isinstance(item.error, NotServed) for item in informers):
        return []
    is_edited = state.generation > 1 and state.generation != state.observed_generation()
    try:
        keys = await finder.of(state.uid, state.caches.epoch, refresh=is_edited)
    except NotServed:
        return []
    found = []
    for key in sorted(keys):
        entry = await cache.fetch(key)
        is_unlabelled = entry is not None and well_known.OPERATOR not in entry.labels
        if entry and is_unlabelled and ownership.is_listed(state, entry):
            found.append(entry)
        else:
            keys.discard(key)
    return found


async def refresh_children(
    state: ReconcileState, cache: KindCache, scope: str = ALL_NAMESPACES
) -> list[CachedObject]:
    """Update the cache from the server's list of the objects labelled with the parent's UID."""
    labels = {well_known.OPERATOR: state.operator_name, well_known.OWNER_UID: state.uid}
    namespaces = cache.namespaces if scope == ALL_NAMESPACES else [scope]
    found = []
    for namespace in namespaces:
        found += await fetch_all(state, cache, namespace, Selector.of(labels))
    return found


async def refresh(state: ReconcileState, dependencies: Collection[Dependency]) -> None:
    """Repeat reads on the server. The cache announces whatever it learns from the answers."""
    listed: set[ObjectRef] = set()
    for cache, key, selector in dependencies:
        with contextlib.suppress(NotServed):
            found = []
            if isinstance(key, ByOwner):
                found = await refresh_children(state, cache)
            elif not isinstance(key, ByName | UntilSynced):
                found = await fetch_all(state, cache, key.namespace, selector)
            listed.update(ObjectRef(cache, entry.key) for entry in found)
    for cache, key, _ in dependencies:
        if isinstance(key, ByName) and ObjectRef(cache, key.key) not in listed:
            with contextlib.suppress(NotServed):
                await cache.fetch(key.key)


def _watched_selectors(state: ReconcileState, kind: type[Resource]) -> list[Selector]:
    """Return the selectors within which this reconciler may read `kind` from an informer."""
    declared = [read.selector for read in state.spec.reads if same_kind(read.kind, kind)]
    if declared:
        return declared
    is_related = state.spec.is_owned(kind) or same_kind(state.spec.kind, kind)
    return [EVERYTHING] if is_related else []


async def _list_owned(
    state: ReconcileState, kind: type[Resource], scope: str, fresh: bool
) -> list[CachedObject]:
    if not state.spec.is_owned(kind):
        raise state.spec.undeclared("list", kind, f"owns=[{kind.__name__}]")
    cache = state.caches.of(kind)
    state.record_dependency(cache, ByOwner(state.owner_key))
    if fresh:
        await refresh_children(state, cache, scope)
    return await children(state, cache) + await unlabelled_children(state, cache)


async def _list_any(
    state: ReconcileState,
    kind: type[Resource],
    scope: str,
    selector: Selector,
    where: Where[Any] | None,
    fresh: bool,
) -> list[CachedObject]:
    cache = state.caches.of(kind)
    watched = _watched_selectors(state, kind)
    if not watched:
        if not state.spec.allows(kind, "list"):
            raise state.spec.undeclared("list", kind, f"reads=[{kind.__name__}]")
        check_limits(state.spec.may, kind, "list", ObjectKey(scope, ""))
        return await fetch_all(state, cache, scope, selector)
    limit = next((limit for limit in watched if limit.covers(selector)), None)
    if limit is None:
        raise DefinitionError(
            f"ctx.list of {kind.__name__} asks for more than is watched; "
            f"pass {_as_keywords(watched[0])}, or widen the kw.Watch"
        )
    # The API server selects by only a few fields, so the caller applies those that are not watched.
    selector = Selector(selector.terms, limit.fields)
    informers = informers_for(cache, EVERYTHING if where else selector)
    informer = await synced_informer(state, cache, informers, scope)
    entries = [
        entry
        for entry in _candidates(state, cache, informer, scope, selector, where)
        if scope in (ALL_NAMESPACES, entry.key.namespace) and selector.matches(entry.labels)
    ]
    if not informer.bodies:
        for entry in entries:  # This keeps their bodies cached for the next reconcile.
            state.record_dependency(cache, ByName(entry.key))
    if fresh or any(entry.raw is None for entry in entries):
        return await fetch_all(state, cache, scope, selector)
    return entries


def _as_keywords(selector: Selector) -> str:
    """Spell a selector as the arguments of `ctx.list`."""
    keywords = {"labelSelector": "labels", "fieldSelector": "fields"}
    return ", ".join(f'{keywords[name]}="{text}"' for name, text in selector.query().items())


def informers_for(cache: KindCache, selector: Selector) -> InformerSet:
    """Return informers that hold all that a selector matches, with the bodies if any do."""
    complete = [informers for informers in cache.informer_sets if not informers.is_narrowed]
    fitting = [informers for informers in complete if informers.selector.covers(selector)]
    if not fitting:
        return cache.watch(bodies=False)
    return max(fitting, key=lambda informers: informers.bodies)


def _candidates(
    state: ReconcileState,
    cache: KindCache,
    informer: Informer,
    scope: str,
    selector: Selector,
    where: Where[Any] | None,
) -> Iterable[CachedObject]:
    """Return a superset of a list's result from the narrowest index, and watch that index."""
    if where:
        index = where.index
        found: list[CachedObject] = []
        for value in (where.key, UNREADABLE):
            state.record_dependency(cache, ByIndex(scope, index, value), selector)
            found += informer.find(index, lambda entry: keys_in(index, entry), value)
        return found
    term = _rarest_label(informer, selector)
    if term:
        state.record_dependency(cache, ByLabel(scope, term.key, term.values[0]), selector)
        return _with_label(informer, term)
    state.record_dependency(cache, ByNamespace(scope), selector)
    return informer.entries(scope)


def _rarest_label(informer: Informer, selector: Selector) -> Term | None:
    """Return the selector's `label=value` that the fewest objects have, if it has such a term."""
    equalities = sorted(term for term in selector.terms if term.wanted and len(term.values) == 1)
    return min(equalities, key=lambda term: len(_with_label(informer, term)), default=None)


def _with_label(informer: Informer, term: Term) -> Collection[CachedObject]:
    return informer.find(term.key, lambda entry: _label_of(entry, term.key), term.values[0])


def _label_of(entry: CachedObject, label: str) -> tuple[Hashable, ...]:
    return (entry.labels[label],) if label in entry.labels else ()


def _raise_index_error(obj: Resource, where: Where[Any]) -> None:
    """Run an index function that failed in the cache once more, to report its error."""
    try:
        frozenset(where.index.key(obj) or ())
    except (Exception, SystemExit) as error:
        cause = f"its index key failed: {error!r}"
        raise Undecodable(obj.kind, obj.metadata.namespace, obj.metadata.name, cause) from error


async def fetch_all(
    state: ReconcileState, cache: KindCache, scope: str, selector: Selector
) -> list[CachedObject]:
    """List on the server, and let the cache learn from the answer."""
    state.check_open()
    before = []
    for informer in cache.informers(scope):
        term = _rarest_label(informer, selector)
        candidates = _with_label(informer, term) if term else informer.entries(scope)
        for entry in candidates:
            is_in_scope = scope in (ALL_NAMESPACES, entry.key.namespace)
            if is_in_scope and entry.matches(selector, cache.api.kind):
                before.append(entry)
    pages = cache.endpoint.pages(scope, selector.query())
    entries = [cache.upsert_from_response(raw) async for _, items in pages for raw in items]
    listed_uids = {entry.uid for entry in entries}
    for key in {entry.key for entry in before if entry.uid not in listed_uids}:
        await cache.fetch(key)  # It may have been deleted, or only have lost a label.
    return entries
