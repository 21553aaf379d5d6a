"""What every way of sending a request has in common."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from kubewright.client.auth.credentials import Credential

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse

Headers = list[tuple[str, str]]
Read = Callable[[], Awaitable[bytes]]
"""Returns the next piece of a stream, or `b""` at its end."""


class Stream(NamedTuple):
    """The body of a reply that goes on, such as a watch."""

    read: Read
    close: Callable[[], object]


class Reply(NamedTuple):
    """The server's answer to one request. A refusal always has its `body`, and no stream."""

    status: int
    body: bytes = b""
    retry_after: str = ""
    stream: Stream | None = None
    socket: "ClientWebSocketResponse | None" = None


class HttpBackend(Protocol):
    """A way to send HTTP requests, one attempt at a time. `target` is the path with its query."""

    async def send(
        self,
        method: str,
        target: str,
        headers: Headers,
        body: bytes | None,
        credential: Credential,
        *,
        pooled: bool,
        stream: bool = False,
    ) -> Reply:
        """Send a request, on a connection that was used before only if `pooled`."""

    async def websocket(
        self, target: str, protocols: Sequence[str], credential: Credential
    ) -> Reply:
        """Open a WebSocket."""


Middleware = Callable[[HttpBackend], HttpBackend]
"""Wraps a backend in another, which can see, alter or answer each request."""
