"""The reconciler of a KafkaConnection."""

from datetime import timedelta

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.kafka import claims, deletions
from kubewright.operators.kafka.admin import RETRY, Admin, Cluster, kafka
from kubewright.operators.kafka.kinds import Deletion, KafkaConnection
from kubewright.operators.kafka.registry import operator


@operator.reconciler(
    KafkaConnection,
    reads=[Secret, *claims.INDEXES.values()],
    may=[deletions.MAY],
    every=timedelta(seconds=30),
)
async def reconcile(connection: KafkaConnection, ctx: kw.Context) -> None:
    await _attend(connection, ctx)


async def _attend(connection: KafkaConnection, ctx: kw.Context) -> None:
    admin = await ctx.use(kafka, await claims.options_for(connection, ctx))
    cluster = await admin.cluster()
    for deletion in connection.status.pending_deletions:
        await _catch_up(connection, ctx, deletion, admin, cluster)
    connection.status.cluster_id, connection.status.brokers = cluster.id, len(cluster.brokers)


@reconcile.finalizer
async def finish(connection: KafkaConnection, ctx: kw.Context) -> None:
    """It stays for as long as something has yet to be deleted through it."""
    name, kinds = connection.metadata.name, [index.kind for index in claims.INDEXES.values()]

    def needs_it(obj: claims.Claimant) -> bool:
        return obj.status.connection == name and deletions.is_wanted(obj)

    try:
        await workloads.require_unused(ctx, kinds, needs_it, "has deletionPolicy Delete")
        pending = (await ctx.need(KafkaConnection, name, fresh=True)).status.pending_deletions
        ctx.require(not pending, "Deleting", "some are pending", RETRY / 5)
    except kw.Wait:  # until then it goes on serving
        await _attend(connection, ctx)
        raise


async def _catch_up(
    connection: KafkaConnection, ctx: kw.Context, deletion: Deletion, admin: Admin, cluster: Cluster
) -> None:
    others = await claims.claimants(ctx, deletion.kind, deletion.name)
    staying = [other.status for other in others if not other.metadata.deletion_timestamp]
    if not any(status.name and status.cluster_id == cluster.id for status in staying):
        try:
            await deletions.carry_out(deletion, admin, cluster)
        except kw.Wait as wait:  # which is no reason for the topics to wait too
            ctx.event("StillPending", f"{deletion.name}: {wait.message}")
            ctx.requeue(RETRY)
            return
        except kw.Failed as failure:
            ctx.event("LeftBehind", f"{deletion.name} stays: {failure.message}", warning=True)

    def strike(live: KafkaConnection) -> None:
        live.status.pending_deletions = [d for d in live.status.pending_deletions if d != deletion]

    await ctx.patch(connection, strike, subresource="status")
