"""A proxy before a real API server, that misbehaves on request."""

import asyncio
import contextlib
import json
import re
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self, TypedDict, Unpack

import aiohttp
from aiohttp import web
from yarl import URL

from kubewright import pki
from kubewright.client import tls
from kubewright.testing.background import Background
from kubewright.testing.cluster import LocalCluster

_HOP = {"host", "connection", "content-length", "transfer-encoding", "keep-alive"}


class Seen(NamedTuple):
    method: str
    """The HTTP method; or WATCH."""
    url: str
    time: float


class Match(TypedDict, total=False):
    """Which requests a fault hits: by default, all."""

    method: str
    """A regular expression for the whole method, where a watch counts as WATCH."""
    url: str
    """A regular expression to find in the path and query."""
    times: int


@dataclass
class Fault:
    """It lasts until `clear()`, the end of its `with` block, or `times` requests."""

    action: str
    match: Match
    value: Any = None
    hits: int = 0
    cleared: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.clear()

    def clear(self) -> None:
        self.cleared = True

    def fits(self, seen: Seen) -> bool:
        method, url = self.match.get("method", ".*"), self.match.get("url", "")
        return not self.cleared and bool(
            re.fullmatch(method, seen.method) and re.search(url, seen.url)
        )


@dataclass
class _Connection:
    seen: Seen
    stalls: list[Fault] = field(default_factory=list)


class Relay:
    """`with Relay(cluster) as relay:`, and give the program `relay.kubeconfig_for(user)`.

    Requests reach the server as the user who sent them. The methods can be called from any thread.
    """

    def __init__(self, cluster: LocalCluster) -> None:
        self.cluster = cluster
        self.seen: list[Seen] = []
        """Every request so far."""
        self._faults: list[Fault] = []
        self._connections: dict[Any, _Connection] = {}
        self._identities: dict[Any, ssl.SSLContext] = {}

    def __enter__(self) -> Self:
        self._background = Background(self._serve)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.cut()
        self._background.stop()

    def kubeconfig_for(self, user: str, groups: Sequence[str] = (), **options: Any) -> Path:
        return self.cluster.kubeconfig_for(user, groups, server=self.server, **options)

    def stall(self, **match: Unpack[Match]) -> Fault:
        """The connections that are open now go silent, but stay open. New ones work."""
        fault = Fault("stall", match)
        for connection in list(self._connections.values()):
            if fault.fits(connection.seen):
                connection.stalls.append(fault)
                fault.hits += 1
        return fault

    def cut(self, **match: Unpack[Match]) -> None:
        """Reset the connections that are open now."""
        for transport, connection in list(self._connections.items()):
            if Fault("cut", match).fits(connection.seen):
                self._background.loop.call_soon_threadsafe(transport.abort)

    def refuse(self, **match: Unpack[Match]) -> Fault:
        """Reset each request's connection before the server sees the request."""
        return self._add("refuse", match)

    def hold(self, **match: Unpack[Match]) -> Fault:
        """Keep requests from the server until the fault is cleared."""
        return self._add("hold", match)

    def lose_reply(self, **match: Unpack[Match]) -> Fault:
        """The server carries the request out, and the connection is reset before its reply."""
        return self._add("lose", match)

    def delay(self, seconds: float, **match: Unpack[Match]) -> Fault:
        """Each piece of a reply arrives this much later, also on watches that are open now."""
        return self._add("delay", match, seconds)

    def fragment(self, size: int, **match: Unpack[Match]) -> Fault:
        """Replies arrive in pieces of this many bytes."""
        return self._add("fragment", match, size)

    def answer(
        self,
        code: int,
        body: str = "",
        headers: dict[str, str] | None = None,
        **match: Unpack[Match],
    ) -> Fault:
        """Reply in the server's place."""
        return self._add("answer", match, (code, body, headers))

    def throttle(
        self, retry_after: int = 1, *, plain: bool = False, **match: Unpack[Match]
    ) -> Fault:
        """429, with a Status or, as from a load balancer, with `plain` text."""
        body = "Too many requests" if plain else _status(429, "TooManyRequests")
        return self.answer(429, body, {"Retry-After": str(retry_after)}, **match)

    def expire(self, *, in_stream: bool = True, url: str = "", times: int = 1) -> Fault:
        """The next watch that resumes from a resourceVersion is told that it is too old."""
        status = _status(410, "Expired")
        line = f'{{"type":"ERROR","object":{status}}}\n'
        reply = (200, line) if in_stream else (410, status)
        return self.answer(*reply, method="WATCH", url=f"{url}.*resourceVersion=", times=times)

    def clear(self) -> None:
        """End every fault, except for stalls, whose connections stay dead."""
        for fault in self._faults:
            fault.clear()

    def _add(self, action: str, match: Match, value: Any = None) -> Fault:
        fault = Fault(action, match, value)
        self._faults = [*(other for other in self._faults if not other.cleared), fault]
        return fault

    def _hit(self, action: str, seen: Seen) -> Fault | None:
        for fault in self._faults:
            spent = fault.hits >= fault.match.get("times", fault.hits + 1)
            if fault.action == action and not spent and fault.fits(seen):
                fault.hits += 1
                return fault
        return None

    async def _serve(self, started: Callable[[], None]) -> None:
        authority = self.cluster.authority
        front = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_identity(
            front, pki.issue(authority, "relay", timedelta(7), hosts=["127.0.0.1"]).pem
        )
        front.load_verify_locations(cadata=authority.certificate.decode())
        front.verify_mode = ssl.CERT_OPTIONAL
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        try:
            async with aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                auto_decompress=False,
                timeout=aiohttp.ClientTimeout(),
                skip_auto_headers=["Accept-Encoding", "Content-Type"],
            ) as self._session:
                await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=front).start()
                self.server = f"https://127.0.0.1:{runner.addresses[0][1]}"
                started()
                await asyncio.Event().wait()
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        transport: Any = request.transport
        method = "WATCH" if request.query.get("watch") in ("true", "1") else request.method
        seen = Seen(method, request.raw_path, time.monotonic())
        self.seen.append(seen)
        if transport not in self._connections:
            self._connections = {t: c for t, c in self._connections.items() if not t.is_closing()}
        connection = self._connections.setdefault(transport, _Connection(seen))
        connection.seen = seen
        with contextlib.suppress(aiohttp.ClientError, OSError):
            body = await request.content.read()
            await _until_cleared(*connection.stalls, self._hit("hold", seen))
            if fault := self._hit("answer", seen):
                code, text, headers = fault.value
                return web.Response(status=code, text=text, headers=headers)
            refused = self._session.closed or self._hit("refuse", seen)
            if not refused and (reply := await self._forward(request, body, connection)):
                return reply
        transport.abort()
        return web.Response(status=502)

    async def _forward(
        self, request: web.BaseRequest, body: bytes, connection: _Connection
    ) -> web.StreamResponse | None:
        seen, url = connection.seen, URL(self.cluster.server + request.raw_path, encoded=True)
        options = {"headers": _end_to_end(request.headers), "ssl": self._identity(request)}
        async with self._session.request(
            request.method, url, data=body or None, **options
        ) as upstream:
            if self._hit("lose", seen):
                return None
            reply = web.StreamResponse(
                status=upstream.status, headers=_end_to_end(upstream.headers)
            )
            pieces: asyncio.Queue[tuple[float, bytes | None]] = asyncio.Queue()
            reading = asyncio.create_task(self._read(upstream, seen, pieces))
            try:
                if seen.method == "WATCH":
                    await reply.prepare(request)
                while True:
                    due, piece = await pieces.get()
                    await asyncio.sleep(due - time.monotonic())
                    await _until_cleared(*connection.stalls)
                    if piece is None:
                        return None
                    await reply.prepare(request)
                    if not piece:
                        return reply
                    size = fault.value if (fault := self._hit("fragment", seen)) else len(piece)
                    for start in range(0, len(piece), size):
                        await reply.write(piece[start : start + size])
                        await asyncio.sleep(0)
            finally:
                reading.cancel()

    async def _read(self, upstream: Any, seen: Seen, pieces: asyncio.Queue[Any]) -> None:
        """Reads ahead, so that a delay is a latency and not a limit on the rate."""
        piece: bytes | None = b"-"
        while piece:
            try:
                piece = await upstream.content.readany()
            except (aiohttp.ClientError, OSError):
                piece = None
            fault = self._hit("delay", seen)
            pieces.put_nowait((time.monotonic() + (fault.value if fault else 0), piece))

    def _identity(self, request: web.BaseRequest) -> ssl.SSLContext:
        """TLS ends here, so the caller's certificate is issued again for the onward leg."""
        subject = (request.get_extra_info("peercert") or {}).get("subject", ())
        if subject not in self._identities:
            parts, authority = [part for name in subject for part in name], self.cluster.authority
            groups = [value for key, value in parts if key == "organizationName"]
            name = dict(parts).get("commonName")
            identity = pki.issue(authority, name, timedelta(7), groups=groups).pem if name else b""
            self._identities[subject] = tls.client_context(authority.certificate, identity)
        return self._identities[subject]


async def _until_cleared(*faults: Fault | None) -> None:
    while any(fault and not fault.cleared for fault in faults):
        await asyncio.sleep(0.01)


def _end_to_end(headers: Any) -> Any:
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP]


def _status(code: int, reason: str) -> str:
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code}
    return json.dumps(status | {"reason": reason, "message": f"{reason}, says the relay"})
