"""One object as the cache holds it: its bytes, and the few facts that routing needs.

Bytes are a third of the size of typed objects, and each pass decodes a copy of its own from them.
"""

import sys
from collections.abc import Mapping
from typing import Any

import msgspec

from kubewright.client.wire import Head, version_of
from kubewright.runtime import marks

Key = tuple[str, str]
"""A namespace, which is empty for cluster-scoped kinds, and a name."""

_NOTHING: Mapping[str, str] = {}


class _Manager(msgspec.Struct, rename="camel", gc=False):
    manager: str = ""
    operation: str = ""
    subresource: str = ""
    fields_v1: msgspec.Raw = msgspec.Raw()


managers_in = msgspec.json.Decoder(list[_Manager] | None).decode


class Entry(msgspec.Struct, gc=False, eq=False):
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
    fields: bytes = b""
    """What our last apply still owns, until `intact` has been decided from it."""
    fields_digest: int = 0
    rival: str = ""
    """Who else last wrote to this child."""
    intact: bool = False
    """Known to hold everything that was applied."""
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


def entry_of(head: Head, raw: bytes | None, manager: str) -> Entry:
    notes = head.annotations or _NOTHING
    entry = Entry(
        (sys.intern(head.namespace), head.name),
        head.uid,
        version_of(head.resource_version),
        head.generation,
        head.labels or _NOTHING,
        tuple(head.finalizers or ()),
        head.deletion_timestamp is not None,
        next((o.uid for o in head.owner_references or () if o.controller), ""),
        notes.get(marks.OWNER, ""),
        notes.get(marks.RETAIN) == "true",
        notes.get(marks.APPLIED, ""),
        raw,
    )
    if raw is not None and head.managed_fields:
        entry.raw = raw.replace(b',"managedFields":' + bytes(head.managed_fields), b"", 1)
        for item in managers_in(head.managed_fields) or () if entry.applied else ():
            if (item.manager, item.operation, item.subresource) == (manager, "Apply", ""):
                entry.fields = bytes(item.fields_v1)
                entry.fields_digest = hash(entry.fields)
            elif item.subresource != "status":
                entry.rival = sys.intern(item.manager)
    return entry


def is_gone(head: Head) -> bool:
    """Whether this reply to a write shows an object that the write has removed for good."""
    return head.deletion_grace_period_seconds == 0 and not head.finalizers
