"""Snapshot repositories, and the snapshots that are taken in them on a schedule.

A scheduled snapshot is named `scheduled-HASH-TIME`, from a hash of the cluster's UUID and the time
at which it was due. So each is taken once, however often the operator restarts. Only the
snapshots with this cluster's prefix are ever deleted.
"""

from datetime import timedelta

import kubewright as kw
from kubewright import workloads
from kubewright.operators.opensearch.client.protocol import POLL_INTERVAL, Json, OpenSearchClient
from kubewright.operators.opensearch.client.state import Snapshot
from kubewright.operators.opensearch.kinds import (
    LastSnapshot,
    OpenSearchCluster,
    SnapshotRepository,
)
from kubewright.operators.opensearch.record import Record, save_record
from kubewright.operators.opensearch.registry import LAST_SNAPSHOT_AT
from kubewright.operators.opensearch.specs.settings import SNAPSHOTS_PATH

RETRY_INTERVAL = timedelta(minutes=5)
"""How long a failed snapshot is reported before it is deleted and taken again."""


async def reconcile(
    cluster: OpenSearchCluster, ctx: kw.Context, client: OpenSearchClient, record: Record
) -> None:
    """Register the repositories, and take and expire the scheduled snapshots."""
    await _reconcile_repositories(cluster, ctx, client, record)
    await _reconcile_schedules(cluster, ctx, client, record.uuid)


async def _reconcile_repositories(
    cluster: OpenSearchCluster, ctx: kw.Context, client: OpenSearchClient, record: Record
) -> None:
    status = cluster.status
    desired = {item.name: _repository_body(item) for item in cluster.spec.snapshots}
    registered = await client.list_repositories() if desired else []
    for name, body in desired.items():
        if name in registered and record.repositories.get(name) == workloads.digest(body):
            continue
        # It is recorded before it is registered, so that a crash cannot leave it unrecorded.
        record.repositories = record.repositories | {name: ""}
        await save_record(cluster, ctx, record)
        await client.register_repository(name, body)
        record.repositories[name] = workloads.digest(body)
        # The repository may now be at another location, which does not have the last snapshot.
        status.snapshots = [last for last in status.snapshots if last.repository != name]
    for name in record.repositories.keys() - desired.keys():
        await client.unregister_repository(name)
        del record.repositories[name]
    await save_record(cluster, ctx, record)


def _repository_body(repository: SnapshotRepository) -> Json:
    settings = dict(repository.settings)
    if repository.claim_name:
        settings["location"] = f"{SNAPSHOTS_PATH}/{repository.name}"
    return {"type": repository.type, "settings": settings}


async def _reconcile_schedules(
    cluster: OpenSearchCluster, ctx: kw.Context, client: OpenSearchClient, cluster_uuid: str
) -> None:
    """Follow each repository's schedule. A wait in one does not hold up the others."""
    status = cluster.status
    scheduled = [repository for repository in cluster.spec.snapshots if repository.schedule]
    latest = {last.repository: last for last in status.snapshots}
    waits = []
    for repository in scheduled:
        last = latest.get(repository.name)
        try:
            latest[repository.name] = await _ensure_due_snapshot(
                ctx, client, repository, cluster_uuid, last
            )
        except kw.Wait as wait:
            waits.append(wait)
    status.snapshots = [latest[item.name] for item in scheduled if item.name in latest]
    end_times = {
        last.repository: last.finished_at.timestamp()
        for last in status.snapshots
        if last.finished_at
    }
    ctx.measure(LAST_SNAPSHOT_AT, end_times)

    # A running snapshot is normal. It makes the cluster wait only while a repository has none yet.
    all_have_a_snapshot = len(status.snapshots) == len(scheduled)
    for pending in waits:
        if pending.reason != "Snapshotting" or not all_have_a_snapshot:
            raise pending
        ctx.requeue(5 * POLL_INTERVAL)


async def _ensure_due_snapshot(
    ctx: kw.Context,
    client: OpenSearchClient,
    repository: SnapshotRepository,
    cluster_uuid: str,
    last: LastSnapshot | None,
) -> LastSnapshot:
    """Return the snapshot that was due most recently, and raise `kw.Wait` until it succeeds."""
    now = kw.now()
    # Searching back from here also finds a snapshot that is due at this very moment.
    just_after_now = now + timedelta(seconds=1)
    due = workloads.scheduled(repository.name, repository.schedule, just_after_now, backwards=True)
    next_due = workloads.scheduled(repository.name, repository.schedule, now)
    ctx.requeue(next_due - now)
    prefix = f"scheduled-{workloads.digest(cluster_uuid)[:8]}-"
    name = f"{prefix}{due:%Y%m%d-%H%M}"
    if last and last.name == name:
        return last

    snapshots = await client.list_snapshots(repository.name, f"{prefix}*")
    snapshots.sort(key=lambda snapshot: snapshot.snapshot)
    current = next((snapshot for snapshot in snapshots if snapshot.snapshot == name), None)
    if current and current.state == "SUCCESS":
        await _expire_snapshots(client, repository, snapshots, current)
        return LastSnapshot(repository=repository.name, name=name, finished_at=current.ended_at)
    if current and current.state != "IN_PROGRESS":
        if kw.now() - current.ended_at <= RETRY_INTERVAL:
            message = f"the snapshot {name} failed: {_failure_reason(current)}"
            raise kw.Wait("SnapshotFailed", message, RETRY_INTERVAL)
        await client.delete_snapshot(repository.name, name)
    if not any(snapshot.state == "IN_PROGRESS" for snapshot in snapshots):
        body = {"indices": repository.indices, "ignore_unavailable": True}
        await client.take_snapshot(repository.name, name, body)
    raise kw.Wait("Snapshotting", f"waiting for a snapshot in {repository.name}", POLL_INTERVAL)


async def _expire_snapshots(
    client: OpenSearchClient,
    repository: SnapshotRepository,
    snapshots: list[Snapshot],
    current: Snapshot,
) -> None:
    """Delete the failed snapshots, and the successful ones beyond the newest `keep`."""
    successful = [snapshot for snapshot in snapshots if snapshot.state == "SUCCESS"]
    successful.sort(key=lambda snapshot: snapshot.ended_at)
    kept = [current, *successful[-repository.keep :]]
    for snapshot in snapshots:
        if snapshot not in kept and snapshot.state != "IN_PROGRESS":
            await client.delete_snapshot(repository.name, snapshot.snapshot)


def _failure_reason(snapshot: Snapshot) -> str:
    if snapshot.reason:
        return snapshot.reason
    if snapshot.failures:
        return str(snapshot.failures[0]["reason"])
    return ""
