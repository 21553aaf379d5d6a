"""The Kubernetes API on top of HTTP: paths, verbs, retries, discovery and watches."""
