"""The child that lets requests in to a Route: an Ingress, an HTTPRoute or a TunnelBinding."""

import contextlib
from typing import NamedTuple

import kubewright as kw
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
from kubewright.operators.route.certificates import tls_secret_name
from kubewright.operators.route.external_kinds import Gateway, HTTPRoute
from kubewright.operators.route.kinds import GROUP, Route, RouteClassSpec
from kubewright.operators.service_refs import ServiceRef

KINDS: tuple[type[kw.Resource], ...] = Ingress, HTTPRoute, TunnelBinding
TARGET_ANNOTATION = f"{GROUP}/leads"
"""The annotation on such a child that names its host, and the Service that it leads to."""


class Target(NamedTuple):
    """The Service and the port to which requests are sent."""

    service: str
    port: int


async def apply(route: Route, class_spec: RouteClassSpec, ctx: kw.Context, target: Target) -> None:
    """Apply the child that the class asks for, and wait until its controller has accepted it."""
    wanted = _child_for(route, class_spec, target)
    try:
        live = await ctx.apply(wanted, recreate="Background")
    except kw.NotServed:
        raise kw.Wait("NotInstalled", f"the cluster has no {wanted.kind} kind") from None
    await ctx.prune(*KINDS)
    if isinstance(live, TunnelBinding):
        _require_ready(live)
    elif isinstance(live, HTTPRoute):
        _require_accepted(live)


async def delete(route: Route, ctx: kw.Context, unless_to: str | None = None) -> None:
    """Delete these children, except one that leads from the host to the Service `unless_to`."""
    for kind in KINDS:
        with contextlib.suppress(kw.NotServed):
            for child in await ctx.list(kind, owned=True):
                leads = child.metadata.annotations.get(TARGET_ANNOTATION)
                if unless_to is None or leads != f"{route.spec.host} {unless_to}":
                    await ctx.delete(child)


async def addresses(class_spec: RouteClassSpec, ctx: kw.Context) -> list[str]:
    """Return the addresses that the Route's DNS record should point to, or else wait."""
    if class_spec.dns and class_spec.dns.target:
        return [class_spec.dns.target]
    reported = []
    if ref := class_spec.exposure.gateway:
        gateway = await ctx.need(Gateway, ref.name, namespace=ref.namespace)
        usable = [
            item for item in gateway.status.addresses if item.type in ("IPAddress", "Hostname")
        ]
        reported = [address.value for address in usable]
    else:
        for ingress in await ctx.list(Ingress, owned=True):
            reported += [item.ip or item.hostname for item in ingress.status.load_balancer.ingress]
    found = [address for address in reported if address]
    message = "the Ingress or Gateway reports no address; the class can give one in dns.target"
    ctx.require(found, "NoAddress", message)
    return found


def _require_ready(binding: TunnelBinding) -> None:
    """Wait or fail as the TunnelBinding itself does."""
    if kw.is_ready(binding):
        return
    ready = binding.status.condition("Ready")
    message = f"TunnelBinding {binding.metadata.name} is not ready"
    if ready is None:
        raise kw.Wait("Pending", message)
    if ready.message:
        message = f"{message}: {ready.message}"
    if ready.status == "False" and binding.status.condition("Stalled"):
        raise kw.Failed(ready.reason, message)
    is_outdated = ready.reason == "Reconciled"  # Ready is from an earlier generation.
    raise kw.Wait("Pending" if is_outdated else ready.reason, message)


def _require_accepted(http_route: HTTPRoute) -> None:
    """Wait until the Gateway has accepted this generation of the HTTPRoute."""
    current = {
        condition.type: condition
        for parent in http_route.status.parents
        for condition in parent.conditions
        if condition.observed_generation == http_route.metadata.generation
    }
    for condition_type in ("Accepted", "ResolvedRefs"):
        condition = current.get(condition_type)
        if condition is None:
            raise kw.Wait("NotAccepted", "the Gateway has not answered")
        if condition.status != "True":
            raise kw.Wait("NotAccepted", condition.message)


def _child_for(route: Route, class_spec: RouteClassSpec, target: Target) -> kw.Resource:
    host = route.spec.host
    metadata = kw.ObjectMeta(
        name=kw.child_name(Ingress, route.metadata.name, "route"),
        annotations={TARGET_ANNOTATION: f"{host} {target.service}"},
    )
    if tunnel := class_spec.exposure.tunnel:
        rule = Rule(host=host, service=ServiceRef(name=target.service, port=target.port))
        binding_spec = TunnelBindingSpec(tunnel=TunnelRef(name=tunnel.name), rules=[rule])
        return TunnelBinding(metadata=metadata, spec=binding_spec)
    if gateway := class_spec.exposure.gateway:
        parent = {key: value for key, value in gateway.to_dict().items() if value}
        rules = [{"backendRefs": [{"name": target.service, "port": target.port}]}]
        spec = {"parentRefs": [parent], "hostnames": [host], "rules": rules}
        return HTTPRoute(metadata=metadata, spec=spec)
    return _ingress_for(route, class_spec, target, metadata)


def _ingress_for(
    route: Route, class_spec: RouteClassSpec, target: Target, metadata: kw.ObjectMeta
) -> Ingress:
    settings = class_spec.exposure.ingress
    assert settings
    host = route.spec.host
    metadata.annotations = settings.annotations | metadata.annotations
    port = ServiceBackendPort(number=target.port)
    backend = IngressBackend(service=IngressServiceBackend(name=target.service, port=port))
    path = HTTPIngressPath(path="/", path_type="Prefix", backend=backend)
    secret_name = tls_secret_name(route) if class_spec.certificate_issuer else kw.UNSET
    return Ingress(
        metadata=metadata,
        spec=IngressSpec(
            ingress_class_name=settings.class_name,
            tls=[IngressTLS(hosts=[host], secret_name=secret_name)],
            rules=[IngressRule(host=host, http=HTTPIngressRuleValue(paths=[path]))],
        ),
    )
