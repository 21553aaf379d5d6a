"""TLS contexts that accept what kubectl accepts."""

import base64
import contextlib
import functools
import re
import ssl
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kubewright.client.errors import ConfigError

_USES = "wrap_bio", "wrap_socket", "get_ca_certs", "cert_store_stats"
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


def material(data: str, path: str) -> bytes:
    """PEM from a kubeconfig's `...-data` field, else from the file that it names."""
    try:
        return base64.b64decode(data) if data else Path(path).read_bytes() if path else b""
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise ConfigError("a certificate or key in the kubeconfig is not base64") from None


def client_context(authority: bytes, identity: bytes, *, insecure: bool = False) -> ssl.SSLContext:
    """`identity` is a certificate and its key, or empty."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Go trusts whatever is in the bundle, root or not, and does not ask for the extensions that
    # VERIFY_X509_STRICT demands and older clusters' certificates lack.
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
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


@contextlib.contextmanager
def lazy_system_authorities() -> Iterator[None]:
    """Contexts that are made in this block read the system's authorities on first use, if ever.

    aiohttp makes two when it is imported. We use neither, and parsing those certificates twice
    costs as much as the rest of the import.
    """
    load = ssl.SSLContext.set_default_verify_paths

    def defer(context: ssl.SSLContext) -> None:
        def first_use(method: str, *args: Any, **kwargs: Any) -> Any:
            load(context)
            for name in _USES:
                vars(context).pop(name, None)
            return getattr(context, method)(*args, **kwargs)

        vars(context).update({name: functools.partial(first_use, name) for name in _USES})

    ssl.SSLContext.set_default_verify_paths = defer  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        del ssl.SSLContext.set_default_verify_paths


def load_identity(context: ssl.SSLContext, identity: bytes) -> None:
    with tempfile.NamedTemporaryFile() as file:  # private; `ssl` reads keys from files alone
        file.write(identity)
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise ConfigError("the certificate and key are not a matching PEM pair") from None
