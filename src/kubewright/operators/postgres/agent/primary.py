"""Reports on commits and on WAL archiving, and forces archiving. This runs in the primary's pod."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import psycopg

    Connection = psycopg.Connection[Any]

CONNINFO = (
    "dbname=postgres connect_timeout=10"
    " options='-c synchronous_commit=local -c search_path=pg_catalog -c statement_timeout=0'"
)
ARCHIVE_TIMEOUT_SECONDS = 30
COMMIT_TIMEOUT_SECONDS = 3

# A segment is stuck if it has waited for five minutes, or if the archiver's last attempt failed.
SELECT_STUCK_SEGMENT = """SELECT min(left(name, -6))
    FROM pg_ls_archive_statusdir(), pg_stat_archiver
    WHERE name LIKE '%.ready' AND (modification < now() - interval '5 minutes'
      OR last_failed_time > coalesce(last_archived_time, '-infinity'))"""
# A segment's name is three hexadecimal numbers of 8 digits: the timeline, the high 32 bits of the
# LSN, and the number of the segment within those. This selects the last two.
SELECT_OLDEST_SEGMENT = (
    "SELECT min(right(name, 16)), max(size) FROM pg_ls_waldir() WHERE name ~ '^[0-9A-F]{24}$'"
)
SELECT_IS_ARCHIVED = "SELECT 1 FROM pg_ls_archive_statusdir() WHERE name = %s || '.done'"
SELECT_WAITING_COMMITS = (
    "SELECT pid, query_start FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
)
SELECT_HAS_SPARE_WAL = """SELECT checkpoint_time < now() - interval '1 minute' AND
    (SELECT count(*) FROM pg_ls_archive_statusdir() WHERE name LIKE '%.done') > 10
    FROM pg_control_checkpoint()"""
# A transaction that has an id writes a commit record, even if it changes nothing. The WAL writer
# flushes that record a moment later.
COMMIT_IF_UNFLUSHED = (
    "SELECT pg_current_xact_id() WHERE pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn()"
)

COMMIT_OBSTACLES = {
    "does not offer TLS, which clients need": "SELECT current_setting('ssl') = 'off'",
    "has default_transaction_read_only turned on": (
        "SELECT current_setting('default_transaction_read_only') = 'on'"
    ),
    "has reached max_connections": """SELECT count(*) >= current_setting('max_connections')::int
        - current_setting('superuser_reserved_connections')::int
        FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()""",
    "has no synchronous replica, for which each commit waits": """SELECT
        current_setting('synchronous_standby_names') <> '' AND NOT EXISTS
        (SELECT FROM pg_stat_replication WHERE sync_state IN ('sync', 'quorum'))""",
}
"""Each thing that keeps a new client from committing, with a query that is true while it does."""


def read_status() -> dict[str, Any]:
    """Return the JSON form of a `PrimaryStatus`."""
    import psycopg

    try:
        db = _connect()
    except psycopg.OperationalError as error:
        reason = str(error).rpartition("FATAL:")[2].strip().partition("\n")[0]
        return {"commit_obstacle": f"refuses new connections: {reason}"}
    with db:
        [(stuck_segment,)] = db.execute(SELECT_STUCK_SEGMENT)
        [(oldest_segment, segment_size)] = db.execute(SELECT_OLDEST_SEGMENT)
        obstacle = _find_commit_obstacle(db)
    high_bits = int(oldest_segment[:8], 16) << 32
    offset = int(oldest_segment[8:], 16) * segment_size
    archiver = {"stuck_segment": stuck_segment or "", "oldest_lsn": high_bits + offset}
    return {"commit_obstacle": obstacle, "archiver": archiver}


def archive_wal(after: str | None) -> None:
    """Commit a transaction that is later than the time `after`, and wait until it is archived.

    Point-in-time recovery ends at the first commit after its target, and fails if there is none.
    """
    with _connect() as db:
        db.execute("SELECT pg_sleep_until(%s::timestamptz + interval '1 ms')", [after])
        db.execute("SELECT pg_logical_emit_message(true, 'kubewright', '')")
        [(segment,)] = db.execute("SELECT pg_walfile_name(pg_switch_wal() - 1)")
        deadline = time.monotonic() + ARCHIVE_TIMEOUT_SECONDS
        while not db.execute(SELECT_IS_ARCHIVED, [segment]).fetchall():
            if time.monotonic() > deadline:
                raise TimeoutError(f"the WAL file {segment} has not reached the archive")
            time.sleep(0.1)


def remove_archived_wal() -> None:
    """Run a checkpoint, if that may free room. An idle server would never run one by itself."""
    with _connect() as db:
        [(has_spare_wal,)] = db.execute(SELECT_HAS_SPARE_WAL)
        if has_spare_wal:
            db.execute("CHECKPOINT")


def advance_wal() -> None:
    """Commit an empty transaction, if replicas cannot get the WAL up to the insert position."""
    with _connect() as db:
        db.execute(COMMIT_IF_UNFLUSHED)


def _find_commit_obstacle(db: Connection) -> str:
    """Say what would keep a new client from committing. A real commit would write WAL for ever."""
    for obstacle, query in COMMIT_OBSTACLES.items():
        [(is_present,)] = db.execute(query)
        if is_present:
            return obstacle
    waiting = set(db.execute(SELECT_WAITING_COMMITS))
    deadline = time.monotonic() + COMMIT_TIMEOUT_SECONDS
    while waiting:
        if time.monotonic() > deadline:
            return "has commits that its synchronous replica does not confirm"
        time.sleep(0.05)
        waiting &= set(db.execute(SELECT_WAITING_COMMITS))
    return ""


def _connect() -> Connection:
    import psycopg

    return psycopg.connect(CONNINFO, autocommit=True)
