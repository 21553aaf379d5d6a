"""Reads YAML as kubectl does, which no Python loader does by default, and writes it.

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
"""How many values the aliases of one input may stand for, so that a small file stays small."""

# The unquoted words that are not strings, in each spelling that kubectl accepts.
_KEYWORDS: dict[str, Any] = {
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
_COLON_STAND_IN = "\ufdd0"


def load(source: str | bytes, name: str = "input", limit: int | None = None) -> list[Any]:
    """Return the documents in `source` that are not empty, reading at most `limit` of them.

    `name` says where the text came from, in error messages.
    """
    # JSON is tried first, because some valid JSON is not valid YAML.
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        document = msgspec.json.decode(source)
        if isinstance(document, dict):
            return [document]
    source = source.encode() if isinstance(source, str) else source
    source = _INNER_COLON.sub(_COLON_STAND_IN.encode(), source)
    try:
        reader = _Reader(yaml.parse(source, yaml.CSafeLoader))
        return list(islice(reader.documents(), limit))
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
    """Return the files that `kubectl -f` would read: the file itself, or a folder's manifests."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix in (".yaml", ".yml", ".json"))


def load_objects(path: Path) -> list[dict[str, Any]]:
    """Return the Kubernetes objects in a file. A `List` is replaced by its items."""
    objects = []
    for number, document in enumerate(load_file(path), 1):
        for item in _items_of(document):
            if not isinstance(item, dict) or not item.get("apiVersion") or not item.get("kind"):
                raise DecodeError(f"{path}: document {number} has no apiVersion and kind")
            objects.append(item)
    return objects


def _items_of(document: Any) -> Any:
    is_list = isinstance(document, dict) and str(document.get("kind")).endswith("List")
    if is_list and "items" in document:
        return document["items"] or []
    return [document]


class _Reader:
    """Builds JSON values from the events of libyaml's parser."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        """The value of each anchor, and how many values it holds, itself included."""
        self._value_count = 0
        self._aliased_count = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                document = self._read_node(event, 0)
                if document is not None:
                    yield document

    def _read_node(self, event: Any, depth: int) -> Any:
        """Read the value that starts with `event`."""
        if depth > MAX_DEPTH:
            raise _error_at(event, f"nested more than {MAX_DEPTH} levels deep")
        if isinstance(event, yaml.AliasEvent):
            return self._resolve_alias(event)
        count_before = self._value_count
        self._value_count += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = _parse_scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._read_sequence(depth + 1)
        else:
            value = self._read_mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._value_count - count_before)
        return value

    def _resolve_alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _error_at(event, f"*{event.anchor} names no finished anchor")
        value, size = self._anchors[event.anchor]
        self._value_count += size
        self._aliased_count += size
        if self._aliased_count > MAX_ALIASED:
            raise _error_at(event, f"aliases stand for more than {MAX_ALIASED:,} values")
        return value

    def _read_sequence(self, depth: int) -> list[Any]:
        items = []
        for event in self._events:
            if isinstance(event, yaml.SequenceEndEvent):
                break
            items.append(self._read_node(event, depth))
        return items

    def _read_mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._events:
            if isinstance(event, yaml.MappingEndEvent):
                break
            key = self._read_node(event, depth)
            value = self._read_node(next(self._events), depth)
            is_quoted = getattr(event, "style", None)
            if key == "<<" and not is_quoted:
                _merge(mapping, value, event)
            elif key is None or isinstance(key, list | dict):
                raise _error_at(event, "a key must be a string; is a {{ template }} left in?")
            elif isinstance(key, bool):
                mapping[str(key).lower()] = value
            else:
                mapping[str(key)] = value
        return mapping


def _merge(mapping: dict[str, Any], value: Any, event: Any) -> None:
    """Apply the merge key `<<`. In a list of maps, an earlier one wins."""
    sources = value if isinstance(value, list) else [value]
    for source in reversed(sources):
        if not isinstance(source, dict):
            raise _error_at(event, "<< takes a map, or a list of maps")
        mapping.update(source)


def _parse_scalar(event: Any) -> Any:
    """Return the value of a scalar, which its tag or its quotes may force to be a string."""
    event.value = event.value.replace(_COLON_STAND_IN, ":")
    tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
    if tag == "binary":
        try:
            return base64.b64decode(event.value).decode(errors="replace")
        except ValueError:
            raise _error_at(event, "!!binary needs base64") from None
    if tag not in ("int", "float", "bool", "null") and (tag or event.style):
        return event.value
    if _NOT_FINITE.fullmatch(event.value):
        raise _error_at(event, f"JSON has no {event.value}; quote it if it is a string")
    return _parse_unquoted(event.value)


def _parse_unquoted(text: str) -> Any:
    """Return what an unquoted scalar means. If it is a string, that is `text` itself."""
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    match = _INTEGER.fullmatch(digits)
    if match:
        unsigned = match[2]
        is_octal = unsigned.startswith("0") and unsigned.isdigit()
        integer = int(digits, 8 if is_octal else 0)  # Base 0 goes by the prefix, such as 0x.
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits):
        number = float(digits)
        if math.isfinite(number):
            return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _error_at(event: Any, text: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=event.start_mark)


class _Dumper(yaml.CSafeDumper):
    """Writes no aliases, and quotes each string that kubectl would read as something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, value: str) -> yaml.Node:
        style = None
        if "\n" in value:
            style = "|"
        elif _parse_unquoted(value) is not value:
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(documents: Iterable[Any]) -> str:
    """Return YAML that reads the same in kubectl and in YAML 1.1 loaders."""
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
