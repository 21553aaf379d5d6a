"""The PodDisruptionBudgets of a cluster's nodes."""

from kubewright import workloads
from kubewright.k8s.meta.v1 import LabelSelectorRequirement
from kubewright.k8s.policy.v1 import PodDisruptionBudget
from kubewright.operators.opensearch import names
from kubewright.operators.opensearch.kinds import OpenSearchCluster
from kubewright.workloads import naming


def disruption_budgets(cluster: OpenSearchCluster) -> list[PodDisruptionBudget]:
    """Return a budget for each pool that sets `maxUnavailable`, and one that the rest share."""
    labels = naming.labels(cluster, "node")
    shared = workloads.budget(cluster.metadata.name, labels)
    budgets = [shared]
    separate_pools = []
    for pool in cluster.spec.pools:
        if pool.max_unavailable is None:
            continue
        budget = workloads.budget(naming.name(cluster, pool.name), labels | {names.POOL: pool.name})
        budget.spec.max_unavailable = pool.max_unavailable
        budgets.append(budget)
        separate_pools.append(pool.name)
    if separate_pools:  # A pod that two budgets select cannot be evicted at all.
        others = LabelSelectorRequirement(key=names.POOL, operator="NotIn", values=separate_pools)
        shared.spec.selector.match_expressions = [others]
    return budgets
