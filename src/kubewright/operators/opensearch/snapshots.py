"""Repositories, and their scheduled snapshots. Only this cluster's scheduled ones are deleted."""

from datetime import UTC, datetime, timedelta

import kubewright as kw
from kubewright import workloads
from kubewright.operators.opensearch import record as records
from kubewright.operators.opensearch.api import SOON, Api
from kubewright.operators.opensearch.kinds import (
    LastSnapshot,
    OpenSearchCluster,
    SnapshotRepository,
)
from kubewright.operators.opensearch.pods import SNAPSHOTS
from kubewright.operators.opensearch.record import Record
from kubewright.operators.opensearch.registry import LAST_SNAPSHOT
from kubewright.operators.opensearch.view import Snapshot

RETRY = timedelta(minutes=5)


async def keep(cluster: OpenSearchCluster, ctx: kw.Context, api: Api, record: Record) -> None:
    wanted, status = {r.name: r for r in cluster.spec.snapshots}, cluster.status
    present = await api.repositories() if wanted else []
    for name, repository in wanted.items():
        place = {"location": f"{SNAPSHOTS}/{name}"} if repository.claim_name else {}
        body = {"type": repository.type, "settings": repository.settings | place}
        if name not in present or record.repositories.get(name) != workloads.digest(body):
            record.repositories = record.repositories | {name: ""}
            await records.save(cluster, ctx, record)
            await api.put_repository(name, body)
            record.repositories[name] = workloads.digest(body)
            status.snapshots = [last for last in status.snapshots if last.repository != name]
    for name in record.repositories.keys() - wanted.keys():
        await api.forget_repository(name)
        del record.repositories[name]
    await records.save(cluster, ctx, record)
    known = {last.repository: last for last in status.snapshots}
    scheduled = [repository for repository in wanted.values() if repository.schedule]
    waits = []
    for repository in scheduled:
        try:
            known[repository.name] = await _follow(
                ctx, api, repository, record.uuid, known.get(repository.name)
            )
        except kw.Wait as wait:
            waits.append(wait)
    status.snapshots = [known[r.name] for r in scheduled if r.name in known]
    ctx.measure(
        LAST_SNAPSHOT,
        {s.repository: s.finished_at.timestamp() for s in status.snapshots if s.finished_at},
    )
    for verdict in waits:
        if verdict.reason != "Snapshotting" or len(status.snapshots) < len(scheduled):
            raise verdict
        ctx.requeue(5 * SOON)


async def _follow(
    ctx: kw.Context, api: Api, repository: SnapshotRepository, uuid: str, last: LastSnapshot | None
) -> LastSnapshot:
    """The snapshot of the schedule's latest time. It waits until that is done."""
    now, schedule = kw.now(), (repository.name, repository.schedule)
    slot = workloads.scheduled(*schedule, now + timedelta(seconds=1), backwards=True)
    ctx.requeue(workloads.scheduled(*schedule, now) - now)
    prefix = f"scheduled-{workloads.digest(uuid)[:8]}-"
    name = f"{prefix}{slot:%Y%m%d-%H%M}"
    if last and last.name == name:
        return last
    ours = sorted(await api.snapshots(repository.name, f"{prefix}*"), key=lambda s: s.snapshot)
    found = next((snapshot for snapshot in ours if snapshot.snapshot == name), None)
    if found and found.state == "SUCCESS":
        good = [snapshot for snapshot in ours if snapshot.state == "SUCCESS"]
        kept = [found, *sorted(good, key=_ended)[-repository.keep :]]
        for snapshot in (s for s in ours if s not in kept and s.state != "IN_PROGRESS"):
            await api.delete_snapshot(repository.name, snapshot.snapshot)
        return LastSnapshot(repository=repository.name, name=name, finished_at=_ended(found))
    if found and found.state != "IN_PROGRESS":
        why = found.reason or next((failure["reason"] for failure in found.failures), "")
        ctx.require(kw.now() - _ended(found) > RETRY, "SnapshotFailed", f"{name}: {why}", RETRY)
        await api.delete_snapshot(repository.name, name)
    if not any(snapshot.state == "IN_PROGRESS" for snapshot in ours):
        body = {"indices": repository.indices, "ignore_unavailable": True}
        await api.take_snapshot(repository.name, name, body)
    raise kw.Wait("Snapshotting", f"the first snapshot in {repository.name}", SOON)


def _ended(snapshot: Snapshot) -> datetime:
    return datetime.fromtimestamp(snapshot.end_time_in_millis // 1000, UTC)
