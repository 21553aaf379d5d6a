"""One object as the cache holds it: its bytes, and the few facts that routing needs.

Bytes are a third of the size of typed objects, and each pass decodes a copy of its own from them.
"""

import sys
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec

from kubewright.client.wire import Head, version_of
from kubewright.runtime import marks
from kubewright.runtime.managed_fields import ManagedFields, managers_in, repair_manager

Key = tuple[str, str]
"""A namespace, which is empty for cluster-scoped kinds, and a name."""

_NOTHING: Mapping[str, str] = {}
_OWNER_FIELDS = [f'"f:{name}"'.encode() for name in (marks.OWNER, marks.OWNER_UID)]
_ADMISSION_TIME = timedelta(minutes=1)
"""A new object's managedFields are dated before its webhooks run, and its creation after."""


class Entry(msgspec.Struct, gc=False, eq=False):
    """One version of one object."""

    key: Key
    uid: str
    version: int
    generation: int
    labels: Mapping[str, str]
    finalizers: tuple[str, ...]
    deleting: bool
    controller: str
    """The UID in the controlling owner reference."""
    owner: str
    retained: bool
    applied: str
    raw: bytes | None
    """Without managedFields. None where only metadata is watched, and no pass wants the body."""
    copy_of: str = ""
    """The address of the child that this object is a copy of, if it is one."""
    is_renamed: bool = False
    """It is a copy that differs from its original in more than the namespace."""
    unconfirmed: bool = False
    """It has our marks but no address, and nothing shows that we put them on this very object."""
    fields: bytes = b""
    """What our last apply still owns, until `intact` has been decided from it."""
    foreign_fields: tuple[bytes, ...] = ()
    """What each other manager owns, for as long."""
    fields_digest: int = 0
    """A hash of those two. It is 0 if we have never applied the object."""
    shared: bool = False
    """Something other than our apply owns fields outside the status."""
    rival: str = ""
    """Who else has written to this child since we applied it."""
    intact: bool = False
    """Known to hold everything that was applied."""
    values_digest: int = 0
    """For an intact Secret, a hash of the values that were applied and of those that it holds."""
    index_keys: dict[Any, Any] | None = None
    conditions: frozenset[tuple[str, str]] | None = None
    """Each type and its status, from the first scrape of metrics on."""

    def __repr__(self) -> str:
        return f"Entry({self.key}, version={self.version})"

    @property
    def body(self) -> bytes:
        assert self.raw is not None
        return self.raw

    def is_behind(self, version: int) -> bool:
        """Opaque versions cannot be compared, so there the latest news wins."""
        return self.version < version or not version

    def mark_intact(self, values_digest: int) -> None:
        self.intact = True
        self.values_digest = values_digest
        self.fields = b""
        self.foreign_fields = ()


def entry_of(head: Head, raw: bytes | None, manager: str, kind: str) -> Entry:
    """Build the entry for an object of this kind, as the operator `manager` sees it."""
    annotations = head.annotations or _NOTHING
    entry = Entry(
        (sys.intern(head.namespace), head.name),
        head.uid,
        version_of(head.resource_version),
        head.generation,
        head.labels or _NOTHING,
        tuple(head.finalizers or ()),
        head.deletion_timestamp is not None,
        next((o.uid for o in head.owner_references or () if o.controller), ""),
        annotations.get(marks.OWNER, ""),
        annotations.get(marks.RETAIN) == "true",
        annotations.get(marks.APPLIED, ""),
        raw,
    )
    if raw is not None and head.managed_fields:
        entry.raw = raw.replace(b',"managedFields":' + bytes(head.managed_fields), b"", 1)
    if entry.owner:
        managers = (managers_in(head.managed_fields) if head.managed_fields else None) or ()
        address = annotations.get(marks.OBJECT)
        if address is None:
            entry.unconfirmed = not any(_put_marks(item, head, manager) for item in managers)
        elif address != marks.address(kind, *entry.key):
            entry.copy_of = address
            entry.is_renamed = address.split("/")[::2] != [kind, head.name]
        if raw is not None:
            _read_managers(entry, managers, manager)
    return entry


def is_gone(head: Head) -> bool:
    """Whether this reply to a write shows an object that the write has removed for good."""
    return head.deletion_grace_period_seconds == 0 and not head.finalizers


def _read_managers(entry: Entry, managers: Sequence[ManagedFields], operator: str) -> None:
    applied_at = ""
    foreign = []
    for item in managers:
        if (item.manager, item.operation, item.subresource) == (operator, "Apply", ""):
            entry.fields = bytes(item.fields_v1)
            applied_at = item.time
        elif item.subresource != "status":
            entry.shared = True
            if item.manager not in (operator, repair_manager(operator)):
                foreign.append(item)
    if foreign:
        latest = max(item.time for item in foreign)
        names = {item.manager for item in foreign if item.time == latest >= applied_at}
        entry.rival = sys.intern(" or ".join(sorted(names)))
    if entry.fields:
        entry.foreign_fields = tuple(bytes(item.fields_v1) for item in foreign if item.fields_v1)
        entry.fields_digest = hash((entry.fields, entry.foreign_fields))


def _put_marks(item: ManagedFields, head: Head, operator: str) -> bool:
    """Tell whether this entry of managedFields shows that we marked this very object."""
    fields = bytes(item.fields_v1)
    if item.manager != operator or not any(name in fields for name in _OWNER_FIELDS):
        return False
    # Some backup tools restore managedFields too. Those then claim an owner reference that the
    # object lacks, or are older than the object.
    parent_uid = (head.labels or _NOTHING).get(marks.OWNER_UID, "")
    has_reference = any(owner.uid == parent_uid for owner in head.owner_references or ())
    if parent_uid and parent_uid.encode() in fields and not has_reference:
        return False
    created_at = head.creation_timestamp
    if not item.time or not created_at or item.time >= created_at:
        return True
    age = datetime.fromisoformat(created_at) - datetime.fromisoformat(item.time)
    return age <= _ADMISSION_TIME
