"""Client registration at an OIDC issuer: RFC 7591 and RFC 7592."""

import contextlib
import ssl
from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Any

import aiohttp
import msgspec
from yarl import URL

import kubewright as kw

MAX_REPLY = 1 << 20


class Registration(msgspec.Struct, frozen=True):
    client_id: str
    client_secret: str = ""
    client_name: str = ""
    client_secret_expires_at: int = 0
    redirect_uris: tuple[str, ...] = ()
    registration_client_uri: str = ""
    registration_access_token: str = ""
    proven: bool = False
    """Ours: whether the issuer has ever been seen to know it."""

    def __repr__(self) -> str:
        return f"Registration({self.client_id!r})"


class Down(kw.Wait):
    def __init__(self, cause: str, acted: bool = False) -> None:
        super().__init__("IssuerUnreachable", f"the issuer {cause}", timedelta(seconds=30))
        self.acted = acted
        """Whether it may have carried the request out."""


class Issuer:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session, self._url = session, url
        self.unsaved: dict[str, Registration] = {}
        """By the Route's UID: answers that cannot be had again, until they are in its Secret."""

    async def endpoint(self) -> str:
        url = f"{self._url.rstrip('/')}/.well-known/openid-configuration"
        status, found = await self._call("GET", url)
        if status != 200 or found.get("issuer") != self._url:
            said = (
                f"calls itself {found['issuer']}" if "issuer" in found else f"gives HTTP {status}"
            )
            raise kw.Failed("WrongIssuer", f"{url} {said}; correct the class's oidc.issuer")
        if not isinstance(endpoint := found.get("registration_endpoint"), str):
            raise kw.Failed("NoRegistration", "the issuer does not offer client registration")
        return endpoint

    async def register(self, endpoint: str, token: str, name: str, redirect: str) -> Registration:
        body = {"client_name": name, "redirect_uris": [redirect], "response_types": ["code"]}
        body |= {"grant_types": ["authorization_code"]}
        body |= {"token_endpoint_auth_method": "client_secret_basic"}
        status, answer = await self._call("POST", endpoint, token, body)
        if status not in (200, 201):
            said = answer.get("error_description") or answer.get("error") or f"HTTP {status}"
            raise kw.Failed("RegistrationRefused", f"the issuer refuses a new client: {said}")
        # Ours are kept, since an issuer may echo them in another form.
        return _registration(
            answer | {"client_name": name, "redirect_uris": [redirect], "proven": False}
        )

    async def read(self, client: Registration) -> Registration | None:
        """None if the issuer no longer knows it, or its token; the standard does not say which."""
        if not client.registration_client_uri:
            return client
        uri, token = client.registration_client_uri, client.registration_access_token
        status, answer = await self._call("GET", uri, token)
        if await self._disowns(status):
            return None
        if status != 200:
            raise Down(f"answers HTTP {status} when asked about the client")
        renewable = "client_secret", "client_secret_expires_at", "registration_access_token"
        renewed = {key: answer[key] for key in renewable if answer.get(key)}
        return _registration(msgspec.structs.asdict(client) | renewed)

    async def delete(self, client: Registration) -> bool:
        """False unless it is known to be gone. A revoked token is answered as a lost client is."""
        if not client.registration_client_uri:
            return False
        uri, token = client.registration_client_uri, client.registration_access_token
        status, _ = await self._call("DELETE", uri, token)
        if status not in (200, 204, 405) and not await self._disowns(status):
            raise Down(f"answers HTTP {status} when asked to delete the client")
        return status in (200, 204, 404)

    async def _disowns(self, status: int) -> bool:
        if status == 404:  # which a proxy before an issuer that is down says too
            await self.endpoint()
        return status in (401, 403, 404)

    async def _call(
        self, method: str, url: str, token: str = "", body: Any = None
    ) -> tuple[int, dict[str, Any]]:
        if _origin(url) != _origin(self._url):
            raise kw.Failed("WrongIssuer", f"a token is sent only to {self._url}, and not to {url}")
        if not (token := token.strip()).isprintable():
            raise kw.Failed("InvalidSecret", "the registration token has odd characters in it")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        raw = bytearray()
        try:
            async with self._session.request(
                method, url, json=body, headers=headers, allow_redirects=False
            ) as response:
                while len(raw) < MAX_REPLY and (chunk := await response.content.readany()):
                    raw += chunk
        except aiohttp.ClientConnectorCertificateError:
            raise Down(
                "has a certificate that is not trusted; see the class's oidc.caPem"
            ) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Down(
                "does not answer", not isinstance(error, aiohttp.ClientConnectorError)
            ) from None
        if response.status >= 500 or response.status in (408, 429):
            raise Down(f"answers HTTP {response.status}", response.status not in (408, 429, 503))
        with contextlib.suppress(msgspec.DecodeError):
            return response.status, msgspec.json.decode(raw, type=dict[str, Any])
        return response.status, {}


def _origin(url: str) -> tuple[Any, ...]:
    with contextlib.suppress(ValueError):
        return URL(url).scheme, URL(url).host, URL(url).port
    return ()


def _registration(answer: dict[str, Any]) -> Registration:
    try:
        return msgspec.convert({k: v for k, v in answer.items() if v is not None}, Registration)
    except msgspec.ValidationError as error:
        raise Down(f"gave an answer that is not a registration: {error}", acted=True) from None


@kw.provider
async def issuer(url: str, ca: str | None) -> AsyncIterator[Issuer]:
    try:
        trust = ssl.create_default_context(cadata=ca)
    except (ssl.SSLError, ValueError, TypeError):
        raise kw.Failed("InvalidCA", "the class's oidc.caPem is not a PEM certificate") from None
    connector, timeout = aiohttp.TCPConnector(ssl=trust), aiohttp.ClientTimeout(total=30)
    async with aiohttp.ClientSession(
        connector=connector, timeout=timeout, trust_env=True, cookie_jar=aiohttp.DummyCookieJar()
    ) as session:
        yield Issuer(session, url)
