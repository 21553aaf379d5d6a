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
    if not (live := await admin.topic(place.name)):
        was_claimed = bool(status.name)
        await claims.claim(topic, ctx, place, cluster)
        live = await _create(topic, ctx, admin, wanted, was_claimed)
    elif not status.name and not spec.adopt:
        raise kw.Failed("Conflict", f"the topic {place.name} exists; adopt: true takes it over")
    elif status.topic_id not in ("", live.id):
        status.agreed = {}
        _require_consent(topic, {f"topicId={live.id}": "is another topic of the same name"})
    changes = await _vet(topic, admin, cluster, place.name, live, wanted)
    # Only now, so that an adoption that is refused gives no right to delete.
    await claims.claim(topic, ctx, place, cluster)
    status.topic_id, status.partitions, status.replicas = live.id, live.partitions, live.replicas
    if changes:
        await admin.change_settings(place.name, changes)
    status.agreed = {key: wanted.get(key, "") for key in settings.GUARDED}
    if spec.partitions and spec.partitions > live.partitions:
        await admin.add_partitions(place.name, spec.partitions)
        status.partitions = spec.partitions
    in_force = [f"{key}={value or 'default'}" for key, value in status.agreed.items()]
    status.spent = [word for word in spec.acknowledge if word in (*in_force, *status.spent)]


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
        if failure.reason == "Conflict" and was_claimed:
            status.topic_id = known  # the broker that was asked had not heard of it yet
            raise kw.Wait("Creating", "not every broker knows it yet", RETRY / 5) from None
        claims.release(topic)
        raise
    if known:
        ctx.event("Recreated", "the topic had been deleted, and is now empty", warning=True)
    for pause in (0, 0.1, 0.5):
        await asyncio.sleep(pause)
        if live := await admin.topic(status.name):
            status.topic_id = live.id
            return live
    raise kw.Wait("Creating", "not every broker knows it yet", RETRY / 5)


async def _vet(
    topic: KafkaTopic,
    admin: Admin,
    cluster: Cluster,
    name: str,
    live: Topic,
    wanted: dict[str, str],
) -> dict[str, str | None]:
    """The settings to change. If any part is refused, none is made."""
    spec, status = topic.spec, topic.status
    if (partitions := spec.partitions or live.partitions) < live.partitions:
        raise kw.Failed("FewerPartitions", f"it has {live.partitions}, and Kafka cannot remove any")
    if spec.replicas not in (None, live.replicas):
        said = f"it has {live.replicas} replicas; change that with kafka-reassign-partitions"
        raise kw.Failed("ReplicasDiffer", said)
    current = await admin.settings(name)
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
    _require_consent(topic, risks)
    return changes


def _require_consent(topic: KafkaTopic, risks: dict[str, str]) -> None:
    given, status = topic.spec.acknowledge, topic.status
    status.spent = [word for word in status.spent if word in given]
    if lacking := sorted(risks.keys() - (set(given) - set(status.spent))):
        said = "; ".join(f"{change} {risks[change]}" for change in lacking)
        first = "empty acknowledge, and then " * bool(set(lacking) & set(status.spent))
        raise kw.Failed("NotAcknowledged", f"{said}. To go on, {first}set acknowledge: {lacking}")
