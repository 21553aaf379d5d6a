"""A pass's deletions. Each names a UID, so it can never hit a later object of the same name."""

import logging
from collections.abc import Sequence
from datetime import timedelta

from kubewright.client.errors import Conflict, NotFound, TooManyRequests
from kubewright.client.objects import Propagation, delete_options
from kubewright.client.wire import head_of
from kubewright.model.resource import Resource, describe
from kubewright.runtime import edits, finalizers, marks, reads
from kubewright.runtime.cache import KindCache
from kubewright.runtime.entry import Entry
from kubewright.runtime.verdicts import Failed, Stale, Wait
from kubewright.runtime.work import Work

log = logging.getLogger("kubewright.children")


def is_ours(work: Work, entry: Entry) -> bool:
    if entry.owner:
        return entry.owner == work.mark and entry.controller in ("", work.uid)
    return entry.controller == work.uid and not work.reconciler.api.external


def is_held(work: Work, entry: Entry) -> bool:
    return marks.hold_finalizer(work.runtime.name) in entry.finalizers


async def release(work: Work, cache: KindCache, entry: Entry) -> Entry:
    def operations(entry: Entry) -> edits.Operations:
        rest = [f for f in entry.finalizers if f != marks.hold_finalizer(work.runtime.name)]
        step = {"op": "add", "path": "/metadata/finalizers", "value": rest}
        return [step] if is_held(work, entry) else []

    return await edits.guarded(work, cache, entry, operations)


async def release_all(work: Work) -> None:
    for cache in work.controller.children:
        for entry in await reads.children(work, cache, absent_ok=True):
            await release(work, cache, entry)


def _is_going(work: Work, entry: Entry) -> bool:
    return entry.deleting and not is_held(work, entry)


async def remove(
    work: Work, cache: KindCache, entry: Entry, propagation: Propagation, exactly: bool = False
) -> None:
    """With `exactly`, only if it has not changed since `entry`."""
    work.check_open()
    work.again |= entry.uid in work.kept  # the pass asked for it, and will want a new one
    if (entry := await release(work, cache, entry)).deleting:
        return
    options = delete_options(entry.uid, propagation, None)
    if exactly:
        options["preconditions"]["resourceVersion"] = str(entry.version)
    try:
        await work.risk(cache, entry.key, cache.delete(entry, work, options))
    except Conflict:  # it is no longer the object that was meant
        await cache.fetch(entry.key)


async def delete(work: Work, obj: Resource, propagation: Propagation) -> None:
    kind, reconciler = obj.__declared__, work.reconciler
    anyones = reconciler.allows(kind, "delete")
    if not anyones and not reconciler.is_owned(kind):
        raise reconciler.undeclared("delete", kind, f'may=[kw.Access({kind.__name__}, "delete")]')
    cache = work.runtime.cache(kind)
    key = work.key_for(cache, obj.metadata.namespace, obj.metadata.name)
    entry = await reads.known(work, cache, key, obj)
    if entry is None or obj.metadata.uid not in ("", entry.uid) or _is_going(work, entry):
        return
    if not anyones and not is_ours(work, entry):
        await reads.lookup(work, cache, key)
        raise Failed("Conflict", f"{describe(cache.api.kind, *key)} is not ours to delete")
    await remove(work, cache, entry, propagation)


async def prune(work: Work, kinds: Sequence[type[Resource]], remote_only: bool = False) -> None:
    for kind in kinds or work.reconciler.owns:
        if not work.reconciler.is_owned(kind):
            raise work.reconciler.undeclared("prune", kind, f"owns=[{kind.__name__}]")
        cache = work.runtime.cache(kind)
        for entry in await reads.children(work, cache, absent_ok=True):
            spared = entry.uid in work.kept or entry.retained or _is_going(work, entry)
            if not spared and not (remote_only and work.key[0] in ("", entry.key[0])):
                log.info("Deleting %s, no longer wanted", describe(cache.api.kind, *entry.key))
                await remove(work, cache, entry, "Background")


async def sweep(work: Work) -> None:
    """Delete the children of an earlier parent of this name, as the garbage collector should.

    It can miss a parent that is deleted and made again while its own watch is down, and the new
    parent would then wait for its children's names for ever.
    """
    for cache, view in work.controller.children.items():
        for entry in [
            e for store in view.stores.values() for e in reads.owned_in(store, work.mark)
        ]:
            earlier = entry.labels.get(marks.OWNER_UID)
            if entry.controller != earlier or earlier == work.uid or _is_going(work, entry):
                continue
            if len(head_of(entry.body).owner_references or ()) > 1:
                continue
            # Either cache may be behind: this could be the earlier parent, or the child orphaned.
            parent = await work.controller.cache.fetch(work.key)
            if parent is None or parent.uid != work.uid:
                raise Stale
            if is_held(work, entry):
                await _inherit(work, cache, entry)
            else:
                await remove(work, cache, entry, "Background", exactly=True)


async def _inherit(work: Work, cache: KindCache, entry: Entry) -> None:
    """It is still held, so the earlier parent's cleanup never ran, as after a restore."""
    if not work.entry.deleting:
        await finalizers.change(work, add=[marks.children_finalizer(work.runtime.name)])
    label = f"/metadata/labels/{marks.OWNER_UID.replace('/', '~1')}"
    paths = label, "/metadata/ownerReferences/0/uid"
    steps = [{"op": "replace", "path": path, "value": work.uid} for path in paths]
    await edits.guarded(work, cache, entry, lambda _: steps)


async def evict(work: Work, pod: Resource) -> None:
    cache = work.runtime.cache(pod.__declared__)
    key = work.key_for(cache, pod.metadata.namespace, pod.metadata.name)
    try:
        await work.risk(cache, key, work.runtime.client.evict(pod))
    except TooManyRequests as error:
        raise Wait("DisruptionBudget", str(error), timedelta(seconds=5)) from None
    except (Conflict, NotFound):
        pass
    if cache.views:  # the reply does not hold the pod
        await cache.fetch(key)
