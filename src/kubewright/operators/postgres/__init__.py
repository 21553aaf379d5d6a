"""Highly available PostgreSQL, with Patroni for failover and pgBackRest for backups."""

from kubewright.operators.postgres import backups, clusters, restores  # noqa: F401
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.recovery_kinds import PostgresBackup, PostgresRestore
from kubewright.operators.postgres.registry import operator

__all__ = [
    "PostgresBackup",
    "PostgresCluster",
    "PostgresRestore",
    "operator",
]
