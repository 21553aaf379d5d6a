"""Keeps the WAL that a primary could not archive, so that the operator can archive it later.

Once a member is a replica, PostgreSQL and pg_rewind delete its WAL whether or not it was archived.

- `keep_wal.py` keeps every file that is waiting to be archived.
- `keep_wal.py COMMAND... FILE` is the `archive_command`, and runs that command.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

VOLUME = Path("/pgdata")
WAL = VOLUME / "data/pg_wal"
WAL_VOLUME = Path("/pgwal") if Path("/pgwal").exists() else VOLUME
UNARCHIVED = WAL_VOLUME / "unarchived"
LAST_FAILURE = Path("/tmp/archive-failed")
RETRY_AFTER_SECONDS = 60
ROOM_TO_START_BYTES = 256 * 1024 * 1024


def archive(command: list[str]) -> None:
    """Run the command that archives one file. If Patroni is the caller, keep a file that fails."""
    file = Path(command[-1])
    if not file.is_absolute():  # The caller is PostgreSQL, which will try again by itself.
        os.execvp(command[0], command)
    # Patroni tries each file once before it starts PostgreSQL, so each timeout adds to an outage.
    if not _has_just_failed():
        if subprocess.call(command) == 0:
            return
        LAST_FAILURE.touch()
    keep([file])
    sys.exit(1)


def keep_all() -> None:
    """Keep each file that PostgreSQL has marked as ready to be archived."""
    markers = sorted(WAL.glob("archive_status/*.ready"))
    keep([WAL / marker.stem for marker in markers])


def keep(files: list[Path]) -> None:
    """Put each of these files in `UNARCHIVED`, unless it is there already."""
    copied_bytes = sum(_size_if_copy(kept) for kept in UNARCHIVED.glob("*"))
    for file in files:
        kept = UNARCHIVED / file.name
        if not kept.exists():
            _copy_or_link(file, kept, copied_bytes)
            copied_bytes += _size_if_copy(kept)


def _copy_or_link(file: Path, kept: Path, copied_bytes: int) -> None:
    """Copy a file, or link it if the volume is short of room.

    A link takes no room, but its contents are lost if PostgreSQL reuses the file. The copies take
    at most half of the room that was free, since pg_rewind and PostgreSQL need some too.
    """
    draft = WAL_VOLUME / f"unarchived.{os.getpid()}"
    try:
        UNARCHIVED.mkdir(exist_ok=True)
        usage = shutil.disk_usage(WAL_VOLUME)
        is_over_half_full = usage.free < usage.used
        if is_over_half_full and usage.free < copied_bytes + ROOM_TO_START_BYTES:
            kept.hardlink_to(file)
            return
        shutil.copyfile(file, draft)
        with draft.open("rb") as copy:
            os.fsync(copy.fileno())
        draft.rename(kept)
    except OSError as error:  # The member must start all the same. The operator reports any gap.
        draft.unlink(missing_ok=True)
        print(f"cannot keep {file.name}: {error}", file=sys.stderr)


def _size_if_copy(kept: Path) -> int:
    """Return the room that a kept file takes, which is 0 for a link."""
    try:
        status = kept.stat()
    except OSError:  # It could not be kept, or the operator has just archived it.
        return 0
    return status.st_size if status.st_nlink == 1 else 0


def _has_just_failed() -> bool:
    if not LAST_FAILURE.exists():
        return False
    return time.time() - LAST_FAILURE.stat().st_mtime < RETRY_AFTER_SECONDS


if __name__ == "__main__":
    if len(sys.argv) > 1:
        archive(sys.argv[1:])
    else:
        keep_all()
