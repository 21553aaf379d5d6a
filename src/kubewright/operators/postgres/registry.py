"""The `postgres` operator object, with its Prometheus metrics and alerts."""

from datetime import timedelta

import kubewright as kw

AVAILABLE = kw.Gauge("postgres_cluster_available", "1 while the cluster has a ready primary.")
LAG = kw.Gauge(
    "postgres_cluster_lag_bytes", "The bytes of WAL that a replica has yet to replay.", by="member"
)
ARCHIVING = kw.Gauge("postgres_cluster_archiving", "1 while WAL reaches the backup repository.")
BACKUP_STALE_AT = kw.Gauge(
    "postgres_cluster_backup_stale_timestamp_seconds",
    "The time at which the next backup, if it is still missing, counts as overdue.",
)
LAST_BACKUP_AT = kw.Gauge(
    "postgres_cluster_last_backup_timestamp_seconds", "The time at which the last backup ended."
)

# In the alerts, kubewright replaces JOB with a label matcher for this operator's metrics.
operator = kw.Operator(
    "postgres",
    alerts=[
        kw.Alert(
            "PostgresUnavailable",
            f"{AVAILABLE.name}{{JOB}} == 0",
            "A cluster has no primary. Its Available condition says why.",
        ),
        kw.Alert(
            "PostgresArchivingFails",
            f"{ARCHIVING.name}{{JOB}} == 0",
            "WAL is piling up on the primary's volume, and recent commits cannot be restored.",
        ),
        kw.Alert(
            "PostgresBackupStale",
            f"{BACKUP_STALE_AT.name}{{JOB}} < time()",
            "A backup that was due is still missing. The Backups condition says why.",
        ),
        kw.Alert(
            "PostgresReplicaLags",
            f"{LAG.name}{{JOB}} > 256 * 1024 * 1024",
            "A replica is more than 256 MiB behind its primary.",
            after=timedelta(minutes=15),
        ),
    ],
)
