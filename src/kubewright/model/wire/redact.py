"""Keeps the values of Secrets out of text that others can read."""

import base64
import contextlib
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from kubewright.model.wire.substrings import covered_spans

MIN_LENGTH = 4
"""Shorter values occur by chance in any sentence, and hiding them there would give them away."""
_MIN_LINE_LENGTH = 16
"""A line of a value that is this long is hidden on its own too, in case it was re-indented."""
_PUBLIC_CONNECTION_KEYS = {
    "type",
    "provider",
    "host",
    "port",
    "database",
    "username",
    "sslmode",
    "bootstrap-servers",
    "endpoint",
    "region",
    "bucket",
    "prefix",
}
"""The keys of a connection Secret that are not hidden. Their values also name other objects."""


class Redactor:
    """Remembers the values of the Secrets that it is shown, and replaces them with *** in text."""

    def __init__(self) -> None:
        self._values: set[bytes] = set()
        self._forms: dict[bytes, set[str]] = {}
        """The ways in which each value can be spelled, computed when a message first needs them."""

    def learn(self, secret: Mapping[str, Any]) -> None:
        """Remember the values of a Secret, which is given in wire form."""
        is_connection_secret = str(secret.get("type")).startswith("servicebinding.io/")
        for key, value in (secret.get("data") or {}).items():
            if is_connection_secret and key in _PUBLIC_CONNECTION_KEYS:
                continue
            self._values.add(str(value).encode())
            with contextlib.suppress(ValueError, TypeError):
                self._values.add(base64.b64decode(value))
        for value in (secret.get("stringData") or {}).values():
            self._values.add(str(value).encode())

    def __call__(self, text: str) -> str:
        """Return `text` with every remembered value hidden."""
        text = text.encode(errors="replace").decode()  # A lone surrogate is not valid UTF-8.
        if not self._values:
            return text
        parts = []
        position = 0
        for span in covered_spans(text, self._forms_that_may_fit(len(text))):
            parts.append(text[position : span.start])
            position = span.end
        return "***".join([*parts, text[position:]])

    def _forms_that_may_fit(self, length: int) -> set[str]:
        """Return the spellings of the values that are short enough to occur in such a text."""
        forms: set[str] = set()
        for value in list(self._values):  # Another thread may be adding to the set.
            # A character takes up to 4 bytes, and a single line of a long value may occur alone.
            if len(value.strip()) <= 4 * length or b"\n" in value:
                if value not in self._forms:
                    self._forms[value] = _forms_of(value)
                forms |= self._forms[value]
        return forms


def _forms_of(value: bytes) -> set[str]:
    """Return the ways in which a message can spell a value: plain, escaped, quoted or encoded."""
    if len(value.strip()) < MIN_LENGTH:
        return set()
    text = value.decode(errors="replace").strip()
    # The slices drop the quotes, and the `b` before those of bytes.
    escaped = {repr(value.strip())[2:-1], repr(text)[1:-1], json.dumps(text)[1:-1]}
    lines = {line.strip() for line in text.splitlines() if len(line.strip()) >= _MIN_LINE_LENGTH}
    return {text, *lines, quote(value.strip(), safe=""), base64.b64encode(value).decode(), *escaped}
