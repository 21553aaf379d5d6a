"""The labels, ports and paths that the parts of a cluster agree on."""

import kubewright as kw
from kubewright.k8s.core.v1 import PersistentVolumeClaim, Pod
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.recovery_kinds import GROUP
from kubewright.workloads import naming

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


def member_host(cluster: PostgresCluster, member: str) -> str:
    return f"{member}.{naming.host(cluster, 'pods')}"


def patroni_state(cluster: PostgresCluster) -> list[str]:
    """The ConfigMaps that Patroni makes for itself. Nothing owns them, so they stay."""
    return [
        naming.name(cluster, f"patroni-{part}") for part in ("leader", "sync", "failover", "config")
    ]
