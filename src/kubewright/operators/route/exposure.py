"""The way in: an Ingress, an HTTPRoute or a TunnelBinding, and the certificate."""

import contextlib
from typing import NamedTuple

import kubewright as kw
from kubewright.k8s.core.v1 import Secret
from kubewright.k8s.networking.v1 import (
    HTTPIngressPath,
    HTTPIngressRuleValue,
    Ingress,
    IngressBackend,
    IngressRule,
    IngressServiceBackend,
    IngressSpec,
    IngressTLS,
    ServiceBackendPort,
)
from kubewright.operators.cloudflare.kinds import Rule, TunnelBinding, TunnelBindingSpec, TunnelRef
from kubewright.operators.cloudflare.services import ServiceRef
from kubewright.operators.route.foreign import Certificate, Gateway, HTTPRoute
from kubewright.operators.route.kinds import GROUP, Route, RouteClassSpec

KINDS: tuple[type[kw.Resource], ...] = Ingress, HTTPRoute, TunnelBinding
LEADS = f"{GROUP}/leads"
"""On a way in: its host, and the Service that it leads to."""
_ISSUED = f"{GROUP}/issued"
"""On a Secret that cert-manager has made for a Route."""


class Target(NamedTuple):
    service: str
    port: int


async def close(ctx: kw.Context, route: Route, unless_to: str | None = None) -> None:
    """Delete every way in, except one that leads from the Route's host to this Service."""
    for kind in KINDS:
        with contextlib.suppress(kw.NotServed):
            for way in await ctx.list(kind, owned=True):
                if way.metadata.annotations.get(LEADS) != f"{route.spec.host} {unless_to}":
                    await ctx.delete(way)


async def expose(ctx: kw.Context, route: Route, spec: RouteClassSpec, target: Target) -> None:
    way = _way_for(route, spec, target)
    try:
        live = await ctx.apply(way, recreate="Background")
    except kw.NotServed:
        raise kw.Wait("NotInstalled", f"the cluster has no {way.kind} kind") from None
    await ctx.prune(*KINDS)
    if isinstance(live, TunnelBinding):
        ready = live.status.condition("Ready")
        reason, said = (ready.reason, ready.message) if ready else ("Pending", "")
        stuck = live.status.condition("Stalled") and ready and ready.status == "False"
        if not kw.is_ready(live):
            message = f"TunnelBinding {live.metadata.name} is not ready: {said}".strip(": ")
            raise (kw.Failed if stuck else kw.Wait)(
                reason.replace("Reconciled", "Pending"), message
            )
    elif isinstance(live, HTTPRoute):
        told = [c for parent in live.status.parents for c in parent.conditions]
        current = {c.type: c for c in told if c.observed_generation == live.metadata.generation}
        for type in ("Accepted", "ResolvedRefs"):
            verdict = current.get(type)
            said = verdict.message if verdict else "the Gateway has not answered"
            ctx.require(verdict and verdict.status == "True", "NotAccepted", said)


async def addresses(ctx: kw.Context, spec: RouteClassSpec) -> list[str]:
    """Where a record should point."""
    if spec.dns and spec.dns.target:
        return [spec.dns.target]
    if gateway := spec.exposure.gateway:
        live = await ctx.need(Gateway, gateway.name, namespace=gateway.namespace)
        found = [a.value for a in live.status.addresses if a.type in ("IPAddress", "Hostname")]
    else:
        ingresses = await ctx.list(Ingress, owned=True)
        found = [a.ip or a.hostname for i in ingresses for a in i.status.load_balancer.ingress]
    said = "the Ingress or Gateway reports no address; the class can give one in dns.target"
    ctx.require(found := [address for address in found if address], "NoAddress", said)
    return found


async def certify(ctx: kw.Context, route: Route, spec: RouteClassSpec) -> None:
    if (issuer := spec.certificate_issuer) is None:
        await uncertify(ctx, route)
        return
    name = _tls_name(route)
    if (secret := await ctx.get(Secret, name)) and not _is_issued(secret):
        raise kw.Failed("Conflict", f"Secret {name} exists, and cert-manager would overwrite it")
    wanted: dict[str, object] = {"secretName": name, "dnsNames": [route.spec.host]}
    wanted["secretTemplate"] = {"annotations": {_ISSUED: route.metadata.name}}
    wanted_from = {"issuerRef": {"name": issuer.name, "kind": issuer.kind, "group": issuer.group}}
    try:
        live = await ctx.apply(
            Certificate(metadata=kw.ObjectMeta(name=name), spec={**wanted, **wanted_from})
        )
    except kw.NotServed:
        raise kw.Wait("NotInstalled", "cert-manager is not installed") from None
    said = "".join(f": {c.message}" for c in live.status.conditions if c.type == "Ready")
    ctx.require(kw.is_ready(live), "Issuing", f"Certificate {name} is not ready{said}")


async def uncertify(ctx: kw.Context, route: Route) -> None:
    """cert-manager leaves its Secret behind, with the private key in it."""
    await ctx.prune(Certificate)
    if (secret := await ctx.get(Secret, _tls_name(route))) and _is_issued(secret):
        await ctx.delete(secret)


def _tls_name(route: Route) -> str:
    return kw.child_name(Secret, route.metadata.name, "route-tls")


def _is_issued(secret: Secret) -> bool:
    return _ISSUED in secret.metadata.annotations


def _way_for(route: Route, spec: RouteClassSpec, target: Target) -> kw.Resource:
    host, name = route.spec.host, kw.child_name(Ingress, route.metadata.name, "route")
    metadata = kw.ObjectMeta(name=name, annotations={LEADS: f"{host} {target.service}"})
    if tunnel := spec.exposure.tunnel:
        rule = Rule(host=host, service=ServiceRef(name=target.service, port=target.port))
        binding = TunnelBindingSpec(tunnel=TunnelRef(name=tunnel.name), rules=[rule])
        return TunnelBinding(metadata=metadata, spec=binding)
    if gateway := spec.exposure.gateway:
        parent = {key: value for key, value in gateway.to_dict().items() if value}
        rules = [{"backendRefs": [{"name": target.service, "port": target.port}]}]
        wanted = {"parentRefs": [parent], "hostnames": [host], "rules": rules}
        return HTTPRoute(metadata=metadata, spec=wanted)
    assert spec.exposure.ingress
    metadata.annotations = spec.exposure.ingress.annotations | metadata.annotations
    service = IngressServiceBackend(
        name=target.service, port=ServiceBackendPort(number=target.port)
    )
    path = HTTPIngressPath(path="/", path_type="Prefix", backend=IngressBackend(service=service))
    secret = _tls_name(route) if spec.certificate_issuer else kw.UNSET
    return Ingress(
        metadata=metadata,
        spec=IngressSpec(
            ingress_class_name=spec.exposure.ingress.class_name,
            tls=[IngressTLS(hosts=[host], secret_name=secret)],
            rules=[IngressRule(host=host, http=HTTPIngressRuleValue(paths=[path]))],
        ),
    )
