"""Asks a cluster's members how they are, once in each reconcile."""

import contextlib
from collections.abc import Container
from dataclasses import dataclass, field

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres import names
from kubewright.operators.postgres.catalog import Stanza
from kubewright.operators.postgres.clients.agent import (
    AgentClient,
    ArchiverStatus,
    PrimaryStatus,
    Slot,
    VolumeUsage,
)
from kubewright.operators.postgres.clients.patroni import (
    POLL_INTERVAL,
    ClusterState,
    PatroniClient,
    connect_to_patroni,
)
from kubewright.operators.postgres.clients.pod_exec import agent_client
from kubewright.operators.postgres.instances.members import find_node, list_members, pod_of
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.workloads import FULL_PERCENT, Member

MAX_HEALTHY_LAG_BYTES = 16 * 1024 * 1024

_FAILED_STATES = ("crashed", "initdb failed", "restart failed", "start failed", "stopped")
"""Patroni's words for a PostgreSQL that it has not been able to start."""


@dataclass
class Observation:
    """What the members have answered, with the clients through which they were asked."""

    members: list[Member]
    state: ClusterState
    patroni: PatroniClient
    agent: AgentClient
    primary: PrimaryStatus | None = None
    """It is None if there is no primary, or if it could not be asked."""
    volumes: dict[str, VolumeUsage] = field(default_factory=dict)
    """The volume of each member that could be asked, by the member's name."""
    stanza: Stanza | None = None
    """The cluster's part of the backup repository, once that has been read."""
    slots: dict[str, list[Slot]] = field(default_factory=dict)
    """The logical slots of each member that could be asked, if the spec lists any."""
    listed_slots: list[str] = field(default_factory=list)
    """The names of the slots in the spec. Patroni may not have been told of them yet."""

    @property
    def archiver(self) -> ArchiverStatus | None:
        return self.primary.archiver if self.primary else None

    @property
    def is_archiving(self) -> bool:
        return self.archiver is not None and not self.archiver.stuck_segment

    @property
    def replicas(self) -> list[Member]:
        return [member for member in self.members if member.name != self.state.primary]

    def pod(self, name: str) -> Pod:
        return pod_of(self.members, name)

    def has_caught_up(self, replica: Member) -> bool:
        lag = self.state.replication_lags().get(replica.name, 0)
        return self.state.is_streaming(replica.name) and lag <= MAX_HEALTHY_LAG_BYTES

    def missing_slots(self, replica: str) -> list[str]:
        """Return the slots that Patroni is to copy from the primary, and that a replica lacks."""
        wanted = {*self.state.config.get("slots", {}), *self.listed_slots}
        on_primary = [
            slot.name for slot in self.slots.get(self.state.primary, []) if not slot.is_lost
        ]
        copied = [slot.name for slot in self.slots.get(replica, []) if not slot.is_lost]
        return [name for name in on_primary if name in wanted and name not in copied]

    def best_successor(self, excluding: Container[str] = ()) -> str:
        """Return the replica that lags least among those that may take over, or "" if none may."""
        state = self.state
        candidates = [
            replica.name
            for replica in self.replicas
            if replica.ready and self.has_caught_up(replica) and replica.name not in excluding
        ]
        # Patroni would create such a slot anew, and its consumer would silently miss changes.
        candidates = [name for name in candidates if not self.missing_slots(name)]
        if state.config.get("synchronous_mode"):
            candidates = [name for name in candidates if name in state.synchronous_replicas]
        lags = state.replication_lags()
        return min(candidates, key=lambda name: lags.get(name, 0), default="")

    def require_primary(self) -> Pod:
        """Return the primary's pod, or raise `kw.Wait` if there is no primary."""
        if not self.state.primary:
            message = "; ".join(["no member accepts writes", *self._troubles()])
            raise kw.Wait("NoPrimary", message, POLL_INTERVAL)
        return self.pod(self.state.primary)

    def has_full_disk(self, name: str) -> bool:
        """Return whether this member has reported that one of its volumes is full."""
        usage = self.volumes.get(name)
        return usage is not None and usage.fullest_percent >= FULL_PERCENT

    def _troubles(self) -> list[str]:
        """Return a sentence for each member that is not ready, or whose disk is full.

        On a full disk, PostgreSQL can answer between its crashes often enough to stay ready.
        """
        troubles = []
        for member in self.members:
            if not member.ready:
                troubles.append(member.trouble)
            elif self.has_full_disk(member.name):
                troubles.append(f"{member.name} has a full disk")
        return troubles


async def observe(cluster: PostgresCluster, ctx: kw.Context) -> Observation:
    """Ask the members. One that does not answer is left out, and nothing is changed."""
    members = await list_members(ctx)
    patroni = await connect_to_patroni(cluster, ctx)
    state = await patroni.read_state(members)
    agent = await ctx.use(agent_client, ctx)
    observed = Observation(members, state, patroni, agent)
    observed.listed_slots = [slot.name for slot in cluster.spec.logical_slots]
    if state.primary:
        with contextlib.suppress(kw.Wait):
            observed.primary = await agent.read_primary_status(observed.pod(state.primary))
    for member in members:
        if member.pod and await _may_answer(ctx, member, state):
            with contextlib.suppress(kw.Wait):
                observed.volumes[member.name] = await agent.read_usage(member.pod)
                if not member.ready:
                    member.diagnosis = await _diagnose(member.pod, observed)
        if (
            member.pod
            and cluster.spec.logical_slots
            and state.member(member.name).state == "running"
        ):
            with contextlib.suppress(kw.Wait):
                observed.slots[member.name] = await agent.read_slots(member.pod)
    return observed


async def _may_answer(ctx: kw.Context, member: Member, state: ClusterState) -> bool:
    """Tell whether it is worth running a command in a member, which may be on a dead node."""
    if member.pod is None or member.pod.metadata.deletion_timestamp:
        return False
    if member.name in state.members:
        return True
    if member.ready or member.pod.status.phase != "Running":
        return False
    node = await find_node(ctx, member)
    return node is not None and not names.is_unreachable(node)


async def _diagnose(pod: Pod, observed: Observation) -> str:
    """Say why a member is not ready, or return "" if only Kubernetes can tell."""
    name = pod.metadata.name
    if observed.has_full_disk(name):
        return "has a full disk"
    reported = observed.state.members.get(name)
    if reported is None:
        return ""
    if reported.state.startswith("waiting"):
        return f"is {reported.state}"
    error = await observed.agent.read_last_error(pod)
    if not error:
        return ""
    if reported.state.startswith(_FAILED_STATES):
        return f"cannot start: {error}"
    return f"is not ready, and its last error was: {error}"
