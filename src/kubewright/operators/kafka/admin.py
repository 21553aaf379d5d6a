"""A client of one Kafka cluster, over confluent-kafka. It speaks in plain values."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

import confluent_kafka as ck
from confluent_kafka import admin as api
from confluent_kafka.cimpl import NewPartitions, NewTopic

import kubewright as kw
from kubewright.operators.kafka.batching import Batch

log = logging.getLogger("kubewright.operators.kafka")

TIMEOUT = 10
RETRY = timedelta(seconds=5)
EARLIEST, LATEST = -2, -1
ITERATIONS = 8192
"""Of our SCRAM credentials. Kafka's own tool uses 4,096, so one that it set shows."""

Partition = tuple[str, int]
Errors = ck.KafkaError

# What asking again would not change.
_REASONS = {
    Errors.TOPIC_ALREADY_EXISTS: "Conflict",
    Errors.TOPIC_EXCEPTION: "InvalidName",
    Errors.INVALID_PARTITIONS: "InvalidPartitions",
    Errors.INVALID_REPLICATION_FACTOR: "TooManyReplicas",
    Errors.INVALID_CONFIG: "InvalidSetting",
    Errors.INVALID_REQUEST: "Refused",
    Errors.POLICY_VIOLATION: "Refused",
    Errors.TOPIC_DELETION_DISABLED: "Refused",
    Errors.SECURITY_DISABLED: "NoAuthorizer",
    Errors._UNSUPPORTED_FEATURE: "Unsupported",
    Errors.NON_EMPTY_GROUP: "GroupNotEmpty",
    Errors.UNKNOWN_MEMBER_ID: "GroupNotEmpty",
    Errors.TOPIC_AUTHORIZATION_FAILED: "Unauthorized",
    Errors.GROUP_AUTHORIZATION_FAILED: "Unauthorized",
    Errors.CLUSTER_AUTHORIZATION_FAILED: "Unauthorized",
}


class Cluster(NamedTuple):
    id: str
    brokers: list[int]


@dataclass
class Topic:
    id: str
    partitions: int
    replicas: int


@dataclass
class Settings:
    effective: dict[str, str] = field(default_factory=dict)
    overrides: dict[str, str] = field(default_factory=dict)


@dataclass
class Group:
    state: str = "Dead"
    members: list[tuple[str, str, int]] = field(default_factory=list)
    """Each one's client id, host, and number of partitions."""


class Acl(NamedTuple):
    """One that allows, from any host."""

    operation: str
    resource: str
    name: str
    """With a final * if it is a prefix."""

    def __str__(self) -> str:
        return " ".join(self)


class Admin:
    def __init__(self, options: dict[str, str]) -> None:
        self._trouble = ""
        own = {"client.id": "kubewright", "allow.auto.create.topics": False, "log_level": 0}
        own |= {"reconnect.backoff.max.ms": 2000, "enable.metrics.push": False}
        self._options: dict[str, Any] = {**options, **own, "error_cb": self._note, "logger": log}
        self._born, self._last = time.monotonic(), None
        try:
            self._client: Any = api.AdminClient(self._options)
        except ck.KafkaException as error:
            raise kw.Failed("InvalidConnection", error.args[0].str()) from None

        def batch(call: str, wrap: Callable[[Any], Any] = list, **more: float) -> Batch:
            return Batch(lambda items: self._send(call, wrap(items), **more).values())

        self._cluster = Batch(lambda _: [self._send("describe_cluster")])
        self._topics = batch("describe_topics", ck.TopicCollection)
        self._configs = batch("describe_configs")
        self._create = batch("create_topics", operation_timeout=TIMEOUT)
        self._delete = batch("delete_topics", operation_timeout=TIMEOUT)
        self._grow = batch("create_partitions", operation_timeout=TIMEOUT)
        self._alter = batch("incremental_alter_configs")
        self._credentials = batch("describe_user_scram_credentials")

    async def cluster(self) -> Cluster:
        found = await self._answer(self._cluster("all"))
        return Cluster(found.cluster_id, sorted(node.id for node in found.nodes))

    async def topic(self, name: str) -> Topic | None:
        found = await self._answer(self._topics(name), Errors.UNKNOWN_TOPIC_OR_PART)
        if found is None:
            return None
        # While a partition is being moved, it lists both its old and its new replicas.
        replicas = min(len(partition.replicas) for partition in found.partitions)
        return Topic(str(found.topic_id), len(found.partitions), replicas)

    async def settings(self, topic: str) -> Settings:
        found = await self._answer(self._configs(api.ConfigResource("topic", topic)))
        own = api.ConfigSource.DYNAMIC_TOPIC_CONFIG.value
        overrides = {key: entry.value for key, entry in found.items() if entry.source == own}
        return Settings({key: entry.value for key, entry in found.items()}, overrides)

    async def broker_settings(self, broker: int) -> dict[str, str]:
        """Some clouds do not tell."""
        with contextlib.suppress(kw.Failed):
            asked = self._send("describe_configs", [api.ConfigResource("broker", str(broker))])
            [found] = await self._answers(asked)
            return {key: entry.value for key, entry in found.items() if entry.value is not None}
        return {}

    async def create_topic(
        self, name: str, partitions: int, replicas: int, settings: dict[str, str]
    ) -> None:
        """-1 is the brokers' default."""
        await self._answer(
            self._create(name, NewTopic(name, partitions, replicas, config=settings))
        )

    async def add_partitions(self, name: str, total: int) -> None:
        await self._answer(self._grow(name, NewPartitions(name, total)))

    async def change_settings(self, topic: str, changes: dict[str, str | None]) -> None:
        ops = api.AlterConfigOpType
        entries = [
            api.ConfigEntry(
                key, value, incremental_operation=ops.DELETE if value is None else ops.SET
            )
            for key, value in changes.items()
        ]
        resource = api.ConfigResource("topic", topic, incremental_configs=entries)
        await self._answer(self._alter(topic, resource))

    async def delete_topic(self, name: str) -> None:
        await self._answer(self._delete(name), Errors.UNKNOWN_TOPIC_OR_PART)

    async def group(self, name: str) -> Group:
        asked = self._send("describe_consumer_groups", [name])
        [found] = await self._answers(asked, Errors.GROUP_ID_NOT_FOUND)
        if found is None:
            return Group()
        members = [(m.client_id, m.host, len(m.assignment.topic_partitions)) for m in found.members]
        return Group(found.state.name.title().replace("_", ""), sorted(members))

    async def committed(self, group: str) -> dict[Partition, int]:
        asked = self._send("list_consumer_group_offsets", [ck.ConsumerGroupTopicPartitions(group)])
        [found] = await self._answers(asked)
        return {key: offset for key, offset in self._offsets(found).items() if offset >= 0}

    async def commit(self, group: str, offsets: dict[Partition, int]) -> None:
        wanted = [ck.TopicPartition(*key, offset) for key, offset in offsets.items()]
        request = ck.ConsumerGroupTopicPartitions(group, wanted)
        self._offsets(*await self._answers(self._send("alter_consumer_group_offsets", [request])))

    async def offsets_at(self, partitions: list[Partition], when: int) -> dict[Partition, int]:
        """`when` is EARLIEST, LATEST or a time in ms. For a time, -1 is "no later record"."""
        ends = {EARLIEST: api.OffsetSpec.earliest(), LATEST: api.OffsetSpec.latest()}
        spec = ends.get(when) or api.OffsetSpec.for_timestamp(when)
        wanted = {ck.TopicPartition(*key): spec for key in partitions}
        asked = self._send("list_offsets", wanted) if wanted else {}
        found = zip(asked, await self._answers(asked), strict=True)
        return {(key.topic, key.partition): answer.offset for key, answer in found}

    async def delete_group(self, name: str) -> None:
        await self._answers(self._send("delete_consumer_groups", [name]), Errors.GROUP_ID_NOT_FOUND)

    async def credentials(self, user: str) -> dict[str, int]:
        """For each mechanism that it has a password for, the iterations."""
        found = await self._answer(self._credentials(user), Errors.RESOURCE_NOT_FOUND)
        infos = found.scram_credential_infos if found else ()
        return {info.mechanism.name.replace("_", "-"): info.iterations for info in infos}

    async def set_password(self, user: str, mechanism: str, password: str | None) -> None:
        which = api.ScramMechanism[mechanism.replace("-", "_")]
        change: Any = api.UserScramCredentialDeletion(user, which)
        if password is not None:
            info = api.ScramCredentialInfo(which, ITERATIONS)
            change = api.UserScramCredentialUpsertion(user, info, password.encode())
        asked = self._send("alter_user_scram_credentials", [change])
        await self._answers(asked, Errors.RESOURCE_NOT_FOUND)

    async def acls(self, user: str) -> list[Acl]:
        anything: Any = "ANY", None, "ANY", f"User:{user}", "*", "ANY", "ALLOW"
        [found] = await self._answers(
            {user: self._send("describe_acls", api.AclBindingFilter(*anything))}
        )
        star = {api.ResourcePatternType.PREFIXED: "*"}
        return [
            Acl(b.operation.name, b.restype.name, b.name + star.get(b.resource_pattern_type, ""))
            for b in found
        ]

    async def add_acls(self, user: str, acls: list[Acl]) -> None:
        await self._answers(
            self._send("create_acls", [api.AclBinding(*_parts(user, a)) for a in acls])
        )

    async def remove_acls(self, user: str, acls: list[Acl]) -> None:
        filters = [api.AclBindingFilter(*_parts(user, acl)) for acl in acls]
        await self._answers(self._send("delete_acls", filters))

    def _send(self, call: str, *arguments: Any, **more: float) -> Any:
        return getattr(self._client, call)(*arguments, request_timeout=TIMEOUT + bool(more), **more)

    async def _answers(self, futures: dict[Any, Any], absent: int | None = None) -> list[Any]:
        answers = (self._answer(asyncio.wrap_future(future), absent) for future in futures.values())
        results = await asyncio.gather(*answers, return_exceptions=True)
        for error in (result for result in results if isinstance(result, BaseException)):
            raise error
        return results

    async def _answer(self, asked: Awaitable[Any], absent: int | None = None) -> Any:
        """None for the error `absent`, and for no other."""
        try:
            answer = await asked
        except ck.KafkaException as error:
            if error.args[0].code() != absent:
                raise self._verdict(error.args[0]) from None
            answer = None
        self._client.poll(0)
        self._trouble = ""
        return answer

    def _offsets(self, answer: Any) -> dict[Partition, int]:
        """A request that succeeds can still have failed for a partition."""
        for error in filter(None, (partition.error for partition in answer.topic_partitions)):
            raise self._verdict(error)
        return {(p.topic, p.partition): p.offset for p in answer.topic_partitions}

    def _verdict(self, error: Any) -> Exception:
        if reason := _REASONS.get(error.code()):
            return kw.Failed(reason, error.str())
        if error.code() > 0:
            return kw.Wait("KafkaBusy", f"{error.name()}: {error.str()}", RETRY / 5)
        self._client.poll(0)
        if time.monotonic() - self._born > 2 * TIMEOUT:
            # After the brokers were down, a client can wait for ever for a coordinator that it
            # remembers. The last one is kept until what was asked of it has timed out too.
            spent, self._last = [self._last], self._client
            self._client, self._born = api.AdminClient(self._options), time.monotonic()
            asyncio.get_running_loop().run_in_executor(None, spent.clear)
        return kw.Wait("Unreachable", self._trouble or error.str(), RETRY)

    def _note(self, error: Any) -> None:
        """A request only times out. This hears why, and leaves out what differs each time."""
        if error.code() != Errors._ALL_BROKERS_DOWN:
            self._trouble = error.str().partition(" (after ")[0]

    def close(self) -> None:
        self._client = self._last = None


def _parts(user: str, acl: Acl) -> Iterable[Any]:
    stem = acl.name.removesuffix("*")
    pattern = "PREFIXED" if stem and stem != acl.name else "LITERAL"
    return acl.resource, stem or "*", pattern, f"User:{user}", "*", acl.operation, "ALLOW"


@kw.provider
async def kafka(options: dict[str, str]) -> AsyncIterator[Admin]:
    admin = Admin(options)
    try:
        yield admin
    finally:
        await asyncio.to_thread(admin.close)  # which waits for its threads
