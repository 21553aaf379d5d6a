"""What a cluster's parts are called and labelled. Volumes and Secrets outlive it under these."""

import kubewright as kw
from kubewright.k8s.core.v1 import PersistentVolumeClaim, Pod
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.recovery_kinds import GROUP

CLUSTER, COMPONENT, ROLE, SCOPE = (
    f"{GROUP}/{k}" for k in ("cluster", "component", "role", "scope")
)
POSTGRES, PATRONI, PGBACKREST, METRICS = 5432, 8008, 8432, 9187
FILES, VOLUME, DATA, SOCKETS = "/etc/postgres", "/pgdata", "/pgdata/data", "/tmp"
REPLICATOR, REWINDER, MONITOR, POOLER = (
    f"_kw_{role}" for role in ("replication", "rewind", "monitor", "pooler")
)

# Patroni notes its position in an annotation of its pod, every few seconds.
PODS = kw.Watch(Pod, labels=CLUSTER, changes=lambda pod: pod.status)
CLAIMS = kw.Watch(PersistentVolumeClaim, labels=CLUSTER)


def name(cluster: PostgresCluster, part: str) -> str:
    return f"{cluster.metadata.name}-{part}"


def labels(cluster: PostgresCluster, component: str = "") -> dict[str, str]:
    return {CLUSTER: cluster.metadata.name} | ({COMPONENT: component} if component else {})


def metadata(cluster: PostgresCluster, part: str = "") -> kw.ObjectMeta:
    own = name(cluster, part) if part else cluster.metadata.name
    return kw.ObjectMeta(name=own, labels=labels(cluster))


def host(cluster: PostgresCluster, part: str = "") -> str:
    return f"{metadata(cluster, part).name}.{cluster.metadata.namespace}.svc"


def member_host(cluster: PostgresCluster, member: str) -> str:
    return f"{member}.{host(cluster, 'pods')}"


def patroni_state(cluster: PostgresCluster) -> list[str]:
    """The ConfigMaps that Patroni makes for itself. Nothing owns them, so they stay."""
    return [name(cluster, f"patroni-{part}") for part in ("leader", "sync", "failover", "config")]
