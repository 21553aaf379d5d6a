"""Deleting in Kafka. While the brokers are down it is left to the connection, so nothing hangs."""

import kubewright as kw
from kubewright.operators.kafka import claims
from kubewright.operators.kafka.admin import RETRY, Acl, Admin, Cluster
from kubewright.operators.kafka.kinds import Deletion, KafkaConnection, KafkaTopic

MAY = kw.Access(KafkaConnection, "patch", subresource="status")


def is_wanted(obj: claims.Claimant) -> bool:
    return obj.spec.deletion_policy == "Delete"


async def delete(obj: claims.Claimant, ctx: kw.Context) -> None:
    status = obj.status
    if not status.name:
        return
    if not (connection := await ctx.get(KafkaConnection, status.connection)):
        ctx.event("LeftBehind", f"{status.name} stays, since its connection is gone", warning=True)
        return
    place = claims.place_of(obj, [connection])
    if obj.kind != "KafkaUser" and not place.grant_for(place.name):
        ctx.event("LeftBehind", f"{status.name} stays, since it is no longer allowed", warning=True)
        return
    data = {"kind": obj.kind, "name": status.name, "clusterId": status.cluster_id}
    deletion = kw.from_dict(data, Deletion)
    if isinstance(obj, KafkaTopic):
        deletion.topic_id = obj.status.topic_id
    try:
        await carry_out(deletion, *await claims.connect(obj, ctx, place))
    except kw.Wait:
        await ctx.patch(connection, lambda live: _note(live, deletion), subresource="status")
    except kw.Failed as failure:
        if failure.reason not in ("WouldMove", "Conflict"):
            ctx.requeue(RETRY)
            raise


def _note(connection: KafkaConnection, deletion: Deletion) -> None:
    if deletion not in connection.status.pending_deletions:
        connection.status.pending_deletions = [*connection.status.pending_deletions, deletion]


async def carry_out(deletion: Deletion, admin: Admin, cluster: Cluster) -> None:
    name = deletion.name
    if deletion.cluster_id != cluster.id:
        return
    if deletion.kind == "KafkaTopic":
        if (topic := await admin.topic(name)) and topic.id == deletion.topic_id:
            await admin.delete_topic(name)
    elif deletion.kind == "KafkaConsumerGroup":
        await admin.delete_group(name)
    else:
        for mechanism in await admin.credentials(name):
            await admin.set_password(name, mechanism, None)
        if acls := await acls_of(admin, name):
            await admin.remove_acls(name, acls)


async def acls_of(admin: Admin, user: str) -> list[Acl]:
    try:
        return await admin.acls(user)
    except kw.Failed as failure:
        if failure.reason != "NoAuthorizer":
            raise
        return []
