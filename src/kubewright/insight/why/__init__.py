"""Why an object is not ready: the tree of what it depends on, and the deepest fault in that."""

from kubewright.insight.why.explain import Explanation, Node, explain

__all__ = ["Explanation", "Node", "explain"]
