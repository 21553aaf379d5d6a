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
from kubewright.client.http.sender import Http, Reply

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse

Query = Mapping[str, str | Sequence[str]]
Observer = Callable[[str, str], Callable[[int], object]]
"""Is told each attempt's method and path. What it returns is told the status, or 0 for none."""

JSON = "application/json"
MAX_IN_FLIGHT = 64
MAX_RETRIES = 10


class Transport:
    def __init__(self, config: Config, deadlines: Deadlines, agent: str) -> None:
        self._http = Http(config.cluster, deadlines, agent)
        self.server, self.deadlines = self._http.server, deadlines
        self.observers: list[Observer] = []
        self.before_write: Callable[[], None] = lambda: None
        """Called at the last moment before each attempt at a write. It may raise to stop it."""
        self._credentials = Credentials(config, deadlines)
        self._slots = asyncio.Semaphore(MAX_IN_FLIGHT)

    async def close(self) -> None:
        await self._http.close()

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
        """An `urgent` request, such as a Lease's, queues behind no other and is never held back."""
        target, headers = _target(path, query), [("Accept", accept), ("Content-Type", content_type)]

        def attempt(credential: Credential, pooled: bool) -> Awaitable[Reply]:
            if method != "GET" and not urgent:
                self.before_write()
            pooled = pooled and not urgent
            return self._http.send(method, target, headers, body, credential, pooled=pooled)

        async with contextlib.nullcontext() if urgent else self._slots:
            reply: bytes = await self._persist(method, path, attempt)
        return reply

    @contextlib.asynccontextmanager
    async def stream(
        self, path: str, query: Query, accept: str = JSON
    ) -> AsyncIterator[Callable[[], Awaitable[bytes]]]:
        """A GET whose reply goes on. It yields a function that reads more, or `b""` at the end."""
        request = "GET", _target(path, query), [("Accept", accept)], None

        def attempt(credential: Credential, pooled: bool) -> Awaitable[Reply]:
            return self._http.send(*request, credential, pooled=False, stream=True)

        read, close = await self._persist("GET", path, attempt)
        try:
            yield read
        finally:
            close()

    async def websocket(
        self, path: str, query: Query, protocols: Sequence[str]
    ) -> "ClientWebSocketResponse":
        def attempt(credential: Credential, pooled: bool) -> Awaitable[Reply]:
            self.before_write()
            return self._http.websocket(_target(path, query), protocols, credential)

        socket: ClientWebSocketResponse = await self._persist("CONNECT", path, attempt)
        return socket

    async def _persist(
        self, method: str, path: str, attempt: Callable[[Credential, bool], Awaitable[Reply]]
    ) -> Any:
        """Make attempts until one is answered with something that another could not improve on."""
        pooled, renewed, retries = True, False, 0
        while True:
            credential = await self._credentials.get()
            try:
                status, told, body = await self._observed(method, path, attempt, credential, pooled)
            except Unreachable as error:
                if isinstance(error, Untrusted) and not renewed:
                    self._credentials.refuse(credential)  # the authority's file may have changed
                    renewed = True
                elif method == "GET" and pooled:
                    pooled = False  # if one pooled connection was dead, the others may be too
                else:
                    raise
                continue
            if status < 300:
                return body
            pause = _retry_after(method, status, told, body)
            if status == 401 and not renewed:
                self._credentials.refuse(credential)
                renewed = True
            elif pause is not None and retries < MAX_RETRIES:
                retries += 1
                await asyncio.sleep(pause * random.uniform(1, 1.25))
            else:
                raise api_error(status, body)

    async def _observed(
        self, method: str, path: str, attempt: Callable[..., Awaitable[Reply]], *arguments: Any
    ) -> Reply:
        reports, status = [observer(method, path) for observer in self.observers], 0
        try:
            async with asyncio.timeout(self.deadlines.request):
                reply = await attempt(*arguments)
            status = reply[0]
            return reply
        except TimeoutError as error:
            raise self._http.unreachable(error) from None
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


def _retry_after(method: str, status: int, told: str, body: bytes) -> float | None:
    """How long to pause, if the server turned the request away without acting on it."""
    if status == 429 and b"cannot convert " in body:
        return None  # the watch cache cannot fill until that object is corrected
    if status == 429 and b"DisruptionBudget" not in body:
        return min(int(told), 300) if told.isdecimal() else 1
    repeatable = status == 503 or (status >= 500 and method == "GET")
    return min(int(told), 300) if repeatable and told.isdecimal() else None
