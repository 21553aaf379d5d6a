"""The one path by which the runtime deletes an object.

A cache can be behind the server, or ahead of it after etcd was restored, so no deletion is decided
from the cache alone. Just before it, the object and its parent are read from the server. The
request then names the UID and the resourceVersion that were read, so it can hit nothing else.
"""

import contextlib
import logging
from collections.abc import Callable

import msgspec

from kubewright.client.errors import Conflict, NotServed
from kubewright.client.objects import Propagation, delete_options
from kubewright.model.resource import describe
from kubewright.runtime import edits, marks, reads
from kubewright.runtime.cache import KindCache
from kubewright.runtime.cascade import ORPHAN_FINALIZER
from kubewright.runtime.entry import Entry
from kubewright.runtime.ownership import is_held
from kubewright.runtime.verdicts import Stale
from kubewright.runtime.work import Work

log = logging.getLogger("kubewright.children")

MAX_RESTARTS = 3
"""A reconcile starts again this many times in a row because what it read has changed.

After that it goes ahead, or an input that never rests would hold every deletion back for ever. Its
reads are then no older than the end of the previous attempt, which refreshed them all.
"""

Condition = Callable[[Entry], bool]
"""Tells from a fresh read whether an object is still one that may be deleted."""


async def delete_unwanted(
    work: Work,
    cache: KindCache,
    entry: Entry,
    may_delete: Condition,
    why: str,
    propagation: Propagation = "Background",
) -> None:
    """Delete an object because the runtime has concluded from a reconcile that it must go.

    The conclusion is only as good as the reconcile's reads, so those are checked too. Raises
    `Stale` if anything has changed, and the reconcile then starts again.
    """
    await _confirm_reads(work)
    if await delete(work, cache, entry, may_delete, propagation):
        log.info("Deleted %s, %s", describe(cache.api.kind, *entry.key), why)


async def delete(
    work: Work,
    cache: KindCache,
    entry: Entry,
    may_delete: Condition | None,
    propagation: Propagation,
) -> bool:
    """Delete the object with this UID, and tell whether that was done.

    Without `may_delete`, the author has the right to delete the object whoever owns it.
    """
    for _ in range(edits.ATTEMPTS):
        work.check_open()
        if may_delete:
            fresh = await cache.fetch(entry.key)
            if fresh is None or fresh.uid != entry.uid or not may_delete(fresh):
                return False
            entry = fresh
        await _confirm_parent(work)
        work.note_deletion(cache, entry.key)
        if is_held(work, entry):
            entry = await release_hold(work, cache, entry)
            if may_delete and not may_delete(entry):
                return False
        if entry.deleting:
            return True
        options = delete_options(entry.uid, propagation, None)
        if may_delete and entry.version:
            options["preconditions"]["resourceVersion"] = str(entry.version)
        try:
            await work.risk(cache, entry.key, cache.delete(entry, work, options))
        except Conflict:
            if not may_delete:  # Another object has taken the name.
                await cache.fetch(entry.key)
                return False
        else:
            return True
    raise Stale


async def release_hold(work: Work, cache: KindCache, entry: Entry) -> Entry:
    """Remove the finalizer that `hold=True` put on a child."""
    name = marks.hold_finalizer(work.runtime.name)

    def operations(entry: Entry) -> edits.Operations:
        if name not in entry.finalizers:
            return []
        rest = [finalizer for finalizer in entry.finalizers if finalizer != name]
        return [{"op": "add", "path": "/metadata/finalizers", "value": rest}]

    return await edits.guarded(work, cache, entry, operations)


async def _confirm_parent(work: Work) -> Entry:
    """Raise `Stale` unless the server's parent asks for the same as the one that was reconciled."""
    known = work.entry
    fresh = await work.controller.cache.fetch(work.key)
    if fresh is None or work.cache_epoch != work.runtime.cache_epoch:
        raise Stale
    if _intent(fresh) != _intent(known):
        if fresh.version == known.version != 0:
            work.runtime.list_again(f"{work} has changed, but its resourceVersion has not")
        raise Stale
    if ORPHAN_FINALIZER in fresh.finalizers and ORPHAN_FINALIZER not in known.finalizers:
        raise Stale
    return fresh


def _intent(parent: Entry) -> tuple[object, ...]:
    """Return the parts of a parent that say what the user wants."""
    content = msgspec.json.decode(parent.body)
    for key in ("apiVersion", "kind", "metadata", "status"):
        content.pop(key, None)
    return parent.uid, parent.deleting, parent.labels, content


async def _confirm_reads(work: Work) -> None:
    """Refresh all that the reconcile read. Whatever has changed puts its key back in the queue."""
    if work.confirmed_reads == work.interests:
        return
    parent = await _confirm_parent(work)
    interests = set(work.interests)
    for cache, topic, selector in interests:
        with contextlib.suppress(NotServed):
            await reads.refresh(work, cache, topic, selector)
    has_changed = parent.version != work.entry.version or work.controller.queue.is_due(work.key)
    if has_changed and work.restarts < MAX_RESTARTS:
        work.memory.restarts = work.restarts + 1
        work.controller.queue.add(work.key)
        raise Stale
    work.confirmed_reads = interests
