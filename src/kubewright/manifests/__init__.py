"""Builds the manifests that install an operator, and applies them to a cluster."""
