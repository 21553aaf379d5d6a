"""Where the serving certificate comes from: a folder, or a Secret that every replica keeps current.

The Secret moves through a rotation in steps, each a guarded write that any replica may make:

1. A next certificate is issued by a new authority, whose key is thrown away.
2. Both authorities go into every caBundle.
3. Only after they have been there for a while does the next certificate become the current one.
4. The old authority stays trusted until the rotation after, for replicas that have yet to switch.

The Secret's keys have the prefix `previous-` or `next-`, or none for the current certificate. A
caller is a webhook configuration or a CRD that makes the API server call this operator.
"""

import base64
import logging
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from yarl import URL

from kubewright import pki
from kubewright.client import tls
from kubewright.client.client import Client, rest_client_of
from kubewright.client.rest.endpoint import JSON_PATCH, Endpoint
from kubewright.model.codec import Json
from kubewright.model.errors import Error
from kubewright.runtime.base import well_known
from kubewright.runtime.base.apis import SECRET
from kubewright.runtime.operator import Operator
from kubewright.runtime.webhooks.registration import callers, secret_name

log = logging.getLogger("kubewright.webhooks")

LIFETIME = timedelta(days=365)
SETTLE_POLLS = 6
"""Step 3 waits for this many polls, far longer than API servers take to learn of a caBundle."""


class Folder:
    """A certificate in a folder, which someone else, such as cert-manager, issues and renews."""

    def __init__(self, path: Path) -> None:
        self._path = path

    async def current(self) -> bytes | None:
        return b"\n".join(
            tls.read_pem("", str(self._path / f"tls.{part}")) for part in ("crt", "key")
        )


@dataclass
class _Caller:
    """A webhook configuration or a CRD, as it is stored."""

    endpoint: Endpoint
    obj: Json

    def configs(self) -> Iterator[tuple[str, Json]]:
        """Each clientConfig, and its JSON pointer."""
        for number, hook in enumerate(self.obj.get("webhooks") or ()):
            yield f"/webhooks/{number}/clientConfig", hook["clientConfig"]
        if hook := self.obj.get("spec", {}).get("conversion", {}).get("webhook"):
            yield "/spec/conversion/webhook/clientConfig", hook["clientConfig"]


class SelfManaged:
    """A certificate that the operator issues, stores in a Secret and rotates itself."""

    def __init__(self, operator: Operator, client: Client) -> None:
        self._operator = operator
        self._client = client
        self._secrets = Endpoint(rest_client_of(client).transport, SECRET)
        self._settle = SETTLE_POLLS * rest_client_of(client).deadlines.certificate_poll
        self._trusted: tuple[bytes, float] = b"", 0
        """The bundle that every caller has, and since when this replica has seen it so."""

    async def current(self) -> bytes | None:
        """Do the next step, and return the certificate and key to serve, or None with no caller."""
        # Callers are read before the Secret, so a guarded patch can never put back an older bundle.
        found = [caller async for caller in self._callers()]
        configs = [config for caller in found for _, config in caller.configs()]
        if not configs:
            return None
        services = [config["service"] for config in configs if config.get("service")]
        hosts = {f"{service['name']}.{service['namespace']}.svc" for service in services}
        hosts |= {URL(config["url"]).host or "" for config in configs if config.get("url")}
        namespace = services[0]["namespace"] if services else self._client.namespace
        name = secret_name(self._operator)
        raw = await self._secrets.get(namespace, name)
        if raw is None:
            raise Error(f"the Secret {namespace}/{name} is missing; apply the manifests again")
        secret = msgspec.json.decode(raw)
        data = {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}
        asked = (secret["metadata"].get("annotations") or {}).pop(
            well_known.ROTATE, None
        ) is not None
        stepped = self._step(data, sorted(hosts), asked)
        if stepped != data or asked:
            await self._secrets.call("PUT", namespace, name, body=secret | {"data": stepped})
        bundle = b"".join(
            stepped.get(f"{key_prefix}ca.crt", b"") for key_prefix in ("previous-", "", "next-")
        )
        patched = [await self._inject(caller, bundle) for caller in found]
        if any(patched) or self._trusted[0] != bundle:
            self._trusted = bundle, time.monotonic()
        return _pair(stepped).pem

    async def _callers(self) -> AsyncIterator[_Caller]:
        for api, name in callers(self._operator):
            endpoint = Endpoint(rest_client_of(self._client).transport, api)
            if raw := await endpoint.get("", name):
                yield _Caller(endpoint, msgspec.json.decode(raw))

    def _step(self, data: dict[str, bytes], hosts: list[str], asked: bool) -> dict[str, bytes]:
        """Return the Secret's data after the next step. With `asked`, a user wants a rotation."""
        left = _time_left(data, "", hosts)
        if left <= timedelta(0):  # nothing works as it is, so there is nothing to keep working
            log.info("Issuing a webhook certificate for %s", ", ".join(hosts))
            return _issue("", hosts)
        if _time_left(data, "next-", hosts) <= timedelta(0):
            if asked or left < LIFETIME / 3:
                log.info("Rotating the webhook certificate")
                return data | _issue("next-", hosts)
            return data
        bundle, since = self._trusted
        if data["next-ca.crt"] in bundle and time.monotonic() - since >= self._settle:
            promoted = {key: data[f"next-{key}"] for key in ("ca.crt", "tls.crt", "tls.key")}
            return promoted | {"previous-ca.crt": data["ca.crt"]}
        return data

    async def _inject(self, caller: _Caller, bundle: bytes) -> bool:
        """Put the bundle into each caBundle of a caller, and tell whether any had to change."""
        encoded = base64.b64encode(bundle).decode()
        metadata = caller.obj["metadata"]
        steps = [
            {"op": "add", "path": f"{pointer}/caBundle", "value": encoded}
            for pointer, config in caller.configs()
            if config.get("caBundle") != encoded
        ]
        if steps:
            version = metadata["resourceVersion"]
            steps.insert(
                0, {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
            )
            name = metadata["name"]
            await caller.endpoint.call("PATCH", "", name, body=steps, content_type=JSON_PATCH)
        return bool(steps)


def _pair(data: dict[str, bytes], key_prefix: str = "") -> pki.KeyPair:
    return pki.KeyPair(data[f"{key_prefix}tls.crt"], data[f"{key_prefix}tls.key"])


def _time_left(data: dict[str, bytes], key_prefix: str, hosts: list[str]) -> timedelta:
    """Return how long a certificate stays valid. It is zero if it is broken or lacks a host."""
    try:
        pair = _pair(data, key_prefix)
        tls.client_context(data[f"{key_prefix}ca.crt"] or b"none", pair.pem)
        return pair.expires - datetime.now(UTC) if pair.hosts >= set(hosts) else timedelta(0)
    except (KeyError, ValueError, Error):
        return timedelta(0)


def _issue(key_prefix: str, hosts: list[str]) -> dict[str, bytes]:
    authority = pki.new_authority(f"kubewright webhook CA {time.time_ns()}", LIFETIME)
    pair = pki.issue(authority, hosts[0], LIFETIME, hosts=hosts)
    parts = {"ca.crt": authority.certificate, "tls.crt": pair.certificate, "tls.key": pair.key}
    return {f"{key_prefix}{key}": value for key, value in parts.items()}
