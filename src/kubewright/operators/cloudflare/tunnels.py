"""A Tunnel or a ClusterTunnel, from its making to its removal."""

import contextlib
from datetime import timedelta
from typing import Any

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import Secret, Service
from kubewright.k8s.policy.v1 import PodDisruptionBudget
from kubewright.operators.cloudflare import connectors, publishing, remote
from kubewright.operators.cloudflare.api import Cloudflare, Json, cloudflare, recall, remember
from kubewright.operators.cloudflare.kinds import (
    AnyTunnel,
    ClusterTunnel,
    Tunnel,
    TunnelBinding,
    home_of,
)
from kubewright.operators.cloudflare.registry import operator


async def reconcile(tunnel: AnyTunnel, ctx: kw.Context) -> None:
    api_token = await _spare_token(tunnel, ctx)
    with ctx.stage("Token"):  # without it, bindings can still come and go on the copy
        api_token = await ctx.secret(tunnel.spec.api_token, namespace=home_of(tunnel))
    if api_token is None:
        return
    api, status = await ctx.use(cloudflare, api_token), tunnel.status
    await _establish(tunnel, ctx, api, api_token)

    with ctx.stage("Published"):
        await publishing.publish(tunnel, ctx, api)
    published = status.condition("Published")
    if published and published.status != "True" and not await ctx.list(Deployment, owned=True):
        return  # until the rules are known to be ours, connectors could take someone's traffic

    with ctx.stage("Connected"):
        if tunnel.spec.token_rotation not in ("", status.token_rotation):
            api.memo.pop((tunnel.metadata.uid, "token"), None)
            status.outdated_connectors = await remote.rotate(tunnel, api)
        status.token_rotation = tunnel.spec.token_rotation
        await ctx.checkpoint()

        token = await _token(tunnel, api)
        await ctx.apply(connectors.token_for(tunnel, "connector", token))
        await ctx.apply(connectors.budget_for(tunnel))
        pods = await ctx.apply(connectors.deployment_for(tunnel, token))
        if status.outdated_connectors and kw.is_ready(pods):
            await remote.disconnect(tunnel, api, status.outdated_connectors)
            status.outdated_connectors = []

        await _observe(tunnel, api, (pods.metadata.generation, pods.status.ready_replicas))
        ctx.require(kw.is_ready(pods), "RollingOut", "not every connector is ready")
        said = "Cloudflare reports no connection yet"
        ctx.require(status.connections, "NotConnected", said, timedelta(seconds=15))


async def tear_down(tunnel: AnyTunnel, ctx: kw.Context) -> None:
    if (api_token := await _spare_token(tunnel, ctx)) is None:
        return  # the copy comes before anything in Cloudflare
    with contextlib.suppress(kw.Wait):
        api_token = await ctx.secret(tunnel.spec.api_token, namespace=home_of(tunnel))
    api = await ctx.use(cloudflare, api_token)
    if found := await remote.find(tunnel, api):
        tunnel.status.id = found["id"]
    running = await ctx.list(Deployment, owned=True)
    draining = any(pods.metadata.deletion_timestamp for pods in running)
    ours = tunnel.status.id and not draining and await publishing.withdraw(tunnel, ctx, api)

    for pods in running:
        await ctx.delete(pods, propagation="Foreground")
    ctx.require(not running, "Draining", "the connectors are stopping", timedelta(seconds=10))
    policy = tunnel.spec.deletion_policy or ("Retain" if tunnel.spec.adopt else "Delete")
    if found and ours and policy == "Delete":
        await remote.delete(tunnel, api)


async def _spare_token(tunnel: AnyTunnel, ctx: kw.Context) -> str | None:
    name = connectors.metadata_for(tunnel, "api").name
    spares = [found for found in await ctx.list(Secret, owned=True) if found.metadata.name == name]
    return spares[0].data["token"].decode() if spares and "token" in spares[0].data else None


async def _establish(tunnel: AnyTunnel, ctx: kw.Context, api: Cloudflare, api_token: str) -> None:
    topic = tunnel.metadata.uid, "tunnel"
    found: Json | None = recall(api, topic) or await remote.find(tunnel, api)
    # The token has proved to work. Its own Secret may go first if the namespace is deleted.
    await ctx.apply(connectors.token_for(tunnel, "api", api_token), hold=True)
    found = found or await remote.create(tunnel, api)
    if found.get("config_src") != "cloudflare":
        said = "the tunnel is configured by a local file; migrate it in the dashboard first"
        raise kw.Failed("LocallyManaged", said)
    if not recall(api, topic):
        remember(api, topic, None, found, publishing.TRUSTED_FOR)
    tunnel.status.id = found["id"]
    await ctx.checkpoint()  # a binding that is deleted waits only for a tunnel that has an id


async def _token(tunnel: AnyTunnel, api: Cloudflare) -> str:
    topic, id = (tunnel.metadata.uid, "token"), tunnel.status.id
    if (token := recall(api, topic, id)) is None:
        token = await api.get(f"{remote.path_of(tunnel)}/token")
        remember(api, topic, id, token, publishing.TRUSTED_FOR)
    return str(token)


async def _observe(tunnel: AnyTunnel, api: Cloudflare, pods: object) -> None:
    """Ask again when the pods have changed, and soon if there is no connection."""
    topic, inputs = (
        (tunnel.metadata.uid, "connections"),
        (pods, list(tunnel.status.outdated_connectors)),
    )
    if (found := recall(api, topic, inputs)) is None:
        found = await api.get(remote.path_of(tunnel))
        seconds = publishing.TRUSTED_FOR if found.get("status") == "healthy" else 10
        remember(api, topic, inputs, found, seconds)
    remote.show(tunnel, found)


kind: Any
for kind in (Tunnel, ClusterTunnel):
    operator.reconciler(
        kind,
        owns=[Deployment, PodDisruptionBudget, Secret],
        reads=[Secret, Service, publishing.by_tunnel],
        may=[kw.Access(TunnelBinding, "patch", subresource="status")],
        every=timedelta(minutes=5),
    )(reconcile).finalizer(tear_down)
