"""What every request to one API server shares: its address, its proxy, and decompression."""

import logging
import os
import ssl
from urllib.parse import SplitResult, quote, urlsplit

from kubewright.client.config import Cluster
from kubewright.client.deadlines import Deadlines
from kubewright.client.errors import ConfigError, Unreachable, Untrusted
from kubewright.client.http import compression
from kubewright.client.http.proxy import choose_proxy
from kubewright.client.http.server_warnings import WarningLogger
from kubewright.client.http.types import Headers, Read

log = logging.getLogger("kubewright.client")

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Server:
    """Where requests go, and the headers that each of them has."""

    def __init__(self, cluster: Cluster, deadlines: Deadlines, user_agent: str) -> None:
        self.url = cluster.server.rstrip("/")
        self.deadlines = deadlines
        try:
            parts = urlsplit(self.url)
            self.port = parts.port or _DEFAULT_PORTS[parts.scheme]
            self.host = parts.hostname or ""
            self.host_header = parts.netloc.rpartition("@")[2]
            if not parts.netloc.isascii():
                self.host = self.host.encode("idna").decode()
                self.host_header = f"{self.host}:{parts.port}" if parts.port else self.host
        except (ValueError, KeyError):
            self.host = ""
        if not self.host:
            raise ConfigError(f"the kubeconfig's server is not a URL: {self.url!r}")
        self.tls_name = cluster.tls_server_name
        self.path_prefix = quote(parts.path, safe="/%:")
        encoding = "identity" if cluster.disable_compression else "gzip"
        self.headers: Headers = [("User-Agent", user_agent), ("Accept-Encoding", encoding)]
        self.warnings = WarningLogger()
        self.proxy = choose_proxy(parts, cluster.proxy_url, os.environ)
        if self.proxy:
            log.info("Reaching %s through the proxy %s", self.url, _without_login(self.proxy))

    def decoded_body(self, body: bytes, encoding: str) -> bytes:
        """Undo the Content-Encoding of a whole body."""
        try:
            return compression.decompress(body) if compression.is_gzip(encoding) else body
        except OSError as error:
            raise self.unreachable(error) from None

    def decoded_stream(self, read: Read, encoding: str) -> Read:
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
        """Return the error that tells the user why a connection failed, and what to check."""
        error_class = Unreachable
        hint = "check that the cluster is up, and --kubeconfig and --context"
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = getattr(error, "verify_message", "") or "not trusted"
            error_class = Untrusted
            hint = "check the kubeconfig's server and certificate-authority"
        elif isinstance(error, TimeoutError):
            cause = "no answer in time"
        # The errno 1 of most TLS errors, and the negative ones of DNS, are not system errors.
        elif isinstance(error, OSError) and error.errno and error.errno > 1:
            cause = os.strerror(error.errno)
        else:
            cause = " ".join(str(error).split()) or type(error).__name__
        through = f" through {_without_login(self.proxy)}" if self.proxy else ""
        return error_class(f"cannot reach the API server {self.url}{through} ({cause}); {hint}")


def _without_login(proxy: SplitResult) -> str:
    return f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}"
