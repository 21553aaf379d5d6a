"""Running a credential plugin: a program that the kubeconfig names, and that prints a token."""

import asyncio
import base64
import contextlib
import math
import os
import sys
from datetime import datetime
from typing import Any

import msgspec

from kubewright.client import tls
from kubewright.client.auth.token import IssuedToken
from kubewright.client.config import Cluster, Config, Exec
from kubewright.client.errors import ConfigError

_API_VERSIONS = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"


class _ExecCredentialStatus(msgspec.Struct, rename="camel"):
    """The credential in a plugin's output."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    """A plugin's output."""

    api_version: str
    status: _ExecCredentialStatus


async def obtain(config: Config, timeout: float) -> IssuedToken:
    """Run the user's credential plugin, and return what it issues."""
    plugin = config.user.exec
    assert plugin
    who = f"the credential plugin {plugin.command}"
    if plugin.api_version not in _API_VERSIONS:
        known = " or ".join(_API_VERSIONS)
        raise ConfigError(f"{who} has the apiVersion {plugin.api_version!r}; use {known}")
    has_terminal = sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not has_terminal:
        raise ConfigError(f"{who} needs a terminal (interactiveMode: Always)")
    interactive = has_terminal and plugin.interactive_mode != "Never"
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(config.cluster)
    info = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    output = await _run(plugin, info, interactive, timeout, who)
    return _parse_output(output, plugin.api_version, who)


async def _run(
    plugin: Exec, info: dict[str, Any], interactive: bool, timeout: float, who: str
) -> bytes:
    """Run a plugin and return its output. `who` names it in error messages."""
    environment = os.environ | {item.name: item.value for item in plugin.env}
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=environment | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(info).decode()},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=None if interactive else asyncio.subprocess.PIPE,  # It may prompt there.
        )
    except OSError as error:
        hint = " ".join(plugin.install_hint.split()) or "Install it, or fix the kubeconfig"
        raise ConfigError(f"cannot run {who}: {error.strerror}. {hint}") from None
    try:
        output, stderr = await asyncio.wait_for(process.communicate(), timeout)
    except TimeoutError:
        raise ConfigError(f"{who} gave no answer in {timeout:g} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            with contextlib.suppress(TimeoutError):  # Its own children may hold the pipes open.
                await asyncio.wait_for(process.wait(), 1)
    if process.returncode:
        details = " ".join((stderr or b"")[-2000:].decode(errors="replace").split())
        raise ConfigError(f"{who} failed with status {process.returncode}: {details}")
    return output


def _parse_output(output: bytes, api_version: str, who: str) -> IssuedToken:
    from kubewright.model import yaml

    try:
        reply = msgspec.convert(yaml.load(output)[0], _ExecCredential)
    except (ValueError, IndexError, msgspec.ValidationError):  # The details could hold a secret.
        raise ConfigError(f"{who} did not print an ExecCredential") from None
    status = reply.status
    if reply.api_version != api_version:
        raise ConfigError(f"{who} answered as {reply.api_version}, not as {api_version}")
    identity = ""
    if status.client_certificate_data and status.client_key_data:
        identity = f"{status.client_certificate_data}\n{status.client_key_data}"
    if not status.token and not identity:
        raise ConfigError(f"{who} returned neither a token nor a certificate and key")
    expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
    return IssuedToken(status.token or "", identity.encode(), expires)


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    authority = tls.read_pem(cluster.certificate_authority_data, cluster.certificate_authority)
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    extensions = {item.get("name"): item.get("extension") for item in cluster.extensions}
    config = extensions.get("client.authentication.k8s.io/exec")
    return {key: value for key, value in info.items() if value} | {"config": config}
