"""Marking an existing object as a parent's child.

An owner reference hands an object to the garbage collector. If the parent has just been deleted
with `--cascade=orphan`, a new reference would get the object deleted too. So the parent is read
from the server first, and is kept by a finalizer while the reference is written.
"""

from dataclasses import dataclass

import msgspec

from kubewright.client.endpoint import MERGE_PATCH
from kubewright.client.errors import Conflict, NotFound
from kubewright.client.wire import head_of
from kubewright.runtime import finalizers, marks, ownership, reads
from kubewright.runtime.cache import KindCache
from kubewright.runtime.entry import Entry, Key
from kubewright.runtime.managed_fields import Json
from kubewright.runtime.ownership import Relation
from kubewright.runtime.verdicts import Stale
from kubewright.runtime.work import Work


@dataclass(slots=True)
class Marks:
    """The metadata that makes an object a parent's child."""

    labels: dict[str, str]
    annotations: dict[str, str]
    owner_references: list[Json]
    finalizers: list[str]

    @property
    def controller(self) -> str:
        """The UID of the owner that is to be the controller, if any is."""
        return next((ref["uid"] for ref in self.owner_references if ref.get("controller")), "")

    def are_on(self, entry: Entry) -> bool:
        labels = dict(self.labels)
        if entry.retained:  # It is never pruned, so any parent of this name will do.
            del labels[marks.OWNER_UID]
        return (
            entry.owner == self.annotations[marks.OWNER]
            and not (entry.copy_of or entry.unconfirmed)
            and entry.labels.items() >= labels.items()
            and entry.retained == (marks.RETAIN in self.annotations)
            and entry.controller == self.controller
        )


def marks_for(
    work: Work, cache: KindCache, key: Key, retain: bool, hold: bool, other_owners: list[Json]
) -> Marks:
    """Return the marks of a child. `other_owners` are references that the author gave it."""
    labels = {
        marks.OPERATOR: work.runtime.name,
        marks.OWNER_UID: work.uid,
        marks.OWNER_SHARD: str(marks.slot(work.key)),
    }
    annotations = {marks.OWNER: work.mark, marks.OBJECT: marks.address(cache.api.kind, *key)}
    if retain:
        annotations[marks.RETAIN] = "true"
    held_by = [marks.hold_finalizer(work.runtime.name)] if hold else []
    result = Marks(labels, annotations, list(other_owners), held_by)
    is_remote = work.key[0] not in ("", key[0])
    if not (retain or is_remote or result.controller):
        result.owner_references.append(_reference_to_parent(work))
    return result


async def adopt(work: Work, cache: KindCache, entry: Entry, wanted: Marks) -> Entry:
    """Put the marks on exactly this version of an object. Raises `Conflict` if it has changed."""
    work.check_open()
    if not work.finalizing:
        await _keep_parent(work, is_referenced=wanted.controller == work.uid != entry.controller)
    present = msgspec.json.decode(entry.body)["metadata"].get("ownerReferences") or ()
    replaced = {work.uid, *(ref["uid"] for ref in wanted.owner_references)}
    kept = [ref for ref in present if ref["uid"] not in replaced]
    metadata: Json = {
        "resourceVersion": str(entry.version),
        "labels": wanted.labels,
        "annotations": {marks.RETAIN: None} | wanted.annotations,
        "ownerReferences": kept + wanted.owner_references,
    }
    missing = [name for name in wanted.finalizers if name not in entry.finalizers]
    if missing and not entry.deleting:
        metadata["finalizers"] = [*entry.finalizers, *missing]
    body = {"metadata": metadata}
    return await work.write(cache, "PATCH", entry.key, body=body, content_type=MERGE_PATCH)


async def adopt_generated(work: Work, cache: KindCache) -> None:
    """Adopt inherited children with generated names, which the author cannot ask for by name."""
    if work.finalizing:
        return
    for entry in await reads.children(work, cache):
        is_inherited = ownership.relation(work, entry) is Relation.INHERITED
        if not is_inherited or entry.deleting or not head_of(entry.body).generate_name:
            continue
        if ownership.is_remote(work, entry) and not entry.retained:
            await require_children_finalizer(work)
        wanted = marks_for(work, cache, entry.key, entry.retained, hold=False, other_owners=[])
        try:
            await adopt(work, cache, entry, wanted)
        except (Conflict, NotFound):
            await cache.fetch(entry.key)
            raise Stale from None


async def require_children_finalizer(work: Work) -> None:
    """Keep the parent until the runtime has deleted or released its children."""
    work.needs_children_finalizer = True
    await finalizers.change(work, add=[marks.children_finalizer(work.runtime.name)])


async def release_parent(work: Work) -> None:
    """Remove the finalizer that `adopt` added, once every reference is known to be written."""
    if not work.added_children_finalizer or work.needs_children_finalizer or work.memory.doubts:
        return
    name = marks.children_finalizer(work.runtime.name)
    parent = await work.controller.cache.fetch(work.key)
    if parent and parent.uid == work.uid:
        await finalizers.change(work, remove=[name], start=parent, unless_deleting=True)


async def _keep_parent(work: Work, is_referenced: bool) -> None:
    parent = await work.controller.cache.fetch(work.key)
    if parent is None or parent.uid != work.uid or parent.deleting:
        raise Stale
    name = marks.children_finalizer(work.runtime.name)
    if is_referenced and name not in parent.finalizers:
        work.added_children_finalizer = True
        await finalizers.change(work, add=[name], start=parent)


def _reference_to_parent(work: Work) -> Json:
    api = work.reconciler.api
    return {
        "apiVersion": api.api_version,
        "kind": api.kind,
        "name": work.key[1],
        "uid": work.uid,
        "controller": True,
        "blockOwnerDeletion": not api.external,
    }
