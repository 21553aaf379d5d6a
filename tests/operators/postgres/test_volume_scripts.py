"""The scripts that delete data or WAL from a volume do so only when another copy is assured.

The volume is a folder, and PostgreSQL's programs are shell scripts that succeed or fail as told.
"""

import json
import os
import shutil
import struct
import subprocess
import sys
import types

import pytest

from kubewright.operators.postgres.agent import keep_wal, leftover_wal, member
from kubewright.operators.postgres.agent import volume as volume_agent

SIZE = leftover_wal.SEGMENT_SIZE


@pytest.fixture
def volume(tmp_path, monkeypatch):
    for module in (keep_wal, leftover_wal, member, volume_agent):
        for name, path in list(vars(module).items()):
            if name.isupper() and str(path).startswith(("/pgdata", "/tmp")):
                monkeypatch.setattr(module, name, tmp_path / str(path)[1:])
    (tmp_path / "tmp").mkdir()
    leftover_wal.STATUS.mkdir(parents=True)
    (member.DATA / "PG_VERSION").write_text("old")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def program(name, script):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" >>$0.calls\n{script}\n')
        (tmp_path / name).chmod(0o755)

    def has_free(free):
        usage = types.SimpleNamespace(free=free, used=SIZE)
        monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)

    def calls(name):
        return (tmp_path / f"{name}.calls").read_text().splitlines()

    has_free(1 << 40)
    return types.SimpleNamespace(program=program, has_free=has_free, calls=calls)


def segment(number, marker=None, holding=None):
    file = leftover_wal.WAL / f"{1:08X}{number:016X}"
    with file.open("wb") as output:
        output.write(struct.pack("=8xQ", (holding or number) * SIZE))
        output.truncate(SIZE)
    if marker:
        (leftover_wal.STATUS / f"{file.name}.{marker}").touch()
    return file


def numbers_in(folder):
    return sorted(int(file.name[8:], 16) for file in folder.glob("0*"))


COPIES = 'mkdir "${1#*=}" && echo new >"${1#*=}/PG_VERSION"'


@pytest.mark.parametrize(
    ("free", "primary_answers", "is_kept"),
    [(1 << 40, True, True), (0, False, True), (0, True, False)],
)
def test_old_data_outlives_a_failed_clone_unless_its_room_is_needed(
    volume, free, primary_answers, is_kept
):
    volume.has_free(free)
    volume.program("psql", "true" if primary_answers else "false")
    volume.program("pg_basebackup", "false")
    for _ in range(2):
        with pytest.raises(subprocess.CalledProcessError):
            member.copy("--connstring=host=primary")
        assert (member.SUPERSEDED / "PG_VERSION").exists() == is_kept

    volume.program("psql", "true")
    volume.program("pg_basebackup", COPIES)
    member.copy("--connstring=host=primary")
    assert (member.DATA / "PG_VERSION").read_text() == "new\n"
    assert not member.SUPERSEDED.exists()


def test_old_data_is_erased_once_a_clone_has_run_out_of_room(volume):
    volume.has_free(SIZE)  # That is room for the old data twice, but the primary has more.
    volume.program("psql", "true")
    volume.program("pg_basebackup", f"{COPIES}; false")
    for is_kept in (True, False):
        with pytest.raises(subprocess.CalledProcessError):
            member.copy("--connstring=host=primary")
        assert member.SUPERSEDED.exists() == is_kept


def test_a_file_that_patroni_cannot_archive_is_kept_and_the_next_is_not_tried(volume):
    volume.program("pgbackrest", "false")
    for number in (1, 2):
        with pytest.raises(SystemExit):
            keep_wal.archive(["pgbackrest", str(segment(number, "ready"))])
    assert (numbers_in(keep_wal.UNARCHIVED), len(volume.calls("pgbackrest"))) == ([1, 2], 1)


def test_kept_wal_is_deleted_only_once_it_is_archived_or_has_been_overwritten(volume):
    volume.has_free(0)  # So the files are linked, and not copied.
    for number in (1, 2):
        segment(number, "ready")
    segment(3, "done")
    keep_wal.keep_all()
    segment(2, holding=9)
    volume.program("pgbackrest", "echo 'ERROR: no route' >&2; false")
    with pytest.raises(RuntimeError, match="cannot be archived: no route"):
        leftover_wal.archive("db", missing=[])
    assert numbers_in(leftover_wal.UNARCHIVED) == [1, 2]

    volume.program("pgbackrest", "true")
    assert leftover_wal.archive("db", missing=[]) == 1
    assert numbers_in(leftover_wal.UNARCHIVED) == []
    assert not any(call.endswith("2") for call in volume.calls("pgbackrest"))


@pytest.mark.parametrize(
    ("used", "free", "copied"),
    [
        (4, 12, [1, 2, 3, 4]),
        (6, 8, [1, 2]),
        (5000, 1000, [1, 2, 3, 4]),
        (5000, 20, [1, 2, 3]),
        (5000, 15, []),
    ],
)
def test_wal_is_copied_while_there_is_room_and_so_outlives_the_reuse_of_its_file(
    volume, monkeypatch, used, free, copied
):
    """`used` and `free` are in segments."""

    def disk_usage(path):
        copies = sum(file.stat().st_nlink == 1 for file in keep_wal.UNARCHIVED.iterdir())
        return types.SimpleNamespace(used=(used + copies) * SIZE, free=(free - copies) * SIZE)

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    for number in (1, 2, 3, 4):
        segment(number, "ready")
        if number % 2 == 0:  # A later call counts what an earlier one has kept.
            keep_wal.keep_all()
    assert numbers_in(keep_wal.UNARCHIVED) == [1, 2, 3, 4]

    for number in (1, 2, 3, 4):
        segment(number, "done", holding=9)
    volume.program("pgbackrest", "true")
    assert leftover_wal.archive("db", missing=[]) == len(copied)
    if copied:
        assert [int(call[-16:], 16) for call in volume.calls("pgbackrest")] == copied


def test_a_gap_is_filled_only_from_segments_that_are_complete(volume):
    files = [segment(1, "done"), segment(2, "done"), segment(3)]
    volume.program("pgbackrest", "true")
    assert leftover_wal.archive("db", missing=[[files[1].name, files[2].name]]) == 1
    assert volume.calls("pgbackrest")[0].endswith(files[1].name)


def test_a_full_volume_loses_only_archived_wal_from_before_its_checkpoint(volume):
    volume.has_free(0)
    files = [segment(1), segment(2), segment(3, "ready"), segment(4, "ready")]
    files[0].rename(files[0].with_name(f"{1:024X}"))  # This one ends an earlier timeline.
    volume.program("pg_controldata", f'echo "Latest checkpoint\'s REDO WAL file:  {files[3].name}"')
    volume.program("pgbackrest", "false")
    with pytest.raises(RuntimeError):
        leftover_wal.free_space("db")
    assert numbers_in(leftover_wal.WAL) == [1, 2, 3, 4]
    volume.program("pgbackrest", "true")
    leftover_wal.free_space("db")
    assert numbers_in(leftover_wal.WAL) == [1, 4]


def test_wal_that_cannot_go_into_the_archive_is_set_apart_and_not_deleted(volume):
    segment(1, "ready")
    keep_wal.keep_all()
    volume.program("pgbackrest", f"exit {leftover_wal.ALREADY_ARCHIVED}")
    leftover_wal.archive("db", missing=[])
    segment(2, "ready")
    keep_wal.keep_all()
    member.begin_epoch("7")
    assert numbers_in(leftover_wal.UNARCHIVED) == []
    assert len(list(leftover_wal.ABANDONED.rglob("0*"))) == 2


@pytest.mark.parametrize(
    ("free", "copy_fails", "is_copied"), [(16, False, True), (15, False, False), (16, True, False)]
)
def test_wal_is_set_apart_once_and_as_a_copy_if_that_can_be_made(
    volume, monkeypatch, free, copy_fails, is_copied
):
    def run_out_of_room(source, target):
        target.write_text("part")
        raise OSError("No space left on device")

    if copy_fails:
        monkeypatch.setattr(shutil, "copyfile", run_out_of_room)
    volume.has_free(free * SIZE)
    file = segment(1, "done")
    volume.program("pgbackrest", f"exit {leftover_wal.ALREADY_ARCHIVED}")
    for _ in range(2):
        leftover_wal.archive("db", missing=[[file.name, file.name]])
    [kept] = leftover_wal.ABANDONED.iterdir()
    assert kept.read_bytes() == file.read_bytes()
    assert kept.samefile(file) != is_copied


def test_links_that_were_kept_earlier_do_not_count_against_the_room_for_copies(volume, monkeypatch):
    usage = types.SimpleNamespace(used=5000 * SIZE, free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    linked = segment(1, "ready")
    keep_wal.keep_all()
    usage.free = 16 * SIZE
    copied = segment(2, "ready")
    keep_wal.keep_all()
    assert (linked.stat().st_nlink, copied.stat().st_nlink) == (2, 1)
    assert numbers_in(keep_wal.UNARCHIVED) == [1, 2]


@pytest.mark.parametrize("was_chosen", [True, False])
def test_only_the_chosen_volume_keeps_its_data_in_a_new_epoch(volume, monkeypatch, was_chosen):
    def config_for(stanza):
        command = f"pgbackrest --stanza={stanza} archive-push %p"
        return {"ttl": 30, "postgresql": {"parameters": {"archive_command": command}}}

    cached = member.DATA / "patroni.dynamic.json"
    cached.write_text(json.dumps(config_for("db-old")))
    if was_chosen:
        volume_agent.begin_epoch(7, "db-new")

    monkeypatch.setattr(member, "check", lambda major: None)
    monkeypatch.setattr(member, "check_call", lambda command: None)
    monkeypatch.setattr(os, "execvp", lambda program, command: None)
    monkeypatch.setattr(os, "environ", {"POD_IP": "10.0.0.1"})
    member.start("7")
    home = member.DATA if was_chosen else member.SUPERSEDED
    stanza = "db-new" if was_chosen else "db-old"
    assert json.loads((home / cached.name).read_text()) == config_for(stanza)
    assert member.DATA.exists() == was_chosen
    assert member.EPOCH.read_text() == "7"


@pytest.mark.parametrize(("fetch_status", "expected"), [(0, 0), (1, 1), (29, 126), (103, 126)])
def test_only_an_absent_wal_file_ends_a_recovery(volume, fetch_status, expected):
    """PostgreSQL stops with an error for a status above 125, and otherwise promotes."""
    volume.program("pgbackrest", f"exit {fetch_status}")
    assert subprocess.call(member.restore_command(["--stanza=s"]), shell=True) == expected


@pytest.mark.parametrize("target", [{}, {"time": "2026-03-01T09:30:00Z"}])
def test_pgbackrest_is_told_the_plans_timeline_which_need_not_be_the_latest(
    volume, monkeypatch, target
):
    volume.program("pgbackrest", "false")
    monkeypatch.setattr(member, "check", lambda major: None)
    monkeypatch.setattr(member, "check_call", subprocess.call)
    monkeypatch.setattr(member, "_recover", lambda *arguments: sys.exit())
    monkeypatch.setattr(member, "FILES", member.VOLUME)
    (member.FILES / "initial.json").write_text("{}")
    plan = {"stanza": "s", "label": "l", "host": "h", "majorVersion": 17, "timeline": "13"}
    with pytest.raises(SystemExit):
        member.restore(json.dumps(plan | {"target": target}))
    assert "--target-timeline=13" in volume.calls("pgbackrest")[0].split()
