"""HTTP/1.1 straight to the API server, with llhttp as the parser.

Requests are most of what an operator does. A general client spends far more on each, and
importing one is much of a restart.
"""

import asyncio
import contextlib
import ipaddress
import socket
import ssl
import time
from collections import deque
from typing import Any

import httptools

BUFFER = 1 << 18
"""Of a stream. Past it, the server is left to wait."""


class Connection(asyncio.Protocol):
    """One request at a time. Whatever goes wrong with it is an `OSError`."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self.tls, self.idle_since = tls, 0.0
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.warnings: list[str] = []
        """The values of the Warning header, which a reply can have many times."""
        self.is_open = self._is_done = True
        self._parser: Any = httptools.HttpResponseParser(self)
        self._chunks: deque[bytes] = deque()
        self._unread = 0
        self._is_stream = self._is_paused = self._is_reusable = False
        self._error: OSError | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._loop = asyncio.get_running_loop()

    async def send(self, request: bytes, stream: bool) -> None:
        """Return with the whole reply; or for a stream that succeeds, with its headers."""
        self.status = 0
        self.headers = {}
        self.warnings = []
        self._is_done, self._is_stream = False, stream
        self._transport.write(request)
        while not (self._is_done or (self._is_stream and self.status)):
            await self._more()

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def take(self) -> bytes:
        data = b"".join(self._chunks)
        self._chunks.clear()
        self._unread = 0
        return data

    async def read(self) -> bytes:
        """More of a stream, or `b""` at its end."""
        while not (self._chunks or self._is_done):
            await self._more()
        if self._is_paused and self.is_open:
            self._is_paused = False
            self._transport.resume_reading()
        return self.take()

    def close(self) -> None:
        self.is_open = False
        self._transport.abort()

    @property
    def is_reusable(self) -> bool:
        return self.is_open and self._is_done and self._is_reusable

    def _more(self) -> asyncio.Future[None]:
        if self._error:
            raise self._error
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        has_length = self.headers.keys() & {b"content-length", b"transfer-encoding"}
        is_broken = error or self._error
        self._is_done |= bool(self.status and not (has_length or is_broken))
        closed = ConnectionError("the connection was closed")
        self._error = self._error or (error if isinstance(error, OSError) else closed)
        self._wake()

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._error = ConnectionError("the reply is not valid HTTP")
            self.close()
        if self._is_stream or self._is_done:
            self._wake()

    def on_message_begin(self) -> None:
        if self._is_done:
            raise ConnectionError("a reply that nobody asked for")

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"warning":
            self.warnings.append(value.decode(errors="replace"))
        else:
            self.headers[name] = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status
            self._is_stream &= status < 300

    def on_body(self, data: bytes) -> None:
        if data:
            self._chunks.append(data)
            self._unread += len(data)
        if self._is_stream and self._unread > BUFFER and not self._is_paused:
            self._is_paused = True
            self._transport.pause_reading()

    def on_message_complete(self) -> None:
        self._is_done, self._is_reusable = bool(self.status), self._parser.should_keep_alive()


class Pool:
    def __init__(self, host: str, port: int, name: str, connect: float, idle: float) -> None:
        self._address, self._name = (host, port), (name or host).rstrip(".")
        self._connect, self._patience = connect, idle
        self._idle: deque[Connection] = deque()
        self._sweeper: asyncio.TimerHandle | None = None

    def reuse(self, tls: ssl.SSLContext | None) -> Connection | None:
        """The latest, so that those which are not needed grow old."""
        while self._idle:
            connection = self._idle.pop()
            # A loop that was blocked has neither swept it, nor seen the server close it.
            is_young = time.monotonic() < connection.idle_since + self._patience
            if is_young and connection.is_open and connection.tls is tls:
                return connection
            connection.close()
        return None

    async def open(self, tls: ssl.SSLContext | None) -> Connection:
        loop, name = asyncio.get_running_loop(), self._name if tls else None
        async with asyncio.timeout(self._connect):
            made = await loop.create_connection(
                lambda: Connection(tls), **await self._where(), ssl=tls, server_hostname=name
            )
        return made[1]

    def keep(self, connection: Connection) -> None:
        loop = asyncio.get_running_loop()
        connection.idle_since = time.monotonic()
        self._idle.append(connection)
        self._sweeper = self._sweeper or loop.call_later(self._patience, self._sweep)

    def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            self._sweeper = None
        while self._idle:
            self._idle.pop().close()

    async def _where(self) -> dict[str, Any]:
        """A name's addresses race, so that a dead one does not use up the deadline."""
        host, port = self._address
        with contextlib.suppress(ValueError):
            return {"host": str(ipaddress.ip_address(host)), "port": port}
        from aiohappyeyeballs import start_connection

        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        sock = await start_connection(found, happy_eyeballs_delay=0.25)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return {"sock": sock}

    def _sweep(self) -> None:
        loop, idle, self._sweeper = asyncio.get_running_loop(), self._idle, None
        while idle and idle[0].idle_since + self._patience <= time.monotonic() + 0.01:
            idle.popleft().close()
        if idle:
            left = idle[0].idle_since + self._patience - time.monotonic()
            self._sweeper = loop.call_later(left, self._sweep)
