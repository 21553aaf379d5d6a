"""A client for dynamic client registration at an OIDC issuer, by RFC 7591 and RFC 7592."""

import base64
import ssl
from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Any, NamedTuple
from urllib.parse import quote_plus

import aiohttp
import msgspec
from yarl import URL

import kubewright as kw

MAX_REPLY_BYTES = 2**20
_REFUSALS = 401, 403, 404
"""An issuer answers with one of these if it does not know a client, or the token to manage it."""
_RENEWABLE_KEYS = "client_secret", "client_secret_expires_at", "registration_access_token"
"""The issuer may give these new values whenever a client is read."""


class Registration(msgspec.Struct, frozen=True):
    """An OIDC client as the issuer describes it, with the token for reading and deleting it."""

    client_id: str
    client_secret: str = ""
    client_name: str = ""
    client_secret_expires_at: int = 0
    redirect_uris: tuple[str, ...] = ()
    registration_client_uri: str = ""
    registration_access_token: str = ""
    proven: bool = False
    """Whether the issuer has confirmed this client since it was registered. The operator sets this
    field, and the issuer does not send it."""

    def __repr__(self) -> str:
        return f"Registration({self.client_id!r})"


class IssuerUnreachable(kw.Wait):
    """The issuer has given no usable reply, so the Route waits and tries again."""

    def __init__(self, cause: str, may_have_acted: bool = False) -> None:
        super().__init__("IssuerUnreachable", f"the issuer {cause}", timedelta(seconds=30))
        self.may_have_acted = may_have_acted
        """Whether the issuer may have carried the request out all the same."""


class _Reply(NamedTuple):
    """A reply's HTTP status and its JSON object, which is empty if the body is anything else."""

    status: int
    body: dict[str, Any]


class Issuer:
    """The registration API of one issuer."""

    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session = session
        self._url = url
        self.unsaved: dict[str, Registration] = {}
        """The registrations that are not yet in their Route's Secret, by the Route's UID. The
        issuer would not give them again."""

    async def endpoint(self) -> str:
        """Return the URL for registrations, from the issuer's discovery document."""
        endpoint = (await self._discover()).get("registration_endpoint")
        if not isinstance(endpoint, str):
            message = "the issuer offers no client registration; name a client in signOn.client"
            raise kw.Failed("NoRegistration", message)
        return endpoint

    async def _discover(self) -> dict[str, Any]:
        url = f"{self._url.rstrip('/')}/.well-known/openid-configuration"
        status, document = await self._call("GET", url)
        if status != 200 or document.get("issuer") != self._url:
            problem = f"gives HTTP {status}"
            if "issuer" in document:
                problem = f"calls itself {document['issuer']}"
            raise kw.Failed("WrongIssuer", f"{url} {problem}; correct the class's oidc.issuer")
        return document

    async def register(self, endpoint: str, token: str, name: str, redirect: str) -> Registration:
        """Register a confidential client for the authorization code flow."""
        identity = {"client_name": name, "redirect_uris": [redirect]}
        request = {
            **identity,
            "response_types": ["code"],
            "grant_types": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_method": "client_secret_basic",
        }
        status, body = await self._call("POST", endpoint, token, request)
        if status not in (200, 201):
            cause = body.get("error_description") or body.get("error") or f"HTTP {status}"
            if token and status in (401, 403):
                cause = f"{cause}; the class's registrationToken may have expired or been used up"
            raise kw.Failed("RegistrationRefused", f"the issuer refuses a new client: {cause}")
        # We keep the name and the URI as we sent them, since an issuer may echo another form.
        return _registration(body | identity | {"proven": False})

    async def read(self, client: Registration) -> Registration | None:
        """Return a client as it is now, or None if the issuer no longer accepts it."""
        if not client.registration_client_uri:
            return client
        status, body = await self._manage("GET", client)
        if status in _REFUSALS:
            return client if await self._still_works(client) else None
        if status != 200:
            raise IssuerUnreachable(f"answers HTTP {status} when asked about the client")
        renewed = {key: body[key] for key in _RENEWABLE_KEYS if body.get(key)}
        return _registration(msgspec.structs.asdict(client) | renewed)

    async def delete(self, client: Registration) -> bool:
        """Delete a client, and tell whether it is certainly gone. If refused, it may remain."""
        if not client.registration_client_uri:
            return False
        status, _ = await self._manage("DELETE", client)
        if status in _REFUSALS:
            return not await self._still_works(client)
        if status not in (200, 204, 405):  # 405 means that the issuer does not support deletion.
            raise IssuerUnreachable(f"answers HTTP {status} when asked to delete the client")
        return status != 405

    async def _still_works(self, client: Registration) -> bool:
        """Tell whether the token endpoint accepts a client's secret. It raises if that is unclear.

        A refusal to manage a client proves nothing: the token for that may be outdated, or a
        firewall may have answered. So the client presents an authorization code that cannot be
        valid, and the error says whether the client or only the code was refused (RFC 6749, 5.2).
        """
        endpoint = str((await self._discover()).get("token_endpoint"))
        form = {"grant_type": "authorization_code", "code": "none"}
        form["redirect_uri"] = next(iter(client.redirect_uris), "")
        login = f"{quote_plus(client.client_id)}:{quote_plus(client.client_secret)}"
        headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
        status, body = await self._send("POST", endpoint, headers=headers, data=form)
        error = body.get("error")
        # Keycloak answers a wrong secret with unauthorized_client.
        if error in ("invalid_client", "unauthorized_client"):
            return False
        if error != "invalid_grant":
            raise IssuerUnreachable(f"answers HTTP {status} when asked whether the client works")
        return True

    async def _manage(self, method: str, client: Registration) -> _Reply:
        uri = client.registration_client_uri
        return await self._call(method, uri, client.registration_access_token)

    async def _call(self, method: str, url: str, token: str = "", body: Any = None) -> _Reply:
        if not _is_same_origin(url, self._url):
            raise kw.Failed("WrongIssuer", f"a token is sent only to {self._url}, and not to {url}")
        token = token.strip()
        if not token.isprintable():
            raise kw.Failed("InvalidSecret", "the registration token has odd characters in it")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return await self._send(method, url, json=body, headers=headers)

    async def _send(self, method: str, url: str, **options: Any) -> _Reply:
        try:
            async with self._session.request(
                method, url, allow_redirects=False, **options
            ) as response:
                raw = await _read_limited(response)
        except aiohttp.ClientConnectorCertificateError:
            cause = "has a certificate that is not trusted; see the class's oidc.caPem"
            raise IssuerUnreachable(cause) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            had_connected = not isinstance(error, aiohttp.ClientConnectorError)
            raise IssuerUnreachable("does not answer", may_have_acted=had_connected) from None
        status = response.status
        if status >= 500 or status in (408, 429):
            may_have_acted = status not in (408, 429, 503)
            raise IssuerUnreachable(f"answers HTTP {status}", may_have_acted)
        try:
            return _Reply(status, msgspec.json.decode(raw, type=dict[str, Any]))
        except msgspec.DecodeError:
            return _Reply(status, {})


async def _read_limited(response: aiohttp.ClientResponse) -> bytearray:
    raw = bytearray()
    async for chunk in response.content.iter_any():
        raw += chunk
        if len(raw) >= MAX_REPLY_BYTES:
            break
    return raw


def _is_same_origin(one: str, other: str) -> bool:
    try:
        first = URL(one)
        second = URL(other)
        return (first.scheme, first.host, first.port) == (second.scheme, second.host, second.port)
    except ValueError:
        return False


def _registration(body: dict[str, Any]) -> Registration:
    fields = {key: value for key, value in body.items() if value is not None}
    try:
        return msgspec.convert(fields, Registration)
    except msgspec.ValidationError as error:
        cause = f"gave an answer that is not a registration: {error}"
        raise IssuerUnreachable(cause, may_have_acted=True) from None


@kw.provider
async def issuer(url: str, ca: str | None) -> AsyncIterator[Issuer]:
    """Open a client for the issuer at `url`. `ca` is its CA's certificate, if that is private."""
    try:
        tls = ssl.create_default_context(cadata=ca)
    except (ssl.SSLError, ValueError, TypeError):
        raise kw.Failed("InvalidCA", "the class's oidc.caPem is not a PEM certificate") from None
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls),
        timeout=aiohttp.ClientTimeout(total=30),
        trust_env=True,
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield Issuer(session, url)
