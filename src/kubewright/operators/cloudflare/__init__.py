"""Cloudflare Tunnels: connectors, routing rules, DNS records and Access, from resources."""

from kubewright.operators.cloudflare import bindings, ingresses, tunnels  # noqa: F401
from kubewright.operators.cloudflare.kinds import ClusterTunnel, Tunnel, TunnelBinding
from kubewright.operators.cloudflare.registry import operator

__all__ = [
    "ClusterTunnel",
    "Tunnel",
    "TunnelBinding",
    "operator",
]
