"""Finds the differences between two JSON values, and formats them for people."""

import difflib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import UNSET

Path = tuple[str | int, ...]
"""The keys and list indexes that lead to a value."""

MAX_VALUE_WIDTH = 160


class Difference(msgspec.Struct):
    """One value that differs. A side on which it is absent is `UNSET`."""

    path: str
    before: Any = UNSET
    after: Any = UNSET

    def lines(self) -> Iterator[str]:
        """Format the difference as one line or, if the values are multi-line text, as a diff."""
        are_texts = isinstance(self.before, str) and isinstance(self.after, str)
        if are_texts and "\n" in self.before + self.after:
            yield f"{self.path}:"
            yield from _changed_lines(self.before, self.after)
        else:
            yield f"{self.path}: {_format_value(self.before)} -> {_format_value(self.after)}"


def differences(before: Any, after: Any, path: Path = ()) -> Iterator[Difference]:
    """Yield the innermost values that differ.

    The items of two lists are paired by name if they all have one, as containers do, and none has
    been reordered. Otherwise they are paired by position.
    """
    if _can_pair_by_name(before, after):
        before = _by_name(before)
        after = _by_name(after)
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key, UNSET), after.get(key, UNSET), (*path, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from differences(old, new, (*path, index))
    elif before != after:
        yield Difference(dotted(path), before, after)


def dotted(path: Sequence[str | int]) -> str:
    """Format a path as in `spec.ports[0].name`."""
    steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in path]
    return "".join(steps).removeprefix(".")


def _can_pair_by_name(before: Any, after: Any) -> bool:
    if not (_has_unique_names(before) and _has_unique_names(after)):
        return False
    old = _by_name(before)
    new = _by_name(after)
    shared_in_old_order = [name for name in old if name in new]
    shared_in_new_order = [name for name in new if name in old]
    return shared_in_old_order == shared_in_new_order


def _has_unique_names(items: Any) -> bool:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return False
    names = [item.get("name") for item in items]
    return all(isinstance(name, str) for name in names) and len(set(names)) == len(names)


def _by_name(items: list[dict[str, Any]]) -> dict[str, Any]:
    return {item["name"]: item for item in items}


def _changed_lines(before: str, after: str) -> Iterator[str]:
    diff = list(difflib.unified_diff(before.split("\n"), after.split("\n"), n=0))
    for line in diff[2:]:  # The first two lines would name the files.
        sign = line[0]
        if sign != "@":  # That would be the header of a hunk.
            yield f"  {sign} {line[1:MAX_VALUE_WIDTH]}"


def _format_value(value: Any) -> str:
    if value is UNSET:
        return "(absent)"
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > MAX_VALUE_WIDTH:
        return f"{text[:MAX_VALUE_WIDTH]}..."
    return text
