"""Functions that build a cluster's Kubernetes objects and configuration, and do no I/O."""
