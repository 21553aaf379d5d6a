"""Connections to the API server, on aiohttp. One attempt each; `transport` decides about more."""

import logging
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import aiohttp
from yarl import URL

from kubewright.client.config import Cluster
from kubewright.client.credentials import Credential
from kubewright.client.deadlines import Deadlines
from kubewright.client.errors import ConfigError, Unreachable, Untrusted
from kubewright.client.proxy import choose_proxy

Headers = list[tuple[str, str]]
Reply = tuple[int, str, Any]
"""The status, the Retry-After header, and the body: bytes, or on success an open stream."""

log = logging.getLogger("kubewright.client")


async def _just_once(request: Any, handler: Any) -> Any:
    """aiohttp sends these methods again by itself on seeing one of its own connection errors."""
    try:
        return await handler(request)
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
        if isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientConnectionError(str(error)) from None


class Http:
    def __init__(self, cluster: Cluster, deadlines: Deadlines, agent: str) -> None:
        try:
            self.server = URL(cluster.server.rstrip("/"))
        except ValueError as error:
            raise ConfigError(f"the kubeconfig's server is not a URL: {error}") from None
        self._base, self._deadlines = str(self.server), deadlines
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        encoding = "identity" if cluster.disable_compression else "gzip"
        self._headers = {"User-Agent": agent, "Accept-Encoding": encoding}
        self._options: dict[str, Any] = {"server_hostname": cluster.tls_server_name or None}
        self._failures: tuple[type[Exception], ...] = (aiohttp.ClientError, OSError)
        self._proxy = choose_proxy(self.server, cluster.proxy_url, os.environ)
        if self._proxy:
            log.info("Reaching %s through the proxy %s", self.server, self._proxy.with_user(None))
            if self._proxy.scheme.startswith("http"):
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
            if stream and response.status < 300:
                return response.status, "", (self._reader(response), response.close)
            return response.status, response.headers.get("Retry-After", ""), await response.read()
        except self._failures as error:
            raise self.unreachable(error) from None

    async def websocket(
        self, target: str, protocols: Sequence[str], credential: Credential
    ) -> Reply:
        refusal: list[Reply] = []

        async def keep_refusal(request: Any, handler: Any) -> Any:
            response = await handler(request)
            if response.status != 101:  # aiohttp's own error would lose the server's reason
                refusal.append((max(response.status, 400), "", await response.read()))
            return response

        session = aiohttp.ClientSession(
            connector=self._session(False).connector,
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
            raise self.unreachable(error) from None
        finally:
            session.detach()
        return 101, "", socket

    def _reader(self, response: aiohttp.ClientResponse) -> Callable[[], Awaitable[bytes]]:
        async def read() -> bytes:
            try:
                return await response.content.readany()
            except self._failures as error:
                raise self.unreachable(error) from None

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
            )
        return self._sessions[pooled]

    def unreachable(self, error: Exception) -> Unreachable:
        cls, mend = Unreachable, "check that the cluster is up, and --kubeconfig and --context"
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = getattr(error.certificate_error, "verify_message", "") or "not trusted"
            cls, mend = Untrusted, "check the kubeconfig's server and certificate-authority"
        elif isinstance(error, aiohttp.ClientHttpProxyError):  # its text has the proxy's password
            cause = f"the proxy answered {error.status} {error.message}"
        elif isinstance(error, TimeoutError):
            cause = "no answer in time"
        elif isinstance(error, OSError) and error.errno and error.errno > 1:
            cause = os.strerror(error.errno)
        else:
            cause = " ".join(str(error).split()) or type(error).__name__
        through = f" through {self._proxy.with_user(None)}" if self._proxy else ""
        return cls(f"cannot reach the API server {self.server}{through} ({cause}); {mend}")
