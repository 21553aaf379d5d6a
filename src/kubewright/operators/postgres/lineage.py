"""What must be remembered of a cluster's data for as long as its volumes last."""

import secrets
from typing import Literal

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import PersistentVolumeClaim
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.recovery_kinds import Plan
from kubewright.workloads import naming


class Restore(kw.Model):
    """One that has begun."""

    name: str
    uid: str = ""
    """Of its PostgresRestore; empty for spec.restoreFrom."""
    plan: Plan
    epoch: int
    """When it began, in Unix time. Once it is done, data from an earlier epoch is superseded."""
    done: bool = False
    error: str = ""
    abandoned: bool = False


class Lineage(kw.Model):
    stanza: str
    """Each lineage has its own, so that a new cluster never archives over an old one's WAL."""
    origin: Literal["initdb", "backup", "volumes"] = "volumes"
    system_identifier: str = ""
    major_version: int = 0
    image: str = ""
    """The last one that was found to fit the data."""
    has_repository: bool = False
    """From then on, a missing passphrase is never replaced by a new one."""
    restores: list[Restore] = kw.field(default_factory=list)

    @property
    def may_initdb(self) -> bool:
        return self.origin == "initdb" and not self.system_identifier

    @property
    def restoring(self) -> Restore | None:
        """While there is one, failed or not, the first member's volume is not fit to start from."""
        return next((r for r in self.restores[-1:] if not (r.done or r.abandoned)), None)

    @property
    def epoch(self) -> int:
        return max((restore.epoch for restore in self.restores if restore.done), default=0)


async def read(ctx: kw.Context, cluster: str) -> Lineage | None:
    return await workloads.read_record(ctx, f"{cluster}-lineage", Lineage)


async def load(cluster: PostgresCluster, ctx: kw.Context) -> Lineage:
    """The stored one; else what the status remembers of it; else a new one."""
    status = cluster.status
    lineage = await read(ctx, cluster.metadata.name) or Lineage(
        stanza=status.stanza or f"db-{secrets.token_hex(4)}",
        system_identifier=status.system_identifier,
    )
    members = naming.labels(cluster, "member")
    if not (lineage.system_identifier or await ctx.list(PersistentVolumeClaim, labels=members)):
        lineage.origin = "backup" if cluster.spec.restore_from or lineage.restores else "initdb"
    await save(cluster, ctx, lineage)
    return lineage


async def save(cluster: PostgresCluster, ctx: kw.Context, lineage: Lineage) -> None:
    await workloads.write_record(ctx, naming.metadata(cluster, "lineage"), lineage)
    cluster.status.stanza = lineage.stanza
    cluster.status.system_identifier = lineage.system_identifier
