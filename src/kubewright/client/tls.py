"""TLS contexts that accept what kubectl accepts."""

import base64
import contextlib
import re
import ssl
import tempfile
from pathlib import Path

from kubewright.client.errors import ConfigError

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


def read_pem(data: str, path: str) -> bytes:
    """Return the content of a kubeconfig's `...-data` field, or else of the file that it names."""
    try:
        if data:
            return base64.b64decode(data)
        return Path(path).read_bytes() if path else b""
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise ConfigError("a certificate or key in the kubeconfig is not base64") from None


def client_context(authority: bytes, identity: bytes, *, insecure: bool = False) -> ssl.SSLContext:
    """Return a client's TLS context. `identity` is a certificate and its key, or is empty."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Go trusts whatever is in the bundle, root or not, and does not ask for the extensions that
    # VERIFY_X509_STRICT demands and older clusters' certificates lack.
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif authority:
            _trust(context, authority)
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise ConfigError("the cluster's certificate authority is not a PEM certificate") from None
    if identity:
        load_identity(context, identity)
    return context


def _trust(context: ssl.SSLContext, bundle: bytes) -> None:
    """Load a bundle of authorities. As in Go, a damaged one does not spoil the rest."""
    text = bundle.decode("ascii", errors="ignore")
    try:
        context.load_verify_locations(cadata=text)
    except ssl.SSLError:
        for certificate in _CERTIFICATE.findall(text):
            with contextlib.suppress(ssl.SSLError):
                context.load_verify_locations(cadata=certificate)
        if not context.cert_store_stats()["x509"]:
            raise


def load_identity(context: ssl.SSLContext, identity: bytes) -> None:
    """Have a context present a certificate. `identity` is that certificate and its key."""
    with tempfile.NamedTemporaryFile() as file:  # `ssl` reads keys only from files.
        file.write(identity)
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise ConfigError("the certificate and key are not a matching PEM pair") from None
