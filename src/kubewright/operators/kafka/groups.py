"""The reconciler of a KafkaConsumerGroup. It resets offsets on request, and reports the lag."""

from collections import Counter
from datetime import timedelta

import kubewright as kw
from kubewright.operators.kafka import deletions, ownership, resets
from kubewright.operators.kafka.client.admin import Admin
from kubewright.operators.kafka.client.types import LATEST
from kubewright.operators.kafka.group_kinds import Consumer, KafkaConsumerGroup
from kubewright.operators.kafka.registry import LAG, MEMBERS, operator
from kubewright.operators.kafka.targets import find_target

MAX_MEMBERS_SHOWN = 100


@operator.reconciler(
    KafkaConsumerGroup,
    reads=ownership.reads(KafkaConsumerGroup),
    may=[deletions.PATCH_CONNECTION_STATUS],
    every=timedelta(seconds=30),
)
async def reconcile(group: KafkaConsumerGroup, ctx: kw.Context) -> None:
    ownership.clear_reservation(group)
    resets.decline_if_created_with_one(group)
    # The target is the group's KafkaConnection, and its name in Kafka.
    target = await find_target(group, ctx)
    target.require_allowed(target.name)
    admin, cluster = await ownership.connect(group, ctx, target)
    await ownership.take_name(group, ctx, target, cluster)
    with ctx.stage("Reset"):
        await resets.reconcile(group, ctx, admin, target)
    await _update_status(group, ctx, admin)


@reconcile.finalizer(when=deletions.has_delete_policy)
async def delete(group: KafkaConsumerGroup, ctx: kw.Context) -> None:
    await deletions.delete(group, ctx)


async def _update_status(group: KafkaConsumerGroup, ctx: kw.Context, admin: Admin) -> None:
    status = group.status
    live = await admin.group(status.name)
    committed = await admin.committed(status.name)
    status.state = live.state
    status.member_count = len(live.members)
    status.members = [
        Consumer(client_id=member.client_id, host=member.host, partitions=member.partitions)
        for member in live.members[:MAX_MEMBERS_SHOWN]
    ]
    ctx.measure(MEMBERS, len(live.members))

    end_offsets = await admin.offsets_at(list(committed), LATEST)
    lag_by_topic = Counter[str]()
    for partition, end_offset in end_offsets.items():
        lag_by_topic[partition.topic] += max(end_offset - committed[partition], 0)
    status.lag = lag_by_topic.total()
    status.lag_by_topic = dict(lag_by_topic)
    ctx.measure(LAG, lag_by_topic)
