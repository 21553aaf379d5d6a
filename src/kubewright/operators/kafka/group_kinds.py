"""The kind KafkaConsumerGroup."""

from datetime import datetime
from typing import Annotated, Literal

import kubewright as kw
from kubewright import workloads
from kubewright.operators.kafka.kinds import GROUP, KafkaResourceSpec, Name, OwnershipStatus


class Selection(kw.Model):
    """A topic, or some of its partitions."""

    name: Name
    """The name of the topic in Kafka, including its prefix."""
    partitions: list[Annotated[int, kw.Schema(ge=0)]] = kw.field(default_factory=list)
    """The numbers of the partitions. By default all are selected."""


class Reset(
    kw.Model,
    rules=[
        kw.Rule(
            "(self.to == 'Time') == has(self.time)", "set time if to is Time, and not otherwise"
        ),
        kw.Rule(
            "(self.to == 'Offset') == has(self.offset)",
            "set offset if to is Offset, and not otherwise",
        ),
    ],
):
    """A request to move the group's offsets once. The group must have no members."""

    id: Annotated[str, kw.Schema(min_length=1, max_length=63)]
    """Each new value, such as today's date, asks for one reset."""
    to: Literal["Earliest", "Latest", "Time", "Offset", "Previous"]
    """Where to move the offsets. Previous undoes the last reset."""
    time: datetime | None = None
    """With to: Time, the group will next read the first record from this time on."""
    offset: Annotated[int | None, kw.Schema(ge=0)] = None
    """With to: Offset, the offset for every partition. A partition that lacks it gets the nearest
    one that it has."""
    topics: list[Selection] = kw.field(default_factory=list)
    """The topics to reset. By default they are the partitions in which the group has offsets."""
    preview: bool = False
    """With true, nothing is changed, and status.preview shows what would be."""


class GroupSpec(KafkaResourceSpec):
    """The desired state of a consumer group. The operator does not create the group; its consumers
    do."""

    reset: Reset | None = None
    deletion_policy: workloads.DeletionPolicy = "Retain"
    """Whether the group's offsets are deleted when this resource is."""


class Move(kw.Model):
    """The change of the group's offset in one partition."""

    topic: str
    """The name of the topic."""
    partition: int
    """The number of the partition."""
    previous: int | None = None
    """The offset before the reset, if the group had one."""
    target: int
    """The offset after the reset."""


class ResetStatus(kw.Model):
    """The last reset that was carried out, or is about to be."""

    id: str = ""
    """The id of the reset."""
    done: bool = False
    """Whether the new offsets have been committed."""
    moves: list[Move] = kw.field(default_factory=list)
    """The change in each partition."""


class Declined(kw.Model):
    """The last reset that was refused. It will never be carried out."""

    id: str = ""
    """The id of the reset."""
    reason: str = ""
    """The reason for the refusal, in one word."""
    message: str = ""
    """The reason for the refusal, as a sentence."""


class Consumer(kw.Model):
    """One member of the group."""

    client_id: str = ""
    """The client id that the consumer gave."""
    host: str = ""
    """The address from which the consumer connects."""
    partitions: int = 0
    """The number of partitions that are assigned to the consumer."""


class GroupStatus(OwnershipStatus):
    """The observed state of a consumer group."""

    state: Annotated[str, kw.Column("State")] = ""
    """The group's state, such as Stable or Empty. Dead means that Kafka does not know the group."""
    member_count: Annotated[int, kw.Column("Members")] = 0
    """The number of consumers in the group."""
    members: list[Consumer] = kw.field(default_factory=list)
    """The first hundred consumers in the group."""
    lag: Annotated[int, kw.Column("Lag")] = 0
    """The total number of records after the group's committed offsets."""
    lag_by_topic: dict[str, int] = kw.field(default_factory=dict)
    """The lag in each topic."""
    preview: list[Move] = kw.field(default_factory=list)
    """What a reset with preview: true would change."""
    reset: ResetStatus | None = None
    declined: Declined | None = None
    spent: list[str] = kw.field(default_factory=list)
    """The ids of the last hundred resets, which are never acted on again."""


class KafkaConsumerGroup(kw.Resource, group=GROUP, version="v1", short_names=["kafkagroup"]):
    """A Kafka consumer group. The resource shows its members and lag, and can reset its offsets."""

    spec: GroupSpec = kw.field(default_factory=GroupSpec)
    status: GroupStatus = kw.field(default_factory=GroupStatus)
