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
    provider = config.user.auth_provider
    assert provider and config.user_origin
    if provider.name != "oidc":
        raise ConfigError(
            f"the {provider.name!r} auth provider is gone from Kubernetes; "
            "have your cloud's tool write the kubeconfig again, with an exec plugin"
        )
    path, user = config.user_origin
    settings = _settings(yaml.load_file(path, limit=1)[0], user)  # kubectl may have refreshed it
    if _expiry(settings.get("id-token", "")) <= time.time():
        settings |= await _refresh(settings, timeout)
        _save(path.resolve(), user, settings)
    return IssuedToken(settings["id-token"], expires=_expiry(settings["id-token"]))


def _settings(document: Any, user: str) -> dict[str, str]:
    entries = filter(None, document["users"])
    entry = next(entry for entry in entries if str(entry.get("name") or "") == user)
    provider = entry["user"]["auth-provider"]
    settings: dict[str, str] = without_nulls(provider.get("config") or {})
    provider["config"] = settings
    return settings


def _expiry(token: str) -> float:
    try:
        claims = msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return float(claims["exp"]) - 10
    except (IndexError, KeyError, TypeError, ValueError, msgspec.DecodeError):
        return 0


async def _refresh(settings: dict[str, str], timeout: float) -> dict[str, str]:
    if not {"idp-issuer-url", "client-id", "refresh-token"} <= settings.keys():
        raise ConfigError("the kubeconfig's OIDC token has expired and cannot be renewed; log in")
    issuer, name = settings["idp-issuer-url"].rstrip("/"), "idp-certificate-authority"
    authority = tls.material(settings.get(f"{name}-data", ""), settings.get(name, ""))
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
            about = await (await session.get(f"{issuer}/.well-known/openid-configuration")).json()
            reply = await session.post(about["token_endpoint"], data=form, headers=headers)
            tokens = await reply.json()
            renewed = tokens.get("refresh_token") or settings["refresh-token"]
            return {"id-token": tokens["id_token"], "refresh-token": renewed}
    except (aiohttp.ClientError, TimeoutError, KeyError, ValueError) as error:
        raise ConfigError(f"{issuer} did not renew the OIDC token ({error}); log in") from None


def _save(path: Path, user: str, settings: dict[str, str]) -> None:
    """Many issuers accept a refresh token once, so kubectl needs the new one as much as we do."""
    document = yaml.load_file(path, limit=1)[0]
    _settings(document, user).update(settings)
    try:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as f:
            f.write(yaml.dump([document]))
        shutil.copymode(path, f.name)
        Path(f.name).replace(path)
    except OSError as error:
        raise ConfigError(f"cannot save the renewed token in {path}: {error.strerror}") from None
