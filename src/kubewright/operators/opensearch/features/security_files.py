"""Turns the security plugin's own YAML files into request bodies for its REST API.

An entry is what one request writes: one user, role, tenant or the like, or one whole file such as
config.yml. It is known by its path under the plugin's API, such as `roles/reader`.
"""

import re
from typing import Any

import kubewright as kw
from kubewright.operators.opensearch.client.protocol import Json, url_path

ADMIN_USER = "admin"
DASHBOARDS_USER = "kibanaserver"
USERS_FILE = "internal_users.yml"

COLLECTION_FILES = {
    "action_groups.yml": "actiongroups",
    "tenants.yml": "tenants",
    "roles.yml": "roles",
    USERS_FILE: "internalusers",
    "roles_mapping.yml": "rolesmapping",
}
"""The files that hold many named entries, with their type in the API. They are written in this
order, so that no entry refers to one that does not exist yet."""
SINGLETON_FILES = {
    "audit.yml": "audit/config",
    "allowlist.yml": "allowlist",
    "config.yml": "securityconfig/config",
}
"""The files that are one entry each, with its path."""

_BCRYPT_HASH = re.compile(r"\$2[abxy]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z0-9]{53}")
# A domain is the plugin's word for one way to sign in. This one checks HTTP basic authentication
# against the plugin's own users.
_PASSWORD_DOMAIN = {
    "http_enabled": True,
    "order": -1,
    "http_authenticator": {"type": "basic", "challenge": False},
    "authentication_backend": {"type": "intern"},
}


class _Meta(kw.Model):
    """The header that each of the plugin's files has."""

    type: str
    config_version: int = kw.field(name="config_version")


class SecurityFile(kw.Model):
    """One file. All its keys but the header are kept as unknown fields."""

    meta: _Meta = kw.field(name="_meta")


def parse_entries(files: dict[str, str], hashes: dict[str, bytes]) -> dict[str, Json]:
    """Return the body of each entry by its path, or raise `kw.Failed` if any file is malformed.

    `hashes` has the bcrypt hash of each user's password.
    """
    known_files = [*COLLECTION_FILES, *SINGLETON_FILES]
    for file in sorted(files):
        if file not in known_files:
            raise _malformed(file, f"the file's name is none of {', '.join(known_files)}")
    entries: dict[str, Json] = {}
    for file in COLLECTION_FILES:
        if file in files:
            entries |= _parse_collection(file, files[file], hashes)
    for file, path in SINGLETON_FILES.items():
        if file in files:
            entries[path] = _parse_singleton(file, files[file])
    return entries


def _parse_collection(file: str, text: str, hashes: dict[str, bytes]) -> dict[str, Json]:
    type = COLLECTION_FILES[file]
    entries = {}
    for name, body in _parse_document(file, text, type).items():
        if not name or not isinstance(body, dict):
            raise _malformed(file, f"{name!r} must be a mapping")
        body.pop("static", None)  # The files may have this key, but the API does not take it.
        if file == USERS_FILE:
            if name in (ADMIN_USER, DASHBOARDS_USER):  # The operator manages these two itself.
                continue
            body = _with_password_hash(name, body, hashes)
        entries[url_path(type, name)] = body
    return entries


def _parse_singleton(file: str, text: str) -> Json:
    document = _parse_document(file, text, type=file.removesuffix(".yml"))
    body = document.get("config")
    if not isinstance(body, dict):
        raise _malformed(file, "the file has no mapping called config")
    if file == "config.yml":
        _ensure_password_domain(body)
    return body


def _parse_document(file: str, text: str, type: str) -> Json:
    """Check a file's header, and return the rest of it."""
    try:
        documents = kw.from_yaml(text, SecurityFile)
    except kw.Error as error:
        raise _malformed(file, str(error)) from None
    if len(documents) != 1 or not _has_header(documents[0], type):
        header = f"_meta: {{type: {type}, config_version: 2}}"
        raise _malformed(file, f"the file must be one document, with {header}")
    return {name: body for name, body in documents[0].to_dict().items() if name != "_meta"}


def _has_header(document: SecurityFile, type: str) -> bool:
    return document.meta.type == type and document.meta.config_version == 2


def _with_password_hash(user: str, body: Json, hashes: dict[str, bytes]) -> Json:
    if "hash" in body or "password" in body:
        raise _malformed(USERS_FILE, f"the hash of {user!r} belongs in security.hashesSecretName")
    password_hash = hashes.get(user, b"").decode(errors="replace").strip()
    if not _BCRYPT_HASH.fullmatch(password_hash):
        raise _malformed(USERS_FILE, f"security.hashesSecretName has no bcrypt hash for {user!r}")
    return body | {"hash": password_hash}


def _ensure_password_domain(config: Json) -> None:
    """Add an authentication domain for passwords if there is none.

    The admin and Dashboards sign in with a password, whatever else is set up.
    """
    try:
        domains = config["dynamic"]["authc"]
        if not any(_accepts_passwords(domain) for domain in domains.values()):
            domains["kubewright"] = _PASSWORD_DOMAIN
    except (KeyError, TypeError, AttributeError):
        raise _malformed("config.yml", "config.dynamic.authc must hold the domains") from None


def _accepts_passwords(domain: Any) -> bool:
    backend = domain.get("authentication_backend", {}).get("type", "intern")
    authenticator = domain.get("http_authenticator", {}).get("type")
    is_enabled = bool(domain.get("http_enabled", True))
    return is_enabled and authenticator == "basic" and backend in ("intern", "internal")


def _malformed(file: str, problem: str) -> kw.Failed:
    return kw.Failed("InvalidSecurityConfig", f"{file}: {problem}")
