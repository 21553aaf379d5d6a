"""Sends requests with aiohttp. It is imported only when a proxy or a WebSocket is used."""

from collections.abc import Sequence
from typing import Any

import aiohttp
from yarl import URL

from kubewright.client.auth.credentials import Credential
from kubewright.client.errors import Unreachable
from kubewright.client.http.server import Server
from kubewright.client.http.types import Headers, Read, Reply, Stream

# An API server sends up to 4,096 characters of warnings, in one header or in very many.
MAX_HEADER_SIZE = 1 << 16
MAX_HEADERS = 8192


async def _just_once(request: Any, handler: Any) -> Any:
    """Keep aiohttp from sending a PUT or a DELETE twice.

    It repeats those by itself on some of its own connection errors, so they are raised as another.
    """
    try:
        return await handler(request)
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
        if isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientConnectionError(str(error)) from None


class AiohttpBackend:
    """Sends requests with aiohttp, through the server's proxy if it has one."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._base = str(URL(server.url))
        self._deadlines = server.deadlines
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._headers = dict(server.headers)
        self._options: dict[str, Any] = {"server_hostname": server.tls_name or None}
        self._failures: tuple[type[Exception], ...] = (aiohttp.ClientError, OSError)
        self._proxy = URL(server.proxy.geturl()) if server.proxy else None
        if self._proxy and self._proxy.scheme.startswith("http"):
            self._options["proxy"] = self._proxy

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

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
        try:
            response = await self._session(pooled).request(
                method,
                URL(self._base + target, encoded=True),
                data=body,
                headers=headers + credential.headers,
                ssl=credential.tls,
                allow_redirects=False,
                middlewares=[_just_once] if method in ("PUT", "DELETE") else None,
                **self._options,
            )
            self._server.warnings.handle(response.headers.getall("Warning", ()))
            encoding = response.headers.get("Content-Encoding", "")
            if stream and response.status < 300:
                read = self._server.decoded_stream(self._reader(response), encoding)
                return Reply(response.status, stream=Stream(read, response.close))
            content = self._server.decoded_body(await response.read(), encoding)
            return Reply(response.status, content, response.headers.get("Retry-After", ""))
        except self._failures as error:
            raise self._unreachable(error) from None

    async def websocket(
        self, target: str, protocols: Sequence[str], credential: Credential
    ) -> Reply:
        refusal: list[Reply] = []

        async def keep_refusal(request: Any, handler: Any) -> Any:
            response = await handler(request)
            self._server.warnings.handle(response.headers.getall("Warning", ()))
            if response.status != 101:  # aiohttp's own error would lose the server's reason
                refusal.append(Reply(max(response.status, 400), await response.read()))
            return response

        session = aiohttp.ClientSession(
            connector=self._session(pooled=False).connector,
            connector_owner=False,
            headers=self._headers,
            middlewares=[keep_refusal],
        )
        try:
            socket = await session.ws_connect(
                URL(self._base + target, encoded=True),
                protocols=protocols,
                heartbeat=self._deadlines.watch_silence,
                headers=credential.headers,
                ssl=credential.tls,
                **self._options,
            )
        except self._failures as error:
            if refusal:
                return refusal[0]
            raise self._unreachable(error) from None
        finally:
            session.detach()
        return Reply(101, socket=socket)

    def _reader(self, response: aiohttp.ClientResponse) -> Read:
        async def read() -> bytes:
            try:
                return await response.content.readany()
            except self._failures as error:
                raise self._unreachable(error) from None

        return read

    def _session(self, pooled: bool) -> aiohttp.ClientSession:
        if pooled not in self._sessions:
            reuse: dict[str, Any] = {"keepalive_timeout": self._deadlines.idle_connection}
            options = {"limit": 0} | (reuse if pooled else {"force_close": True})
            if self._proxy and self._proxy.scheme.startswith("socks"):
                import aiohttp_socks as socks

                url = str(self._proxy.with_scheme("socks5").with_port(self._proxy.port or 1080))
                connector: Any = socks.ProxyConnector.from_url(url, rdns=True, **options)
                errors = socks.ProxyError, socks.ProxyConnectionError, socks.ProxyTimeoutError
                self._failures += errors
            else:
                connector = aiohttp.TCPConnector(**options)
            self._sessions[pooled] = aiohttp.ClientSession(
                connector=connector,
                headers=self._headers,
                timeout=aiohttp.ClientTimeout(connect=self._deadlines.connect),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,  # some aiohttp releases stop after one gzip member
                max_field_size=MAX_HEADER_SIZE,
                max_headers=MAX_HEADERS,
            )
        return self._sessions[pooled]

    def _unreachable(self, error: Exception) -> Unreachable:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            error = error.certificate_error
        elif isinstance(error, aiohttp.ClientHttpProxyError):  # its text has the proxy's password
            error = ConnectionError(f"the proxy answered {error.status} {error.message}")
        return self._server.unreachable(error)
