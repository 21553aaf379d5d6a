"""Logs the API server's Warning headers: deprecations, unknown fields and admission warnings."""

import logging
import re
from collections import OrderedDict
from collections.abc import Iterable

log = logging.getLogger("kubewright.client")

MAX_REMEMBERED = 4096

_WARNING = re.compile(r'\s*(?P<code>\d{3}) \S+ "(?P<text>(?:[^"\\]|\\.)*+)"(?:\s*"[^"]*")?\s*,?')
"""RFC 7234 gives each a code, an agent, a quoted text and perhaps a date. Commas join several."""
_KUBERNETES_CODE = "299"
"""As in client-go, other codes are ignored: they come from HTTP caches."""


class WarningLogger:
    """Logs each distinct warning once, and remembers the most recently seen ones by their hash."""

    def __init__(self) -> None:
        self._seen: OrderedDict[int, None] = OrderedDict()

    def handle(self, headers: Iterable[str]) -> None:
        """Take the values of one reply's Warning headers. A malformed one is ignored."""
        for header in headers:
            position = 0
            while match := _WARNING.match(header, position):
                position = match.end()
                if match["code"] == _KUBERNETES_CODE and match["text"]:
                    self._log_once(match["text"])

    def _log_once(self, quoted: str) -> None:
        key = hash(quoted)
        if key in self._seen:
            self._seen.move_to_end(key)
            return
        self._seen[key] = None
        if len(self._seen) > MAX_REMEMBERED:
            self._seen.popitem(last=False)
        text = re.sub(r"\\(.)", r"\1", quoted)
        printable = "".join(char if char.isprintable() else " " for char in text)
        log.warning("The API server warns: %s", printable)
