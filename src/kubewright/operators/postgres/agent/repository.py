"""Lists a pgBackRest repository, and runs backups. This script runs in the repository's pod.

A backup takes longer than a call, so it runs in a detached process. Each attempt writes a log,
`/tmp/backups/ID/ATTEMPT`, and holds a file lock on that log for as long as it lives. The kernel
releases the lock however the process ends, so an attempt that died never looks as if it still ran.

The results are JSON forms of the types in `catalog.py`.
"""

import json
import re
import shlex
import subprocess
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

LOG_DIRECTORY = Path("/tmp/backups")
BACKUP_LOCK = LOG_DIRECTORY / ".turn"
"""Backups queue on this file, because pgBackRest fails if another one is running."""
MAX_BACKOFF_SECONDS = 300
MAX_ERROR_LENGTH = 600
READABLE_STATUS_CODES = (0, 1, 2, 3)
"""The codes of `pgbackrest info` for: ok, no stanza yet, no backup yet, and no stanza data yet."""
WAL_SEGMENT_PATH = re.compile(r"\w{16}/(\w{8})(\w{8})(\w{8})-.*")
"""Its groups are the timeline, and the high and the low part of the segment's number."""


def read_catalog(stanza: str, with_wal: bool) -> list[Json]:
    """Return one stanza, or all for "". `with_wal` adds the timelines and the WAL ranges."""
    arguments = ["info", "--output=json"]
    if stanza:
        arguments.append(f"--stanza={stanza}")
    return [_describe_stanza(info, with_wal) for info in json.loads(_pgbackrest(*arguments))]


def ensure_backup(stanza: str, host: str, type: str, id: str, name: str) -> Json:
    """Start the backup with this id unless it is running or done, and return its progress."""
    directory = LOG_DIRECTORY / id
    directory.mkdir(parents=True, exist_ok=True)
    logs = sorted(directory.iterdir(), key=lambda log: int(log.name))
    if logs and _is_locked(logs[-1]):
        return _describe_failures(logs[:-1])

    progress = _describe_failures(logs)
    [catalog] = read_catalog(stanza, with_wal=False)
    backups = catalog.get("backups", [])
    for backup in backups:
        if backup["id"] == id:
            return {"backup": backup}
    if _is_backing_off(logs):
        return progress

    steps = []
    if not backups:
        steps.append(["stanza-create"])
        steps.append(["check"])
    steps.append(_backup_arguments(type, id, name))
    command = _command_for_primary(stanza, host)
    script = " && ".join(shlex.join([*command, *step]) for step in steps)
    _start_detached(script, directory / str(len(logs)))
    return progress


def _describe_failures(logs: list[Path]) -> Json:
    if not logs:
        return {"failures": 0, "error": ""}
    return {"failures": len(logs), "error": _summarize(logs[-1].read_text(errors="replace"))}


def _is_backing_off(failed_logs: list[Path]) -> bool:
    if not failed_logs:
        return False
    backoff: int = min(2 ** len(failed_logs), MAX_BACKOFF_SECONDS)
    return time.time() - failed_logs[-1].stat().st_mtime < backoff


def _command_for_primary(stanza: str, host: str) -> list[str]:
    """Return the start of a pgBackRest command that reaches the primary at `host`."""
    return [
        "pgbackrest",
        f"--stanza={stanza}",
        f"--pg1-host={host}",
        "--pg1-host-type=tls",
        "--pg1-host-ca-file=/etc/postgres/member/ca.crt",
        "--pg1-host-cert-file=/etc/postgres/member/tls.crt",
        "--pg1-host-key-file=/etc/postgres/member/tls.key",
        "--pg1-path=/pgdata/data",
        "--pg1-socket-path=/tmp",
        "--pg1-user=postgres",
    ]


def _backup_arguments(type: str, id: str, name: str) -> list[str]:
    arguments = ["backup", f"--type={type}", f"--annotation=id={id}"]
    if name:
        arguments.append(f"--annotation=name={name}")
    return arguments


def _start_detached(script: str, log_path: Path) -> None:
    """Start a shell script that outlives this call. It inherits the log, and so the lock on it."""
    import fcntl

    command = ["setsid", "--fork", "flock", str(BACKUP_LOCK), "sh", "-c", script]
    with log_path.open("w") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)


def _is_locked(path: Path) -> bool:
    import fcntl

    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _describe_stanza(info: Json, with_wal: bool) -> Json:
    """Convert one entry in the output of `pgbackrest info`."""
    if info["status"]["code"] not in READABLE_STATUS_CODES:
        raise RuntimeError(_summarize(info["repo"][0]["status"]["message"]))
    stanza = {"name": info["name"], "is_backing_up": info["status"]["lock"]["backup"]["held"]}
    if not info["backup"]:
        return stanza
    stanza["system_identifier"] = str(info["db"][-1]["system-id"])
    stanza["major_version"] = int(info["db"][-1]["version"])
    stanza["backups"] = [_describe_backup(backup) for backup in info["backup"]]
    if with_wal:
        archive = f"archive/{info['name']}/{info['archive'][-1]['id']}"
        listing = json.loads(_pgbackrest("repo-ls", "--output=json", "--recurse", archive))
        stanza["wal_ranges"] = _find_wal_ranges(listing)
        stanza["timelines"] = [
            _read_timeline(archive, file, listing[file]["time"])
            for file in listing
            if file.endswith(".history")
        ]
    return stanza


def _describe_backup(info: Json) -> Json:
    annotations = info.get("annotation") or {}
    last_segment = info["archive"]["stop"]
    return {
        "label": info["label"],
        "type": info["type"],
        "start": info["timestamp"]["start"],
        "stop": info["timestamp"]["stop"],
        "timeline": int(last_segment[:8], 16),
        "lsn": _parse_lsn(info["lsn"]["stop"]),
        "size": info["info"]["repository"]["delta"],
        "id": annotations.get("id", ""),
        "name": annotations.get("name", ""),
    }


def _find_wal_ranges(listing: Json) -> list[Json]:
    """Group the archive's segments into ranges that have no gap."""
    ranges: list[Json] = []
    for file in sorted(listing):
        match = WAL_SEGMENT_PATH.fullmatch(file)
        if not match:
            continue
        timeline, high, low = (int(part, 16) for part in match.groups())
        segment = high << 8 | low  # The low part counts to 256, for segments of 16 MiB.
        if not ranges or not _is_next_in(ranges[-1], timeline, segment):
            ranges.append({"timeline": timeline, "first": segment})
        ranges[-1]["last"] = segment
        ranges[-1]["archived_at"] = listing[file]["time"]
    return ranges


def _is_next_in(wal_range: Json, timeline: int, segment: int) -> bool:
    return bool(wal_range["timeline"] == timeline and wal_range["last"] + 1 == segment)


def _read_timeline(archive: str, file: str, archived_at: int) -> Json:
    """Parse a history file. Each line has an ancestor, the LSN of the fork, and its reason."""
    text = _pgbackrest("repo-get", f"{archive}/{file}")
    rows = [line.split("\t") for line in text.splitlines() if line.strip()]
    last_reason = rows[-1][2]
    return {
        "id": int(file[:8], 16),
        "began": archived_at,
        "restored": last_reason != "no recovery target specified",
        "forks": {ancestor: _parse_lsn(lsn) for ancestor, lsn, *_ in rows},
    }


def _parse_lsn(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def _pgbackrest(*arguments: str) -> str:
    """Run pgBackRest and return its output."""
    command = ["pgbackrest", "--io-timeout=10", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(_summarize(result.stderr or result.stdout))
    return result.stdout


def _summarize(output: str) -> str:
    """Return pgBackRest's error in one line, without the HTTP headers that it may quote."""
    error = output.partition("ERROR: ")[2] or output or "it was cut short"
    summary = error.partition("***")[0]  # The dump of an HTTP request starts with these.
    s3_message = re.search("<Message>(.*?)</Message>", error)
    if s3_message:
        summary += f" {s3_message[1]}"
    return " ".join(summary.split())[:MAX_ERROR_LENGTH]
