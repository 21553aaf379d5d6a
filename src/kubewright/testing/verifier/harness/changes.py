"""Edits that a user might make, one field at a time, from a kind's schema and its samples."""

import base64
import contextlib
import copy
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET

from kubewright.client.errors import ApiError
from kubewright.insight.diff import Path, differences, dotted
from kubewright.model.scalars import DURATION_PATTERN, QUANTITY_PATTERN
from kubewright.testing.verifier.harness.cluster import Stage
from kubewright.testing.verifier.harness.samples import Ident, kind_of
from kubewright.testing.verifier.protocol import Json


@dataclass(frozen=True)
class Change:
    before: Json
    after: Json
    path: str

    @property
    def ident(self) -> Ident:
        return Ident.of(self.after)

    def __str__(self) -> str:
        if self.after["kind"] == "Secret":
            return f"{self.path} of {self.ident}"
        found = [line for d in differences(self.before, self.after) for line in d.lines()]
        return f"{'; '.join(found[:3])}{'; ...' * (len(found) > 3)} in {self.ident}"


def changes_of(sample: Json, schema: Json, others: Sequence[Json]) -> list[Change]:
    """Each field's first change comes before any field's second."""
    others = [o for o in others if o is not sample and o["apiVersion"] == sample["apiVersion"]]
    others = [other for other in others if other["kind"] == sample["kind"]]
    root = "spec" if "spec" in schema.get("properties", sample) else "data"
    value = sample.get(root, {})
    fields: list[list[tuple[Path, Any]]]
    if kind_of(sample) == ("", "Secret"):
        more = {
            key: base64.b64encode(base64.b64decode(v) + b"-b").decode() for key, v in value.items()
        }
        fields = [[((root, key), text)] for key, text in more.items()]
    else:
        part = schema.get("properties", {}).get(root, {})
        fields = list(_fields(value, part, (root,), [other.get(root, UNSET) for other in others]))
    found: dict[str, Change] = {}
    for path, new in filter(None, itertools.chain(*itertools.zip_longest(*fields))):
        after = _edited(sample, path, new)
        found.setdefault(json.dumps(after, sort_keys=True), Change(sample, after, dotted(path)))
    return [change for change in found.values() if change.after != sample]


async def accepted(stage: Stage, sample: Json, changes: Sequence[Change]) -> list[Change]:
    """Those that the server would take in a new object, and not default away."""
    stored, kept = [], []
    for change in (Change(sample, sample, ""), *changes):
        with contextlib.suppress(ApiError):
            result = await stage.apply(change.after, dry_run=True) | {"metadata": None}
            if result not in stored:
                stored.append(result)
                kept.append(change)
    return kept[1:]


def _fields(
    value: Any, schema: Json, path: Path, seen: list[Any]
) -> Iterator[list[tuple[Path, Any]]]:
    """For each field under `path`, its other values. UNSET takes it away."""
    if any(rule["rule"] == "self == oldSelf" for rule in schema.get(_RULES, ())):
        return
    current = schema.get("default", UNSET) if value is UNSET else value
    borrowed = [other for other in seen if other is not UNSET and other != current]
    if "properties" in schema and isinstance(current, dict):
        for key, part in schema["properties"].items():
            theirs = [other.get(key, UNSET) for other in seen if isinstance(other, dict)]
            yield from _fields(current.get(key, UNSET), part, (*path, key), theirs)
            if key in current and key not in schema.get("required", ()) and value is not UNSET:
                yield [((*path, key), UNSET)]
    elif isinstance(current, dict) and current:
        part, key = _items(schema, "additionalProperties"), next(iter(current))
        yield [((*path, key), UNSET), ((*path, f"{key}-b"), current[key])]
        for key, item in current.items():
            yield from _fields(item, part, (*path, key), [])
    elif isinstance(current, list) and current:
        part, last = _items(schema, "items"), current[-1]
        added = [[*current, item] for item in itertools.islice(_siblings(last, part), 1)]
        yield [(path, items) for items in (current[:-1], *added, *borrowed)]
        yield from _fields(last, part, (*path, len(current) - 1), []) if value is not UNSET else ()
    else:
        made = _examples(schema) if current in (UNSET, None, [], {}) else _near(current, schema)
        yield [(path, new) for new in (*borrowed[:2], *made)]


_RULES = "x-kubernetes-validations"


def _items(schema: Json, key: str) -> Json:
    part = schema.get(key)
    return part if isinstance(part, dict) else {}


def _siblings(item: Any, schema: Json) -> Iterator[Any]:
    """Like this item of a list, but under another name."""
    if not isinstance(item, dict):
        yield from _near(item, schema)
        return
    for key in sorted(item, key=lambda key: (key != "name", key not in schema.get("required", ()))):
        for value in _near(item[key], schema.get("properties", {}).get(key, {})):
            yield item | {key: value}


def _near(value: Any, schema: Json) -> Iterator[Any]:
    if "enum" in schema:
        yield from [choice for choice in schema["enum"] if choice != value][:3]
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        step, least = schema.get("multipleOf", 1), schema.get("minimum", 0)
        candidates = value + step, least if least in (0, 1) else value, value - step
        yield from (n for n in candidates if least <= n <= schema.get("maximum", n) and n != value)
    elif isinstance(value, str):
        amount = re.fullmatch(r"(\d+)([A-Za-z]*)", value)
        doubled = [f"{2 * int(amount[1]) or 1}{amount[2]}"] if amount else []
        counted = re.sub(r"\d+(?=\D*$)", lambda number: str(int(number[0]) + 1), value)
        renamed = re.sub(r"[A-Za-z][\w-]*(?![\w-]*://)", r"\g<0>-b", value, count=1)
        texts = *doubled, counted, renamed, f"{value}b"
        yield from [text for text in texts if text != value and _fits(text, schema)][:1]


def _examples(schema: Json) -> Iterator[Any]:
    """Values for a field that no sample sets."""
    type, pattern = schema.get("type"), schema.get("pattern")
    if "enum" in schema:
        yield from schema["enum"][:2]
    elif type == "boolean":
        yield True
    elif pattern in (QUANTITY_PATTERN, DURATION_PATTERN):
        yield "1Gi" if pattern == QUANTITY_PATTERN else "1h"
    elif type in ("integer", "number"):
        yield min(max(schema.get("minimum", 0), 0) + 1, schema.get("maximum", 1 << 30))
    elif type == "string" and "format" not in schema and _fits("example", schema):
        yield "example"
    elif type == "array":
        yield from ([item] for item in _examples(_items(schema, "items")))
    elif "additionalProperties" in schema:
        yield from ({"example": v} for v in _examples(_items(schema, "additionalProperties")))
    elif "properties" in schema:
        parts = {key: schema["properties"][key] for key in schema.get("required", ())}
        made = {key: next(_examples(part), UNSET) for key, part in parts.items()}
        yield from [made] if UNSET not in made.values() else ()


def _fits(text: str, schema: Json) -> bool:
    with contextlib.suppress(re.error):  # RE2 has forms that Python lacks; the server will judge
        if not re.search(schema.get("pattern", ""), text):
            return False
    return bool(len(text) <= schema.get("maxLength", len(text)))


def _edited(sample: Json, path: Path, value: Any) -> Json:
    edited = copy.deepcopy(sample)
    holder: Any = edited
    for step in path[:-1]:
        holder = holder[step] if isinstance(step, int) else holder.setdefault(step, {})
    if value is UNSET:
        holder.pop(path[-1], None)
    else:
        holder[path[-1]] = value
    return edited
