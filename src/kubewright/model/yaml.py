"""YAML as kubectl reads it, which no Python loader does by default.

libyaml finds the structure. What a plain scalar means is decided here, by the rules of the Go
library behind kubectl: `y` and `on` are true, `0755` is octal, `1e3` is 1000, and `=`, `12:30` and
`2024-01-01` are strings.
"""

import base64
import contextlib
import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import yaml

from kubewright.model.codec import MAX_DEPTH
from kubewright.model.errors import DecodeError, Error

MAX_ALIASED = 1_000_000
"""How many values the aliases of one input may stand for."""

_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"([-+]?)(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
# kubectl reads `[2001:db8::]` as one string, where libyaml gives up. A noncharacter stands in for
# such a colon while the structure is parsed.
_INNER_COLON = re.compile(rb"""(?<![\s"'\]}]):(?=[,?\[\]{}])""")
_COLON = "\ufdd0"


def load(source: str | bytes, name: str = "input", limit: int | None = None) -> list[Any]:
    """Every document in `source` that is not empty. What follows the first `limit` is not read."""
    with contextlib.suppress(msgspec.DecodeError, RecursionError):  # JSON is not quite YAML
        if isinstance(document := msgspec.json.decode(source), dict):
            return [document]
    source = source.encode() if isinstance(source, str) else source
    source = _INNER_COLON.sub(_COLON.encode(), source)
    try:
        return list(islice(_Reader(yaml.parse(source, yaml.CSafeLoader)).documents(), limit))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DecodeError(f"{name}{line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise DecodeError(f"{name}: {str(error).splitlines()[0]}") from None


def load_file(path: Path, limit: int | None = None) -> list[Any]:
    try:
        return load(path.read_bytes(), str(path), limit)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None


def files_in(path: Path) -> list[Path]:
    """A file, or the manifests in a folder, as `kubectl -f` takes them."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix in (".yaml", ".yml", ".json"))


def load_objects(path: Path) -> list[dict[str, Any]]:
    """The Kubernetes objects in a file, with any `List` opened."""
    objects = []
    for number, document in enumerate(load_file(path), 1):
        listed = isinstance(document, dict) and str(document.get("kind")).endswith("List")
        for item in document["items"] or () if listed and "items" in document else [document]:
            if not isinstance(item, dict) or not item.get("apiVersion") or not item.get("kind"):
                raise DecodeError(f"{path}: document {number} has no apiVersion and kind")
            objects.append(item)
    return objects


class _Reader:
    def __init__(self, events: Iterator[Any]) -> None:
        self.events = events
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = self.aliased = 0

    def documents(self) -> Iterator[Any]:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.node(event, 0)) is not None:
                yield value

    def node(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise _problem(event, f"nested more than {MAX_DEPTH} levels deep")
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        first, self.values = self.values, self.values + 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                value.append(self.node(item, depth + 1))
        else:
            value = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - first
        return value

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise _problem(event, f"*{event.anchor} names no finished anchor")
        value, size = self.anchors[event.anchor]
        self.values, self.aliased = self.values + size, self.aliased + size
        if self.aliased > MAX_ALIASED:
            raise _problem(event, f"aliases stand for more than {MAX_ALIASED:,} values")
        return value

    def mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key, value = self.node(event, depth), self.node(next(self.events), depth)
            if key == "<<" and not getattr(event, "style", None):
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise _problem(event, "<< takes a map, or a list of maps")
                    mapping |= merged
            elif key is None or isinstance(key, list | dict):
                raise _problem(event, "a key must be a string; is a {{ template }} left in?")
            else:
                mapping[str(key).lower() if isinstance(key, bool) else str(key)] = value
        return mapping


def _scalar(event: Any) -> Any:
    event.value = event.value.replace(_COLON, ":")
    tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
    if tag == "binary":
        try:
            return base64.b64decode(event.value).decode(errors="replace")
        except ValueError:
            raise _problem(event, "!!binary needs base64") from None
    if tag not in ("int", "float", "bool", "null") and (tag or event.style):
        return event.value
    if _NOT_FINITE.fullmatch(event.value):
        raise _problem(event, f"JSON has no {event.value}; quote it if it is a string")
    return _plain(event.value)


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        octal = match[2][0] == "0" and match[2].isdigit()
        if -(2**63) <= (whole := int(digits, 8 if octal else 0)) < 2**64:
            return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _problem(event: Any, text: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=event.start_mark)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, value: str) -> yaml.Node:
        style = "|" if "\n" in value else None if _plain(value) is value else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)


_Dumper.add_representer(str, _Dumper.text)


def dump(documents: Iterable[Any]) -> str:
    """YAML that reads the same in kubectl and in YAML 1.1 loaders."""
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
