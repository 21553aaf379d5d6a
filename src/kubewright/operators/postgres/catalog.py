"""What a repository holds, and what follows from that: the next backup, and a restore's plan."""

from datetime import UTC, datetime

import msgspec

import kubewright as kw
from kubewright.operators.postgres.recovery_kinds import BackupType, Plan, Schedule, Target
from kubewright.workloads import scheduled

SEGMENT = 16 << 20
TYPES: dict[BackupType, str] = {"Full": "full", "Differential": "diff", "Incremental": "incr"}


class Backup(msgspec.Struct):
    label: str
    type: str
    start: int
    stop: int
    timeline: int = 1
    lsn: int = 0
    """Where it ended."""
    size: int = 0
    name: str = ""
    """Of its PostgresBackup."""
    id: str = ""

    @property
    def counts_from(self) -> int:
        """No earlier than it was due, even if the repository's clock is behind."""
        due = self.id.partition("-due-")[2]
        return max(self.start, int(due) if due.isdecimal() else 0)

    @property
    def finished_at(self) -> datetime:
        return datetime.fromtimestamp(self.stop, UTC)


class Timeline(msgspec.Struct):
    id: int
    began: int
    """When its history reached the repository."""
    restored: bool
    """It began with a restore, and so left commits behind on its parent."""
    forks: dict[int, int]
    """For each ancestor, where it was left."""


class Run(msgspec.Struct):
    """WAL files that follow each other in the archive, by their numbers."""

    timeline: int
    first: int
    last: int
    until: int
    """When the last one got there."""


class Stanza(msgspec.Struct):
    name: str
    system_identifier: str = ""
    major_version: int = 0
    backups: list[Backup] = []
    """Oldest first."""
    timelines: list[Timeline] = []
    runs: list[Run] = []
    busy: bool = False
    """A backup is running."""


def next_due(schedule: Schedule, backups: list[Backup]) -> list[tuple[datetime, str]]:
    """When each type is next due, the fullest first. There must be a full backup."""
    due, counted = [], []
    crons = schedule.full, schedule.differential, schedule.incremental
    for (field, type), cron in zip(TYPES.items(), crons, strict=True):
        counted += [backup.counts_from for backup in backups if backup.type == type]
        if cron:
            last = datetime.fromtimestamp(max(counted), UTC)
            due.append((scheduled(field.lower(), cron, last), type))
    return due


def plan(stanzas: list[Stanza], target: Target) -> Plan:
    """It raises `kw.Failed` unless a backup leads to the target."""
    time = target.time.timestamp() if target.time else float("inf")
    if target.time and target.time > datetime.now(UTC):
        raise kw.Failed("TargetInFuture", f"{target.time.isoformat()} has not come yet")
    fitting = []
    for stanza in stanzas:
        timeline = _live_at(stanza, time)
        for backup in stanza.backups:
            if target.backup in (backup.label, backup.name):
                fitting.append((stanza, backup, backup.timeline))
            # `stop` is rounded down to the second.
            elif not target.backup and backup.stop + 1 <= time and _leads(backup, timeline):
                fitting.append((stanza, backup, timeline.id if timeline else backup.timeline))
    if not fitting:
        raise kw.Failed("NoBackup", _lack(stanzas, target))
    stanza, backup, wanted = max(fitting, key=lambda found: found[1].stop)
    if not target.backup and (until := _unbroken_until(stanza, backup, wanted)) < time:
        end = datetime.fromtimestamp(until, UTC).isoformat()
        said = f"WAL is missing after about {end}, and before the next backup if there is one"
        raise kw.Failed("ArchiveGap", f"{said}; choose a time outside that, or take a backup")
    return Plan(
        stanza=stanza.name,
        label=backup.label,
        timeline="current" if wanted == backup.timeline else str(wanted),
        system_identifier=stanza.system_identifier,
        major_version=stanza.major_version,
        target=target,
    )


def _unbroken_until(stanza: Stanza, backup: Backup, timeline: int) -> float:
    """PostgreSQL takes the first file that is missing for the end, and says nothing."""
    forks = next((t.forks for t in stanza.timelines if t.id == timeline), {})
    # The file in which a timeline was left is archived as its successor's.
    ends = {id: lsn // SEGMENT for id, lsn in sorted(forks.items())} | {timeline: 1 << 62}
    needed, until = (backup.lsn - 1) // SEGMENT, backup.stop
    for run in sorted(stanza.runs, key=lambda run: (run.timeline, run.first)):
        last = min(run.last, ends.get(run.timeline, 0) - 1)
        if last >= max(needed, run.first):
            if run.first > needed:
                return until
            needed, until = last + 1, run.until
    return float("inf")


def _live_at(stanza: Stanza, time: float) -> Timeline | None:
    """The last one before the next restore. Failovers in between only continue what was."""
    end = min((t.id for t in stanza.timelines if t.restored and t.began > time), default=1 << 32)
    before = [t for t in stanza.timelines if t.id < end]
    # Of the timeline that a stanza began on, it may have no history.
    before += [Timeline(b.timeline, 0, False, {}) for b in stanza.backups if b.timeline < end]
    return max(before, key=lambda timeline: timeline.id, default=None)


def _leads(backup: Backup, timeline: Timeline | None) -> bool:
    return timeline is not None and (
        backup.timeline == timeline.id or backup.lsn <= timeline.forks.get(backup.timeline, -1)
    )


def _lack(stanzas: list[Stanza], target: Target) -> str:
    ends = [backup.finished_at for stanza in stanzas for backup in stanza.backups]
    if not ends:
        return "the repository holds no backup"
    if target.backup:
        return f"the repository holds no backup called {target.backup}"
    wanted = target.time.isoformat() if target.time else "the end of the archive"
    return f"no backup leads to {wanted}; the oldest ended at {min(ends).isoformat()}"
