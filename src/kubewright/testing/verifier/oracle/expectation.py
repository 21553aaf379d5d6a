"""Compares a run with clean ones, allowing for whatever those disagree on among themselves.

A value that differs between clean runs is generated. It may be anything, but it must be the same
wherever it was the same in them: the password in a Secret is the one that the database has. A key
that differs, such as a generated name, is paired by what lies under it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET

from kubewright.insight.diff import Path
from kubewright.testing.verifier.protocol import Json

GENERATED, KEPT = "<generated>", "<as in the step before>"
_SHORTEST_LINK = 6


@dataclass
class Mismatch:
    path: Path
    expected: Any
    actual: Any


@dataclass
class _Flat:
    leaves: dict[Path, Any]
    """By a path in which generated keys are numbered."""
    parts: dict[Path, tuple[Path, Any]]
    """The true path and the value of everything, leaf or not."""


class Expectation:
    def __init__(self, references: Sequence[Json]) -> None:
        self._words = set.intersection(*(set(_words(reference)) for reference in references))
        flats = [self._flatten(reference) for reference in references]
        self._varying = _disputed([flat.leaves for flat in flats])
        linked = [self._linked(flat.leaves) for flat in flats]
        self._loose = _disputed(linked)
        self._first, self._expected = flats[0], linked[0]
        self._certain = set.intersection(*(set(flat.parts) for flat in flats))
        self._possible = set.union(*(set(flat.parts) for flat in flats))

    def mismatches(self, state: Json, excused: Callable[[Mismatch], bool]) -> list[Mismatch]:
        flat, found = self._flatten(state), dict[Path, Mismatch]()
        actual = self._linked(flat.leaves)
        for path in self._expected | actual:
            for start in (path[:length] for length in range(2, len(path) + 1)):
                whole = len(start) > 2 or start == path  # a kind is shown object by object
                if whole and start in self._certain and start not in flat.parts:
                    true, value = self._first.parts[start]
                    found[start] = Mismatch(true, value, UNSET)
                    break
                if whole and start in flat.parts and start not in self._possible:
                    true, value = flat.parts[start]
                    found[start] = Mismatch(true, UNSET, value)
                    break
            else:
                pair = self._expected.get(path, UNSET), actual.get(path, UNSET)
                if path not in self._loose and pair[0] != pair[1]:
                    true, value = flat.parts.get(path) or self._first.parts[path]
                    found[path] = Mismatch(true, pair[0], value if pair[1] is UNSET else pair[1])
        return [mismatch for mismatch in found.values() if not excused(mismatch)]

    def _flatten(self, state: Json) -> _Flat:
        flat, mentions = _Flat({}, {}), Counter(_words(state))

        def walk(value: Any, path: Path, true: Path) -> None:
            flat.parts[path] = true, value
            if isinstance(value, dict):
                made = [key for key in value if key not in self._words and len(path) > 1]
                made.sort(key=lambda key: -mentions[key])  # so that a stray one is the odd one out
                made.sort(key=lambda key: sorted(map(str, self._words & set(_words(value[key])))))
                for key, item in value.items():
                    step = f"{GENERATED}{made.index(key)}" if key in made else key
                    walk(item, (*path, step), (*true, key))
                    if key in made and len(path) != 2:  # an object has its name inside, too
                        walk(key, (*path, step, "<key>"), (*true, key))
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    walk(item, (*path, index), (*true, index))
            else:
                flat.leaves[path] = value

        walk(state, (), ())
        return flat

    def _linked(self, leaves: dict[Path, Any]) -> dict[Path, Any]:
        """Each generated value gives way to the name of the first place that holds it."""
        linked, earlier = dict(leaves), set[str]()
        for step in dict.fromkeys(path[0] for path in leaves):
            varying = {p: leaves[p] for p in self._varying & leaves.keys() if p[0] == step}
            places: dict[str, str] = {}
            for path in sorted(varying, key=_place):
                if isinstance(text := varying[path], str) and len(text) >= _SHORTEST_LINK:
                    places.setdefault(text, _place(path))
            atoms = {a: f"<as in {p}>" for a, p in places.items() if _is_atom(a, places)}
            for path, value in varying.items():
                if value in places and (value not in atoms or places[value] != _place(path)):
                    linked[path] = _replaced(value, atoms)
                elif value in earlier and "*" not in _place(path):
                    linked[path] = KEPT
                elif value not in ("", None):
                    linked[path] = GENERATED
            earlier |= places.keys()
        return linked


def _is_atom(text: str, others: Iterable[str]) -> bool:
    return not any(other != text and other in text for other in others)


def _replaced(text: str, atoms: dict[str, str]) -> str:
    return re.sub("|".join(map(re.escape, atoms)), lambda atom: atoms[atom[0]], text)


def _place(path: Path) -> str:
    """Without numbers, since nothing tells generated siblings apart."""
    steps = ["*" if isinstance(s, int) or s.startswith(GENERATED) else s for s in path[1:]]
    return f"{' '.join(steps[:2])} {'.'.join(steps[2:])}".strip()


def _disputed(flats: Sequence[dict[Path, Any]]) -> set[Path]:
    paths = {path for flat in flats for path in flat}
    return {path for path in paths if len({flat.get(path, UNSET) for flat in flats}) > 1}


def _words(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _words(item)
    else:
        yield value
