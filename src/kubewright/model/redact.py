"""Keeps the values of Secrets out of text that others can read."""

import base64
import contextlib
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from kubewright.model.substrings import covered_spans

MIN_LENGTH = 4
"""Shorter values occur by chance in any sentence, and hiding them there would give them away."""
_ADDRESS = {"type", "provider", "host", "port", "database", "username", "sslmode"}
_ADDRESS |= {"bootstrap-servers", "endpoint", "region", "bucket", "prefix"}
"""In a connection Secret these say where and who. Their values are also names of objects."""


class Redactor:
    """Learns the values of the Secrets that pass through, and blanks them out of messages."""

    def __init__(self) -> None:
        self._values: set[bytes] = set()
        self._forms: dict[bytes, set[str]] = {}
        """The forms of each value, from when a message first needed them."""

    def learn(self, secret: Mapping[str, Any]) -> None:
        """Take note of a Secret in wire form."""
        is_binding = str(secret.get("type")).startswith("servicebinding.io/")
        data = (secret.get("data") or {}).items()
        for value in (v for key, v in data if not (is_binding and key in _ADDRESS)):
            self._values.add(str(value).encode())
            with contextlib.suppress(ValueError, TypeError):
                self._values.add(base64.b64decode(value))
        self._values.update(str(v).encode() for v in (secret.get("stringData") or {}).values())

    def __call__(self, text: str) -> str:
        text = text.encode(errors="replace").decode()  # a lone surrogate can be sent nowhere
        if not self._values:
            return text
        parts = []
        position = 0
        for span in covered_spans(text, self._forms_that_may_fit(len(text))):
            parts.append(text[position : span.start])
            position = span.end
        return "***".join([*parts, text[position:]])

    def _forms_that_may_fit(self, length: int) -> set[str]:
        forms: set[str] = set()
        for value in list(self._values):  # another thread may be learning
            if len(value.strip()) <= 4 * length or b"\n" in value:
                if value not in self._forms:
                    self._forms[value] = _forms(value)
                forms |= self._forms[value]
        return forms


def _forms(value: bytes) -> set[str]:
    """The ways in which a value ends up in a message."""
    if len(value.strip()) < MIN_LENGTH:
        return set()
    text = value.decode(errors="replace").strip()
    escaped = {repr(value.strip())[2:-1], repr(text)[1:-1], json.dumps(text)[1:-1]}
    lines = {line.strip() for line in text.splitlines() if len(line.strip()) >= 16}  # re-indented
    return {text, *lines, quote(value.strip(), safe=""), base64.b64encode(value).decode(), *escaped}
