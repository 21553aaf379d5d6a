"""What the Kafka client returns: plain values, with nothing of confluent-kafka in them."""

from dataclasses import dataclass, field
from typing import NamedTuple

EARLIEST = -2
"""In place of a timestamp, this asks for the offset of a partition's first record."""
LATEST = -1
"""In place of a timestamp, this asks for the offset after a partition's last record."""
BROKER_DEFAULT = -1
"""In place of a number of partitions or replicas, this leaves the choice to the brokers."""
SCRAM_ITERATIONS = 8192
"""The iteration count of the passwords that we set. Kafka's own tool uses 4,096, so the count shows
whether someone else has set a password."""


class KafkaCluster(NamedTuple):
    """A Kafka cluster's id, and the ids of the brokers that are up."""

    id: str
    brokers: list[int]


class Partition(NamedTuple):
    """One partition of a topic."""

    topic: str
    number: int


@dataclass
class Topic:
    """A topic as the brokers describe it. A topic that is deleted and recreated gets a new id."""

    id: str
    partitions: int
    replicas: int


@dataclass
class TopicSettings:
    """The configuration of a topic."""

    effective: dict[str, str] = field(default_factory=dict)
    """Every setting, including those that come from the brokers' defaults."""
    overrides: dict[str, str] = field(default_factory=dict)
    """The settings that were set on this topic itself."""


class GroupMember(NamedTuple):
    """One consumer in a group, with the number of partitions that are assigned to it."""

    client_id: str
    host: str
    partitions: int


@dataclass
class Group:
    """A consumer group. Kafka reports the state Dead for a group that it does not know."""

    state: str = "Dead"
    members: list[GroupMember] = field(default_factory=list)


class Acl(NamedTuple):
    """An access control entry that allows a user one operation, from any host."""

    operation: str
    resource_type: str
    name: str
    """The name of the topic, group or transactional id. It ends in * if it is a prefix."""

    def __str__(self) -> str:
        return " ".join(self)
