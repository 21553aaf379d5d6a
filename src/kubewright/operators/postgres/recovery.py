"""Filling a cluster from a backup: a new one from its source, or one in place."""

import time
from datetime import datetime

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import ConfigMap, PersistentVolumeClaim, Pod
from kubewright.operators.postgres import catalog, names, pods, repository
from kubewright.operators.postgres import lineage as lineages
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.lineage import Lineage, Restore
from kubewright.operators.postgres.recovery_kinds import PostgresRestore
from kubewright.operators.postgres.remote import agent
from kubewright.operators.postgres.stopping import stop
from kubewright.workloads import naming

REQUESTS = kw.Index(PostgresRestore, lambda restore: restore.spec.cluster)


async def flush(cluster: PostgresCluster | None, ctx: kw.Context, until: datetime | None) -> None:
    """If it is running, get all of its commits into the archive."""
    if cluster and (primary := cluster.status.primary) and (pod := await ctx.get(Pod, primary)):
        await (await ctx.use(agent, ctx)).flush(pod, until)


async def fill(cluster: PostgresCluster, ctx: kw.Context, lineage: Lineage, salt: bytes) -> None:
    """From spec.restoreFrom. Return once the first member's volume has the data."""
    if not (source := cluster.spec.restore_from):
        raise kw.Failed("NoSource", "restoreFrom was removed before the restore had succeeded")
    await repository.open_source(cluster, ctx, lineage, source, salt)
    pod = await repository.pod_of(cluster, ctx, "source")
    name, last = f"from-{workloads.digest(source, cluster.spec.image)}", lineage.restoring
    if last is None or (last.error and last.name != name):
        other = source.cluster if source.cluster != cluster.metadata.name else None
        theirs = await lineages.read(ctx, other) if other else None
        stanza = source.stanza or (theirs.stanza if theirs else "")
        remote = await ctx.use(agent, ctx)
        plan = catalog.plan(await remote.catalog(pod, stanza, True), source.target)
        if other and theirs and theirs.stanza == plan.stanza and not source.target.backup:
            await flush(await ctx.get(PostgresCluster, other), ctx, source.target.time)
            plan = catalog.plan(await remote.catalog(pod, stanza, True), source.target)
        await _begin(cluster, ctx, lineage, Restore(name=name, plan=plan, epoch=0))
    await _carry_out(cluster, ctx, lineage)


async def restore_as_asked(cluster: PostgresCluster, ctx: kw.Context, lineage: Lineage) -> None:
    """In place. Return at once unless a PostgresRestore is under way, or waits with its plan."""
    if lineage.restoring is None or lineage.restoring.error:
        seen = {restore.name for restore in lineage.restores}
        requests = await ctx.list(PostgresRestore, where=REQUESTS(cluster.metadata.name))
        for request in sorted(requests, key=lambda r: str(r.metadata.creation_timestamp)):
            plan, name, uid = request.status.plan, request.metadata.name, request.metadata.uid
            ready = request.status.condition("Ready")
            queued = ready and ready.reason == "Queued" and not request.metadata.deletion_timestamp
            if plan and queued and plan.stanza == lineage.stanza and name not in seen:
                await _begin(cluster, ctx, lineage, Restore(name=name, uid=uid, plan=plan, epoch=0))
                break
    first = f"data-{naming.name(cluster, '0')}"
    if (
        (last := lineage.restoring)
        and last.error
        and not await ctx.get(PersistentVolumeClaim, first)
    ):
        last.abandoned = True  # the half-restored volume is gone, so the others can start
        await lineages.save(cluster, ctx, lineage)
    if lineage.restoring:
        await _carry_out(cluster, ctx, lineage)


async def _begin(cluster: PostgresCluster, ctx: kw.Context, lineage: Lineage, new: Restore) -> None:
    new.epoch = max([int(time.time()), *(restore.epoch + 1 for restore in lineage.restores)])
    lineage.restores = [*lineage.restores, new]
    await lineages.save(cluster, ctx, lineage)
    ctx.event("Restoring", f"from the backup {new.plan.label}")


async def _carry_out(cluster: PostgresCluster, ctx: kw.Context, lineage: Lineage) -> None:
    """Only the first member's volume is touched. The others keep their data until it has led."""
    restore = lineage.restores[-1]
    if restore.error:
        raise kw.Failed("RestoreFailed", restore.error)
    await stop(cluster, ctx)
    claim = cluster.spec.storage.claim(
        f"data-{naming.name(cluster, '0')}", naming.labels(cluster, "member")
    )
    old = await ctx.get(PersistentVolumeClaim, claim.metadata.name, fresh=True)
    if old is None or old.metadata.labels.get(names.CLUSTER) != cluster.metadata.name:
        await ctx.ensure(claim, retain=True)
    await repository.pod_of(cluster, ctx, "repository" if restore.uid else "source")
    job = pods.restore_job(cluster, lineage, restore, claim.metadata.name)
    try:
        await workloads.run_job(ctx, job, "Restoring", "RestoreFailed")
    except kw.Failed as failure:
        restore.error = failure.message
        await lineages.save(cluster, ctx, lineage)
        raise
    await forget_patroni(cluster, ctx)
    if (
        source := await ctx.get(Deployment, naming.name(cluster, "source"))
        if not restore.uid
        else None
    ):
        await ctx.delete(source)  # it may hold a volume that the cluster's own repository needs
    restore.done, plan = True, restore.plan
    lineage.system_identifier, lineage.major_version = plan.system_identifier, plan.major_version
    lineage.image = lineage.image or cluster.spec.image
    await lineages.save(cluster, ctx, lineage)


async def forget_patroni(cluster: PostgresCluster, ctx: kw.Context) -> None:
    for name in names.patroni_state(cluster):
        found = await ctx.get(ConfigMap, name, fresh=True)
        if found and found.metadata.labels.get(names.CLUSTER) == cluster.metadata.name:
            await ctx.delete(found)
