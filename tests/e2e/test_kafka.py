"""Against a real broker, with real producers and consumers. It needs no pod, and so no root."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

import confluent_kafka as ck
import pytest
from confluent_kafka import admin as api

import kubewright as kw
from kubewright import pki
from kubewright.k8s.core.v1 import Namespace, Secret
from kubewright.operators.kafka import KafkaConsumerGroup, KafkaTopic, KafkaUser, operator, users
from kubewright.operators.kafka.client import batching
from kubewright.testing import eventually, running
from kubewright.testing.workspace import Workspace
from support.bundled.shards import two_shards
from support.systems.kafka import LOGIN, WRITES, Broker, counting_requests
from support.systems.token_endpoint import CLIENT_SECRET, token_endpoint
from support.world import meta, secret, world_in

thread = asyncio.to_thread


@pytest.fixture(scope="module")
def broker():
    with Workspace() as workspace:
        yield Broker(workspace)


@pytest.fixture
async def world(cluster, broker):
    """With the operator running in all namespaces, and a default connection."""
    async for world in world_in(cluster):
        async with running(operator, cluster, stand_ins=[]) as world.running:
            world.connection = await broker.connect(world, maxPartitions=10)
            world.prefix = f"{world.namespace}."
            try:
                yield world
            finally:
                for kind in (KafkaUser, KafkaConsumerGroup, KafkaTopic):
                    for obj in await world.client.list(kind, namespace=kw.ALL_NAMESPACES):
                        await world.client.patch(obj, {"metadata": {"finalizers": None}})
                        await world.client.delete(obj)
                world.kubectl("delete", "kafkaconnections", "--all", "--wait=false")
                await world.gone(world.connection)


async def make(world, kind, title, reason="Reconciled", namespace=None, **spec):
    metadata = {"name": title, "namespace": namespace or world.namespace}
    made = await world.client.create(kw.from_dict({"metadata": metadata, "spec": spec}, kind))
    await world.reaches(made, reason)
    return made


async def change(world, obj, reason="Reconciled", **spec):
    return (await world.reaches(await world.edit(obj, **spec), reason))["message"]


async def again(world, obj):
    """As when its period has passed."""
    [reconciler] = [r for r in operator.reconcilers if r.api.kind == obj.kind]
    reconciler.wake(obj.metadata.name, obj.metadata.namespace)
    await asyncio.sleep(0)
    await world.running.settle()


def done(futures):
    return [future.result() for future in futures.values()]


def overrides(broker, topic):
    [found] = done(broker.admin.describe_configs([api.ConfigResource("topic", topic)]))
    return {key: entry.value for key, entry in found.items() if entry.source == 1}


def tamper(broker, topic, settings):
    how = api.AlterConfigOpType.SET
    entries = [api.ConfigEntry(*item, incremental_operation=how) for item in settings.items()]
    resource = api.ConfigResource("topic", topic, incremental_configs=entries)
    done(broker.admin.incremental_alter_configs([resource]))


async def test_a_topic_is_as_written_and_outside_edits_are_put_back(world, broker):
    more = {"min.cleanable.dirty.ratio": "0.50", "preallocate": False}
    spec = {"retention": {"time": "7d", "size": "50Gi"}, "cleanup": "CompactAndDelete"}
    topic, name = (
        await make(world, KafkaTopic, "t", partitions=3, settings=more, **spec),
        f"{world.prefix}t",
    )
    wanted = {"retention.ms": "604800000", "retention.bytes": str(50 << 30), "preallocate": "false"}
    wanted |= {"cleanup.policy": "compact,delete", "min.cleanable.dirty.ratio": "0.5"}
    assert (overrides(broker, name), len(broker.topics()[name].partitions)) == (wanted, 3)
    throttle = {"leader.replication.throttled.replicas": "*"}
    tamper(broker, name, {"retention.ms": "-1", "segment.ms": "60000", **throttle})
    await eventually(lambda: "segment.ms" in overrides(broker, name))
    await again(world, topic)
    await eventually(lambda: overrides(broker, name) == wanted | throttle)
    with counting_requests() as counts:
        await again(world, topic)
    assert counts["describe_configs"]
    assert not [call for call in counts if call.startswith(WRITES)]


async def test_what_would_lose_records_is_refused(world, broker):
    topic, name = (
        await make(world, KafkaTopic, "t", partitions=2, retention={"time": "30d"}),
        f"{world.prefix}t",
    )
    await thread(broker.produce, name, "a", "b")
    for reason, said, spec in (
        ("FewerPartitions", "it has 2", {"partitions": 1}),
        ("OverLimit", "at most 10", {"partitions": 11}),
        ("TooManyReplicas", "only 1 brokers", {"replicas": 2}),
        ("InvalidSetting", "no setting called retention.days", {"settings": {"retention.days": 1}}),
        ("InvalidSetting", "segment.ms", {"settings": {"segment.ms": "soon"}}),
        ("InvalidSetting", "longer than", {"settings": {"compression.type": "x" * 40_000}}),
        ("InvalidSetting", "give a size", {"retention": {"size": "500m"}}),
        ("NotAcknowledged", "['retention.ms=1000']", {"retention": {"time": "1s"}}),
        ("NotAcknowledged", "['retention.ms=default']", {"retention": None}),
        ("NotAcknowledged", "['retention.bytes=1024']", {"retention": {"size": "1Ki"}}),
        ("NotAcknowledged", "['cleanup.policy=compact']", {"cleanup": "Compact"}),
        ("NotAcknowledged", "['partitions=3']", {"partitions": 3}),
    ):
        assert said in await change(world, topic, reason, **spec)
        assert overrides(broker, name) == {"retention.ms": "2592000000"}
        sound = {"partitions": 2, "retention": {"time": "30d", "size": None}}
        await change(world, topic, **dict.fromkeys(spec) | sound)
    consent = ["partitions=3", "retention.ms=86400000"]
    await change(world, topic, partitions=3, retention={"time": "1d"}, acknowledge=consent)
    await change(world, topic, retention=None)  # the brokers' week is longer
    assert "empty acknowledge" in await change(
        world, topic, "NotAcknowledged", retention={"time": "1d"}
    )
    assert sorted(await thread(broker.read, name, 2)) == ["a", "b"]
    assert len(broker.topics()[name].partitions) == 3
    await make(world, KafkaTopic, "wide", "TooManyReplicas", replicas=2)
    await make(world, KafkaTopic, "odd", "InvalidSetting", settings={"no.such": 1})
    await make(world, KafkaTopic, "theirs", "NotAllowed", name="other.t")
    assert [t for t in broker.topics() if t.startswith(world.prefix)] == [name]


async def test_one_resource_has_a_topic_and_only_the_topic_it_knows_is_deleted(world, broker):
    name = f"{world.prefix}t"
    done(broker.admin.create_topics([api.NewTopic(name, 2, 1)]))
    await thread(broker.produce, name, "kept")
    hasty = {"adopt": True, "deletionPolicy": "Delete", "retention": {"time": "1s"}}
    await world.client.delete(
        refused := await make(world, KafkaTopic, "t", "NotAcknowledged", **hasty)
    )
    await world.gone(refused)
    first = await make(world, KafkaTopic, "t", "Conflict")
    await change(world, first, adopt=True)
    second = await make(
        world, KafkaTopic, "second", "Conflict", name=name, adopt=True, deletionPolicy="Delete"
    )
    for topic in (second, first):
        await world.client.delete(topic)
        await world.gone(topic)
    assert await thread(broker.read, name, 1) == ["kept"]
    for title, is_replaced in (("mine", False), ("replaced", True)):
        topic, name = (
            await make(world, KafkaTopic, title, deletionPolicy="Delete"),
            world.prefix + title,
        )
        if is_replaced:
            done(broker.admin.delete_topics([name]))
            done(broker.admin.create_topics([api.NewTopic(name, 1, 1)]))
            assert "topicId=" in await change(world, topic, "NotAcknowledged", adopt=True)
        await world.client.delete(topic)
        await world.gone(topic)
        await eventually(lambda name=name, stays=is_replaced: (name in broker.topics()) == stays)


async def test_a_user_reads_its_own_topic_and_is_refused_anothers(world, broker, tmp_path):
    other, own = await world.another_namespace(), f"{world.prefix}t"
    await make(world, KafkaTopic, "t"), await make(world, KafkaTopic, "t", namespace=other)
    user = await make(world, KafkaUser, "app", read=[f"{world.prefix}*"], write=[own])
    old = await world.client.get(Secret, "app-kafka")
    await thread(broker.produce, own, "hello", login=old)
    assert await thread(broker.read, own, 1, f"{world.prefix}g", old) == ["hello"]
    with pytest.raises(ck.KafkaException, match="TOPIC_AUTHORIZATION_FAILED"):
        await thread(broker.read, f"{other}.t", 1, f"{world.prefix}g", old)
    with pytest.raises(ck.KafkaException, match="GROUP_AUTHORIZATION_FAILED"):
        await thread(broker.read, own, 1, f"{other}.g", old)
    for wide in (f"{other}.t", f"{world.namespace}*"):
        await change(world, user, "NotAllowed", read=[own, wide])
    await change(world, user, "Conflict", read=[own], passwordRotation="1", secretName="admin")
    assert is_accepted(broker, old)
    await change(world, user, write=[], secretName=None)
    new = await world.client.get(Secret, "app-kafka")
    assert (is_accepted(broker, old), is_accepted(broker, new)) == (False, True)
    with pytest.raises(ck.KafkaException, match="TOPIC_AUTHORIZATION_FAILED"):
        await thread(broker.produce, own, "no more", login=new)
    (file := tmp_path / "client.properties").write_bytes(new.data["client.properties"])
    flags = "--bootstrap-server", broker.secure, "--command-config", file, "--list"
    assert (await thread(broker.tool, "org.apache.kafka.tools.TopicCommand", *flags)).split() == [
        own
    ]
    await world.client.delete(world.connection)
    await world.reaches(world.connection, "InUse")
    await world.client.delete(user)
    await world.gone(user)
    assert not is_accepted(broker, new)
    assert await world.names(Secret) == ["admin"]


def is_accepted(broker, login):
    errors = []
    client = api.AdminClient(broker._options(login) | {"error_cb": errors.append})
    while ck.KafkaError._AUTHENTICATION not in [error.code() for error in errors]:
        try:
            return bool(client.list_topics(timeout=1))
        except ck.KafkaException:
            client.poll(0)
    return False


async def test_lag_is_as_kafkas_tool_has_it_and_a_reset_replays_once(world, broker):
    topic, name = f"{world.prefix}t", f"{world.prefix}g"
    await make(world, KafkaTopic, "t", retention={"time": "forever"})
    for n in range(10):
        await thread(broker.produce, topic, str(n), timestamp=1_700_000_000_000 + 1000 * n)
    await thread(broker.read, topic, 7, name)
    group = await make(world, KafkaConsumerGroup, "g", reset={"id": "old", "to": "Latest"})
    flags = "--bootstrap-server", broker.plain, "--describe", "--group", name
    table = await thread(
        broker.tool, "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", *flags
    )
    heading, row = (line.split() for line in table.strip().splitlines()[-2:])
    assert row[heading.index("LAG")] == "3"
    await world.shows(group, lag=3, lagByTopic={topic: 3}, state="Empty", memberCount=0)
    with broker.consumer(topic, name) as consumer:
        assert (await thread(consumer.poll, 30)).value() == b"7"
        await change(world, group, "GroupNotEmpty", reset={"id": "1", "to": "Earliest"})
        await world.shows(group, state="Stable", memberCount=1)
        await change(world, group, "GroupNotEmpty", deletionPolicy="Delete")
    await again(world, group)
    await world.shows(group, lag=3, state="Empty")
    await change(world, group, reset={"id": "2", "preview": True})
    moves = [{"topic": topic, "partition": 0, "previous": 7, "target": 0}]
    await world.shows(group, preview=moves, lag=3)
    await change(world, group, reset={"preview": False})
    await world.shows(group, reset={"id": "2", "done": True, "moves": moves}, lag=10)
    assert await thread(broker.read, topic, 2, name) == ["0", "1"]
    await again(world, group)
    await world.shows(group, lag=8)
    moment = datetime.fromtimestamp(1_700_000_003.5, UTC).isoformat()
    for id, (reset, lag) in enumerate(
        [
            ({"to": "Previous"}, 3),
            ({"to": "Latest"}, 0),
            ({"to": "Offset", "offset": 5, "topics": [{"name": topic}]}, 5),
            ({"to": "Offset", "offset": 99}, 0),
            ({"to": "Time", "time": moment}, 6),
        ],
        3,
    ):
        await change(world, group, reset={"id": str(id), "offset": None} | reset)
        await world.shows(group, lag=lag)
    for spent in ("old", "1", "2"):
        await change(world, group, "IdUsed", reset={"id": spent, "to": "Latest", "time": None})
    assert await thread(broker.read, topic, 1, name) == ["4"]
    with broker.consumer(topic, name) as consumer:
        await thread(consumer.poll, 30)
        await world.client.delete(group)
        await world.reaches(group, "GroupNotEmpty")
        await world.edit(group, deletionPolicy="Retain")
        await world.gone(group)
    group = await make(world, KafkaConsumerGroup, "g", deletionPolicy="Delete")
    await world.client.delete(group)
    await world.gone(group)
    assert name not in [g.group_id for g in broker.admin.list_consumer_groups().result().valid]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
async def test_the_members_of_a_group_are_shown_and_stop_a_reset(world, broker, protocol):
    topic, name = f"{world.prefix}t", f"{world.prefix}g"
    await make(world, KafkaTopic, "t", partitions=2)
    await thread(broker.produce, topic, "a")
    group = await make(world, KafkaConsumerGroup, "g")
    await world.shows(group, state="Dead", memberCount=0)
    with broker.consumer(topic, name, protocol=protocol) as consumer:
        assert (await thread(consumer.poll, 30)).value() == b"a"
        await thread(consumer.commit, asynchronous=False)
        await change(world, group, "GroupNotEmpty", reset={"id": "1", "to": "Earliest"})
        members = [{"clientId": "rdkafka", "host": "/127.0.0.1", "partitions": 2}]
        await world.shows(group, state="Stable", members=members)
    await change(world, group, reset={"id": "2", "to": "Earliest"})
    await world.shows(group, state="Empty", lag=1)


async def test_a_second_connection_with_limits_and_a_rotated_password(world, broker):
    grant = {"namespaces": [world.namespace], "prefixes": ["", "x"], "maxRetentionTime": "1d"}
    spec = {"bootstrapServers": [broker.plain], "namespace": world.namespace, "allow": [grant]}
    spec["tls"] = False
    second = type(world.connection)
    second = await world.client.create(
        kw.from_dict({"metadata": {"name": "plain"}, "spec": spec}, second)
    )
    topic = await make(world, KafkaTopic, "free", "OverLimit", connection="plain")
    await change(world, topic, retention={"time": "24h"})
    await make(
        world, KafkaTopic, "inner", "NotAllowed", connection="plain", name="__consumer_offsets"
    )
    await make(world, KafkaUser, "operator", "Conflict", connection="plain")
    user = await make(
        world, KafkaUser, "wide", connection="plain", name=f"{world.prefix}u", read=["a"]
    )
    await change(world, user, deletionPolicy="Retain")
    await world.client.delete(user)
    await make(world, KafkaUser, "u", "NotAllowed", adopt=True)  # it would inherit the ACL for "a"
    await world.client.delete(second)
    admin = await world.client.get(Secret, "admin")
    await world.client.patch(admin, {"stringData": {"password": "not-the-password"}})
    ready = await world.reaches(world.connection, "AuthenticationFailed")
    assert "Authentication failed" in ready["message"]
    waiting = await make(world, KafkaTopic, "t", "AuthenticationFailed")
    await world.client.patch(admin, {"stringData": LOGIN})
    await world.reaches(waiting)


async def test_two_resources_that_cannot_have_one_name_come_to_rest(world):
    spec = {"name": f"{world.prefix}t", "settings": {"segment.ms": "soon"}}
    first = await make(world, KafkaTopic, "first", "InvalidSetting", **spec)
    await make(world, KafkaTopic, "second", "InvalidSetting", **spec)
    await world.running.settle()
    before = (await world.get(first)).metadata.resource_version
    await again(world, first)
    assert (await world.get(first)).metadata.resource_version == before


async def test_after_a_rebuild_each_resource_gets_back_only_its_own(world, broker):
    async def lose(obj):
        """Delete it as the loss of Kubernetes would, with nothing done in Kafka."""
        await world.reaches(await world.edit(obj, deletionPolicy="Retain"))
        await world.client.delete(obj)
        await world.gone(obj)

    shared = f"shared-{world.namespace}"
    other = await world.another_namespace()
    allow = [{"namespaces": ["*"], "prefixes": ["{namespace}.", "shared-"]}]
    await lose(await make(world, KafkaTopic, "unnamed"))
    await change(world, world.connection, allow=allow, installation="production")
    await lose(await make(world, KafkaTopic, "t", name=shared))
    await lose(await make(world, KafkaTopic, "replaced"))
    await lose(await make(world, KafkaUser, "app", read=[shared]))
    await thread(broker.produce, shared, "kept")
    done(broker.admin.delete_topics([f"{world.prefix}replaced"]))
    done(broker.admin.create_topics([api.NewTopic(f"{world.prefix}replaced", 1, 1)]))

    await make(world, KafkaTopic, "unnamed", "Conflict")  # It may be another Kubernetes cluster's.
    await make(world, KafkaUser, "app", read=[shared])
    thief = await make(world, KafkaTopic, "t", "Conflict", other, name=shared, adopt=True)
    assert f"belongs to the namespace {world.namespace}" in await change(world, thief, "Conflict")
    await make(world, KafkaTopic, "replaced", "Conflict")
    topic = await make(world, KafkaTopic, "t", name=shared)
    login = await world.client.get(Secret, "app-kafka")
    assert await thread(broker.read, shared, 1, f"{world.prefix}g", login) == ["kept"]

    await lose(topic)
    await world.client.delete(thief)
    await change(world, world.connection, installation="staging")
    await make(world, KafkaTopic, "t", "Conflict", name=shared)


def quotas_of(broker, user):
    flags = "--bootstrap-server", broker.plain, "--describe", "--user", user
    return dict(
        re.findall(r"(\w+_rate)=([\d.E]+)", broker.tool("kafka.admin.ConfigCommand", *flags))
    )


async def test_a_user_with_a_certificate_has_quotas_and_commits_a_transaction(
    world, broker, tmp_path
):
    def produce_in_a_transaction(login, id):
        producer = ck.Producer(broker._options(login) | {"transactional.id": id})
        producer.init_transactions(30)
        producer.begin_transaction()
        producer.produce(own, "whole")
        producer.commit_transaction(30)

    own = f"{world.prefix}t"
    principal = f"CN={world.prefix}app"
    await make(world, KafkaTopic, "t")
    spec = {
        "write": [own],
        "transactionalIds": [f"{world.prefix}*"],
        "quotas": {"produceRate": "1M"},
    }
    user = await make(world, KafkaUser, "app", "NotAllowed", authentication="Certificate", **spec)
    await world.client.create(secret("ca", crt=broker.ca, key=broker.authority.key.decode()))
    listener = {
        "caCertificate": {"name": "ca", "key": "crt"},
        "caKey": {"name": "ca", "key": "key"},
    }
    listener["bootstrapServers"] = [broker.mutual]
    await change(world, world.connection, clients={"certificates": listener})
    await world.reaches(user, "OverLimit")
    grant = {"namespaces": ["*"], "quotas": {"produceRate": "2M", "consumeRate": "3M"}}
    await change(world, world.connection, allow=[grant])
    await world.reaches(user)
    rates = {"producer_byte_rate": "1000000.0", "consumer_byte_rate": "3000000.0"}
    assert await thread(quotas_of, broker, principal) == rates

    login = await world.client.get(Secret, "app-kafka")
    await thread(produce_in_a_transaction, login, f"{world.prefix}billing")
    assert await thread(broker.read, own, 1) == ["whole"]
    with pytest.raises(ck.KafkaException, match="TRANSACTIONAL_ID_AUTHORIZATION_FAILED"):
        await thread(produce_in_a_transaction, login, "another")
    (file := tmp_path / "client.properties").write_bytes(login.data["client.properties"])
    flags = "--bootstrap-server", broker.mutual, "--command-config", file, "--list"
    assert await thread(broker.tool, "org.apache.kafka.tools.TopicCommand", *flags) == f"{own}\n"
    await change(world, user, "Immutable", authentication="Password")
    await world.client.delete(user)
    await world.gone(user)
    assert await thread(quotas_of, broker, principal) == {}
    with pytest.raises(ck.KafkaException, match="AUTHORIZATION_FAILED"):
        await thread(broker.produce, own, "no more", login=login)


async def test_a_user_that_another_operator_deletes_is_put_back_and_says_so(
    world, broker, monkeypatch
):
    monkeypatch.setattr(users, "PROPAGATION_TIME", kw.Duration("0s"))
    user = await make(world, KafkaUser, "app", read=[f"{world.prefix}t"])
    await asyncio.sleep(1.1)  # A condition's time is in whole seconds.
    deletion = api.UserScramCredentialDeletion(
        f"{world.prefix}app", api.ScramMechanism.SCRAM_SHA_512
    )
    done(broker.admin.alter_user_scram_credentials([deletion]))

    async def has_noticed():
        await again(world, user)
        return (await world.get(user)).status.condition("Intact")

    assert "STRIMZI_IGNORED_USERS_PATTERN" in (await eventually(has_noticed)).message
    assert await thread(is_accepted, broker, await world.client.get(Secret, "app-kafka"))


async def test_the_operator_signs_in_by_certificate_and_by_oauth(world, broker):
    async def works(title):
        """Quotas and owner records each have a client of their own."""
        user = await make(world, KafkaUser, title)
        status = (await world.get(user)).status
        assert (status.quotas, bool(status.owner_record)) == (["request_percentage"], True)

    def key(name):
        return {"name": "logins", "key": name}

    pair = pki.issue(broker.authority, "operator", timedelta(days=1))
    values = {"crt": pair.certificate.decode(), "key": pair.key.decode(), "wrong": "wrong"}
    await world.client.create(secret("logins", **values, right=CLIENT_SECRET))
    allow = [{"namespaces": ["*"], "quotas": {"requestPercentage": 50}}]
    mutual = {"bootstrapServers": [broker.mutual], "certificate": key("crt"), "key": key("key")}
    await change(world, world.connection, sasl=None, allow=allow, **mutual)
    await works("by-certificate")

    async with token_endpoint(broker, lifetime=6) as endpoint:
        oauth = {
            "tokenEndpoint": endpoint.url,
            "clientId": "operator",
            "clientSecret": key("wrong"),
        }
        oauth["ca"] = {"name": "admin", "key": "ca"}
        changes = {"bootstrapServers": [broker.oauth], "certificate": None, "key": None}
        message = await change(
            world, world.connection, "AuthenticationFailed", oauth=oauth, **changes
        )
        assert "401 invalid_client" in message
        await change(world, world.connection, oauth={"clientSecret": key("right")})
        await asyncio.sleep(6)  # The first token expires.
        await works("by-token")
        assert endpoint.issued > 1


async def test_many_topics_go_in_few_requests(world, broker, monkeypatch):
    # A slow API server spreads the calls out, so the count would depend on the machine's load.
    monkeypatch.setattr(batching, "BATCH_WINDOW", 0.25)
    await make(world, KafkaTopic, "first")  # Until the owners' topic exists, each would ask for it.
    with counting_requests() as counts:
        await world.client.patch(world.connection, {"spec": {"default": False}})
        topics = [await world.client.create(KafkaTopic(metadata=meta(f"t{n}"))) for n in range(100)]
        await world.reaches(topics[-1], "MissingKafkaConnection")
        await world.client.patch(world.connection, {"spec": {"default": True}})
        for topic in topics:
            await world.reaches(topic)
    assert sum(name.startswith(f"{world.prefix}t") for name in broker.topics()) == 100
    assert counts["create_topics"] < 50


@pytest.mark.long
async def test_a_namespace_goes_with_the_brokers_down_and_their_return_heals_all(world, broker):
    other = await world.another_namespace()
    await make(world, KafkaTopic, "kept", namespace=other)
    await make(world, KafkaTopic, "dropped", namespace=other, deletionPolicy="Delete")
    await make(world, KafkaUser, "app", namespace=other, read=[f"{other}.kept"])
    await make(world, KafkaConsumerGroup, "g", namespace=other, deletionPolicy="Delete")
    login = await world.client.get(Secret, "app-kafka", namespace=other)
    await thread(broker.produce, f"{other}.kept", "a")
    async with broker.stopped():
        await world.client.delete(namespace := await world.client.get(Namespace, other))
        waiting = await make(world, KafkaTopic, "t", "Unreachable")
        await world.gone(namespace)
        assert len((await world.status(world.connection))["pendingDeletions"]) == 3
    await world.reaches(waiting)
    await world.shows(world.connection, pendingDeletions=[])
    assert [name for name in broker.topics() if name.startswith(other)] == [f"{other}.kept"]
    assert await thread(broker.read, f"{other}.kept", 1) == ["a"]
    assert not is_accepted(broker, login)


async def test_on_two_shards_each_topic_has_one_owner(cluster, broker):
    async for world in world_in(cluster):
        async with two_shards(world, "kafka"):
            connection = await broker.connect(world)
            names = [f"{world.namespace}.t{n}" for n in range(4)]
            wanted = [
                {"metadata": {"name": f"t{n}"}, "spec": {"name": names[n % 4], "adopt": True}}
                for n in range(24)
            ]
            await asyncio.gather(
                *(world.client.create(kw.from_dict(w, KafkaTopic)) for w in wanted)
            )

            async def owned_names(world=world):
                topics = await world.client.list(KafkaTopic)
                stalled = [topic for topic in topics if topic.status.condition("Stalled")]
                assert (sum(map(kw.is_ready, topics)), len(stalled)) == (4, 20)
                return sorted(topic.status.name for topic in topics if topic.status.name)

            assert await eventually(owned_names) == names
            assert set(names) <= set(broker.topics())
            world.kubectl("delete", "kafkatopics", "--all")
            await world.client.delete(connection)
            await world.gone(connection)
