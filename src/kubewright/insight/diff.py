"""Differences between two JSON values, for people to read."""

import difflib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import UNSET

Path = tuple[str | int, ...]

WIDTH = 160


class Difference(msgspec.Struct):
    path: str
    before: Any = UNSET
    after: Any = UNSET

    def lines(self) -> Iterator[str]:
        texts = isinstance(self.before, str) and isinstance(self.after, str)
        if texts and "\n" in self.before + self.after:
            yield f"{self.path}:"
            edits = difflib.unified_diff(self.before.split("\n"), self.after.split("\n"), n=0)
            yield from (f"  {e[0]} {e[1:WIDTH]}" for e in list(edits)[2:] if e[0] != "@")
        else:
            yield f"{self.path}: {_shown(self.before)} -> {_shown(self.after)}"


def differences(before: Any, after: Any, path: Path = ()) -> Iterator[Difference]:
    """The items of a list are paired by name, if they all have one, or else by position."""
    if _is_named(before) and _is_named(after):
        named = [{item["name"]: item for item in side} for side in (before, after)]
        orders = [[name for name in one if name in other] for one, other in (named, named[::-1])]
        before, after = named if orders[0] == orders[1] else (before, after)
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key, UNSET), after.get(key, UNSET), (*path, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from differences(old, new, (*path, index))
    elif before != after:
        yield Difference(dotted(path), before, after)


def dotted(path: Sequence[str | int]) -> str:
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path).removeprefix(".")


def _is_named(items: Any) -> bool:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return False
    names = [item.get("name") for item in items]
    return all(isinstance(name, str) for name in names) and len(set(names)) == len(names)


def _shown(value: Any) -> str:
    text = "(absent)" if value is UNSET else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= WIDTH else f"{text[:WIDTH]}..."
