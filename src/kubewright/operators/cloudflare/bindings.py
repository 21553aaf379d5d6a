"""A TunnelBinding calls nothing itself. It waits for its tunnel's verdict, and reports that."""

import kubewright as kw
from kubewright.operators.cloudflare.kinds import AnyTunnel, ClusterTunnel, Tunnel, TunnelBinding
from kubewright.operators.cloudflare.publishing import PUBLISHED, WITHDRAWN
from kubewright.operators.cloudflare.registry import operator

_KINDS: dict[str, type[AnyTunnel]] = {"Tunnel": Tunnel, "ClusterTunnel": ClusterTunnel}


@operator.reconciler(TunnelBinding, reads=[Tunnel, ClusterTunnel])
async def bind(binding: TunnelBinding, ctx: kw.Context) -> None:
    ref = binding.spec.tunnel
    tunnel = await ctx.need(_KINDS[ref.kind], ref.name)
    going = tunnel.metadata.deletion_timestamp
    ctx.require(not going, "TunnelDeleted", f"{ref.kind} {ref.name} is being deleted")
    said = f"{ref.kind} {ref.name} is not ready: its rules are someone else's"
    ctx.require(not _is_barred(tunnel), "TunnelNotReady", said)
    _await_verdict(binding, tunnel, PUBLISHED)
    deep = ", ".join(binding.status.uncertified_hosts)
    if deep:
        said = f"Cloudflare's free certificate does not cover {deep}; order an advanced one"
        ctx.condition("FreeCertificate", False, "HostTooDeep", said)
    else:
        ctx.condition("FreeCertificate", True, "Covered")


@bind.finalizer
async def unbind(binding: TunnelBinding, ctx: kw.Context) -> None:
    ref = binding.spec.tunnel
    tunnel = await ctx.get(_KINDS[ref.kind], ref.name)
    if not (tunnel and tunnel.status.id):
        tunnel = await ctx.get(_KINDS[ref.kind], ref.name, fresh=True)
    if tunnel and tunnel.status.id and not _is_barred(tunnel):
        _await_verdict(binding, tunnel, WITHDRAWN)


def _is_barred(tunnel: AnyTunnel) -> bool:
    """Its rules are someone else's, so it publishes nothing, whatever it did before."""
    published = tunnel.status.condition("Published")
    return published is not None and published.reason in ("ForeignRules", "Conflict")


def _await_verdict(binding: TunnelBinding, tunnel: AnyTunnel, wanted: str) -> None:
    verdict, name = binding.status.verdict, f"{tunnel.kind} {tunnel.metadata.name}"
    if (verdict.tunnel_uid, verdict.observed_generation) != (
        tunnel.metadata.uid,
        binding.metadata.generation,
    ):
        ready = tunnel.status.condition("Ready")
        if ready and ready.reason not in ("Reconciled", "RollingOut", "NotConnected"):
            raise kw.Wait("TunnelNotReady", f"{name} is not ready: {ready.reason}")
        raise kw.Wait("Pending", f"{name} has not got to it yet")
    if verdict.reason != wanted:
        raise (kw.Wait if verdict.retried else kw.Failed)(verdict.reason, verdict.message)
