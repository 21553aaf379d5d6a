"""Explains why an object is not ready, from the tree of all that it owns and needs."""

from kubewright.insight.why.explanation import Explanation, explain
from kubewright.insight.why.tree import Node

__all__ = ["Explanation", "Node", "explain"]
