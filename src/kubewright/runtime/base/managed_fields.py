"""Server-side apply's record of which field manager owns which fields of an object.

Each manager has a field set in the FieldsV1 format: a tree of JSON objects. `f:name` is a field,
`k:{"name":"a"}` an item of a list with keys, and `v:"a"` an item of a set. A node with no children
is owned itself. So is one with the child `.`.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from kubewright.model.codec import sorted_json

FieldSet = dict[str, Any]
Path = tuple[str | int, ...]
"""A place in an object, as field names and list indexes."""


class ManagedFields(msgspec.Struct, rename="camel", gc=False):
    """One entry of `metadata.managedFields`, with its field set left undecoded."""

    manager: str = ""
    operation: str = ""
    subresource: str = ""
    time: str = ""
    fields_v1: msgspec.Raw = msgspec.Raw()


managers_in = msgspec.json.Decoder(list[ManagedFields] | None).decode


def repair_manager(operator: str) -> str:
    """Return the field manager of the patches that do to a child what an apply cannot."""
    return f"{operator}-repair"


def union(field_sets: Iterable[FieldSet]) -> FieldSet:
    """Return a tree that has a node wherever any of these has one."""
    result: FieldSet = {}
    for field_set in field_sets:
        for key, node in field_set.items():
            result[key] = union([result[key], node]) if key in result else node
    return result


def difference(theirs: FieldSet, ours: FieldSet) -> FieldSet:
    """Return the fields of `theirs` that are not in `ours`."""
    result: FieldSet = {}
    for key, node in theirs.items():
        if key not in ours:
            result[key] = node
        elif rest := difference(node, ours[key]):
            result[key] = rest
    # A bare `.` would keep an emptied parent alive after its last field is dropped.
    return {} if result.keys() == {"."} else result


class ListKeys:
    """The keys of one list's items, as far as a field set reveals them."""

    def __init__(self, field_set: FieldSet) -> None:
        self.names: tuple[str, ...] = ()
        """The fields that make up an item's key. A set of scalars has none."""
        self.nodes: dict[Hashable, FieldSet] = {}
        """The field set of each item, by its key."""
        for text, node in field_set.items():
            if text.startswith("k:"):
                key = msgspec.json.decode(text[2:])
                self.names = tuple(key)
                self.nodes[tuple(key.values())] = node
            elif text.startswith("v:"):
                self.nodes[sorted_json(msgspec.json.decode(text[2:]))] = node

    def key_of(self, item: Any) -> Hashable:
        return tuple(map(item.get, self.names)) if self.names else sorted_json(item)

    def keys_of(self, desired: list[Any], known: Iterable[Hashable]) -> list[Hashable]:
        """Return the keys that desired items have on the API server, whose keys are `known`.

        The server may have filled in a part of a key, such as a port's protocol.
        """
        stated = [self.key_of(item) for item in desired]
        completed: dict[Hashable, Hashable] = {}
        for key in set(known).difference(stated):
            if isinstance(key, tuple):
                for index in range(len(key)):
                    completed[(*key[:index], None, *key[index + 1 :])] = key
        return [completed.get(key, key) for key in stated]

    def pair(self, desired: list[Any], live: list[Any]) -> Iterator["ItemPair"]:
        """Yield each desired item with the position of the same item in the live list."""
        positions = {self.key_of(item): index for index, item in enumerate(live)}
        for item, key in zip(desired, self.keys_of(desired, positions), strict=True):
            yield ItemPair(item, key, positions.get(key))


class ItemPair(NamedTuple):
    """A desired list item, its key, and its index in the live list if it is there."""

    desired: Any
    key: Hashable
    position: int | None


def pointer(path: Path) -> str:
    """Return the JSON pointer to a place."""
    return "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in path)


def dotted(path: Path) -> str:
    """Return a place as the API server writes it in errors, such as `spec.ports[0].name`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).lstrip(".")
