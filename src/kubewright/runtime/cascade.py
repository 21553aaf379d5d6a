"""Whether a parent's deletion was meant to take its children with it.

`kubectl delete --cascade=orphan` gives the parent the `orphan` finalizer, and the garbage collector
removes that again within moments. An operator that lags or is down never sees it. The API server
keeps earlier versions of an object for about five minutes, so the answer is looked up there.
"""

import contextlib
import enum

from kubewright.client.endpoint import metadata_only, name_selector
from kubewright.client.errors import Expired, Forbidden, Invalid
from kubewright.client.wire import Page, head_of, parse, version_of
from kubewright.runtime import edits, marks, ownership, reads
from kubewright.runtime.entry import Entry
from kubewright.runtime.managed_fields import pointer
from kubewright.runtime.work import Work

ORPHAN_FINALIZER = "orphan"
MAX_VERSIONS = 100
"""No more than this many earlier versions of a parent are read."""


class Cascade(enum.Enum):
    """What the deletion of a parent asks for its children."""

    DELETE = "delete"
    ORPHAN = "orphan"
    UNKNOWN = "unknown"


async def cascade_of(work: Work) -> Cascade:
    """Return what the deletion of this parent asks for."""
    if ORPHAN_FINALIZER in work.entry.finalizers:
        return Cascade.ORPHAN
    recorded = (head_of(work.entry.body).annotations or {}).get(marks.CASCADE)
    for known in (Cascade.DELETE, Cascade.ORPHAN):
        if recorded == _record_of(work, known):
            return known
    found = await _from_history(work)
    return await _from_local_children(work) if found is Cascade.UNKNOWN else found


async def record(work: Work, cascade: Cascade) -> None:
    """Store the answer on the parent, since its cleanup may outlast the server's history."""
    value = _record_of(work, cascade)

    def operations(entry: Entry) -> edits.Operations:
        annotations = head_of(entry.body).annotations or {}
        if annotations.get(marks.CASCADE) == value:
            return []
        path = pointer(("metadata", "annotations"))
        return [{"op": "add", "path": path, "value": annotations | {marks.CASCADE: value}}]

    if cascade is not Cascade.UNKNOWN:
        with contextlib.suppress(Forbidden, Invalid):  # An admission rule must not stop a deletion.
            await edits.guarded(work, work.controller.cache, work.entry, operations)


def _record_of(work: Work, cascade: Cascade) -> str:
    """It names the parent's UID, so that it means nothing on a restored parent."""
    return f"{cascade.value}/{work.uid}"


async def _from_history(work: Work) -> Cascade:
    """Read the parent's versions backwards, as far as the one before its deletion."""
    endpoint = work.controller.cache.endpoint
    version = work.entry.version
    for _ in range(MAX_VERSIONS):
        if version <= 1:  # The server's versions are not numbers.
            break
        query = {
            "fieldSelector": name_selector(work.key[1]),
            "resourceVersion": str(version - 1),
            "resourceVersionMatch": "Exact",
        }
        try:
            raw = await endpoint.call("GET", work.key[0], query=query, accept=metadata_only("List"))
        except (Expired, Invalid):
            break
        earlier = [head_of(bytes(item)) for item in parse(raw, Page).items or ()]
        if not earlier or not earlier[0].deletion_timestamp:
            return Cascade.DELETE
        if ORPHAN_FINALIZER in (earlier[0].finalizers or ()):
            return Cascade.ORPHAN
        version = version_of(earlier[0].resource_version)
    return Cascade.UNKNOWN


async def _from_local_children(work: Work) -> Cascade:
    """Look for a child that still has its owner reference, which orphaning would have removed."""
    for cache in work.controller.children:
        for cached in await reads.children(work, cache, absent_ok=True):
            if cached.controller == work.uid and not ownership.is_remote(work, cached):
                fresh = await cache.fetch(cached.key)
                if fresh and fresh.controller == work.uid:
                    return Cascade.DELETE
    return Cascade.UNKNOWN
