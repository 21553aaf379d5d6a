"""What a server-side apply would make of a live object, worked out here without the server.

The result shows the leftovers: the fields that would stay beside the desired ones. When the server
refuses an apply, one of those is often the cause, such as a field that excludes a desired one.
"""

import copy
from collections.abc import Collection
from typing import Any

from kubewright.model.codec import Json
from kubewright.runtime.base.managed_fields import FieldSet, ListKeys, Path, union


class Merge:
    """A desired state laid over a live object. `ours` and `theirs` are the managers' field sets."""

    def __init__(self, desired: Json, live: Json, ours: FieldSet, theirs: FieldSet) -> None:
        self.leftovers: list[Path] = []
        """The places in the result that hold a default or another manager's value."""
        self._result: Json = self._merge(desired, live, ours, theirs, ())

    def without(self, paths: Collection[Path]) -> Json:
        """Return the merged object, less some of the leftovers."""
        return without(self._result, paths)

    def _merge(self, desired: Any, live: Any, ours: FieldSet, theirs: FieldSet, path: Path) -> Any:
        if isinstance(desired, dict) and isinstance(live, dict):
            return self._merge_map(desired, live, ours, theirs, path)
        if isinstance(desired, list) and isinstance(live, list):
            return self._merge_list(desired, live, ours, theirs, path)
        return desired

    def _merge_map(
        self, desired: Json, live: Json, ours: FieldSet, theirs: FieldSet, path: Path
    ) -> Json:
        result = dict(desired)
        for key, value in live.items():
            field = "f:" + key
            if key in desired:
                nodes = ours.get(field, {}), theirs.get(field, {})
                result[key] = self._merge(desired[key], value, *nodes, (*path, key))
            elif field in theirs or field not in ours:
                result[key] = _less_ours(value, ours.get(field, {}), theirs.get(field, {}))
                self.leftovers.append((*path, key))
        return result

    def _merge_list(
        self, desired: list[Any], live: list[Any], ours: FieldSet, theirs: FieldSet, path: Path
    ) -> list[Any]:
        keys = ListKeys(union([ours, theirs]))
        if not keys.nodes:  # The list is atomic.
            return desired
        our_items = ListKeys(ours).nodes
        their_items = ListKeys(theirs).nodes
        pairs = list(keys.pair(desired, live))
        matched = {pair.position for pair in pairs}
        waiting = iter(pairs)
        result: list[Any] = []

        def add_desired_item() -> None:
            item, key, position = next(waiting)
            if position is not None:
                nodes = our_items.get(key, {}), their_items.get(key, {})
                item = self._merge(item, live[position], *nodes, (*path, len(result)))
            result.append(item)

        # Other managers' items keep their places. Ours fill the rest, in the desired order.
        added = 0
        for position, item in enumerate(live):
            key = keys.key_of(item)
            if position in matched:
                add_desired_item()
                added += 1
            elif key in their_items or key not in our_items:
                self.leftovers.append((*path, len(result)))
                result.append(item)
        for _ in range(len(pairs) - added):
            add_desired_item()
        return result


def without(obj: Json, paths: Collection[Path]) -> Json:
    """Return a copy of an object, less what is at these places."""
    result = copy.deepcopy(obj)
    for path in sorted(paths, reverse=True):  # Later items go first, so indexes stay right.
        holder: Any = result
        for step in path[:-1]:
            holder = holder[step]
        del holder[path[-1]]
    return result


def _less_ours(live: Any, ours: FieldSet, theirs: FieldSet) -> Any:
    """Return what stays of a value that we no longer set, and in which others own some part."""
    if not ours or not theirs:
        return live
    if isinstance(live, dict):
        return {
            key: _less_ours(value, ours.get("f:" + key, {}), theirs.get("f:" + key, {}))
            for key, value in live.items()
            if "f:" + key in theirs or "f:" + key not in ours
        }
    if isinstance(live, list):
        keys = ListKeys(ours)
        dropped = keys.nodes.keys() - ListKeys(theirs).nodes.keys()
        return [item for item in live if keys.key_of(item) not in dropped]
    return live
