"""An Ingress of our class becomes a TunnelBinding."""

import json

import kubewright as kw
from kubewright.k8s.networking.v1 import (
    Ingress,
    IngressBackend,
    IngressClass,
    IngressLoadBalancerIngress,
)
from kubewright.operators.cloudflare.api import Json
from kubewright.operators.cloudflare.kinds import GROUP, TunnelBinding
from kubewright.operators.cloudflare.names import DOMAIN
from kubewright.operators.cloudflare.registry import operator

CONTROLLER = f"{GROUP}/tunnel"
ORIGIN, PROTOCOL, DNS = (f"{GROUP}/{key}" for key in ("origin", "protocol", "dns"))


@operator.reconciler(
    Ingress,
    owns=[TunnelBinding],
    reads=[IngressClass],
    may=[kw.Access(Ingress, "patch", subresource="status")],
)
async def translate(ingress: Ingress, ctx: kw.Context) -> None:
    name = ingress.spec.ingress_class_name
    its_class = await ctx.get(IngressClass, name) if name else None
    if its_class is None or its_class.spec.controller != CONTROLLER:
        if await ctx.list(TunnelBinding, owned=True):
            await _show(ingress, ctx, "")
            await ctx.prune()
        return
    binding = await ctx.apply(binding_for(ingress, its_class), recreate="Background")
    await _show(ingress, ctx, binding.status.target if binding.status.hosts else "")
    ready = binding.status.condition("Ready")
    if ready and ready.status == "False" and ready.reason != "Pending":
        raise kw.Failed(ready.reason, ready.message)  # which an Ingress shows as an Event


def binding_for(ingress: Ingress, its_class: IngressClass) -> TunnelBinding:
    tunnel, notes = its_class.spec.parameters, ingress.metadata.annotations
    if tunnel.api_group != GROUP or tunnel.kind not in ("Tunnel", "ClusterTunnel"):
        said = f"the parameters of IngressClass {its_class.metadata.name} must name a tunnel"
        raise kw.Failed("InvalidClass", said)
    if tunnel.namespace not in ("", ingress.metadata.namespace):
        raise kw.Failed("InvalidClass", f"Tunnel {tunnel.name} serves only {tunnel.namespace}")
    rules, hosts = [], [rule.host for rule in ingress.spec.rules]
    if not hosts or not all(hosts):
        raise kw.Failed("NoHost", "a tunnel needs a host in every rule")
    for rule in ingress.spec.rules:
        for path in rule.http.paths:
            type = "Exact" if path.path_type == "Exact" else "Prefix"
            rules.append(_rule(rule.host, path.path or "/", type, path.backend))
    if ingress.spec.default_backend:
        whole = {
            rule["host"] for rule in rules if (rule["path"], rule["pathType"]) == ("/", "Prefix")
        }
        rest = [host for host in dict.fromkeys(hosts) if host not in whole]
        rules += [_rule(host, "/", "Prefix", ingress.spec.default_backend) for host in rest]
    try:
        origin = json.loads(notes.get(ORIGIN, "{}"))
        options = {"protocol": notes.get(PROTOCOL, "HTTP"), "origin": origin}
        spec = {
            "tunnel": {"kind": tunnel.kind, "name": tunnel.name},
            "rules": [rule | options for rule in rules],
            "dns": notes.get(DNS, "Create"),
        }
        name = kw.child_name(TunnelBinding, ingress.metadata.name, "ingress")
        return kw.from_dict({"metadata": {"name": name}, "spec": spec}, TunnelBinding)
    except (ValueError, RecursionError, kw.DecodeError) as error:
        raise kw.Failed("InvalidAnnotation", f"an annotation of {GROUP}: {error}") from None


def _rule(host: str, path: str, type: str, backend: IngressBackend) -> Json:
    if not backend.service:
        raise kw.Failed("NotAService", f"the backend of {host}{path} must be a Service")
    port = backend.service.port.number or backend.service.port.name
    service = {"name": backend.service.name, "port": port}
    return {"host": host, "path": path, "pathType": type, "service": service}


async def _show(ingress: Ingress, ctx: kw.Context, target: str) -> None:
    def edit(ingress: Ingress) -> None:
        shown = ingress.status.load_balancer.ingress
        if target:
            ingress.status.load_balancer.ingress = [IngressLoadBalancerIngress(hostname=target)]
        elif any(address.hostname.endswith(DOMAIN) for address in shown):
            del ingress.status.load_balancer.ingress

    await ctx.patch(ingress, edit, subresource="status")
