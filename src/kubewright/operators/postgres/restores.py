"""A PostgresRestore checks its target. The cluster's own reconciler then does the work."""

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import ConfigMap, Pod
from kubewright.operators.postgres import catalog, names, recovery, repository
from kubewright.operators.postgres import lineage as lineages
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.recovery_kinds import PostgresRestore
from kubewright.operators.postgres.registry import operator
from kubewright.operators.postgres.remote import RETRY, agent


@operator.reconciler(
    PostgresRestore,
    reads=[PostgresCluster, ConfigMap, names.PODS, kw.Watch(Deployment, labels=names.CLUSTER)],
    may=[kw.Access(Pod, "create", subresource="exec")],
    once=True,
)
async def restore(request: PostgresRestore, ctx: kw.Context) -> None:
    cluster, target = await ctx.need(PostgresCluster, request.spec.cluster), request.spec.target
    lineage = await lineages.read(ctx, request.spec.cluster)
    if lineage is None or not lineage.system_identifier:
        raise kw.Failed("NoBackup", "the cluster has had no data yet")
    begun = next((r for r in lineage.restores if r.name == request.metadata.name), None)
    if begun and begun.uid != request.metadata.uid:
        raise kw.Failed("NameUsed", "a restore of this name was run before; for another, rename it")
    if begun and begun.error:
        raise kw.Failed("RestoreFailed", f"{begun.error}. The cluster waits for another restore")
    if begun:
        ctx.require(begun.done, "Restoring", f"from the backup {begun.plan.label}")
        ctx.require(cluster.status.primary, "Starting", "the data is restored")
        return
    if request.status.plan is None:
        idle = not (cluster.spec.paused or cluster.spec.shutdown)
        ctx.require(idle, "ClusterStopped", "the cluster is paused or shut down")
        busy = lineage.restoring and not lineage.restoring.error
        ctx.require(not busy, "AnotherRestore", "one is under way")
        pod, remote = await repository.pod_of(cluster, ctx), await ctx.use(agent, ctx)
        [stanza] = await remote.catalog(pod, lineage.stanza, True)
        catalog.plan([stanza], target)
        ctx.require(not stanza.busy, "BackupRunning", "it could expire the one needed", RETRY)
        await recovery.flush(cluster, ctx, target.time)  # so that this restore can be undone
        request.status.plan = catalog.plan(await remote.catalog(pod, stanza.name, True), target)
    if request.status.plan.stanza != lineage.stanza:
        raise kw.Failed("NoBackup", "the cluster has been replaced by another of its name")
    raise kw.Wait("Queued", f"from the backup {request.status.plan.label}")
