"""In the primary: how the archiving of WAL is doing."""

import time
from typing import Any

import psycopg

LOGIN = "dbname=postgres options='-c synchronous_commit=local -c search_path=pg_catalog'"


def vitals() -> dict[str, Any]:
    stuck = """SELECT min(left(name, -6)) FROM pg_ls_archive_statusdir(), pg_stat_archiver
        WHERE name LIKE '%.ready' AND (modification < now() - interval '5 minutes'
          OR last_failed_time > coalesce(last_archived_time, '-infinity'))"""
    oldest = (
        "SELECT min(right(name, 16)), max(size) FROM pg_ls_waldir() WHERE name ~ '^[0-9A-F]{24}$'"
    )
    with psycopg.connect(LOGIN, autocommit=True) as db:
        [(unarchived,)], [(segment, size)] = db.execute(stuck), db.execute(oldest)
    lsn = (int(segment[:8], 16) << 32) + int(segment[8:], 16) * size
    return {"unarchived": unarchived or "", "oldest_lsn": lsn}


def flush(moment: str | None) -> bool:
    """Recovery to a time ends at the first commit after it, and fails if there is none."""
    waiting = "SELECT 1 FROM pg_ls_archive_statusdir() WHERE name = %s || '.done'"
    with psycopg.connect(LOGIN, autocommit=True) as db:
        db.execute("SELECT pg_sleep_until(%s::timestamptz + interval '1 ms')", [moment])
        db.execute("SELECT pg_logical_emit_message(true, 'kubewright', '')")
        [(segment,)] = db.execute("SELECT pg_walfile_name(pg_switch_wal() - 1)")
        deadline = time.monotonic() + 30
        while not db.execute(waiting, [segment]).fetchall():
            if time.monotonic() > deadline:
                raise TimeoutError(f"the WAL file {segment} has not reached the archive")
            time.sleep(0.1)
    return True
