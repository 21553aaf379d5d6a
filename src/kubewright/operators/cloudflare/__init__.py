"""An operator for Cloudflare Tunnels, with their connectors, rules, DNS records and Access."""

from kubewright.operators.cloudflare import bindings, ingresses, tunnels  # noqa: F401
from kubewright.operators.cloudflare.kinds import ClusterTunnel, Tunnel, TunnelBinding
from kubewright.operators.cloudflare.registry import operator

__all__ = [
    "ClusterTunnel",
    "Tunnel",
    "TunnelBinding",
    "operator",
]
