"""Turning a tunnel's bindings into ingress rules, DNS records and Access applications."""
