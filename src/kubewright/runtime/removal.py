"""Which objects a reconcile deletes. `deletion.py` then checks each choice against the server."""

import contextlib
import logging
from collections.abc import Sequence
from datetime import timedelta

from kubewright.client.errors import Conflict, NotFound, NotServed, TooManyRequests
from kubewright.client.objects import Propagation
from kubewright.client.wire import head_of
from kubewright.model.resource import Resource, describe
from kubewright.runtime import adoption, deletion, edits, marks, ownership, reads
from kubewright.runtime.cache import KindCache
from kubewright.runtime.cascade import Cascade, cascade_of
from kubewright.runtime.entry import Entry
from kubewright.runtime.outcome import outcome_of
from kubewright.runtime.ownership import Relation, is_held, is_remote, relation
from kubewright.runtime.verdicts import Failed, Stale, Wait
from kubewright.runtime.work import Work

log = logging.getLogger("kubewright.children")

_DATA_KINDS = {("", "PersistentVolumeClaim"), ("", "Secret")}


async def delete(work: Work, obj: Resource, propagation: Propagation) -> None:
    """Delete an object that the author names."""
    kind = obj.__declared__
    reconciler = work.reconciler
    may_delete_any = reconciler.allows(kind, "delete")
    if not may_delete_any and not reconciler.is_owned(kind):
        raise reconciler.undeclared("delete", kind, f'may=[kw.Access({kind.__name__}, "delete")]')
    cache = work.runtime.cache(kind)
    key = work.key_for(cache, obj.metadata.namespace, obj.metadata.name)
    entry = await reads.known(work, cache, key, obj)
    if entry is None or obj.metadata.uid not in ("", entry.uid) or _is_terminating(work, entry):
        return
    if may_delete_any:
        await deletion.delete(work, cache, entry, None, propagation)
        return
    is_ours = True

    def check_ours(fresh: Entry) -> bool:
        nonlocal is_ours
        is_ours = ownership.is_listed(work, fresh)
        return is_ours

    await deletion.delete(work, cache, entry, check_ours, propagation)
    if not is_ours:
        await reads.lookup(work, cache, key)  # The parent is reconciled again when it goes.
        raise Failed("Conflict", f"{describe(cache.api.kind, *key)} is not ours to delete")


async def prune(work: Work, kinds: Sequence[type[Resource]]) -> None:
    """Delete the children of these kinds, or of all, that the reconcile has not asked for."""
    for kind in kinds:
        if not work.reconciler.is_owned(kind):
            raise work.reconciler.undeclared("prune", kind, f"owns=[{kind.__name__}]")
    cascade = await cascade_of(work) if work.entry.deleting else Cascade.DELETE
    for kind in kinds or work.reconciler.owns:
        cache = work.runtime.cache(kind)
        candidates = await reads.children(work, cache, absent_ok=True)
        candidates += await _unlabelled_children(work, cache)
        for entry in candidates:
            if cascade is Cascade.DELETE or not (
                cascade is Cascade.ORPHAN or is_remote(work, entry)
            ):
                await _prune_one(work, cache, entry)


async def refresh_children(work: Work) -> None:
    """Bring the cache up to date with the parent's children, before the last chance to see them."""
    for cache in work.controller.children:
        with contextlib.suppress(NotServed):
            await reads.fetch_children(work, cache)


async def remote_children(work: Work) -> dict[Entry, KindCache]:
    """Return the children that the garbage collector cannot reach, and that are not retained."""
    found = {}
    for cache in work.controller.children:
        for entry in await reads.children(work, cache, absent_ok=True):
            if is_remote(work, entry) and _is_prunable(work, entry):
                found[entry] = cache
    return found


async def delete_remote_children(work: Work, cascade: Cascade) -> None:
    """Do for the children in other namespaces what the garbage collector does for the rest."""
    for entry, cache in (await remote_children(work)).items():
        if cascade is Cascade.DELETE:
            await _prune_one(work, cache, entry)
        elif cascade is Cascade.UNKNOWN:
            message = (
                f"{describe(cache.api.kind, *entry.key)} was kept, because the API server no "
                "longer shows whether this deletion was meant to orphan it. Delete it by hand."
            )
            log.warning("%s", message)
            work.runtime.events.emit(work, "Warning", "ChildKept", message)


async def orphan_local_children(work: Work) -> None:
    """Remove any reference to the parent that was written after the garbage collector looked."""

    def operations(entry: Entry) -> edits.Operations:
        owners = [owner.uid for owner in head_of(entry.body).owner_references or ()]
        if work.uid not in owners:
            return []
        return [{"op": "remove", "path": f"/metadata/ownerReferences/{owners.index(work.uid)}"}]

    for cache in work.controller.children:
        for entry in await reads.children(work, cache, absent_ok=True):
            await edits.guarded(work, cache, entry, operations)


async def release_holds(work: Work) -> None:
    """Remove our finalizer from the parent's children, and from any copies that it came with."""
    for cache in work.controller.children:
        for entry in await reads.marked(work, cache, absent_ok=True):
            if entry.owner == work.mark or ownership.is_listed(work, entry):
                await deletion.release_hold(work, cache, entry)


async def delete_stale_children(work: Work) -> None:
    """Delete the children of an earlier parent of this name, as the garbage collector should.

    It can miss a parent that is deleted and created again while its own watch is down, and the new
    parent would then wait for its children's names for ever.
    """

    def is_garbage(entry: Entry) -> bool:
        if relation(work, entry) is not Relation.STALE or _is_terminating(work, entry):
            return False
        return len(head_of(entry.body).owner_references or ()) == 1

    def may_delete(entry: Entry) -> bool:
        return is_garbage(entry) and not (entry.unconfirmed or is_held(work, entry))

    for cache, view in work.controller.children.items():
        stores = view.stores.values()
        for entry in [e for store in stores for e in ownership.marked_for(store, work.mark)]:
            if may_delete(entry):
                if await deletion.delete(work, cache, entry, may_delete, "Background"):
                    name = describe(cache.api.kind, *entry.key)
                    log.info("Deleted %s, which an earlier parent of this name left", name)
            elif is_garbage(entry) and is_held(work, entry):
                await _inherit(work, cache, entry)
            elif entry.deleting and relation(work, entry) is Relation.COPY:
                await deletion.release_hold(work, cache, entry)


async def evict(work: Work, pod: Resource) -> None:
    cache = work.runtime.cache(pod.__declared__)
    key = work.key_for(cache, pod.metadata.namespace, pod.metadata.name)
    try:
        await work.risk(cache, key, work.runtime.client.evict(pod))
    except TooManyRequests as error:
        raise Wait("DisruptionBudget", str(error), timedelta(seconds=5)) from None
    except (Conflict, NotFound):
        pass
    if cache.views:  # The reply does not hold the pod.
        await cache.fetch(key)


async def _prune_one(work: Work, cache: KindCache, entry: Entry) -> None:
    def is_unwanted(entry: Entry) -> bool:
        return _is_prunable(work, entry) and not work.is_desired(cache, entry.key)

    if not is_unwanted(entry):
        return
    if doubt := _doubt_about_pruning(work, cache):
        message = f"{describe(cache.api.kind, *entry.key)} is not pruned yet, because {doubt}"
        log.warning("%s", work.redact(message))
        work.runtime.events.emit(work, "Warning", "PruneSkipped", message)
        work.retry |= work.failure is not None
        return
    await deletion.delete_unwanted(work, cache, entry, is_unwanted, "which is no longer wanted")


def _doubt_about_pruning(work: Work, cache: KindCache) -> str:
    """Say why the reconcile may not have asked for every child that it wants, if it may not."""
    if work.failure is not None:
        outcome = outcome_of(work.failure)
        return f"a call in this reconcile failed: {outcome.message or outcome.state}"
    holds_data = (cache.api.group, cache.api.kind) in _DATA_KINDS
    if work.unfinished and (holds_data or not work.open_stages):
        return "a stage of this reconcile did not finish"
    return ""


def _is_prunable(work: Work, entry: Entry) -> bool:
    is_child = relation(work, entry) is Relation.CHILD
    return is_child and not entry.retained and not _is_terminating(work, entry)


def _is_terminating(work: Work, entry: Entry) -> bool:
    return entry.deleting and not is_held(work, entry)


async def _unlabelled_children(work: Work, cache: KindCache) -> list[Entry]:
    if work.reconciler.api.external:
        return []
    is_edited = work.generation > 1 and work.generation != work.observed_generation()
    try:
        finder = work.controller.unlabelled[cache]
        keys = await finder.of(work.uid, work.runtime.cache_epoch, refresh=is_edited)
    except NotServed:
        return []
    found = []
    for key in sorted(keys):
        entry = None if work.is_desired(cache, key) else await cache.fetch(key)
        if entry and marks.OPERATOR not in entry.labels and _is_prunable(work, entry):
            found.append(entry)
        else:
            keys.discard(key)
    return found


async def _inherit(work: Work, cache: KindCache, entry: Entry) -> None:
    """Take over a child that is still held, which means that its parent's cleanup never ran."""
    parent = await work.controller.cache.fetch(work.key)
    if parent is None or parent.uid != work.uid:
        raise Stale
    if not work.entry.deleting:
        await adoption.require_children_finalizer(work)
    label = f"/metadata/labels/{marks.OWNER_UID.replace('/', '~1')}"
    paths = label, "/metadata/ownerReferences/0/uid"
    steps = [{"op": "replace", "path": path, "value": work.uid} for path in paths]

    def operations(entry: Entry) -> edits.Operations:
        return steps if relation(work, entry) is Relation.STALE else []

    await edits.guarded(work, cache, entry, operations)
