"""Defines typed Kubernetes objects, and converts them to and from JSON, without any network."""
