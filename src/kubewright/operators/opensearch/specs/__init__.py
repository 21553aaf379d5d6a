"""Functions that build a cluster's Kubernetes objects and settings, and call no API."""
