"""Turning a tunnel's TunnelBindings into ingress rules, DNS records and Access applications."""
