"""Backups on a schedule and on request. Each runs in the repository's pod, and outlasts a pass."""

from datetime import UTC, datetime, timedelta

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres import catalog, names, repository
from kubewright.operators.postgres.kinds import PostgresCluster, StoredBackup
from kubewright.operators.postgres.lineage import Lineage
from kubewright.operators.postgres.recovery_kinds import PostgresBackup
from kubewright.operators.postgres.registry import BACKUP_DUE, LAST_BACKUP, operator
from kubewright.operators.postgres.remote import agent

POLL = timedelta(seconds=3)
ATTEMPTS = 4
REQUESTS = kw.Index(PostgresBackup, lambda b: b.spec.cluster if b.status.label else None)


@operator.reconciler(
    PostgresBackup,
    reads=[PostgresCluster, names.PODS, kw.Watch(Deployment, labels=names.CLUSTER)],
    may=[kw.Access(Pod, "create", subresource="exec")],
    once=True,
)
async def backup(request: PostgresBackup, ctx: kw.Context) -> None:
    cluster, metadata = await ctx.need(PostgresCluster, request.spec.cluster), request.metadata
    ctx.require(cluster.status.primary, "NoPrimary", "the cluster takes no writes")
    pod, primary = (
        await repository.pod_of(cluster, ctx),
        names.member_host(cluster, cluster.status.primary),
    )
    type, remote = catalog.TYPES[request.spec.type], await ctx.use(agent, ctx)
    progress = await remote.back_up(
        pod, cluster.status.stanza, primary, type, metadata.uid, metadata.name
    )
    if done := progress.backup:
        request.status.label, request.status.finished_at = done.label, done.finished_at
        request.status.size_bytes = done.size
    elif progress.failures >= ATTEMPTS:
        raise kw.Failed("BackupFailed", progress.error)
    else:
        raise kw.Wait("BackingUp", progress.error, POLL)


async def keep_schedule(cluster: PostgresCluster, ctx: kw.Context, lineage: Lineage) -> None:
    """Return if the data can be restored, and no backup is long overdue."""
    wanted, status = cluster.spec.backups, cluster.status
    born = max(lineage.epoch, int((cluster.metadata.creation_timestamp or kw.now()).timestamp()))
    if not status.last_backup_at:  # an alert must come even if the repository never answers
        ctx.measure(BACKUP_DUE, born + wanted.stale_after.total_seconds())
    pod, remote = await repository.pod_of(cluster, ctx), await ctx.use(agent, ctx)
    await ctx.list(PostgresBackup, where=REQUESTS(cluster.metadata.name))  # to hear when one ends
    [stanza] = await remote.catalog(pod, lineage.stanza, False)
    _report(cluster, ctx, stanza.backups)
    if any(b.type == "full" and b.start >= lineage.epoch for b in stanza.backups):
        slots, first = catalog.next_due(wanted.schedule, stanza.backups, lineage.epoch), False
    else:
        slots, first = [(datetime.fromtimestamp(born, UTC), "full")], True
    earliest = min((slot for slot, _ in slots), default=None)
    stale_at = (
        earliest.timestamp() + wanted.stale_after.total_seconds() if earliest else float("inf")
    )
    ctx.measure(BACKUP_DUE, stale_at)
    due = [(slot, type) for slot, type in slots if slot <= kw.now()]
    if not due:
        ctx.requeue(earliest - kw.now() if earliest else timedelta(hours=1))
        return
    (slot, type), host = due[0], names.member_host(cluster, status.primary)
    progress = await remote.back_up(pod, lineage.stanza, host, type, f"{type}-{slot:%Y%m%d-%H%M%S}")
    ctx.requeue(
        POLL / 30 if progress.backup else POLL if kw.now() - slot < 100 * POLL else 10 * POLL
    )
    ctx.require(progress.failures < 2 - first, "BackupFailed", progress.error)
    ctx.require(not first, "FirstBackup", "nothing can be restored until a full backup is done")
    overdue = f"the backup that was due at {earliest:%Y-%m-%d %H:%M} UTC is not done"
    ctx.require(kw.now().timestamp() < stale_at, "Stale", overdue)


def _report(cluster: PostgresCluster, ctx: kw.Context, backups: list[catalog.Backup]) -> None:
    status, types = cluster.status, {short: type for type, short in catalog.TYPES.items()}
    status.backups = [
        StoredBackup(label=b.label, type=types[b.type], finished_at=b.finished_at)
        for b in backups[-20:]
    ]
    status.last_backup_at = backups[-1].finished_at if backups else None
    status.restorable_after = backups[0].finished_at + timedelta(seconds=1) if backups else None
    ctx.measure(LAST_BACKUP, backups[-1].stop if backups else 0)
