"""Backups on a schedule and on request. Each runs in the repository's pod, and outlasts a pass."""

from datetime import timedelta

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres import catalog, names, repository
from kubewright.operators.postgres.kinds import PostgresCluster, StoredBackup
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


async def keep_schedule(cluster: PostgresCluster, ctx: kw.Context, timeline: int) -> None:
    """Return if the data can be restored, and no backup is long overdue."""
    wanted, status, now = cluster.spec.backups, cluster.status, kw.now()
    born = cluster.metadata.creation_timestamp or now
    if not status.last_backup_at:  # an alert must come even if the repository never answers
        ctx.measure(BACKUP_DUE, (born + wanted.stale_after).timestamp())
    pod, remote = await repository.pod_of(cluster, ctx), await ctx.use(agent, ctx)
    await ctx.list(PostgresBackup, where=REQUESTS(cluster.metadata.name))  # to hear when one ends
    [stanza] = await remote.catalog(pod, status.stanza, False)
    _report(cluster, ctx, stored := stanza.backups)
    slots = catalog.next_due(wanted.schedule, stored) if stored else [(born, "full")]
    earliest = min((slot for slot, _ in slots), default=now + timedelta(days=1))
    ctx.measure(BACKUP_DUE, (earliest + wanted.stale_after).timestamp())
    due = [(type, f"{type}-due-{slot.timestamp():.0f}") for slot, type in slots if slot <= now]
    if stored and stored[-1].timeline < timeline:  # the old primary may have kept WAL to itself
        due.append(("incr", f"timeline-{timeline}"))
    if not due:
        ctx.requeue(earliest - now)
        return
    host = names.member_host(cluster, status.primary)
    progress = await remote.back_up(pod, status.stanza, host, *due[0])
    ctx.requeue(POLL / 3 if progress.backup else POLL if now - earliest < 100 * POLL else 10 * POLL)
    ctx.require(progress.failures < 2, "BackupFailed", progress.error)
    ctx.require(stored, "FirstBackup", "nothing can be restored until a full backup is done")
    ctx.require(stored[-1].timeline >= timeline, "BackingUp", "since the primary has changed")
    overdue = f"the backup that was due at {earliest:%Y-%m-%d %H:%M} UTC is not done"
    ctx.require(now < earliest + wanted.stale_after, "Stale", overdue)


def _report(cluster: PostgresCluster, ctx: kw.Context, backups: list[catalog.Backup]) -> None:
    status, types = cluster.status, {short: type for type, short in catalog.TYPES.items()}
    status.backups = [
        StoredBackup(label=b.label, type=types[b.type], finished_at=b.finished_at)
        for b in backups[-20:]
    ]
    status.last_backup_at = backups[-1].finished_at if backups else None
    status.restorable_after = backups[0].finished_at + timedelta(seconds=1) if backups else None
    ctx.measure(LAST_BACKUP, backups[-1].stop if backups else 0)
