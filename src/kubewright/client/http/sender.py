"""Sends a request on a pooled connection of our own, or through aiohttp where that is needed."""

import asyncio
import functools
import ssl
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kubewright.client.auth.credentials import Credential
from kubewright.client.errors import ConfigError
from kubewright.client.http.connections import Connection, Pool
from kubewright.client.http.server import Server
from kubewright.client.http.types import Headers, Reply, Stream

if TYPE_CHECKING:
    from kubewright.client.http.aiohttp_backend import AiohttpBackend


class Sender:
    """Sends requests on our own connections, and leaves proxies and WebSockets to aiohttp."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._headers = [("Host", server.host_header), *server.headers]
        deadlines = server.deadlines
        self._pool = Pool(
            server.host, server.port, server.tls_name, deadlines.connect, deadlines.idle_connection
        )
        self._aiohttp: AiohttpBackend | None = None

    async def close(self) -> None:
        self._pool.close()
        if self._aiohttp:
            await self._aiohttp.close()
        await asyncio.sleep(0)  # The event loop really closes a socket in its next turn.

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
        header_lines = _header_lines(*self._headers, *headers, *credential.headers)
        if self._server.proxy:
            return await self._aiohttp_backend().send(
                method, target, headers, body, credential, pooled=pooled, stream=stream
            )
        body = body or b""
        length = "" if method == "GET" else f"Content-Length: {len(body)}\r\n"
        head = f"{method} {self._server.path_prefix}{target} HTTP/1.1\r\n{header_lines}{length}\r\n"
        tls = credential.tls if isinstance(credential.tls, ssl.SSLContext) else None
        connection = self._pool.reuse(tls) if pooled else None
        try:
            connection = connection or await self._pool.open(tls)
            await connection.send(head.encode() + body, stream)
        except BaseException as error:
            if connection:
                connection.close()
            if isinstance(error, OSError):
                raise self._server.unreachable(error) from None
            raise
        return self._reply_on(connection, pooled, stream)

    async def websocket(
        self, target: str, protocols: Sequence[str], credential: Credential
    ) -> Reply:
        return await self._aiohttp_backend().websocket(target, protocols, credential)

    def _reply_on(self, connection: Connection, pooled: bool, stream: bool) -> Reply:
        self._server.warnings.handle(connection.warnings)
        encoding = connection.header(b"content-encoding")
        if stream and connection.status < 300:
            read = self._server.decoded_stream(connection.read, encoding)
            return Reply(connection.status, stream=Stream(read, connection.close))
        content = connection.take()
        if pooled and connection.is_reusable:
            self._pool.keep(connection)
        else:
            connection.close()
        body = self._server.decoded_body(content, encoding)
        return Reply(connection.status, body, connection.header(b"retry-after"))

    def _aiohttp_backend(self) -> "AiohttpBackend":
        """Import aiohttp on first use, since that would be much of an operator's start-up."""
        if self._aiohttp is None:
            from kubewright.client.http.aiohttp_backend import AiohttpBackend

            self._aiohttp = AiohttpBackend(self._server)
        return self._aiohttp


@functools.lru_cache(32)
def _header_lines(*headers: tuple[str, str]) -> str:
    for name, value in headers:
        if not value.isprintable():
            raise ConfigError(f"the header {name} would hold a line break or a control character")
    return "".join(f"{name}: {value}\r\n" for name, value in headers)
