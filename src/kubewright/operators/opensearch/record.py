"""What must be remembered of a cluster for as long as its volumes last."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import PersistentVolumeClaim
from kubewright.operators.opensearch.kinds import OpenSearchCluster
from kubewright.workloads import naming


class Record(kw.Model):
    uuid: str = ""
    is_new: bool = False
    """There were no volumes when it was made, and it has not formed yet."""
    founders: list[str] = kw.field(default_factory=list)
    """The managers that formed it."""
    oldest: str = ""
    """The oldest version that any volume may be of."""
    newest: str = ""
    """The newest that any node has run."""
    sizes: dict[str, int] = kw.field(default_factory=dict)
    """Of each pool. Any of those nodes may hold data."""
    security: dict[str, str] = kw.field(default_factory=dict)
    """For each entry that we made, by its path, a hash of it."""
    repositories: dict[str, str] = kw.field(default_factory=dict)
    """Likewise."""


async def load(cluster: OpenSearchCluster, ctx: kw.Context) -> Record:
    record = await workloads.read_record(ctx, naming.name(cluster, "record"), Record)
    if record is None:
        volumes = await ctx.list(PersistentVolumeClaim, labels=naming.labels(cluster, "node"))
        uuid = cluster.status.cluster_uuid
        record = Record(uuid=uuid, is_new=not (volumes or uuid))
    if record.is_new:
        managers = [pool for pool in cluster.spec.pools if "cluster_manager" in pool.roles]
        record.founders = [
            naming.name(cluster, f"{pool.name}-{n}")
            for pool in managers
            for n in range(pool.replicas)
        ]
    await save(cluster, ctx, record)
    return record


async def save(cluster: OpenSearchCluster, ctx: kw.Context, record: Record) -> None:
    await workloads.write_record(ctx, naming.metadata(cluster, "record"), record)
    cluster.status.cluster_uuid = record.uuid
