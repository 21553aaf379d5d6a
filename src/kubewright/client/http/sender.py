"""One attempt at a request; `transport` decides about more."""

import asyncio
import functools
import logging
import os
import ssl
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, quote, urlsplit

from kubewright.client.auth.credentials import Credential
from kubewright.client.config import Cluster
from kubewright.client.deadlines import Deadlines
from kubewright.client.errors import ConfigError, Unreachable, Untrusted
from kubewright.client.http import compression
from kubewright.client.http.connections import Pool
from kubewright.client.http.proxy import choose_proxy
from kubewright.client.http.server_warnings import WarningLogger
from kubewright.client.tls import lazy_system_authorities

if TYPE_CHECKING:
    from kubewright.client.http.aiohttp_backend import AiohttpBackend

Headers = list[tuple[str, str]]
Reply = tuple[int, str, Any]
"""The status, the Retry-After header, and the body: bytes, or on success an open stream."""

log = logging.getLogger("kubewright.client")


class Http:
    def __init__(self, cluster: Cluster, deadlines: Deadlines, agent: str) -> None:
        self.server, self.deadlines = cluster.server.rstrip("/"), deadlines
        try:
            url = urlsplit(self.server)
            port = url.port or {"http": 80, "https": 443}[url.scheme]
            host = (
                (url.hostname or "").encode("idna").decode()
                if not url.netloc.isascii()
                else url.hostname
            )
        except (ValueError, KeyError):
            host = None
        if not host:
            raise ConfigError(f"the kubeconfig's server is not a URL: {self.server!r}")
        self.tls_name, self._prefix = cluster.tls_server_name, quote(url.path, safe="/%:")
        encoding = "identity" if cluster.disable_compression else "gzip"
        self.headers = [("User-Agent", agent), ("Accept-Encoding", encoding)]
        self._host = [("Host", url.netloc.rpartition("@")[2] if url.netloc.isascii() else host)]
        self._pool = Pool(host, port, self.tls_name, deadlines.connect, deadlines.idle_connection)
        self.warnings = WarningLogger()
        self.proxy = choose_proxy(url, cluster.proxy_url, os.environ)
        if self.proxy:
            log.info("Reaching %s through the proxy %s", self.server, _shown(self.proxy))

    @functools.cached_property
    def _general(self) -> "AiohttpBackend":
        with lazy_system_authorities():
            from kubewright.client.http.aiohttp_backend import AiohttpBackend
        return AiohttpBackend(self)

    async def close(self) -> None:
        self._pool.close()
        if "_general" in vars(self):
            await self._general.close()
        await asyncio.sleep(0)  # which is when a socket is really closed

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
        lines = _lines(*self._host, *self.headers, *headers, *credential.headers)
        if self.proxy:
            request = method, target, headers, body, credential
            return await self._general.send(*request, pooled=pooled, stream=stream)
        body = body or b""
        length = "" if method == "GET" else f"Content-Length: {len(body)}\r\n"
        head = f"{method} {self._prefix}{target} HTTP/1.1\r\n{lines}{length}\r\n"
        tls, link = credential.tls if isinstance(credential.tls, ssl.SSLContext) else None, None
        try:
            link = (self._pool.reuse(tls) if pooled else None) or await self._pool.open(tls)
            await link.send(head.encode() + body, stream)
        except BaseException as error:
            if link:
                link.close()
            if isinstance(error, OSError):
                raise self.unreachable(error) from None
            raise
        self.warnings.handle(link.warnings)
        encoding = link.header(b"content-encoding")
        if stream and link.status < 300:
            return link.status, "", (self.decoded_stream(link.read, encoding), link.close)
        content = link.take()
        if pooled and link.is_reusable:
            self._pool.keep(link)
        else:
            link.close()
        return link.status, link.header(b"retry-after"), self.decoded_body(content, encoding)

    async def websocket(
        self, target: str, protocols: Sequence[str], credential: Credential
    ) -> Reply:
        return await self._general.websocket(target, protocols, credential)

    def decoded_body(self, body: bytes, encoding: str) -> bytes:
        """Undo the Content-Encoding of a whole body."""
        try:
            return compression.decompress(body) if compression.is_gzip(encoding) else body
        except OSError as error:
            raise self.unreachable(error) from None

    def decoded_stream(
        self, read: Callable[[], Awaitable[bytes]], encoding: str
    ) -> Callable[[], Awaitable[bytes]]:
        """Wrap a stream's read function, to undo its Content-Encoding and raise our own errors."""
        if compression.is_gzip(encoding):
            read = compression.decompressing(read)

        async def read_decoded() -> bytes:
            try:
                return await read()
            except OSError as error:
                raise self.unreachable(error) from None

        return read_decoded

    def unreachable(self, error: Exception) -> Unreachable:
        cls, mend = Unreachable, "check that the cluster is up, and --kubeconfig and --context"
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = getattr(error, "verify_message", "") or "not trusted"
            cls, mend = Untrusted, "check the kubeconfig's server and certificate-authority"
        elif isinstance(error, TimeoutError):
            cause = "no answer in time"
        elif isinstance(error, OSError) and error.errno and error.errno > 1:
            cause = os.strerror(error.errno)
        else:
            cause = " ".join(str(error).split()) or type(error).__name__
        through = f" through {_shown(self.proxy)}" if self.proxy else ""
        return cls(f"cannot reach the API server {self.server}{through} ({cause}); {mend}")


@functools.lru_cache(32)
def _lines(*headers: tuple[str, str]) -> str:
    for name, value in headers:
        if not value.isprintable():
            raise ConfigError(f"the header {name} would hold a line break or a control character")
    return "".join(f"{name}: {value}\r\n" for name, value in headers)


def _shown(proxy: SplitResult) -> str:
    return f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}"
