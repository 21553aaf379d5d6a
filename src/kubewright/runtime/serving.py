"""The pages of an operator's process: probes and metrics. Each is one GET, answered at once."""

import asyncio
import contextlib
import http
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import httptools

from kubewright.model.errors import Error

MAX_REQUEST, PATIENCE = 1 << 14, 10

Pages = Callable[[str], bytes | None]
"""The reply for a path, if there is one."""


def parse_address(address: str, flag: str) -> tuple[str | None, int] | None:
    """`host:port`, `:port` for every interface, or `0` for no server at all."""
    if address == "0":
        return None
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise Error(f"{flag} takes HOST:PORT, :PORT, or 0 to turn it off; not {address!r}")
    return host.strip("[]") or None, int(port)


@contextlib.contextmanager
def listening(port: int, flag: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = str(error.strerror).rpartition(": ")[2]
        raise Error(f"cannot listen on port {port} ({cause}); change {flag}") from None


def reply(status: int, body: bytes, parameters: str = "") -> bytes:
    head = f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}\r\nConnection: close\r\n"
    head += f"Content-Type: text/plain; {parameters}charset=utf-8\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


class _Visit(asyncio.Protocol):
    def __init__(self, pages: Pages) -> None:
        self._pages, self._target, self._size = pages, b"", 0
        self._parser: Any = httptools.HttpRequestParser(self)
        self._is_whole = False

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._timer = asyncio.get_running_loop().call_later(PATIENCE, transport.abort)

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        self._parser = None

    def data_received(self, data: bytes) -> None:
        self._size += len(data)
        try:
            with contextlib.suppress(httptools.HttpParserUpgrade):
                self._parser.feed_data(data)
        except httptools.HttpParserError:
            self._size += MAX_REQUEST
        if self._size > MAX_REQUEST:
            self._transport.write(reply(400, b"bad request\n"))
        elif self._is_whole:
            path = self._target.decode("latin-1").partition("?")[0]
            self._transport.write(self._pages(path) or reply(404, b"not found\n"))
        else:
            return
        self._transport.close()

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_headers_complete(self) -> None:
        self._is_whole = True


@contextlib.asynccontextmanager
async def serve(address: tuple[str | None, int], flag: str, pages: Pages) -> AsyncIterator[None]:
    with listening(address[1], flag):
        server = await asyncio.get_running_loop().create_server(lambda: _Visit(pages), *address)
    with contextlib.closing(server):
        yield
