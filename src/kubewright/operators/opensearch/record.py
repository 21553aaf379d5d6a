"""The stored record of a cluster's data, in the retained ConfigMap `NAME-record`.

The volumes outlive the OpenSearchCluster and its status. The record lets the operator tell a new
cluster from one that has lost its volumes, and refuse a spec that the old data could not survive.
"""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import PersistentVolumeClaim
from kubewright.operators.opensearch.kinds import OpenSearchCluster
from kubewright.workloads import naming


class Record(kw.Model):
    """What the operator must remember about a cluster for as long as its volumes last."""

    uuid: str = ""
    """OpenSearch's own id of the cluster. It is empty until the first manager has been elected."""
    is_new: bool = False
    """The cluster began with no volumes, and has not yet formed by electing its first manager."""
    initial_managers: list[str] = kw.field(default_factory=list, name="founders")
    """The nodes that vote in that first election: `cluster.initial_cluster_manager_nodes`."""
    oldest_version: str = kw.field(default="", name="oldest")
    """The oldest version of OpenSearch whose data any volume may hold."""
    newest_version: str = kw.field(default="", name="newest")
    """The newest version that any node has run."""
    pool_sizes: dict[str, int] = kw.field(default_factory=dict, name="sizes")
    """The number of nodes in each pool. Any of those nodes may hold data."""
    security_entries: dict[str, str] = kw.field(default_factory=dict, name="security")
    """A hash of each user, role or other security entry that the operator wrote, by API path."""
    repositories: dict[str, str] = kw.field(default_factory=dict)
    """A hash of each snapshot repository that the operator registered, by name."""


async def ensure_record(cluster: OpenSearchCluster, ctx: kw.Context) -> Record:
    """Return the stored record. If there is none, rebuild it from the status, or create it."""
    record = await workloads.read_record(ctx, naming.name(cluster, "record"), Record)
    if record is None:
        pvcs = await ctx.list(PersistentVolumeClaim, labels=naming.labels(cluster, "node"))
        uuid = cluster.status.cluster_uuid
        record = Record(uuid=uuid, is_new=not pvcs and not uuid)
    if record.is_new:
        record.initial_managers = _manager_names(cluster)
    await save_record(cluster, ctx, record)
    return record


async def save_record(cluster: OpenSearchCluster, ctx: kw.Context, record: Record) -> None:
    """Store the record, and copy its UUID to the status in case the ConfigMap is lost."""
    await workloads.write_record(ctx, naming.metadata(cluster, "record"), record)
    cluster.status.cluster_uuid = record.uuid


def _manager_names(cluster: OpenSearchCluster) -> list[str]:
    managers = []
    for pool in cluster.spec.pools:
        if "cluster_manager" in pool.roles:
            for ordinal in range(pool.replicas):
                managers.append(naming.name(cluster, f"{pool.name}-{ordinal}"))
    return managers
