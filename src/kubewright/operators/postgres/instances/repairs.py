"""Brings back a replica that has lost its volume, waits after a rewind, or is too far behind.

A replica that is behind is still a copy of the data. So it first tries the WAL archive, and is
cloned anew only once it has shown that it can reach the primary.
"""

import contextlib

import kubewright as kw
from kubewright.operators.postgres import history
from kubewright.operators.postgres.clients.patroni import POLL_INTERVAL, ClusterState
from kubewright.operators.postgres.instances.observation import Observation
from kubewright.workloads import Member

ALWAYS_WORTH_REPLAYING_BYTES = 1024**3
"""Beyond this, WAL is replayed only if there is less of it than a clone would copy."""
MAX_STALLED_SECONDS = 90
"""A replica that has replayed nothing from the archive for this long gives up on it."""


async def repair_replicas(ctx: kw.Context, observed: Observation) -> None:
    """Take the next step of any repair, and raise `kw.Wait` while one is going on."""
    _protect_last_volume(observed.members)
    if observed.archiver is None:  # No primary answers, so nothing could be cloned.
        return
    await _replace_lost_volumes(ctx, observed)
    await _let_rewound_replicas_start(observed)
    oldest_lsn = observed.archiver.oldest_lsn
    for replica in observed.replicas:
        position = _stalled_position(observed.state, replica)
        if 0 < position < oldest_lsn:
            await _replay_from_archive(observed, replica.name, position, oldest_lsn)
            await _reinitialize(ctx, observed, replica, position)


def _protect_last_volume(members: list[Member]) -> None:
    """Stop if the only member's PVC is being deleted. It lasts only as long as its pod."""
    if len(members) == 1 and any(pvc.metadata.deletion_timestamp for pvc in members[0].claims):
        raise kw.Failed(
            "LastCopy",
            "the only volume is being deleted, and would be lost with its pod; add an instance",
        )


async def _replace_lost_volumes(ctx: kw.Context, observed: Observation) -> None:
    """Delete replicas' PVCs that lost their volume, and replace pods whose PVC is deleted."""
    for member in observed.members:
        for pvc in member.claims:
            if pvc.status.phase == "Lost" and member.name != observed.state.primary:
                await ctx.delete(pvc)
            if member.pod and pvc.metadata.deletion_timestamp:
                member.outdated = True


async def _let_rewound_replicas_start(observed: Observation) -> None:
    """Have the primary write the WAL that a replica which is starting may be waiting for.

    After pg_rewind, a replica must replay up to what was then the primary's insert position. At
    the start of a WAL page, that position is after the page's header. Only a new record reaches
    it, and an idle primary writes none.
    """
    state = observed.state
    if state.is_standby or observed.has_full_disk(state.primary):
        return
    if any(state.member(replica.name).state == "starting" for replica in observed.replicas):
        with contextlib.suppress(kw.Wait):  # A failure must not hold up the other repairs.
            await observed.agent.advance_wal(observed.require_primary())


def _stalled_position(state: ClusterState, replica: Member) -> int:
    """Return the LSN of a replica that runs but does not stream, and otherwise 0."""
    reported = state.member(replica.name)
    if reported.role != "replica" or reported.state != "running":
        return 0
    if replica.ready or state.is_streaming(replica.name):
        return 0
    return max(reported.xlog.received_location or 0, reported.xlog.replayed_location or 0)


async def _replay_from_archive(observed: Observation, name: str, position: int, end: int) -> None:
    """Raise `kw.Wait` while the replica catches up from the archive. Return if it cannot."""
    stanza = observed.stanza
    if stanza is None or not stanza.backups:
        return
    if end - position > max(stanza.backups[-1].database_size, ALWAYS_WORTH_REPLAYING_BYTES):
        return
    timeline = observed.state.member(observed.state.primary).timeline or 0
    if not history.has_wal(stanza, timeline, position, end):
        return
    stalled_seconds = await observed.agent.use_archive(observed.pod(name), position)
    if stalled_seconds < MAX_STALLED_SECONDS:
        raise kw.Wait("CatchingUp", f"{name} is replaying WAL from the archive", POLL_INTERVAL)


async def _reinitialize(
    ctx: kw.Context, observed: Observation, replica: Member, position: int
) -> None:
    """Have the replica clone the primary, if it can reach it and is still at this position.

    In every case, this raises `kw.Wait`.
    """
    pod = observed.pod(replica.name)
    problem = f"{replica.name} needs WAL that the primary no longer has"
    error = await observed.agent.try_replication(pod, observed.require_primary())
    if error:
        message = f"{problem}. Its data is kept until it can reach the primary: {error}"
        raise kw.Wait("PrimaryUnreachable", message, 2 * POLL_INTERVAL)

    # The position was read before the primary's oldest WAL, so it may only have looked too old.
    fresh_state = await observed.patroni.read_state(observed.members)
    if _stalled_position(fresh_state, replica) != position:
        message = f"{replica.name} is kept: on a second look it has advanced, or does not answer"
        raise kw.Wait("CatchingUp", message, POLL_INTERVAL)

    await observed.patroni.reinitialize(pod)
    message = f"{problem}, so it is being reinitialized"
    ctx.event("Rebuilding", message)
    raise kw.Wait("Rebuilding", message, POLL_INTERVAL / 2)
