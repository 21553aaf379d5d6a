"""The kubeconfig's `oidc` auth provider, the only one that kubectl still has."""

import base64
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import msgspec

from kubewright.client import tls
from kubewright.client.auth.token import IssuedToken
from kubewright.client.config import Config
from kubewright.client.errors import ConfigError
from kubewright.model import yaml
from kubewright.model.codec import without_nulls


async def obtain(config: Config, timeout: float) -> IssuedToken:
    """Return the kubeconfig's ID token. An expired one is first renewed, and saved in the file."""
    provider = config.user.auth_provider
    assert provider and config.user_origin
    if provider.name != "oidc":
        raise ConfigError(
            f"the {provider.name!r} auth provider is gone from Kubernetes; "
            "have your cloud's tool write the kubeconfig again, with an exec plugin"
        )
    path, user = config.user_origin
    settings = _settings(yaml.load_file(path, limit=1)[0], user)  # kubectl may have renewed it.
    if _expiry(settings.get("id-token", "")) <= time.time():
        settings |= await _refresh(settings, timeout)
        _save(path.resolve(), user, settings)
    return IssuedToken(settings["id-token"], expires=_expiry(settings["id-token"]))


def _settings(document: Any, user: str) -> dict[str, str]:
    """Return a user's auth provider settings, as a part of `document` that can be edited."""
    entries = filter(None, document["users"])
    entry = next(entry for entry in entries if str(entry.get("name") or "") == user)
    provider = entry["user"]["auth-provider"]
    settings: dict[str, str] = without_nulls(provider.get("config") or {})
    provider["config"] = settings
    return settings


def _expiry(token: str) -> float:
    """Return the time at which a token expires, less ten seconds, or 0 if it is unreadable."""
    try:
        claims = msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return float(claims["exp"]) - 10
    except (IndexError, KeyError, TypeError, ValueError, msgspec.DecodeError):
        return 0


async def _refresh(settings: dict[str, str], timeout: float) -> dict[str, str]:
    if not {"idp-issuer-url", "client-id", "refresh-token"} <= settings.keys():
        raise ConfigError("the kubeconfig's OIDC token has expired and cannot be renewed; log in")
    issuer = settings["idp-issuer-url"].rstrip("/")
    authority = tls.read_pem(
        settings.get("idp-certificate-authority-data", ""),
        settings.get("idp-certificate-authority", ""),
    )
    form = {"grant_type": "refresh_token", "refresh_token": settings["refresh-token"]}
    headers = {}
    if secret := settings.get("client-secret"):
        pair = f"{quote_plus(settings['client-id'])}:{quote_plus(secret)}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    else:
        form["client_id"] = settings["client-id"]
    try:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls.client_context(authority, b"")),
            timeout=aiohttp.ClientTimeout(timeout),
            raise_for_status=True,
            trust_env=True,
        ) as session:
            reply = await session.get(f"{issuer}/.well-known/openid-configuration")
            discovery = await reply.json()
            reply = await session.post(discovery["token_endpoint"], data=form, headers=headers)
            tokens = await reply.json()
            renewed = tokens.get("refresh_token") or settings["refresh-token"]
            return {"id-token": tokens["id_token"], "refresh-token": renewed}
    except (aiohttp.ClientError, TimeoutError, KeyError, ValueError) as error:
        raise ConfigError(f"{issuer} did not renew the OIDC token ({error}); log in") from None


def _save(path: Path, user: str, settings: dict[str, str]) -> None:
    """Save renewed tokens. Many issuers accept a refresh token only once, so kubectl needs ours."""
    document = yaml.load_file(path, limit=1)[0]
    _settings(document, user).update(settings)
    try:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as f:
            f.write(yaml.dump([document]))
        shutil.copymode(path, f.name)
        Path(f.name).replace(path)
    except OSError as error:
        raise ConfigError(f"cannot save the renewed token in {path}: {error.strerror}") from None
