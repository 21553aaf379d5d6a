"""When backups are due, and which backup and timeline a restore uses."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kubewright as kw
from kubewright.operators.postgres.catalog import (
    WAL_SEGMENT_SIZE,
    Backup,
    Stanza,
    Timeline,
    WalRange,
    next_due,
    plan_restore,
)
from kubewright.operators.postgres.recovery_kinds import Schedule, Target


def at(seconds):
    return Target(time=datetime.fromtimestamp(seconds, UTC))


# A failover at 200. At 400, a restore to 250, which leaves the backup at 300 behind.
HISTORY = Stanza(
    "db",
    backups=[
        Backup("a", "full", 90, 100, 1, 1000),
        Backup("b", "diff", 290, 300, 2, 3000, name="named"),
        Backup("c", "full", 490, 500, 3, 2800),
    ],
    timelines=[Timeline(2, 200, False, {1: 2000}), Timeline(3, 400, True, {1: 2000, 2: 2500})],
)


@pytest.mark.parametrize(
    ("target", "label", "timeline"),
    [
        (at(150), "a", "2"),
        (at(300.5), "a", "2"),
        (at(350), "b", "current"),
        (at(450), "a", "3"),
        (Target(), "c", "current"),
        (Target(backup="named"), "b", "current"),
        (Target(backup="a"), "a", "current"),
    ],
)
def test_a_restore_follows_the_timeline_that_was_live_then(target, label, timeline):
    found = plan_restore([HISTORY], target)
    assert (found.label, found.timeline) == (label, timeline)


@given(st.floats(0, 1000))
def test_a_plan_never_starts_from_a_backup_that_ended_after_its_target(time):
    if at(time).time.timestamp() < 101:
        with pytest.raises(kw.Failed, match="the oldest ended at 1970-01-01T00:01:40"):
            plan_restore([HISTORY], at(time))
    else:
        label = plan_restore([HISTORY], at(time)).label
        assert next(b.stop for b in HISTORY.backups if b.label == label) < time


def test_of_several_clusters_in_one_repository_the_one_of_that_time_is_taken():
    later = Stanza("later", backups=[Backup("z", "full", 890, 900)])
    assert [plan_restore([HISTORY, later], t).stanza for t in (at(600), Target())] == [
        "db",
        "later",
    ]


def test_a_fuller_backup_counts_for_the_lesser_types():
    hourly = Schedule(full="0 0 * * *", differential="", incremental="0 * * * *")
    backups = [Backup("a", "full", 7300, 7400), Backup("b", "incr", 3700, 3800)]
    due = [(slot.timestamp(), type) for slot, type in next_due(hourly, backups)]
    assert due == [(86400, "full"), (10800, "incr")]


def test_a_backup_that_began_early_by_the_repositorys_clock_is_not_due_again():
    early = Backup("a", "full", 86399, 86405, id="full-due-86400")
    [(slot, _)] = next_due(Schedule(full="0 0 * * *", differential=""), [early])
    assert slot.timestamp() == 2 * 86400


@pytest.mark.parametrize(
    ("wal_ranges", "has_no_gap"),
    [
        ([(1, 2, 8), (2, 9, 12)], True),
        ([(1, 0, 0), (1, 2, 20), (2, 9, 12)], True),
        ([(1, 2, 5), (2, 9, 12)], False),
        ([(1, 2, 20), (2, 10, 12)], False),
        ([(1, 2, 8), (2, 9, 9), (2, 11, 12)], False),
    ],
)
def test_the_end_of_the_archive_is_never_a_gap_in_it(wal_ranges, has_no_gap):
    backups = [Backup("a", "full", 90, 100, 1, 3 * WAL_SEGMENT_SIZE + 9)]
    timelines = [Timeline(2, 200, False, {1: 9 * WAL_SEGMENT_SIZE + 9})]
    archived = [WalRange(*numbers, archived_at=150) for numbers in wal_ranges]
    stanza = Stanza("db", backups=backups, timelines=timelines, wal_ranges=archived)
    assert plan_restore([stanza], at(140)).label == "a"
    if has_no_gap:
        assert plan_restore([stanza], Target()).timeline == "2"
    else:
        with pytest.raises(kw.Failed, match="ArchiveGap: .* after about 1970-01-01T00:02:30"):
            plan_restore([stanza], Target())


@pytest.mark.parametrize("cron", ["daily", "61 * * * *", "* * * * * *", "0 0 30 2 *"])
def test_a_bad_schedule_is_named(cron):
    with pytest.raises(kw.Failed, match="InvalidSchedule: incremental: '"):
        next_due(Schedule(incremental=cron), HISTORY.backups)
