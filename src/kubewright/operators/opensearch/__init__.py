"""OpenSearch clusters that scale down, restart and upgrade without losing data."""

from kubewright.operators.opensearch import clusters, restores  # noqa: F401
from kubewright.operators.opensearch.kinds import OpenSearchCluster
from kubewright.operators.opensearch.registry import operator
from kubewright.operators.opensearch.restores import OpenSearchRestore

__all__ = [
    "OpenSearchCluster",
    "OpenSearchRestore",
    "operator",
]
