"""What the operator asks of the agent, which is its code that runs inside a cluster's pods.

The repository is pgBackRest's store of backups and archived WAL. A stanza is one cluster's part of
it, and the catalog is the list of what it holds.
"""

from datetime import datetime
from typing import Any, Protocol

import msgspec

from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres.agent import accounts, repository
from kubewright.operators.postgres.agent.databases import Database
from kubewright.operators.postgres.agent.import_order import Order, Step
from kubewright.operators.postgres.catalog import Backup, Stanza


class ArchiverStatus(msgspec.Struct):
    """The state of WAL archiving on a primary."""

    stuck_segment: str = ""
    """The oldest WAL segment that cannot be archived. It is empty while archiving works."""
    oldest_lsn: int = 0
    """The start of the oldest WAL that the primary still has, and so can stream to a replica."""


class PrimaryStatus(msgspec.Struct):
    """What a new connection to the primary finds."""

    commit_obstacle: str = ""
    """Why a new client could not commit, in words that can follow the member's name."""
    archiver: ArchiverStatus | None = None
    """It is None if the connection was refused."""


class VolumeUsage(msgspec.Struct):
    """What is on a member's volume."""

    used_percent: int = 0
    wal_used_percent: int = 0
    """The same for the volume that holds the WAL, which may be the same volume."""
    has_leftover_wal: bool = False
    """It has WAL from a time as primary, which has not been archived."""

    @property
    def fullest_percent(self) -> int:
        return max(self.used_percent, self.wal_used_percent)


class StandbyPosition(msgspec.Struct):
    """How far the leader of a standby has replayed."""

    timeline: int
    lsn: int
    is_streaming: bool = False
    complete_until: float = 0
    """The Unix time before which it has every commit, or 0 if it cannot tell."""


class Slot(msgspec.Struct):
    """A logical replication slot on one member."""

    name: str
    database: str
    plugin: str
    is_lost: bool = False
    """PostgreSQL has deleted WAL that the slot needs."""


class VolumePosition(msgspec.Struct):
    """How far the data on a stopped member's volume is."""

    system_identifier: str
    timeline: int
    lsn: int
    """Where its last WAL record begins."""
    forks: dict[int, int] = {}
    """For each ancestor of the timeline, the LSN that the history file gives."""


class BackupProgress(msgspec.Struct):
    """How far one backup is."""

    backup: Backup | None = None
    """The backup, once it has finished."""
    failures: int = 0
    """How many attempts have failed."""
    error: str = ""
    """Why the last of them failed."""


class UpgradeNeeds(msgspec.Struct):
    """What the databases use that a new image must have, and what forbids an upgrade."""

    extensions: list[str] = []
    libraries: list[str] = []
    locales: list[str] = []
    obstacles: list[str] = []


class ImportCheck(msgspec.Struct):
    """What a look at both servers says about an import."""

    obstacles: list[str] = []
    warnings: list[str] = []


class ImportProgress(msgspec.Struct):
    """How far an import is."""

    steps: dict[str, Step]
    """The step of each database, by its name on the source."""
    lag_bytes: dict[str, int] = {}
    """For each database that is being replicated, the source's WAL that it has not confirmed."""
    warnings: list[str] = []
    error: str = ""
    """Why the last attempt failed, or why replication does not work."""


class AgentClient(Protocol):
    """What the operator does inside pods. A call that cannot be completed raises `kw.Wait`."""

    async def validate_config(self, member: Pod, parameters: dict[str, str], hba: list[str]) -> str:
        """Return PostgreSQL's error for these parameters and pg_hba lines, or "" if it has none."""

    async def validate_pooler_config(self, member: Pod, parameters: dict[str, str]) -> str:
        """Return PgBouncer's error for these settings, or "" if it has none."""

    async def has_loaded_config(self, member: Pod, dynamic_config: dict[str, Any]) -> bool:
        """Tell whether Patroni has written this configuration to PostgreSQL's files."""

    async def reconcile_accounts(
        self, primary: Pod, roles: list[accounts.Role], databases: list[Database]
    ) -> str:
        """Create and update these roles and databases. Return PostgreSQL's errors, or ""."""

    async def read_primary_status(self, primary: Pod) -> PrimaryStatus:
        """Find out whether a new client could commit, and whether WAL is being archived."""

    async def read_standby_position(self, leader: Pod, original_host: str) -> StandbyPosition:
        """Find out how far a standby is."""

    async def read_slots(self, member: Pod) -> list[Slot]:
        """Return the logical replication slots that a running member has."""

    async def read_upgrade_needs(self, primary: Pod) -> UpgradeNeeds:
        """Look through every database for what a major upgrade depends on."""

    async def read_last_error(self, member: Pod) -> str:
        """Return the last error in a member's log that could keep it from working, or ""."""

    async def read_usage(self, member: Pod) -> VolumeUsage:
        """Return what is on a member's volume."""

    async def read_position(self, member: Pod) -> VolumePosition:
        """Return how far the data of a member is that waits for the newest volume."""

    async def allow_start(self, member: Pod) -> None:
        """Let such a member start, and so lead."""

    async def begin_epoch(self, member: Pod, epoch: int, stanza: str) -> None:
        """Have such a member keep its data in a new epoch, and archive to this stanza."""

    async def use_archive(self, member: Pod, position: int) -> float:
        """Let a replica read the archive for a minute. Return how long it has been at this LSN."""

    async def try_replication(self, member: Pod, primary: Pod) -> str:
        """Return why a replica cannot open a replication connection, or "" if it can."""

    async def keep_leftover_wal(self, member: Pod) -> None:
        """Put the WAL that a former primary has not archived out of PostgreSQL's reach."""

    async def archive_leftover_wal(self, member: Pod, stanza: str, missing: list[list[str]]) -> int:
        """Archive that WAL, and any in these ranges of names. Return the number of files."""

    async def free_space(self, member: Pod, stanza: str) -> None:
        """Archive and delete the WAL that a member with a full volume does not need to start."""

    async def remove_archived_wal(self, primary: Pod) -> None:
        """Have the primary delete the WAL that it has archived."""

    async def advance_wal(self, primary: Pod) -> None:
        """Have the primary write a WAL record, if replicas cannot reach its insert position."""

    async def archive_wal(self, primary: Pod, after: datetime | None) -> None:
        """Archive all commits so far, and one more that is later than `after`."""

    async def count_repositories(self, member: Pod) -> int:
        """Return the number of repositories in the files that a member has mounted."""

    async def read_catalog(
        self, repository_pod: Pod, stanza: str, wal: repository.Detail, repo: int = repository.MAIN
    ) -> list[Stanza]:
        """Return one stanza, or all for "". `wal` says how well to describe the archive."""

    async def create_stanza(self, repository_pod: Pod, stanza: str, host: str) -> None:
        """Set up the stanza of the primary at `host`, in each repository that lacks it."""

    async def find_damage(self, repository_pod: Pod, stanza: str, label: str) -> str:
        """Say which files a backup has lost, or return ""."""

    async def ensure_backup(
        self,
        repository_pod: Pod,
        stanza: str,
        host: str,
        type: str,
        id: str,
        name: str = "",
        repo: int = repository.MAIN,
    ) -> BackupProgress:
        """Start the backup with this id from the primary at `host`, unless it is running or done.

        The backup goes on in the background. `name` is that of its PostgresBackup, if it has one.
        """

    async def check_import(self, primary: Pod, order: Order) -> ImportCheck:
        """Find out whether an import can work. Nothing is changed."""

    async def advance_import(self, primary: Pod, order: Order) -> ImportProgress:
        """Start an import's next step unless one is running, and return how far it is."""

    async def cancel_import(self, primary: Pod, order: Order) -> None:
        """Stop an import, and drop what it has made of the databases that are not finished."""
