"""The reconciler of a TunnelBinding, which routes host names through a tunnel.

To publish a binding is to create its ingress rules and DNS records at Cloudflare, and to withdraw
it is to delete them.

This reconciler makes no call to Cloudflare. The tunnel's reconcile publishes all its bindings at
once, and writes the result for each into the binding's `status.verdict`. This reconciler turns that
into conditions, and its finalizer waits until the tunnel has withdrawn the binding.
"""

import kubewright as kw
from kubewright.operators.cloudflare.kinds import AnyTunnel, ClusterTunnel, Tunnel, TunnelBinding
from kubewright.operators.cloudflare.publishing.planning import PUBLISHED, WITHDRAWN
from kubewright.operators.cloudflare.registry import operator

_KINDS: dict[str, type[AnyTunnel]] = {"Tunnel": Tunnel, "ClusterTunnel": ClusterTunnel}
_CAN_PUBLISH = "Reconciled", "RollingOut", "NotConnected"
"""The reasons of a tunnel's Ready condition under which it still publishes its bindings."""


@operator.reconciler(TunnelBinding, reads=[Tunnel, ClusterTunnel])
async def bind(binding: TunnelBinding, ctx: kw.Context) -> None:
    ref = binding.spec.tunnel
    tunnel = await ctx.need(_KINDS[ref.kind], ref.name)
    if tunnel.metadata.deletion_timestamp:
        raise kw.Wait("TunnelDeleted", f"{ref.kind} {ref.name} is being deleted")
    if _has_foreign_rules(tunnel):
        message = f"{ref.kind} {ref.name} is not ready: it did not write its rules at Cloudflare"
        raise kw.Wait("TunnelNotReady", message)
    _require_verdict(binding, tunnel, PUBLISHED)
    if binding.status.uncertified_hosts:
        hosts = ", ".join(binding.status.uncertified_hosts)
        message = f"Cloudflare's free certificate does not cover {hosts}; order an advanced one"
        ctx.condition("FreeCertificate", False, "HostTooDeep", message)
    else:
        ctx.condition("FreeCertificate", True, "Covered")


@bind.finalizer
async def unbind(binding: TunnelBinding, ctx: kw.Context) -> None:
    ref = binding.spec.tunnel
    tunnel = await ctx.get(_KINDS[ref.kind], ref.name)
    if tunnel is None or not tunnel.status.id:
        # The cache may be stale, so ask the Kubernetes API server before letting the binding go.
        tunnel = await ctx.get(_KINDS[ref.kind], ref.name, fresh=True)
    if tunnel and tunnel.status.id and not _has_foreign_rules(tunnel):
        _require_verdict(binding, tunnel, WITHDRAWN)


def _has_foreign_rules(tunnel: AnyTunnel) -> bool:
    """Tell whether someone else wrote the tunnel's ingress rules. It then publishes nothing."""
    published = tunnel.status.condition("Published")
    return published is not None and published.reason in ("ForeignRules", "Conflict")


def _require_verdict(binding: TunnelBinding, tunnel: AnyTunnel, expected: str) -> None:
    """Raise unless the tunnel's verdict on this generation has the `expected` reason."""
    verdict = binding.status.verdict
    is_from_tunnel = verdict.tunnel_uid == tunnel.metadata.uid
    if not is_from_tunnel or verdict.observed_generation != binding.metadata.generation:
        name = f"{tunnel.kind} {tunnel.metadata.name}"
        ready = tunnel.status.condition("Ready")
        if ready and ready.reason not in _CAN_PUBLISH:
            raise kw.Wait("TunnelNotReady", f"{name} is not ready: {ready.reason}")
        raise kw.Wait("Pending", f"{name} has not handled this binding yet")
    if verdict.reason == expected:
        return
    is_temporary = verdict.retried
    if is_temporary:
        raise kw.Wait(verdict.reason, verdict.message)
    raise kw.Failed(verdict.reason, verdict.message)
