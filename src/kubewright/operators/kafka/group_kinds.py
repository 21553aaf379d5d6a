from datetime import datetime
from typing import Annotated, Literal

import kubewright as kw
from kubewright import workloads
from kubewright.operators.kafka.kinds import GROUP, Claim, Name, Placed


class Selection(kw.Model):
    """A topic, or some of it."""

    name: Name
    partitions: list[Annotated[int, kw.Schema(ge=0)]] = kw.field(default_factory=list)
    """By default all."""


class Reset(
    kw.Model,
    rules=[
        kw.Rule("(self.to == 'Time') == has(self.time)", "to: Time goes with time"),
        kw.Rule("(self.to == 'Offset') == has(self.offset)", "to: Offset goes with offset"),
    ],
):
    """Moves the group's offsets, once. The group must have no members."""

    id: Annotated[str, kw.Schema(min_length=1, max_length=63)]
    """Each new value, such as today's date, asks for one."""
    to: Literal["Earliest", "Latest", "Time", "Offset", "Previous"]
    """Previous undoes the last reset."""
    time: datetime | None = None
    """The first record from then on is the next to be read."""
    offset: Annotated[int | None, kw.Schema(ge=0)] = None
    """In each partition; or the nearest that it has."""
    topics: list[Selection] = kw.field(default_factory=list)
    """By default the partitions in which the group has offsets."""
    preview: bool = False
    """Only show in status.preview what would happen."""


class GroupSpec(Placed):
    """A consumer group. Its consumers create it."""

    reset: Reset | None = None
    deletion_policy: workloads.DeletionPolicy = "Retain"
    """For its offsets."""


class Move(kw.Model):
    """Of the offset in one partition."""

    topic: str
    partition: int
    previous: int | None = None
    target: int


class ResetStatus(kw.Model):
    """The last reset that was carried out, or is about to be."""

    id: str = ""
    done: bool = False
    moves: list[Move] = kw.field(default_factory=list)


class Declined(kw.Model):
    """A reset that will never be carried out."""

    id: str = ""
    reason: str = ""
    message: str = ""


class Consumer(kw.Model):
    """One member."""

    client_id: str = ""
    host: str = ""
    partitions: int = 0
    """How many it reads."""


class GroupStatus(Claim):
    """The group as it is."""

    state: Annotated[str, kw.Column("State")] = ""
    """Such as Stable or Empty. Dead means that Kafka does not know it."""
    member_count: Annotated[int, kw.Column("Members")] = 0
    members: list[Consumer] = kw.field(default_factory=list)
    """The first hundred."""
    lag: Annotated[int, kw.Column("Lag")] = 0
    """Records after its offsets, in all."""
    lag_by_topic: dict[str, int] = kw.field(default_factory=dict)
    preview: list[Move] = kw.field(default_factory=list)
    reset: ResetStatus | None = None
    declined: Declined | None = None
    spent: list[str] = kw.field(default_factory=list)
    """The ids of the last hundred resets, which are never acted on again."""


class KafkaConsumerGroup(kw.Resource, group=GROUP, version="v1", short_names=["kafkagroup"]):
    """Shows a consumer group's members and lag, and resets its offsets."""

    spec: GroupSpec = kw.field(default_factory=GroupSpec)
    status: GroupStatus = kw.field(default_factory=GroupStatus)
