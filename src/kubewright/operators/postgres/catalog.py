"""The catalog of a pgBackRest repository, and the two decisions that are made from it.

`next_due` says when each type of backup is next due. `plan_restore` chooses the backup and the
timeline from which a recovery target can be reached. Neither does any I/O.

All times here are Unix times. An LSN is a byte position in the write-ahead log (WAL).

The catalog is the list of the repository's backups and archived WAL. A full backup is called fuller
than a differential one, and that fuller than an incremental one.
"""

import math
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

import kubewright as kw
from kubewright.operators.postgres.recovery_kinds import BackupType, Plan, Schedule, Target
from kubewright.workloads import scheduled

WAL_SEGMENT_SIZE = 16 * 1024 * 1024
PGBACKREST_TYPES: dict[BackupType, str] = {
    "Full": "full",
    "Differential": "diff",
    "Incremental": "incr",
}
"""pgBackRest's name for each type of backup, from the fullest type to the smallest."""

_SCHEDULED_ID_SEPARATOR = "-due-"
_BEYOND_ANY_SEGMENT = 1 << 62
_BEYOND_ANY_TIMELINE = 1 << 32


class Backup(msgspec.Struct):
    """One finished backup."""

    label: str
    """pgBackRest's name for it, such as 20260101-010000F."""
    type: str
    """One of the values of `PGBACKREST_TYPES`."""
    start: int
    stop: int
    timeline: int = 1
    lsn: int = 0
    """The WAL position at which it ended."""
    size: int = 0
    """The bytes that it added to the repository."""
    name: str = ""
    """The name of the PostgresBackup that asked for it, if one did."""
    id: str = ""
    """The id that the operator gave it, so as to take it only once."""

    @property
    def schedule_time(self) -> int:
        """Return the time from which the next scheduled backup is counted.

        That is its start, but never before it was due. Otherwise a repository whose clock is
        behind would make the same backup due again.
        """
        due = self.id.partition(_SCHEDULED_ID_SEPARATOR)[2]
        if due.isdecimal():
            return max(self.start, int(due))
        return self.start

    @property
    def finished_at(self) -> datetime:
        return datetime.fromtimestamp(self.stop, UTC)


class Timeline(msgspec.Struct):
    """A PostgreSQL timeline. A new one begins at each failover, switchover and restore."""

    id: int
    began: int
    """When its history file reached the repository."""
    restored: bool
    """It began with a restore, so its parent has later commits that it does not have."""
    forks: dict[int, int]
    """For each ancestor timeline, the LSN at which this one's history leaves it."""


class WalRange(msgspec.Struct):
    """Consecutive WAL segments of one timeline in the archive, by their segment numbers."""

    timeline: int
    first: int
    last: int
    archived_at: int
    """When the last segment reached the archive."""


class Stanza(msgspec.Struct):
    """One cluster's part of a repository: its backups and its archived WAL."""

    name: str
    system_identifier: str = ""
    major_version: int = 0
    backups: list[Backup] = []
    """The backups, oldest first."""
    timelines: list[Timeline] = []
    wal_ranges: list[WalRange] = []
    is_backing_up: bool = False


class DueBackup(NamedTuple):
    """The time at which the schedule next asks for a backup of one type."""

    time: datetime
    type: str

    @property
    def id(self) -> str:
        """Return the id under which it is taken. `Backup.schedule_time` reads the time back."""
        return f"{self.type}{_SCHEDULED_ID_SEPARATOR}{self.time.timestamp():.0f}"


def next_due(schedule: Schedule, backups: list[Backup]) -> list[DueBackup]:
    """Return when each scheduled type is next due, the fullest type first.

    A fuller backup also counts for the smaller types. `backups` must include a full backup.
    """
    crons = {
        "Full": schedule.full,
        "Differential": schedule.differential,
        "Incremental": schedule.incremental,
    }
    due = []
    counted_times = []
    for backup_type, pgbackrest_type in PGBACKREST_TYPES.items():
        for backup in backups:
            if backup.type == pgbackrest_type:
                counted_times.append(backup.schedule_time)
        cron = crons[backup_type]
        if cron:
            last = datetime.fromtimestamp(max(counted_times), UTC)
            due.append(DueBackup(scheduled(backup_type.lower(), cron, last), pgbackrest_type))
    return due


class _Candidate(NamedTuple):
    """A backup from which the target can be reached, and the timeline to follow from it."""

    stanza: Stanza
    backup: Backup
    timeline: int


def plan_restore(stanzas: list[Stanza], target: Target) -> Plan:
    """Choose the newest backup from which the target can be reached, or raise `kw.Failed`."""
    if target.time and target.time > datetime.now(UTC):
        raise kw.Failed("TargetInFuture", f"the time {target.time.isoformat()} has not come yet")
    target_time = target.time.timestamp() if target.time else math.inf

    candidates = []
    for stanza in stanzas:
        if target.backup:
            candidates += _candidates_named(stanza, target.backup)
        else:
            candidates += _candidates_before(stanza, target_time)
    if not candidates:
        raise kw.Failed("NoBackup", _explain_no_backup(stanzas, target))

    chosen = max(candidates, key=lambda candidate: candidate.backup.stop)
    if not target.backup:
        _check_no_gap(chosen, target_time)
    stays_on_timeline = chosen.timeline == chosen.backup.timeline
    return Plan(
        stanza=chosen.stanza.name,
        label=chosen.backup.label,
        timeline="current" if stays_on_timeline else str(chosen.timeline),
        system_identifier=chosen.stanza.system_identifier,
        major_version=chosen.stanza.major_version,
        target=target,
    )


def _candidates_named(stanza: Stanza, name: str) -> list[_Candidate]:
    return [
        _Candidate(stanza, backup, backup.timeline)
        for backup in stanza.backups
        if name in (backup.label, backup.name)
    ]


def _candidates_before(stanza: Stanza, time: float) -> list[_Candidate]:
    timeline = _timeline_to_follow(stanza, time)
    if timeline is None:
        return []
    candidates = []
    for backup in stanza.backups:
        ended_in_time = backup.stop + 1 <= time  # `stop` is rounded down to the second.
        if ended_in_time and _is_in_history(backup, timeline):
            candidates.append(_Candidate(stanza, backup, timeline.id))
    return candidates


def _timeline_to_follow(stanza: Stanza, time: float) -> Timeline | None:
    """Return the timeline whose history has the commits that the cluster had at this time.

    That is the last one before the next restore. A failover only continues the history, whereas a
    restore discards a part of it.
    """
    later_restores = [item.id for item in stanza.timelines if item.restored and item.began > time]
    limit = min(later_restores, default=_BEYOND_ANY_TIMELINE)
    earlier = [item for item in stanza.timelines if item.id < limit]
    # The timeline on which a stanza began may have no history file in it.
    for backup in stanza.backups:
        if backup.timeline < limit:
            earlier.append(Timeline(backup.timeline, began=0, restored=False, forks={}))
    return max(earlier, key=lambda timeline: timeline.id, default=None)


def _is_in_history(backup: Backup, timeline: Timeline) -> bool:
    """Tell whether a backup was taken on this timeline, or on an ancestor before the fork."""
    if backup.timeline == timeline.id:
        return True
    fork_lsn = timeline.forks.get(backup.timeline)
    return fork_lsn is not None and backup.lsn <= fork_lsn


def _check_no_gap(candidate: _Candidate, target_time: float) -> None:
    """Raise `kw.Failed` if WAL is missing between the backup and the target.

    PostgreSQL would take the first missing segment for the end of the archive, and say nothing.
    """
    gap_time = _time_of_first_gap(candidate)
    if gap_time is not None and gap_time < target_time:
        after = datetime.fromtimestamp(gap_time, UTC).isoformat()
        raise kw.Failed(
            "ArchiveGap",
            f"WAL is missing after about {after}, and before the next backup if there is one; "
            "choose a time outside that period, or take a backup",
        )


def _time_of_first_gap(candidate: _Candidate) -> int | None:
    """Return when the last segment before the first gap was archived, or None with no gap."""
    end_segments = _end_segments(candidate.stanza, candidate.timeline)
    needed = (candidate.backup.lsn - 1) // WAL_SEGMENT_SIZE
    complete_until = candidate.backup.stop
    for wal in sorted(candidate.stanza.wal_ranges, key=lambda wal: (wal.timeline, wal.first)):
        last_usable = min(wal.last, end_segments.get(wal.timeline, 0) - 1)
        if last_usable < max(needed, wal.first):
            continue  # Recovery reads nothing from this range.
        if wal.first > needed:
            return complete_until
        needed = last_usable + 1
        complete_until = wal.archived_at
    return None


def _end_segments(stanza: Stanza, timeline: int) -> dict[int, int]:
    """Return, for a timeline and each of its ancestors, the first segment not read from it.

    The segment in which a timeline forks is archived under the new timeline.
    """
    forks = next((item.forks for item in stanza.timelines if item.id == timeline), {})
    ends = {ancestor: lsn // WAL_SEGMENT_SIZE for ancestor, lsn in forks.items()}
    ends[timeline] = _BEYOND_ANY_SEGMENT
    return ends


def _explain_no_backup(stanzas: list[Stanza], target: Target) -> str:
    ends = [backup.finished_at for stanza in stanzas for backup in stanza.backups]
    if not ends:
        return "the repository holds no backup"
    if target.backup:
        return f"the repository holds no backup called {target.backup}"
    wanted = target.time.isoformat() if target.time else "the end of the archive"
    return f"no backup leads to {wanted}; the oldest ended at {min(ends).isoformat()}"
