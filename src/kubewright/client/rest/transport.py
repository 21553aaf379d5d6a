"""Requests to the API server: deadlines, throttling, renewed credentials, and safe retries."""

import asyncio
import contextlib
import functools
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from kubewright.client.auth.credentials import Credential, Credentials
from kubewright.client.config import Config
from kubewright.client.deadlines import Deadlines
from kubewright.client.errors import Unreachable, Untrusted, api_error
from kubewright.client.http.sender import Sender
from kubewright.client.http.server import Server
from kubewright.client.http.types import HttpBackend, Middleware, Read, Reply

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse

Query = Mapping[str, str | Sequence[str]]
Observer = Callable[[str, str], Callable[[int], object]]
"""A function that is called with each attempt's method and path. The function that it returns is
called with the reply's status, or with 0 if there is no reply."""

JSON = "application/json"
MAX_IN_FLIGHT = 64
MAX_RETRIES = 10
MAX_RETRY_AFTER = 300


class Transport:
    """Sends the requests of one client, and repeats those that are safe to repeat."""

    def __init__(self, config: Config, deadlines: Deadlines, user_agent: str) -> None:
        self._server = Server(config.cluster, deadlines, user_agent)
        self._sender = Sender(self._server)
        self._backend: HttpBackend = self._sender
        self.server = self._server.url
        self.deadlines = deadlines
        self.observers: list[Observer] = []
        self.before_write: Callable[[], None] = lambda: None
        """It is called just before each attempt at a write, and may raise to stop it."""
        self.credentials = Credentials(config, deadlines)
        self._in_flight_limit = asyncio.Semaphore(MAX_IN_FLIGHT)

    async def close(self) -> None:
        await self._sender.close()

    def add_middleware(self, middleware: Middleware) -> None:
        """From now on, send every request through this middleware first."""
        self._backend = middleware(self._backend)

    async def request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: bytes | None = None,
        *,
        content_type: str = JSON,
        accept: str = JSON,
        urgent: bool = False,
    ) -> bytes:
        """Send a request, and return the body of its reply.

        An `urgent` request, such as the renewal of a Lease, waits behind no other and skips
        `before_write`.
        """
        target = _target(path, query)
        headers = [("Accept", accept), ("Content-Type", content_type)]

        def attempt(credential: Credential, pooled: bool) -> Awaitable[Reply]:
            if method != "GET" and not urgent:
                self.before_write()
            pooled = pooled and not urgent
            return self._backend.send(method, target, headers, body, credential, pooled=pooled)

        async with contextlib.nullcontext() if urgent else self._in_flight_limit:
            reply = await self._send_with_retries(method, path, attempt)
        return reply.body

    @contextlib.asynccontextmanager
    async def stream(self, path: str, query: Query, accept: str = JSON) -> AsyncIterator[Read]:
        """Send a GET with a streamed reply, and yield a function that reads more of it."""
        target = _target(path, query)
        headers = [("Accept", accept)]

        def attempt(credential: Credential, pooled: bool) -> Awaitable[Reply]:
            return self._backend.send(
                "GET", target, headers, None, credential, pooled=False, stream=True
            )

        reply = await self._send_with_retries("GET", path, attempt)
        assert reply.stream
        try:
            yield reply.stream.read
        finally:
            reply.stream.close()

    async def websocket(
        self, path: str, query: Query, protocols: Sequence[str]
    ) -> "ClientWebSocketResponse":
        def attempt(credential: Credential, pooled: bool) -> Awaitable[Reply]:
            self.before_write()
            return self._backend.websocket(_target(path, query), protocols, credential)

        reply = await self._send_with_retries("CONNECT", path, attempt)
        assert reply.socket is not None
        return reply.socket

    async def _send_with_retries(
        self, method: str, path: str, attempt: Callable[[Credential, bool], Awaitable[Reply]]
    ) -> Reply:
        """Make attempts until one succeeds, or fails in a way that another would not cure."""
        pooled = True
        renewed = False
        retries = 0
        while True:
            credential = await self.credentials.get()
            try:
                reply = await self._attempt_and_report(method, path, attempt, credential, pooled)
            except Unreachable as error:
                if isinstance(error, Untrusted) and not renewed:
                    # Reload the credential together with the CA, which may have been rotated.
                    self.credentials.invalidate(credential)
                    renewed = True
                elif method == "GET" and pooled:
                    pooled = False  # If one pooled connection was dead, the others may be too.
                else:
                    raise
                continue
            if reply.status < 300:
                return reply
            pause = _retry_after(method, reply)
            if reply.status == 401 and not renewed:
                self.credentials.invalidate(credential)
                renewed = True
            elif pause is not None and retries < MAX_RETRIES:
                retries += 1
                await asyncio.sleep(pause * random.uniform(1, 1.25))
            else:
                raise api_error(reply.status, reply.body)

    async def _attempt_and_report(
        self, method: str, path: str, attempt: Callable[..., Awaitable[Reply]], *arguments: Any
    ) -> Reply:
        """Make one attempt within the request timeout, and report it to the observers."""
        reports = [observer(method, path) for observer in self.observers]
        status = 0
        try:
            async with asyncio.timeout(self.deadlines.request):
                reply = await attempt(*arguments)
            status = reply.status
            return reply
        except TimeoutError as error:
            raise self._server.unreachable(error) from None
        finally:
            for report in reports:
                report(status)


def _target(path: str, query: Query | None) -> str:
    if not query:
        return path
    pairs = ((k, v if isinstance(v, str) else tuple(v)) for k, v in query.items())
    return f"{path}?{_encoded(*pairs)}"


@functools.lru_cache(64)
def _encoded(*pairs: tuple[str, str | tuple[str, ...]]) -> str:
    return urlencode(pairs, doseq=True)


def _retry_after(method: str, reply: Reply) -> float | None:
    """Return how long to pause, if the server turned the request away without acting on it."""
    requested_pause = None
    if reply.retry_after.isdecimal():
        requested_pause = min(int(reply.retry_after), MAX_RETRY_AFTER)
    if reply.status == 429:
        # The server also answers 429 when a conversion fails, or when a PodDisruptionBudget blocks
        # an eviction. Those are not retried.
        if b"cannot convert " in reply.body or b"DisruptionBudget" in reply.body:
            return None
        return 1 if requested_pause is None else requested_pause
    is_repeatable = reply.status == 503 or (reply.status >= 500 and method == "GET")
    return requested_pause if is_repeatable else None
