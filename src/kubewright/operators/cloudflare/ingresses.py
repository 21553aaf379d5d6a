"""The reconciler that translates an Ingress of our IngressClass into a TunnelBinding."""

import json

import kubewright as kw
from kubewright.k8s.networking.v1 import (
    Ingress,
    IngressBackend,
    IngressClass,
    IngressLoadBalancerIngress,
)
from kubewright.operators.cloudflare.client.api import Json
from kubewright.operators.cloudflare.client.tunnels import TUNNEL_DOMAIN
from kubewright.operators.cloudflare.kinds import GROUP, TunnelBinding
from kubewright.operators.cloudflare.registry import operator

CONTROLLER = f"{GROUP}/tunnel"
"""The `spec.controller` of an IngressClass whose Ingresses this operator serves."""
# On an Ingress, these set the binding's fields of the same names. The origin is given as JSON.
ORIGIN_ANNOTATION = f"{GROUP}/origin"
PROTOCOL_ANNOTATION = f"{GROUP}/protocol"
DNS_ANNOTATION = f"{GROUP}/dns"


@operator.reconciler(
    Ingress,
    owns=[TunnelBinding],
    reads=[IngressClass],
    may=[kw.Access(Ingress, "patch", subresource="status")],
)
async def translate(ingress: Ingress, ctx: kw.Context) -> None:
    class_name = ingress.spec.ingress_class_name
    its_class = await ctx.get(IngressClass, class_name) if class_name else None
    if its_class is None or its_class.spec.controller != CONTROLLER:
        if await ctx.list(TunnelBinding, owned=True):  # The Ingress has left our class.
            await _set_address(ingress, ctx, "")
            await ctx.prune()
        return
    binding = await ctx.apply(binding_for(ingress, its_class), recreate="Background")
    await _set_address(ingress, ctx, binding.status.target if binding.status.hosts else "")
    ready = binding.status.condition("Ready")
    if ready and ready.status == "False" and ready.reason != "Pending":
        raise kw.Failed(ready.reason, ready.message)  # An Ingress shows this as an Event.


def binding_for(ingress: Ingress, its_class: IngressClass) -> TunnelBinding:
    """Build the TunnelBinding for an Ingress, on the tunnel that its class names."""
    tunnel = its_class.spec.parameters
    if tunnel.api_group != GROUP or tunnel.kind not in ("Tunnel", "ClusterTunnel"):
        message = f"the parameters of IngressClass {its_class.metadata.name} must name a tunnel"
        raise kw.Failed("InvalidClass", message)
    if tunnel.namespace not in ("", ingress.metadata.namespace):
        raise kw.Failed("InvalidClass", f"Tunnel {tunnel.name} serves only {tunnel.namespace}")
    rules = _rules_of(ingress)
    annotations = ingress.metadata.annotations
    try:
        options = {
            "protocol": annotations.get(PROTOCOL_ANNOTATION, "HTTP"),
            "origin": json.loads(annotations.get(ORIGIN_ANNOTATION, "{}")),
        }
        spec = {
            "tunnel": {"kind": tunnel.kind, "name": tunnel.name},
            "rules": [rule | options for rule in rules],
            "dns": annotations.get(DNS_ANNOTATION, "Create"),
        }
        name = kw.child_name(TunnelBinding, ingress.metadata.name, "ingress")
        return kw.from_dict({"metadata": {"name": name}, "spec": spec}, TunnelBinding)
    except (ValueError, RecursionError, kw.DecodeError) as error:
        raise kw.Failed("InvalidAnnotation", f"an annotation of {GROUP}: {error}") from None


def _rules_of(ingress: Ingress) -> list[Json]:
    """Return a binding's rules for the paths of an Ingress, and for its default backend."""
    hosts = [rule.host for rule in ingress.spec.rules]
    if not hosts or not all(hosts):
        raise kw.Failed("NoHost", "a tunnel needs a host in every rule")
    rules = []
    for rule in ingress.spec.rules:
        for path in rule.http.paths:
            path_type = "Exact" if path.path_type == "Exact" else "Prefix"
            rules.append(_rule(rule.host, path.path or "/", path_type, path.backend))
    if ingress.spec.default_backend:
        served = {
            item["host"] for item in rules if item["path"] == "/" and item["pathType"] == "Prefix"
        }
        for host in dict.fromkeys(hosts):
            if host not in served:
                rules.append(_rule(host, "/", "Prefix", ingress.spec.default_backend))
    return rules


def _rule(host: str, path: str, path_type: str, backend: IngressBackend) -> Json:
    if not backend.service:
        raise kw.Failed("NotAService", f"the backend of {host}{path} must be a Service")
    port = backend.service.port.number or backend.service.port.name
    service = {"name": backend.service.name, "port": port}
    return {"host": host, "path": path, "pathType": path_type, "service": service}


async def _set_address(ingress: Ingress, ctx: kw.Context, target: str) -> None:
    """Show `target` as the Ingress's address. If it is empty, remove a tunnel's address."""

    def edit(latest: Ingress) -> None:
        load_balancer = latest.status.load_balancer
        if target:
            load_balancer.ingress = [IngressLoadBalancerIngress(hostname=target)]
        elif any(address.hostname.endswith(TUNNEL_DOMAIN) for address in load_balancer.ingress):
            del load_balancer.ingress

    await ctx.patch(ingress, edit, subresource="status")
