"""The reconciler of a KafkaConsumerGroup."""

from collections import Counter
from datetime import timedelta

import kubewright as kw
from kubewright.operators.kafka import claims, deletions, resets
from kubewright.operators.kafka.admin import LATEST, Admin
from kubewright.operators.kafka.group_kinds import Consumer, Declined, KafkaConsumerGroup
from kubewright.operators.kafka.registry import LAG, MEMBERS, operator


@operator.reconciler(
    KafkaConsumerGroup,
    reads=claims.reads(KafkaConsumerGroup),
    may=[deletions.MAY],
    every=timedelta(seconds=30),
)
async def reconcile(group: KafkaConsumerGroup, ctx: kw.Context) -> None:
    reset, status = group.spec.reset, group.status
    if reset and not (reset.preview or status.conditions):
        said = "the resource came with it, so it may have run before; give it a new id"
        status.declined = Declined(id=reset.id, reason="FromBefore", message=said)
    place = await claims.locate(group, ctx)
    place.require(place.name)
    admin, cluster = await claims.connect(group, ctx, place)
    await claims.claim(group, ctx, place, cluster)
    with ctx.stage("Reset"):
        await resets.follow(group, ctx, admin, place)
    await _observe(group, ctx, admin)


@reconcile.finalizer(when=deletions.is_wanted)
async def delete(group: KafkaConsumerGroup, ctx: kw.Context) -> None:
    await deletions.delete(group, ctx)


async def _observe(group: KafkaConsumerGroup, ctx: kw.Context, admin: Admin) -> None:
    status, lags = group.status, Counter[str]()
    live, committed = await admin.group(status.name), await admin.committed(status.name)
    status.state, status.member_count = live.state, len(live.members)
    status.members = [Consumer(client_id=c, host=h, partitions=n) for c, h, n in live.members[:100]]
    ctx.measure(MEMBERS, len(live.members))
    for key, end in (await admin.offsets_at(list(committed), LATEST)).items():
        lags[key[0]] += max(end - committed[key], 0)
    status.lag, status.lag_by_topic = lags.total(), dict(lags)
    ctx.measure(LAG, lags)
