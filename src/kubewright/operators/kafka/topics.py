"""The reconciler of a KafkaTopic. It never deletes a topic to change it."""

import asyncio
import contextlib
from datetime import timedelta

import kubewright as kw
from kubewright.operators.kafka import claims, deletions, settings
from kubewright.operators.kafka.admin import RETRY, Admin, Cluster, Topic
from kubewright.operators.kafka.kinds import KafkaTopic
from kubewright.operators.kafka.registry import operator


@operator.reconciler(
    KafkaTopic,
    reads=claims.reads(KafkaTopic),
    may=[deletions.MAY],
    every=timedelta(minutes=2),
    concurrency=200,  # which is also the most in one request to Kafka
)
async def reconcile(topic: KafkaTopic, ctx: kw.Context) -> None:
    spec, status, place = topic.spec, topic.status, await claims.locate(topic, ctx)
    grant, wanted = place.require(place.name), settings.wanted(spec)
    settings.check_limits(spec, wanted, grant)
    admin, cluster = await claims.connect(topic, ctx, place)
    live = await admin.topic(place.name)
    is_ours = status.name and (live is None or status.topic_id in ("", live.id))
    if live and not (is_ours or spec.adopt):
        said = "was made anew by someone else" if status.name else "exists"
        raise kw.Failed("Exists", f"the topic {place.name} {said}; adopt: true takes it over")
    if live and not is_ours:
        status.topic_id, status.agreed = live.id, {}
    await claims.claim(topic, ctx, place, cluster)
    live = live or await _create(topic, ctx, admin, wanted, bool(is_ours))
    status.topic_id, status.partitions, status.replicas = live.id, live.partitions, live.replicas
    await _change(topic, admin, cluster, live, wanted)


@reconcile.finalizer(when=deletions.is_wanted)
async def delete(topic: KafkaTopic, ctx: kw.Context) -> None:
    if topic.status.name and not topic.status.topic_id:  # made, perhaps, but not yet seen
        with contextlib.suppress(kw.Wait, kw.Failed):
            admin, _ = await claims.connect(topic, ctx, await claims.locate(topic, ctx))
            topic.status.topic_id = (
                live.id if (live := await admin.topic(topic.status.name)) else ""
            )
    await deletions.delete(topic, ctx)


async def _create(
    topic: KafkaTopic, ctx: kw.Context, admin: Admin, wanted: dict[str, str], was_claimed: bool
) -> Topic:
    spec, status, known = topic.spec, topic.status, topic.status.topic_id
    if known:
        status.topic_id = ""
        await ctx.checkpoint()
    try:
        await admin.create_topic(status.name, spec.partitions or -1, spec.replicas or -1, wanted)
    except kw.Failed as failure:
        if failure.reason == "Exists" and was_claimed:
            status.topic_id = known  # the broker that was asked had not heard of it yet
            raise kw.Wait("Creating", "not every broker knows it yet", RETRY / 5) from None
        claims.release(topic)
        raise
    if known:
        ctx.event("Recreated", "the topic had been deleted, and is now empty", warning=True)
    for pause in (0, 0.1, 0.5):
        await asyncio.sleep(pause)
        if live := await admin.topic(status.name):
            return live
    raise kw.Wait("Creating", "not every broker knows it yet", RETRY / 5)


async def _change(
    topic: KafkaTopic, admin: Admin, cluster: Cluster, live: Topic, wanted: dict[str, str]
) -> None:
    """If any part is refused, none is made."""
    spec, status = topic.spec, topic.status
    if (partitions := spec.partitions or live.partitions) < live.partitions:
        raise kw.Failed("FewerPartitions", f"it has {live.partitions}, and Kafka cannot remove any")
    if spec.replicas not in (None, live.replicas):
        said = f"it has {live.replicas} replicas; change that with kafka-reassign-partitions"
        raise kw.Failed("ReplicasDiffer", said)
    current = await admin.settings(status.name)
    changes = settings.differences(wanted, current)
    for key in changes.keys() - current.effective.keys():
        raise kw.Failed("InvalidSetting", f"Kafka knows no setting called {key}")
    # Putting back what was agreed before needs no new consent.
    news = {k: v for k, v in changes.items() if status.agreed.get(k) != (v or "")}
    needs_default = any(news[key] is None for key in news.keys() & settings.GUARDED.keys())
    broker = await admin.broker_settings(cluster.brokers[0]) if needs_default else {}
    risks = {
        f"{key}={value or 'default'}": "can destroy records"
        for key, value in news.items()
        if settings.destroys(key, value, current.effective.get(key), broker)
    }
    if partitions > live.partitions:
        risks[f"partitions={partitions}"] = "sends keys to other partitions"
    if unconsented := sorted(risks.keys() - set(spec.acknowledge)):
        said = "; ".join(f"{change} {risks[change]}" for change in unconsented)
        raise kw.Failed(
            "NotAcknowledged",
            f"{said}. To go on, set acknowledge: [{', '.join(map(repr, unconsented))}]",
        )
    if changes:
        await admin.change_settings(status.name, changes)
    status.agreed = {key: wanted.get(key, "") for key in settings.GUARDED}
    if partitions > live.partitions:
        await admin.add_partitions(status.name, partitions)
        status.partitions = partitions
