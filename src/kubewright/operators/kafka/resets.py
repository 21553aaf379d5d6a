"""Resetting a consumer group's offsets, exactly once for each `spec.reset.id`.

The target offsets are stored in the status before they are committed, so a retry after a crash
commits the same ones. A reset that fails is declined for good. Otherwise it would run by surprise
whenever the consumers next stop.

An id is spent once its reset has been completed or declined. The argument `target` has the group's
name in Kafka, and the names that its namespace may use.
"""

import kubewright as kw
from kubewright.operators.kafka.client.admin import Admin
from kubewright.operators.kafka.client.types import EARLIEST, LATEST, Partition
from kubewright.operators.kafka.group_kinds import (
    Declined,
    GroupStatus,
    KafkaConsumerGroup,
    Move,
    Reset,
    ResetStatus,
)
from kubewright.operators.kafka.targets import Target

MAX_REMEMBERED_IDS = 100
_CREATED_WITH_RESET = "FromBefore"
"""The reason for declining a reset that was already in the spec when the resource was created."""


def decline_if_created_with_one(group: KafkaConsumerGroup) -> None:
    """Decline a reset that a new resource comes with. It may be an old one, applied again."""
    reset = group.spec.reset
    is_new = not group.status.conditions
    if reset and is_new and not reset.preview:
        message = "the resource came with this reset, so it may have run before; give it a new id"
        group.status.declined = Declined(id=reset.id, reason=_CREATED_WITH_RESET, message=message)


async def reconcile(
    group: KafkaConsumerGroup, ctx: kw.Context, admin: Admin, target: Target
) -> None:
    """Carry out or preview the reset that the spec asks for, unless that has been done."""
    reset = group.spec.reset
    status = group.status
    status.preview = []
    latest_ids = _latest_finished_ids(status)
    status.spent = list(dict.fromkeys([*status.spent, *latest_ids]))[-MAX_REMEMBERED_IDS:]
    if reset is None:
        return
    if reset.id in status.spent and (reset.preview or reset.id not in latest_ids):
        raise kw.Failed("IdUsed", f"there has been a reset with the id {reset.id}; give a new one")
    if reset.preview:
        status.preview = await _plan_moves(reset, status.reset, admin, target)
        return
    if status.declined and status.declined.id == reset.id:
        if status.declined.reason == _CREATED_WITH_RESET:
            return
        raise kw.Failed(status.declined.reason, status.declined.message)
    if reset.id in latest_ids:
        return
    try:
        await _carry_out(group, ctx, admin, target, reset)
    except kw.Failed as failure:
        message = f"{failure.message}. To try again, give the reset a new id"
        status.declined = Declined(id=reset.id, reason=failure.reason, message=message)
        raise kw.Failed(failure.reason, message) from None


def _latest_finished_ids(status: GroupStatus) -> list[str]:
    """Return the ids of the last reset that was declined and of the last that was completed."""
    ids = []
    if status.declined:
        ids.append(status.declined.id)
    if status.reset and status.reset.done:
        ids.append(status.reset.id)
    return ids


async def _carry_out(
    group: KafkaConsumerGroup, ctx: kw.Context, admin: Admin, target: Target, reset: Reset
) -> None:
    status = group.status
    members = (await admin.group(target.name)).members
    if members:
        raise kw.Failed("GroupNotEmpty", f"it has {len(members)} consumers; stop them first")
    if status.reset and status.reset.id == reset.id:
        moves = status.reset.moves
    else:
        moves = await _plan_moves(reset, status.reset, admin, target)
        status.reset = ResetStatus(id=reset.id, moves=moves)
        await ctx.checkpoint()
    committed = await admin.committed(target.name)
    for move in moves:
        # An offset is already at its target if an earlier attempt crashed after the commit.
        if committed.get(_partition_of(move)) not in (move.previous, move.target):
            raise kw.Failed("Overtaken", "consumers have moved on since the reset was begun")
    await admin.commit(target.name, {_partition_of(move): move.target for move in moves})
    status.reset = ResetStatus(id=reset.id, done=True, moves=moves)
    status.declined = None
    ctx.event("Reset", f"moved the offsets of {len(moves)} partitions")


async def _plan_moves(
    reset: Reset, last_reset: ResetStatus | None, admin: Admin, target: Target
) -> list[Move]:
    """Return where the reset would move the offset of each partition."""
    committed = await admin.committed(target.name)
    partitions = sorted(committed)
    if reset.topics:
        partitions = await _selected_partitions(reset, admin, target)
    last_moves = last_reset.moves if last_reset else []
    previous = {
        _partition_of(item): item.previous for item in last_moves if item.previous is not None
    }
    if reset.to == "Previous":
        partitions = [partition for partition in partitions if partition in previous]
        if not partitions:
            raise kw.Failed("NothingToReset", "the group has no earlier offsets to go back to")
    if not partitions:
        raise kw.Failed("NothingToReset", "the group has no offsets; name its topics")
    offsets = await _new_offsets(reset, partitions, previous, admin)
    return [
        Move(
            topic=item.topic,
            partition=item.number,
            previous=committed.get(item),
            target=offsets[item],
        )
        for item in partitions
    ]


async def _new_offsets(
    reset: Reset, partitions: list[Partition], previous: dict[Partition, int], admin: Admin
) -> dict[Partition, int]:
    """Return the offset that the reset asks for in each partition, or the nearest that exists."""
    earliest = await admin.offsets_at(partitions, EARLIEST)
    latest = await admin.offsets_at(partitions, LATEST)
    if reset.time:
        milliseconds = max(int(reset.time.timestamp() * 1000), 0)
        found = await admin.offsets_at(partitions, milliseconds)
        return latest | {partition: offset for partition, offset in found.items() if offset >= 0}
    if reset.to in ("Offset", "Previous"):
        wanted = previous if reset.offset is None else dict.fromkeys(partitions, reset.offset)
        return {item: min(max(wanted[item], earliest[item]), latest[item]) for item in partitions}
    return earliest if reset.to == "Earliest" else latest


async def _selected_partitions(reset: Reset, admin: Admin, target: Target) -> list[Partition]:
    partitions = set[Partition]()
    for selection in reset.topics:
        target.require_allowed(selection.name)
        topic = await admin.topic(selection.name)
        if topic is None:
            raise kw.Failed("UnknownTopic", f"{selection.name} does not exist")
        if max(selection.partitions, default=0) >= topic.partitions:
            message = f"{selection.name} has {topic.partitions} partitions"
            raise kw.Failed("NoSuchPartition", message)
        numbers = selection.partitions or range(topic.partitions)
        partitions.update(Partition(selection.name, number) for number in numbers)
    return sorted(partitions)


def _partition_of(move: Move) -> Partition:
    return Partition(move.topic, move.partition)
