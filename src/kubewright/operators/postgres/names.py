"""The labels, ports, paths and object names that the parts of a PostgresCluster agree on."""

import kubewright as kw
from kubewright.k8s.core.v1 import PersistentVolumeClaim, Pod
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.recovery_kinds import GROUP
from kubewright.workloads import naming

CLUSTER = f"{GROUP}/cluster"
"""The label that names the PostgresCluster to which an object belongs."""
COMPONENT = f"{GROUP}/component"
"""The label that says which part of the cluster it is, such as `member` or `pooler`."""
ROLE = f"{GROUP}/role"
"""The label that Patroni sets to `primary` or `replica` on each member's pod."""
SCOPE = f"{GROUP}/scope"
"""The label by which Patroni finds its pods and ConfigMaps. A scope is a Patroni cluster."""

# The ports on which each program listens.
POSTGRES = 5432
PATRONI = 8008
PGBACKREST = 8432
METRICS = 9187

FILES = "/etc/postgres"
"""Where every pod mounts its configuration files, scripts and certificates."""
VOLUME = "/pgdata"
"""Where a member mounts its PVC."""
DATA = "/pgdata/data"
"""PostgreSQL's data directory."""
SOCKETS = "/tmp"
"""The directory of PostgreSQL's Unix socket."""

# The PostgreSQL roles for streaming replication, pg_rewind, postgres_exporter and PgBouncer.
REPLICATOR = "_kw_replication"
REWINDER = "_kw_rewind"
MONITOR = "_kw_monitor"
POOLER = "_kw_pooler"

PODS = kw.Watch(Pod, labels=CLUSTER, changes=lambda pod: pod.status)
"""The watch on the clusters' pods. Only a change of status starts a reconcile, because Patroni
writes its WAL position to an annotation of its pod every few seconds."""
CLAIMS = kw.Watch(PersistentVolumeClaim, labels=CLUSTER)
"""The watch on the clusters' PVCs."""


def member_host(cluster: PostgresCluster, member: str) -> str:
    """Return the DNS name of one member, under the cluster's headless Service."""
    return f"{member}.{naming.host(cluster, 'pods')}"


def patroni_state(cluster: PostgresCluster) -> list[str]:
    """Return the names of the ConfigMaps in which Patroni keeps its state.

    Patroni creates them with no owner reference, so they outlive the PostgresCluster.
    """
    parts = ("leader", "sync", "failover", "config")
    return [naming.name(cluster, f"patroni-{part}") for part in parts]
