"""The tunnel itself, at Cloudflare."""

import base64
import secrets
from datetime import timedelta

import kubewright as kw
from kubewright.operators.cloudflare.api import Cloudflare, Json, Refused
from kubewright.operators.cloudflare.hosts import mark_of
from kubewright.operators.cloudflare.kinds import AnyTunnel, Connector


def identity(tunnel: AnyTunnel) -> str:
    return mark_of(tunnel.spec.installation, tunnel.metadata.namespace, tunnel.metadata.name)


def name_of(tunnel: AnyTunnel) -> str:
    """A tunnel has no comment, so its name is its mark."""
    words = tunnel.spec.installation, tunnel.metadata.namespace, tunnel.metadata.name
    return f"{'-'.join(filter(None, words))[:46]}-{identity(tunnel)}"


def collection(tunnel: AnyTunnel) -> str:
    return f"/accounts/{tunnel.spec.account_id}/cfd_tunnel"


def path_of(tunnel: AnyTunnel) -> str:
    return f"{collection(tunnel)}/{tunnel.status.id}"


async def find(tunnel: AnyTunnel, api: Cloudflare) -> Json | None:
    """By its id if that is known, since its name can be edited in the dashboard."""
    adopt, path = tunnel.spec.adopt, collection(tunnel)
    if id := adopt.tunnel_id if adopt else tunnel.status.id:
        found = [t for t in await api.list(path, 50, is_deleted="false", uuid=id) if t["id"] == id]
        if found or adopt:
            return next(iter(found), None)
    listed = await api.list(path, 50, is_deleted="false", name=name_of(tunnel))
    return next((found for found in listed if found["name"] == name_of(tunnel)), None)


async def create(tunnel: AnyTunnel, api: Cloudflare) -> Json:
    if adopt := tunnel.spec.adopt:
        raise kw.Failed("UnknownTunnel", f"the account has no tunnel {adopt.tunnel_id} to adopt")
    body = {"name": name_of(tunnel), "config_src": "cloudflare"}
    return dict(await api.send("POST", collection(tunnel), body))


async def rotate(tunnel: AnyTunnel, api: Cloudflare) -> list[str]:
    """Returns the connectors with the old token. They stay connected until they are dropped."""
    secret = base64.b64encode(secrets.token_bytes(32)).decode()
    await api.send("PATCH", path_of(tunnel), {"tunnel_secret": secret})
    return [client["id"] for client in await api.get(f"{path_of(tunnel)}/connections")]


async def disconnect(tunnel: AnyTunnel, api: Cloudflare, connectors: list[str]) -> None:
    for client in await api.get(f"{path_of(tunnel)}/connections"):
        if client["id"] in connectors:
            await api.send("DELETE", f"{path_of(tunnel)}/connections", client_id=client["id"])


async def delete(tunnel: AnyTunnel, api: Cloudflare) -> None:
    await api.send("DELETE", f"{path_of(tunnel)}/connections")
    try:
        await api.send("DELETE", path_of(tunnel))
    except Refused as refusal:
        if 1022 not in refusal.codes:
            raise
        message = "the tunnel still has a connector; stop any that run outside this cluster"
        raise kw.Wait("StillConnected", message, timedelta(seconds=30)) from None


def show(tunnel: AnyTunnel, found: Json) -> None:
    live = [c for c in found.get("connections") or () if not c.get("is_pending_reconnect")]
    connectors: dict[str, Connector] = {}
    for connection in sorted(live, key=lambda c: (c["client_id"], c.get("colo_name", ""))):
        new = Connector(id=connection["client_id"], origin_ip=connection.get("origin_ip", ""))
        connectors.setdefault(new.id, new).locations.append(connection.get("colo_name", ""))
    status = tunnel.status
    status.id, status.health = found["id"], found.get("status", "")
    status.connections, status.connectors = len(live), list(connectors.values())
