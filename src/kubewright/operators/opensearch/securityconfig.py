"""From the security plugin's own files to the requests that make them so."""

import re
from typing import Any

import kubewright as kw
from kubewright.operators.opensearch.api import Json, path

ADMIN, DASHBOARDS = "admin", "kibanaserver"
# In an order in which nothing names what is not there yet.
LISTS = {
    "action_groups.yml": "actiongroups",
    "tenants.yml": "tenants",
    "roles.yml": "roles",
    "internal_users.yml": "internalusers",
    "roles_mapping.yml": "rolesmapping",
}
SINGLES = {
    "audit.yml": "audit/config",
    "allowlist.yml": "allowlist",
    "config.yml": "securityconfig/config",
}
_BCRYPT = re.compile(r"\$2[abxy]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z0-9]{53}")
_BASIC = {
    "http_enabled": True,
    "order": -1,
    "http_authenticator": {"type": "basic", "challenge": False},
    "authentication_backend": {"type": "intern"},
}


class _Meta(kw.Model):
    type: str
    config_version: int = kw.field(name="config_version")


class SecurityFile(kw.Model):
    meta: _Meta = kw.field(name="_meta")


def entries(files: dict[str, str], hashes: dict[str, bytes]) -> dict[str, Json]:
    """The body for each path. It raises `kw.Failed` unless all of the files are well formed."""
    for name in sorted(files.keys() - LISTS.keys() - SINGLES.keys()):
        raise _malformed(name, f"is none of {', '.join(LISTS | SINGLES)}")
    found: dict[str, Json] = {}
    for file, type in LISTS.items():
        for name, body in (_read(file, files[file], type) if file in files else {}).items():
            if not (name and isinstance(body, dict)):
                raise _malformed(file, f"{name!r} must be a mapping")
            body.pop("static", None)
            if type == "internalusers" and name in (ADMIN, DASHBOARDS):
                continue
            found[path(type, name)] = _user(name, body, hashes) if type == "internalusers" else body
    for file, at in SINGLES.items():
        if file in files:
            body = _read(file, files[file], file.removesuffix(".yml")).get("config")
            if not isinstance(body, dict):
                raise _malformed(file, "has no config")
            found[at] = _keeping_passwords(body) if file == "config.yml" else body
    return found


def _malformed(file: str, problem: str) -> kw.Failed:
    return kw.Failed("InvalidSecurityConfig", f"{file}: {problem}")


def _read(file: str, text: str, type: str) -> Json:
    try:
        documents = kw.from_yaml(text, SecurityFile)
    except kw.Error as error:
        raise _malformed(file, str(error)) from None
    if [(d.meta.type, d.meta.config_version) for d in documents] != [(type, 2)]:
        raise _malformed(
            file, f"must be one document, with _meta: {{type: {type}, config_version: 2}}"
        )
    return {name: body for name, body in documents[0].to_dict().items() if name != "_meta"}


def _user(name: str, body: Json, hashes: dict[str, bytes]) -> Json:
    if body.keys() & {"hash", "password"}:
        raise _malformed(
            "internal_users.yml", f"the hash of {name!r} belongs in security.hashesSecretName"
        )
    hash = hashes.get(name, b"").decode(errors="replace").strip()
    if not _BCRYPT.fullmatch(hash):
        raise _malformed(
            "internal_users.yml", f"security.hashesSecretName has no bcrypt hash for {name!r}"
        )
    return body | {"hash": hash}


def _keeping_passwords(config: Json) -> Json:
    """The admin and Dashboards sign in by password, whatever else is set up."""

    def is_basic(domain: Any) -> bool:
        backend = domain.get("authentication_backend", {}).get("type", "intern")
        basic = domain.get("http_authenticator", {}).get("type") == "basic"
        return bool(
            basic and backend in ("intern", "internal") and domain.get("http_enabled", True)
        )

    try:
        domains = config["dynamic"]["authc"]
        if not any(map(is_basic, domains.values())):
            domains["kubewright"] = _BASIC
    except (KeyError, TypeError, AttributeError):
        raise _malformed("config.yml", "config.dynamic.authc must hold the domains") from None
    return config
