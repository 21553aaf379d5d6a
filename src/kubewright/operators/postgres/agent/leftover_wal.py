"""Archives WAL that PostgreSQL never will. This runs in any member's pgBackRest container.

Only a primary archives, and only the WAL that it wrote itself. After a failover the rest is in the
old primary's `unarchived` directory, and the replicas may have received some of it.
"""

import hashlib
import os
import re
import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

VOLUME = Path("/pgdata")
DATA = VOLUME / "data"
WAL = DATA / "pg_wal"
STATUS = WAL / "archive_status"
WAL_VOLUME = Path("/pgwal") if Path("/pgwal").exists() else VOLUME
UNARCHIVED = WAL_VOLUME / "unarchived"
ABANDONED = WAL_VOLUME / "abandoned-wal"

SEGMENT_NAME = re.compile(r"[0-9A-F]{8}([0-9A-F]{8})([0-9A-F]{8})(\.partial)?")
SEGMENT_SIZE = 16 * 1024 * 1024
ROOM_TO_START_BYTES = 16 * SEGMENT_SIZE
TIME_LIMIT_SECONDS = 20
"""A call starts no more uploads after this long. The next call carries on."""
ALREADY_ARCHIVED = 45
"""pgBackRest's exit code for a file of which the archive has a copy that is not identical."""


def keep() -> None:
    """Put the leftover files of a replica in `UNARCHIVED`, where PostgreSQL cannot delete them."""
    if (DATA / "standby.signal").exists():
        subprocess.run([sys.executable, "/etc/postgres/keep_wal.py"], check=True)


def archive(stanza: str, missing: list[list[str]]) -> int:
    """Archive the leftover files and those in the `missing` ranges, and return how many it did.

    Each range is the first and the last name of files that the archive lacks.
    """
    files = sorted(UNARCHIVED.glob("*"))
    is_replica = (DATA / "standby.signal").exists()
    for marker in sorted(STATUS.glob("*")):  # Only a file that is complete has a marker.
        is_leftover = is_replica and marker.suffix == ".ready"
        is_missing = any(first <= marker.stem <= last for first, last in missing)
        if is_leftover or (is_missing and marker.suffix == ".done"):
            files.append(WAL / marker.stem)
    files += [WAL / first for first, _ in missing if first.endswith(".history")]

    deadline = time.monotonic() + TIME_LIMIT_SECONDS
    count = 0
    for file in files:
        if time.monotonic() > deadline:
            break
        if _is_intact(file):
            _push(stanza, file)
            count += 1
        elif file.parent == UNARCHIVED:
            file.unlink()  # It was a link to a file that PostgreSQL has reused.
    return count


def free_space(stanza: str) -> None:
    """Archive and delete the WAL from before the last checkpoint, so that PostgreSQL can start.

    PostgreSQL does that itself, but only after it has started, for which it needs some room.
    """
    english = os.environ | {"LC_ALL": "C"}
    control = subprocess.check_output(["pg_controldata", DATA], text=True, env=english)
    [first_needed] = re.findall(r"REDO WAL file: +(\w{24})", control)
    deadline = time.monotonic() + TIME_LIMIT_SECONDS
    for file in sorted(WAL.iterdir()):
        usage = shutil.disk_usage(WAL_VOLUME)
        # The newest is kept if it can be, since pg_rewind may need it.
        if usage.free > usage.used // 4 or time.monotonic() > deadline:
            break
        if _is_spare(file.name, first_needed) and _is_intact(file):
            _push(stanza, file)
            (UNARCHIVED / file.name).unlink(missing_ok=True)
            file.unlink(missing_ok=True)
            (STATUS / f"{file.name}.done").unlink(missing_ok=True)


def _is_spare(name: str, first_needed: str) -> bool:
    """Tell whether a file is a complete segment from before the last checkpoint."""
    if not SEGMENT_NAME.fullmatch(name) or name[8:24] >= first_needed[8:]:
        return False
    if name[:8] == first_needed[:8]:
        return True
    # The last segment of an earlier timeline is incomplete, and has no marker.
    signs = STATUS / f"{name}.ready", STATUS / f"{name}.done", UNARCHIVED / name
    return any(path.exists() for path in signs)


def _is_intact(file: Path) -> bool:
    """Tell whether a file exists, and for a segment, whether it holds what its name says."""
    if not file.exists():
        return False
    match = SEGMENT_NAME.fullmatch(file.name)
    if not match:
        return True
    if file.stat().st_size != SEGMENT_SIZE:
        return False
    with file.open("rb") as segment:  # The first page's header has its LSN at byte 8.
        [address] = struct.unpack("=8xQ", segment.read(16))
    return bool(address == (int(match[1], 16) << 32) + int(match[2], 16) * SEGMENT_SIZE)


def _push(stanza: str, file: Path) -> None:
    """Archive one file, and note that it is archived."""
    # With a queue limit, pgBackRest may drop a file and report success.
    options = [f"--stanza={stanza}", "--io-timeout=10", "--reset-archive-push-queue-max"]
    command = ["pgbackrest", *options, "archive-push", str(file)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode not in (0, ALREADY_ARCHIVED):
        error = (result.stderr or result.stdout).partition("ERROR: ")[2].partition("\n")[0]
        raise RuntimeError(f"{file.name} cannot be archived: {error}")
    if result.returncode == ALREADY_ARCHIVED:  # It is not known which copy is right.
        _set_apart(file)
    if (WAL / file.name).exists():
        (STATUS / f"{file.name}.done").touch()
        (STATUS / f"{file.name}.ready").unlink(missing_ok=True)
    if file.parent == UNARCHIVED:
        file.unlink()


def _set_apart(file: Path) -> None:
    """Keep a file in `ABANDONED`, once. Without room for a copy, PostgreSQL may yet reuse it."""
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    kept = ABANDONED / f"{file.name}.{digest[:16]}"
    if kept.exists():
        return
    is_a_copy_already = file.parent == UNARCHIVED and file.stat().st_nlink == 1
    ABANDONED.mkdir(exist_ok=True)
    kept.hardlink_to(file)
    if is_a_copy_already or shutil.disk_usage(WAL_VOLUME).free < ROOM_TO_START_BYTES:
        return
    draft = ABANDONED / f"draft.{os.getpid()}"
    try:
        shutil.copyfile(file, draft)
        with draft.open("rb") as copy:
            os.fsync(copy.fileno())
        draft.replace(kept)
    except OSError:  # The link stays, and the other files must still be archived.
        draft.unlink(missing_ok=True)
