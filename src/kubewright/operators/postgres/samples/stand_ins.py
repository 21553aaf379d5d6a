"""In-memory fakes of Patroni, PostgreSQL and pgBackRest, for `kubewright verify` and for tests."""

import time
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres import names
from kubewright.operators.postgres.agent.accounts import Role
from kubewright.operators.postgres.agent.databases import Database
from kubewright.operators.postgres.agent.import_order import Order, Step
from kubewright.operators.postgres.catalog import WAL_SEGMENT_SIZE, Backup, Stanza, WalRange
from kubewright.operators.postgres.clients.agent import (
    AgentClient,
    ArchiverStatus,
    BackupProgress,
    ImportCheck,
    ImportProgress,
    PrimaryStatus,
    Slot,
    StandbyPosition,
    UpgradeNeeds,
    VolumePosition,
    VolumeUsage,
)
from kubewright.operators.postgres.clients.patroni import (
    POLL_INTERVAL,
    ClusterState,
    MemberState,
    PatroniClient,
    patroni_client,
)
from kubewright.operators.postgres.clients.pod_exec import agent_client
from kubewright.operators.postgres.recovery_kinds import MOST_ADDITIONAL_REPOSITORIES
from kubewright.testing import StandIn
from kubewright.workloads import Member

Json = dict[str, Any]

IGNORE = [
    "status.primary",
    "status.members",
    "status.backups",
    "status.restorable",
    "PostgresCluster.spec.storage.size",
]
"""The fields that `verify` leaves out, because they rightly depend on a cluster's past: which
member is primary, which backups were taken, and the size of a volume, which cannot shrink."""

SYSTEM_IDENTIFIER = "7000000000000000001"
MAJOR_VERSION = 17
RESTART_PARAMETERS = ("max_connections", "shared_buffers")
"""The parameters that need a restart in this fake."""


class _Start(NamedTuple):
    """The last start of PostgreSQL in a member: in which pod, and with which parameters."""

    pod_uid: str
    parameters: Json


def _cluster_of(pod: Pod) -> str:
    return pod.metadata.labels[names.CLUSTER]


class FakePatroni(StandIn, provider=patroni_client, retains=True):
    """A Patroni in which every ready pod is a healthy member, and no replica lags."""

    def __init__(self) -> None:
        self.configs: dict[str, Json] = {}
        """The dynamic configuration of each cluster."""
        self.major_versions: dict[str, int] = {}
        """The version of each image that does not have `MAJOR_VERSION`."""
        self._primaries: dict[str, str] = {}
        self._starts: dict[str, _Start] = {}

    async def read_state(self, members: list[Member]) -> ClusterState:
        pods = {member.name: member.pod for member in members if member.pod and member.ready}
        if not pods:
            return ClusterState()
        cluster = _cluster_of(next(iter(pods.values())))
        if self._primaries.get(cluster) not in pods:
            self._primaries[cluster] = min(pods)  # This is a failover.
        config = self.configs.get(cluster, {"ttl": 30})
        state = ClusterState(primary=self._primaries[cluster], config=config)
        for name, pod in pods.items():
            member = MemberState(
                state="running",
                role="standby_leader" if names.STANDBY_SECTION in config else "primary",
                server_version=self.major_versions.get(names.image_of(pod), MAJOR_VERSION) * 10000,
                database_system_identifier=SYSTEM_IDENTIFIER,
                pending_restart_reason=self._pending_parameters(pod),
            )
            if name != state.primary:
                member.role = "replica"
                member.replication_state = "streaming"
                state.synchronous_replicas.append(name)
            state.members[name] = member
        return state

    async def set_config(self, pod: Pod, config: Json) -> None:
        self.configs[_cluster_of(pod)] = config

    async def reload(self, pod: Pod) -> None:
        """Do nothing, because these members never miss a configuration."""

    async def switch_over(self, primary: Pod, candidate: str) -> None:
        self._primaries[_cluster_of(primary)] = candidate
        self._start_postgres(primary)

    async def restart(self, pod: Pod, role: str) -> None:
        self._start_postgres(pod)

    async def reinitialize(self, replica: Pod) -> None:
        self._start_postgres(replica)

    def state(self) -> object:
        """Return the configurations, for `verify` to compare between runs.

        `maximum_lag_on_failover` is masked, as a shutdown changes it only if the primary answers.
        """
        return {
            cluster: config | {"maximum_lag_on_failover": 0}
            for cluster, config in self.configs.items()
        }

    def failure(self) -> Exception:
        return kw.Wait("PatroniUnreachable", "", POLL_INTERVAL)

    def _start_postgres(self, pod: Pod) -> None:
        self._starts[pod.metadata.name] = _Start(pod.metadata.uid, self._configured_parameters(pod))

    def _configured_parameters(self, pod: Pod) -> Json:
        config = self.configs.get(_cluster_of(pod), {})
        parameters = config.get("postgresql", {}).get("parameters", {})
        return {name: parameters.get(name, "100") for name in RESTART_PARAMETERS}

    def _pending_parameters(self, pod: Pod) -> dict[str, Json]:
        start = self._starts.get(pod.metadata.name)
        if start is None or start.pod_uid != pod.metadata.uid:
            self._start_postgres(pod)
        running = self._starts[pod.metadata.name].parameters
        return {
            name: {"old_value": running[name], "new_value": value}
            for name, value in self._configured_parameters(pod).items()
            if running[name] != value
        }


class FakeAgent(StandIn, provider=agent_client, retains=True):
    """Replaces the code that is run in pods. Every configuration is valid, and backups work."""

    def __init__(self) -> None:
        self.roles: dict[str, dict[str, Role]] = {}
        """The roles of each cluster, by name."""
        self.imports: dict[str, Step] = {}
        """The step of each import that has not been cancelled, by its id."""
        self._backups: dict[str, dict[str, Backup | None]] = {}
        """The backups of each stanza, by id. One that is still running is None."""

    async def validate_config(self, member: Pod, parameters: Json, hba: list[str]) -> str:
        return ""

    async def validate_pooler_config(self, member: Pod, parameters: Json) -> str:
        return ""

    async def has_loaded_config(self, member: Pod, dynamic_config: Json) -> bool:
        return True

    async def reconcile_accounts(
        self, primary: Pod, roles: list[Role], databases: list[Database]
    ) -> str:
        self.roles[_cluster_of(primary)] = {role["name"]: role for role in roles}
        return ""

    async def read_primary_status(self, primary: Pod) -> PrimaryStatus:
        return PrimaryStatus(archiver=ArchiverStatus())

    async def read_standby_position(self, leader: Pod, original_host: str) -> StandbyPosition:
        return StandbyPosition(timeline=1, lsn=WAL_SEGMENT_SIZE, complete_until=2)

    async def read_slots(self, member: Pod) -> list[Slot]:
        return []

    async def read_upgrade_needs(self, primary: Pod) -> UpgradeNeeds:
        return UpgradeNeeds()

    async def read_last_error(self, member: Pod) -> str:
        return ""

    async def read_usage(self, member: Pod) -> VolumeUsage:
        return VolumeUsage()

    async def read_position(self, member: Pod) -> VolumePosition:
        return VolumePosition(SYSTEM_IDENTIFIER, timeline=1, lsn=0)

    async def allow_start(self, member: Pod) -> None:
        pass

    async def begin_epoch(self, member: Pod, epoch: int, stanza: str) -> None:
        pass

    async def use_archive(self, member: Pod, position: int) -> float:
        return 0

    async def try_replication(self, member: Pod, primary: Pod) -> str:
        return ""

    async def keep_leftover_wal(self, member: Pod) -> None:
        pass

    async def archive_leftover_wal(self, member: Pod, stanza: str, missing: list[list[str]]) -> int:
        return 0

    async def free_space(self, member: Pod, stanza: str) -> None:
        pass

    async def remove_archived_wal(self, primary: Pod) -> None:
        pass

    async def advance_wal(self, primary: Pod) -> None:
        pass

    async def archive_wal(self, primary: Pod, after: datetime | None) -> None:
        pass

    async def count_repositories(self, member: Pod) -> int:
        return 1 + MOST_ADDITIONAL_REPOSITORIES

    async def create_stanza(self, repository_pod: Pod, stanza: str, host: str) -> None:
        pass

    async def read_catalog(
        self, repository_pod: Pod, stanza: str, wal: str, repo: int = 1
    ) -> list[Stanza]:
        """Return a stanza whose whole WAL is one segment, which has a commit from just now."""
        if stanza:
            backups = [backup for backup in self._backups_in(repo, stanza).values() if backup]
        else:  # This is the source of a restore, which always has one backup.
            stanza = "db-source"
            backups = [Backup("20260101-010000F", "full", start=1, stop=2)]
        segment = WalRange(timeline=1, first=0, last=0, last_commit=time.time())
        return [Stanza(stanza, SYSTEM_IDENTIFIER, MAJOR_VERSION, backups, wal_ranges=[segment])]

    async def find_damage(self, repository_pod: Pod, stanza: str, label: str) -> str:
        return ""

    async def ensure_backup(
        self,
        repository_pod: Pod,
        stanza: str,
        host: str,
        type: str,
        id: str,
        name: str = "",
        repo: int = 1,
    ) -> BackupProgress:
        """Start the backup at the first call, and finish it at the second."""
        backups = self._backups_in(repo, stanza)
        if id not in backups:
            backups[id] = None
        elif backups[id] is None:
            label = time.strftime("%Y%m%d-%H%M%S") + type[0].upper()
            next_second = int(time.time()) + 1
            backups[id] = Backup(label, type, start=next_second, stop=next_second, name=name)
        return BackupProgress(backups[id])

    async def check_import(self, primary: Pod, order: Order) -> ImportCheck:
        return ImportCheck()

    async def advance_import(self, primary: Pod, order: Order) -> ImportProgress:
        """Copy at once, and replicate until the cutover."""
        step: Step = "Replicating" if order["is_logical"] and not order["cutover"] else "Done"
        self.imports[order["id"]] = step
        return ImportProgress({database["name"]: step for database in order["databases"]})

    async def cancel_import(self, primary: Pod, order: Order) -> None:
        if self.imports.get(order["id"]) == "Replicating":
            del self.imports[order["id"]]

    def _backups_in(self, repo: int, stanza: str) -> dict[str, Backup | None]:
        return self._backups.setdefault(stanza if repo == 1 else f"{repo}/{stanza}", {})

    def failure(self) -> Exception:
        return kw.Wait("PodUnreachable", "", POLL_INTERVAL)


if TYPE_CHECKING:  # These lines make mypy check that each fake has all of its client's methods.
    _patroni: PatroniClient = FakePatroni()
    _agent: AgentClient = FakeAgent()
