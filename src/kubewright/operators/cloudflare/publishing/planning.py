"""The Kubernetes side of publishing: making a plan from each binding, and reporting its result.

A binding is a TunnelBinding. To publish it is to create its ingress rules and DNS records at
Cloudflare, and to withdraw it is to delete them. Its plan lists the rules that it is to get, and
its problems. The result is written to its `status.verdict`.
"""

from typing import NamedTuple

import kubewright as kw
from kubewright.operators.cloudflare.client.tunnels import TUNNEL_DOMAIN
from kubewright.operators.cloudflare.kinds import (
    AnyTunnel,
    ClusterTunnel,
    Rule,
    TunnelBinding,
    Verdict,
)
from kubewright.operators.cloudflare.publishing.plan import CLOSED, BindingPlan, IngressRule
from kubewright.operators.hostnames import owner_hash
from kubewright.operators.service_refs import backend_of

PUBLISHED = "Published"
WITHDRAWN = "Withdrawn"
MAX_PROBLEMS_SHOWN = 5


class PlannedBindings(NamedTuple):
    """A tunnel's bindings, and their plans in the same order."""

    bindings: list[TunnelBinding]
    plans: list[BindingPlan]


def _tunnel_key(kind: str, namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if kind == "Tunnel" else f"/{name}"


def _tunnel_of(binding: TunnelBinding) -> str:
    ref = binding.spec.tunnel
    return _tunnel_key(ref.kind, binding.metadata.namespace, ref.name)


by_tunnel = kw.Index(TunnelBinding, _tunnel_of)


async def plan_bindings(tunnel: AnyTunnel, ctx: kw.Context, fresh: bool) -> PlannedBindings:
    """List a tunnel's bindings, and make a plan for each.

    A binding that cannot be decoded is left out, as if it did not exist, so its DNS records stay.
    """
    namespace = tunnel.metadata.namespace
    listed = await ctx.list(
        TunnelBinding,
        namespace=namespace or kw.ALL_NAMESPACES,
        where=by_tunnel(_tunnel_key(tunnel.kind, namespace, tunnel.metadata.name)),
        fresh=fresh,
        on_error=lambda _: None,
    )
    # Nothing is created for a binding until its own first reconcile has given it a finalizer.
    bindings = [binding for binding in listed if binding.status.observed_generation]
    plans = [await _plan_for(tunnel, ctx, binding) for binding in bindings]
    return PlannedBindings(bindings, plans)


async def report(
    ctx: kw.Context,
    tunnel: AnyTunnel,
    binding: TunnelBinding,
    plan: BindingPlan,
    uncertified_hosts: set[str],
) -> None:
    """Write the result of a plan into its binding's status, if that changes anything."""
    verdict = _verdict(tunnel, binding, plan)
    is_stuck_deleting = plan.is_deleting and plan.problems
    hosts = plan.owned_hosts if is_stuck_deleting else plan.hosts

    def edit(latest: TunnelBinding) -> None:
        latest.status.verdict = verdict
        latest.status.hosts = hosts
        latest.status.target = tunnel.status.id + TUNNEL_DOMAIN
        latest.status.uncertified_hosts = [host for host in hosts if host in uncertified_hosts]

    before = binding.status.to_dict()
    edit(binding)
    if binding.status.to_dict() != before:
        await ctx.patch(binding, edit, subresource="status")


async def _plan_for(tunnel: AnyTunnel, ctx: kw.Context, binding: TunnelBinding) -> BindingPlan:
    metadata = binding.metadata
    access = binding.spec.access
    plan = BindingPlan(
        metadata=kw.ObjectMeta(
            namespace=metadata.namespace,
            name=metadata.name,
            creation_timestamp=metadata.creation_timestamp,
        ),
        owner=f"{owner_hash(metadata.namespace)}-{owner_hash(metadata.name)}",
        dns=binding.spec.dns,
        access=None if access is None else access.to_dict(),
        is_deleting=metadata.deletion_timestamp is not None,
        owned_hosts=list(binding.status.hosts),
    )
    if not plan.is_deleting:
        for rule in binding.spec.rules:
            await _add_rule(tunnel, ctx, plan, rule)
    return plan


async def _add_rule(tunnel: AnyTunnel, ctx: kw.Context, plan: BindingPlan, rule: Rule) -> None:
    """Add one rule of a binding's spec to its plan, if the tunnel allows the host."""
    shared = False
    if isinstance(tunnel, ClusterTunnel):
        grants = [grant for grant in tunnel.spec.allow if grant.covers(plan.namespace, rule.host)]
        if not grants:
            message = f"ClusterTunnel {tunnel.metadata.name} does not allow {rule.host} here"
            plan.add_problem(kw.Failed("NotAllowed", message))
            return
        shared = any(grant.shared for grant in grants)
    try:
        backend = await backend_of(ctx, rule.service, plan.namespace)
        service = f"{rule.protocol.lower()}://{backend.address}"
    except (kw.Wait, kw.Failed) as error:
        plan.add_problem(error)
        service = CLOSED
    exact = rule.path_type == "Exact"
    path = rule.path if exact else rule.path.rstrip("/")
    options = rule.origin.to_dict() if rule.origin else {}
    origin = {key: value for key, value in options.items() if value}
    plan.rules.append(IngressRule(rule.host, path, exact, service, origin, shared))


def _verdict(tunnel: AnyTunnel, binding: TunnelBinding, plan: BindingPlan) -> Verdict:
    """Sum a plan up. The reason is that of its first lasting problem, or else of its first."""
    messages = list(dict.fromkeys(problem.message for problem in plan.problems))
    verdict = Verdict(
        tunnel_uid=tunnel.metadata.uid,
        observed_generation=binding.metadata.generation,
        reason=WITHDRAWN if plan.is_deleting else PUBLISHED,
        message="; ".join(messages[:MAX_PROBLEMS_SHOWN]),
        retried=False,
    )
    if plan.problems:
        worst = min(plan.problems, key=lambda problem: problem.is_temporary)
        verdict.reason = worst.reason
        verdict.retried = worst.is_temporary
    return verdict
