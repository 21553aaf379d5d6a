"""For `kubewright verify`: Patroni, PostgreSQL and pgBackRest, in memory."""

import time
from typing import Any

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres.catalog import Backup, Stanza
from kubewright.operators.postgres.patroni import SOON, Position, State, Survey, patroni
from kubewright.operators.postgres.remote import Progress, Vitals, agent
from kubewright.testing import StandIn
from kubewright.workloads import Member

Json = dict[str, Any]

# Who leads, and which backups were taken, is history. So is a size, since a volume cannot shrink.
IGNORE = ["status.primary", "status.members", "status.backups", "PostgresCluster.spec.storage.size"]
IDENTIFIER = "7000000000000000001"
NEED_RESTART = "max_connections", "shared_buffers"


def _cluster(pod: Pod) -> str:
    return pod.metadata.labels["postgres.kubewright.dev/cluster"]


class Members(StandIn, provider=patroni, retains=True):
    def __init__(self) -> None:
        self.configs: dict[str, Json] = {}
        self._leaders: dict[str, str] = {}
        self._started: dict[str, tuple[str, Json]] = {}
        """For each member, its pod's UID and the parameters that it started with."""

    async def survey(self, members: list[Member]) -> Survey:
        pods = {m.name: m.pod for m in members if m.pod and m.ready}
        if not pods:
            return Survey()
        name = _cluster(next(iter(pods.values())))
        if self._leaders.get(name) not in pods:
            self._leaders[name] = min(pods)
        found = Survey(primary=self._leaders[name], config=self.configs.get(name, {"ttl": 30}))
        for member, pod in pods.items():
            if self._started.get(member, ("",))[0] != pod.metadata.uid:
                self._start(pod)
            old, new = self._started[member][1], self._parameters(pod)
            state = found.states[member] = State("running", "primary", "", 150000, IDENTIFIER)
            state.pending_restart_reason = {
                key: {"old_value": old[key], "new_value": new[key]}
                for key in new
                if old[key] != new[key]
            }
            if member != found.primary:
                state.role, state.replication_state, state.xlog = "replica", "streaming", Position()
                found.synchronous.append(member)
        return found

    async def configure(self, pod: Pod, config: Json) -> None:
        self.configs[_cluster(pod)] = config

    async def reload(self, pod: Pod) -> None:
        """These members miss no configuration."""

    async def switch_over(self, primary: Pod, candidate: str) -> None:
        self._leaders[_cluster(primary)] = candidate
        self._start(primary)

    async def restart(self, pod: Pod, role: str) -> None:
        self._start(pod)

    def _start(self, pod: Pod) -> None:
        self._started[pod.metadata.name] = pod.metadata.uid, self._parameters(pod)

    def _parameters(self, pod: Pod) -> Json:
        given = self.configs.get(_cluster(pod), {}).get("postgresql", {}).get("parameters", {})
        return {key: given.get(key, "100") for key in NEED_RESTART}

    def state(self) -> object:
        """But for the setting that a shutdown changes if the primary answers."""
        return {name: c | {"maximum_lag_on_failover": 0} for name, c in self.configs.items()}

    def failure(self) -> Exception:
        return kw.Wait("PatroniUnreachable", "", SOON)


class Scripts(StandIn, provider=agent, retains=True):
    def __init__(self) -> None:
        self.users: dict[str, Json] = {}
        self._backups: dict[str, dict[str, Backup | None]] = {}

    async def refusal(self, member: Pod, parameters: Json, hba: list[str]) -> str:
        return ""

    async def has_loaded(self, member: Pod, config: Json) -> bool:
        return True

    async def set_accounts(self, primary: Pod, users: list[Json], databases: list[Json]) -> str:
        self.users[_cluster(primary)] = {user["name"]: user for user in users}
        return ""

    async def vitals(self, primary: Pod) -> Vitals:
        return Vitals()

    async def flush(self, primary: Pod, time: object) -> None:
        pass

    async def catalog(self, repository: Pod, stanza: str, histories: bool) -> list[Stanza]:
        if not stanza:  # any source has one backup
            return [Stanza("db-source", IDENTIFIER, 15, [Backup("20260101-010000F", "full", 1, 2)])]
        done = [backup for backup in self._backups.get(stanza, {}).values() if backup]
        return [Stanza(stanza, IDENTIFIER, 15, done)]

    async def back_up(
        self, repository: Pod, stanza: str, primary: str, type: str, id: str, name: str = ""
    ) -> Progress:
        """It is done when it is next asked about."""
        known, now = self._backups.setdefault(stanza, {}), int(time.time()) + 1
        label = time.strftime("%Y%m%d-%H%M%S") + type[0].upper()
        known[id] = known[id] or Backup(label, type, now, now, name=name) if id in known else None
        return Progress(known[id])

    def failure(self) -> Exception:
        return kw.Wait("PodUnreachable", "", SOON)
