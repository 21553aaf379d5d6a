"""A client's current credential. It is renewed, once for all callers, when it is old or refused."""

import asyncio
import base64
import logging
import math
import ssl
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from urllib.parse import quote

from kubewright.client import tls
from kubewright.client.auth.token import IssuedToken
from kubewright.client.config import Config, User
from kubewright.client.deadlines import Deadlines
from kubewright.client.errors import ConfigError

log = logging.getLogger("kubewright.client")


@dataclass(frozen=True, repr=False)
class Credential:
    """The headers and the TLS context with which a request logs in."""

    headers: list[tuple[str, str]]
    tls: ssl.SSLContext | bool
    expires: float


class Credentials:
    """Loads the credential that a kubeconfig describes, and keeps it until it must be renewed."""

    def __init__(self, config: Config, deadlines: Deadlines) -> None:
        self.around_load: Callable[[], AbstractContextManager[object]] = nullcontext
        """Tools may set this to enclose each load, which may run a program or call an issuer."""
        self._config = config
        self._deadlines = deadlines
        self._lock = asyncio.Lock()
        self._current: Credential | None = None
        self._refused = False
        self._issued: IssuedToken | None = None
        self._tls_context: ssl.SSLContext | None = None
        self._tls_inputs: list[bytes] = []

    async def get(self) -> Credential:
        """Return a credential that is neither expired nor refused, loading a new one if need be."""
        if credential := self._usable():
            return credential
        async with self._lock:
            if credential := self._usable():
                return credential
            try:
                with self.around_load():
                    self._current = await self._load()
            except ConfigError as error:
                if self._current is None or self._refused or self._issued:
                    raise
                # The files may be in the middle of being replaced, so try again shortly.
                log.warning("Keeping the last good credential: %s", error)
                self._current = Credential(
                    self._current.headers, self._current.tls, time.time() + 5
                )
            self._refused = False
            return self._current

    def invalidate(self, credential: Credential) -> None:
        """Report a 401. A late one, for a credential that has been replaced, changes nothing."""
        if credential is self._current:
            self._refused = True

    def _usable(self) -> Credential | None:
        current = self._current
        return current if current and not self._refused and time.time() < current.expires else None

    async def _load(self) -> Credential:
        cluster = self._config.cluster
        user = self._config.user
        headers = _impersonation(user)
        if self._config.url_login:  # As in Go, this takes priority over a token.
            headers.append(("Authorization", f"Basic {self._config.url_login}"))
        if not cluster.server.startswith("https:"):  # As in kubectl, HTTP gets no credentials.
            return Credential(headers, tls=True, expires=math.inf)
        token = _token(user)
        certificate = tls.read_pem(user.client_certificate_data, user.client_certificate)
        identity = b""
        if certificate:
            identity = certificate + b"\n" + tls.read_pem(user.client_key_data, user.client_key)
        expires = time.time() + self._deadlines.credential_reload
        has_static_login = token or identity or user.username
        if user.auth_provider or (user.exec and not has_static_login):
            if self._issued is None or self._refused or self._issued.expires <= time.time():
                self._issued = await self._obtain()
            token = token or self._issued.token
            identity = identity or self._issued.identity
            expires = min(expires, self._issued.expires)
        if self._config.url_login:
            return Credential(headers, self._context(identity), expires)
        if token := token.strip():
            if not token.isprintable():
                raise ConfigError("the token holds a line break or a control character")
            headers.append(("Authorization", f"Bearer {token}"))
        elif user.username:
            pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
            headers.append(("Authorization", f"Basic {pair}"))
        return Credential(headers, self._context(identity), expires)

    async def _obtain(self) -> IssuedToken:
        from kubewright.client.auth import exec_plugin, oidc

        timeout = self._deadlines.credential_plugin
        if self._config.user.auth_provider:
            return await oidc.obtain(self._config, timeout)
        return await exec_plugin.obtain(self._config, timeout)

    def _context(self, identity: bytes) -> ssl.SSLContext:
        """Return a TLS context. The last is reused if possible, as connections are pooled by it."""
        cluster = self._config.cluster
        authority = tls.read_pem(cluster.certificate_authority_data, cluster.certificate_authority)
        insecure = cluster.insecure_skip_tls_verify
        if authority and insecure:
            raise ConfigError(
                "the kubeconfig has both a certificate authority and insecure-skip-tls-verify; "
                "remove one"
            )
        if self._tls_context is None or self._tls_inputs != [authority, identity]:
            self._tls_context = tls.client_context(authority, identity, insecure=insecure)
            self._tls_inputs = [authority, identity]
        return self._tls_context


def _token(user: User) -> str:
    """Return the user's token. As in kubectl, `token` serves only if `tokenFile` gives none."""
    try:
        return tls.read_pem("", user.token_file).decode(errors="replace").strip() or user.token
    except ConfigError:
        if not user.token:
            raise
        return user.token


def _impersonation(user: User) -> list[tuple[str, str]]:
    if not user.as_user:
        if user.as_uid or user.as_groups or user.as_user_extra:
            raise ConfigError("the kubeconfig impersonates groups or a UID, but has no `as` user")
        return []
    headers = [("Impersonate-User", user.as_user)]
    if user.as_uid:
        headers.append(("Impersonate-Uid", user.as_uid))
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return headers
