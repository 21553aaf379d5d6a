"""Moving a group's offsets, once. The targets are stored first, so a retry does the same thing."""

import kubewright as kw
from kubewright.operators.kafka.admin import EARLIEST, LATEST, Admin, Partition
from kubewright.operators.kafka.claims import Place
from kubewright.operators.kafka.group_kinds import (
    Declined,
    KafkaConsumerGroup,
    Move,
    Reset,
    ResetStatus,
)


async def follow(group: KafkaConsumerGroup, ctx: kw.Context, admin: Admin, place: Place) -> None:
    reset, status = group.spec.reset, group.status
    status.preview = []
    ended = [status.declined, status.reset if status.reset and status.reset.done else None]
    status.spent = list(dict.fromkeys([*status.spent, *(it.id for it in ended if it)]))[-100:]
    if (
        reset
        and reset.id in status.spent
        and (reset.preview or all(not it or it.id != reset.id for it in ended))
    ):
        raise kw.Failed("IdUsed", f"there has been a reset with the id {reset.id}; give a new one")
    if reset and reset.preview:
        status.preview = await _plan(reset, status.reset, admin, place)
    if reset is None or reset.preview:
        return
    if (declined := status.declined) and declined.id == reset.id:
        if declined.reason == "FromBefore":
            return
        raise kw.Failed(declined.reason, declined.message)
    last = status.reset if status.reset and status.reset.id == reset.id else None
    if last and last.done:
        return
    try:
        await _carry_out(group, ctx, admin, place, reset, last)
    except kw.Failed as failure:  # for good, or it would strike whenever the consumers next stop
        message = f"{failure.message}. To try again, give the reset a new id"
        status.declined = Declined(id=reset.id, reason=failure.reason, message=message)
        raise kw.Failed(failure.reason, message) from None


async def _carry_out(
    group: KafkaConsumerGroup,
    ctx: kw.Context,
    admin: Admin,
    place: Place,
    reset: Reset,
    last: ResetStatus | None,
) -> None:
    status, live = group.status, await admin.group(place.name)
    if live.members:
        raise kw.Failed("GroupNotEmpty", f"it has {len(live.members)} consumers; stop them first")
    if last is None:
        last = ResetStatus(id=reset.id, moves=await _plan(reset, status.reset, admin, place))
        status.reset = last
        await ctx.checkpoint()
    committed = await admin.committed(place.name)
    if any(committed.get((m.topic, m.partition)) not in (m.previous, m.target) for m in last.moves):
        raise kw.Failed("Overtaken", "consumers have moved on since the reset was begun")
    await admin.commit(place.name, {(m.topic, m.partition): m.target for m in last.moves})
    status.reset, status.declined = ResetStatus(id=last.id, done=True, moves=last.moves), None
    ctx.event("Reset", f"moved the offsets of {len(last.moves)} partitions")


async def _plan(reset: Reset, last: ResetStatus | None, admin: Admin, place: Place) -> list[Move]:
    committed = await admin.committed(place.name)
    partitions = await _selected(reset, admin, place) if reset.topics else sorted(committed)
    undo = {(m.topic, m.partition): m.previous for m in (last.moves if last else ())}
    if reset.to == "Previous":
        partitions = [key for key in partitions if undo.get(key) is not None]
    if not partitions:
        lack = (
            "earlier offsets to go back to"
            if reset.to == "Previous"
            else "offsets; name its topics"
        )
        raise kw.Failed("NothingToReset", f"the group has no {lack}")
    first, end = [await admin.offsets_at(partitions, when) for when in (EARLIEST, LATEST)]
    targets = first if reset.to == "Earliest" else end
    if reset.time:
        found = await admin.offsets_at(partitions, max(int(reset.time.timestamp() * 1000), 0))
        targets = end | {key: offset for key, offset in found.items() if offset >= 0}
    elif reset.to in ("Offset", "Previous"):
        asked = undo if reset.offset is None else dict.fromkeys(partitions, reset.offset)
        targets = {key: min(max(asked[key] or 0, first[key]), end[key]) for key in partitions}
    return [
        Move(topic=key[0], partition=key[1], previous=committed.get(key), target=targets[key])
        for key in partitions
    ]


async def _selected(reset: Reset, admin: Admin, place: Place) -> list[Partition]:
    found = set[Partition]()
    for selection in reset.topics:
        place.require(selection.name)
        if not (topic := await admin.topic(selection.name)):
            raise kw.Failed("UnknownTopic", f"{selection.name} does not exist")
        if max(selection.partitions, default=0) >= topic.partitions:
            raise kw.Failed(
                "NoSuchPartition", f"{selection.name} has {topic.partitions} partitions"
            )
        found |= {(selection.name, n) for n in selection.partitions or range(topic.partitions)}
    return sorted(found)
