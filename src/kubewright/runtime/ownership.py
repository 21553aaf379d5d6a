"""How an object is related to the parent that is being reconciled.

Labels and annotations alone prove little, since backup tools and people copy them. A child
therefore also records its own kind, namespace and name, and a copy gives itself away by not
matching them. For a child from before that annotation, its managedFields show who marked it.
"""

import enum
from collections.abc import Iterable

from kubewright.client.wire import head_of
from kubewright.runtime import marks
from kubewright.runtime.entry import Entry
from kubewright.runtime.store import Store
from kubewright.runtime.work import Work


class Relation(enum.Enum):
    """What an object is to a parent. Only a `CHILD` is ever pruned."""

    CHILD = enum.auto()
    """It was made or adopted by this very parent."""
    INHERITED = enum.auto()
    """An earlier parent of this name left it, or it was restored with this one.

    The parent may list it and delete it, and adopts it by asking for it.
    """
    ADOPTABLE = enum.auto()
    """It may be a restored child or a copy. The parent adopts it only by asking for its name."""
    COPY = enum.auto()
    """It is a copy of some child. Like an unowned object, it takes `adopt=True`."""
    UNOWNED = enum.auto()
    """It has neither our marks nor a controller."""
    STALE = enum.auto()
    """An earlier parent of this name still controls it, so it is due for garbage collection."""
    FOREIGN = enum.auto()
    """It belongs to someone else."""


def relation(work: Work, entry: Entry) -> Relation:
    """Classify an object by its marks and its controller reference."""
    if entry.controller not in ("", work.uid):
        is_original = entry.owner == work.mark and not entry.copy_of
        is_stale = is_original and entry.controller == entry.labels.get(marks.OWNER_UID)
        return Relation.STALE if is_stale else Relation.FOREIGN
    if not entry.owner:
        if not entry.controller:
            return Relation.UNOWNED
        # Someone else's kind has a controller of its own, whose children those are.
        return Relation.FOREIGN if work.reconciler.api.external else Relation.CHILD
    if entry.owner != work.mark or entry.copy_of:
        return _relation_of_moved(work, entry)
    is_for_this_parent = entry.labels.get(marks.OWNER_UID) == work.uid
    if entry.unconfirmed:
        is_doubtful = is_for_this_parent or is_remote(work, entry)
        return Relation.ADOPTABLE if is_doubtful else Relation.INHERITED
    if entry.controller or (is_for_this_parent and (entry.retained or is_remote(work, entry))):
        return Relation.CHILD
    return Relation.INHERITED


def _relation_of_moved(work: Work, entry: Entry) -> Relation:
    """Classify an object whose marks were written for another parent, or on another object."""
    if not entry.copy_of and not entry.unconfirmed:
        return Relation.FOREIGN
    otherwise = Relation.COPY if entry.copy_of else Relation.FOREIGN
    if entry.is_renamed or entry.labels.get(marks.OWNER_UID) == work.uid:
        return otherwise
    if marks.moved_owner(entry.owner, work.key[0]) != work.mark:
        return otherwise
    if entry.key[0] == work.key[0] and entry.owner != work.mark:
        return Relation.INHERITED if _came_with_parent(work, entry) else Relation.ADOPTABLE
    return Relation.ADOPTABLE if entry.copy_of else Relation.FOREIGN


def _came_with_parent(work: Work, entry: Entry) -> bool:
    """Tell a restored child from one that was copied in beside a parent that was at work."""
    if not work.reconciler.api.external and work.observed_generation() is None:
        return True
    created_at = head_of(entry.body).creation_timestamp or ""
    return created_at <= (head_of(work.entry.body).creation_timestamp or "")


def is_remote(work: Work, entry: Entry) -> bool:
    """Tell whether an object lies where an owner reference to the parent cannot reach."""
    return work.key[0] not in ("", entry.key[0])


def is_listed(work: Work, entry: Entry) -> bool:
    """Tell whether the author sees an object as one of the parent's children."""
    return relation(work, entry) in (Relation.CHILD, Relation.INHERITED)


def is_held(work: Work, entry: Entry) -> bool:
    return marks.hold_finalizer(work.runtime.name) in entry.finalizers


def marked_for(store: Store, mark: str) -> Iterable[Entry]:
    """Return the objects that name this parent, or that may have been restored beside it."""
    return store.find(marked_for, _parents_named, mark)


def _parents_named(entry: Entry) -> Iterable[str]:
    if entry.copy_of or entry.unconfirmed:
        return {entry.owner, marks.moved_owner(entry.owner, entry.key[0])}
    return (entry.owner,) if entry.owner else ()
