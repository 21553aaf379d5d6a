"""The operator, with its figures and alerts."""

from datetime import timedelta

import kubewright as kw

AVAILABLE = kw.Gauge("postgres_cluster_available", "1 while it has a primary.")
LAG = kw.Gauge("postgres_cluster_lag_bytes", "WAL that a replica has yet to replay.", by="member")
ARCHIVING = kw.Gauge("postgres_cluster_archiving", "1 while WAL reaches the repository.")
BACKUP_DUE = kw.Gauge("postgres_cluster_backup_stale_timestamp_seconds", "When backups go stale.")
LAST_BACKUP = kw.Gauge("postgres_cluster_last_backup_timestamp_seconds", "When the last one ended.")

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
            f"{BACKUP_DUE.name}{{JOB}} < time()",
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
