"""HTTP/1.1 straight to the API server, with llhttp as the parser.

Requests are most of what an operator does. A general HTTP client spends far more CPU on each, and
importing one takes much of the time of a restart.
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

STREAM_BUFFER = 2**18
"""When this many bytes of a stream are unread, reading from the server is paused."""


class Connection(asyncio.Protocol):
    """A connection that carries one request at a time. Every failure is an `OSError`.

    asyncio calls `connection_*` and `data_received`, and the HTTP parser calls the `on_*` methods.
    """

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self.tls = tls
        self.idle_since = 0.0
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.warnings: list[str] = []
        """The values of the Warning header, which a reply can have many times."""
        self.is_open = True
        self._is_done = True
        self._parser: Any = httptools.HttpResponseParser(self)
        self._chunks: deque[bytes] = deque()
        self._unread = 0
        self._is_stream = False
        self._is_paused = False
        self._is_reusable = False
        self._error: OSError | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._loop = asyncio.get_running_loop()

    async def send(self, request: bytes, stream: bool) -> None:
        """Send a request, and wait for the whole reply, or for a stream only for its headers."""
        self.status = 0
        self.headers = {}
        self.warnings = []
        self._is_done = False
        self._is_stream = stream
        self._transport.write(request)
        while not (self._is_done or (self._is_stream and self.status)):
            await self._next_event()

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def take(self) -> bytes:
        """Return the part of the body that has arrived since the last call."""
        data = b"".join(self._chunks)
        self._chunks.clear()
        self._unread = 0
        return data

    async def read(self) -> bytes:
        """Wait for more of a stream, and return it. At the stream's end it returns `b""`."""
        while not (self._chunks or self._is_done):
            await self._next_event()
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

    def _next_event(self) -> asyncio.Future[None]:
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
        if self.status and not has_length and not is_broken:  # Such a reply ends by closing.
            self._is_done = True
        if self._error is None:
            closed = ConnectionError("the connection was closed")
            self._error = error if isinstance(error, OSError) else closed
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
        status = self._parser.get_status_code()
        if status >= 200:  # A 1xx reply is followed by the real one.
            self.status = status
        if status >= 300:  # An error is read whole.
            self._is_stream = False

    def on_body(self, data: bytes) -> None:
        if data:
            self._chunks.append(data)
            self._unread += len(data)
        if self._is_stream and self._unread > STREAM_BUFFER and not self._is_paused:
            self._is_paused = True
            self._transport.pause_reading()

    def on_message_complete(self) -> None:
        self._is_done = bool(self.status)
        self._is_reusable = self._parser.should_keep_alive()


class Pool:
    """Opens connections to one server, and keeps the idle ones for a while."""

    def __init__(
        self, host: str, port: int, server_name: str, connect_timeout: float, idle_timeout: float
    ) -> None:
        self._host = host
        self._port = port
        self._server_name = (server_name or host).rstrip(".")
        self._connect_timeout = connect_timeout
        self._idle_timeout = idle_timeout
        self._idle: deque[Connection] = deque()
        self._expiry_timer: asyncio.TimerHandle | None = None

    def reuse(self, tls: ssl.SSLContext | None) -> Connection | None:
        """Return the most recently used idle connection, so that those not needed can expire."""
        while self._idle:
            connection = self._idle.pop()
            # If the event loop was blocked, it has neither expired this nor seen it being closed.
            is_young = time.monotonic() < connection.idle_since + self._idle_timeout
            if is_young and connection.is_open and connection.tls is tls:
                return connection
            connection.close()
        return None

    async def open(self, tls: ssl.SSLContext | None) -> Connection:
        loop = asyncio.get_running_loop()
        server_name = self._server_name if tls else None
        async with asyncio.timeout(self._connect_timeout):
            destination = await self._destination()
            _, connection = await loop.create_connection(
                lambda: Connection(tls), **destination, ssl=tls, server_hostname=server_name
            )
        return connection

    def keep(self, connection: Connection) -> None:
        """Take back a connection that has become idle."""
        loop = asyncio.get_running_loop()
        connection.idle_since = time.monotonic()
        self._idle.append(connection)
        if self._expiry_timer is None:
            self._expiry_timer = loop.call_later(self._idle_timeout, self._close_expired)

    def close(self) -> None:
        if self._expiry_timer:
            self._expiry_timer.cancel()
            self._expiry_timer = None
        while self._idle:
            self._idle.pop().close()

    async def _destination(self) -> dict[str, Any]:
        """Return the arguments that tell `create_connection` where to connect.

        The addresses of a host name are tried in parallel, so that a dead one does not use up the
        timeout.
        """
        host = self._host
        port = self._port
        with contextlib.suppress(ValueError):
            return {"host": str(ipaddress.ip_address(host)), "port": port}
        from aiohappyeyeballs import start_connection

        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        sock = await start_connection(found, happy_eyeballs_delay=0.25)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return {"sock": sock}

    def _close_expired(self) -> None:
        self._expiry_timer = None
        idle = self._idle
        while idle and idle[0].idle_since + self._idle_timeout <= time.monotonic() + 0.01:
            idle.popleft().close()
        if idle:
            left = idle[0].idle_since + self._idle_timeout - time.monotonic()
            self._expiry_timer = asyncio.get_running_loop().call_later(left, self._close_expired)
