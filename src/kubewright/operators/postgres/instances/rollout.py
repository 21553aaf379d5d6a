"""Changes to running members: new settings, repairs, scale-down, pod replacement and switchover.

A reconcile takes at most one step, and then raises `kw.Wait`. The next reconcile works out the next
step from the live state of the pods and of Patroni. So a rollout survives a crash of the operator,
or a failover, at any point.

Replicas are changed before the primary, and the primary hands over its role before it is changed.
"""

from dataclasses import dataclass
from typing import NoReturn

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres.clients.patroni import (
    POLL_INTERVAL,
    ClusterState,
    MemberState,
    PatroniClient,
)
from kubewright.operators.postgres.clients.pod_exec import AgentClient, ArchiverStatus
from kubewright.operators.postgres.identity import ClusterIdentity
from kubewright.operators.postgres.instances.members import pod_of
from kubewright.operators.postgres.kinds import PostgresCluster, SwitchoverStatus
from kubewright.operators.postgres.specs.config import MIB, dynamic_config
from kubewright.operators.postgres.specs.parameters import user_parameters
from kubewright.operators.postgres.specs.statefulset import members_statefulset
from kubewright.workloads import Member

MAX_HEALTHY_LAG_BYTES = 16 * MIB
HOT_STANDBY_PARAMETERS = {
    "max_connections",
    "max_locks_per_transaction",
    "max_prepared_transactions",
    "max_wal_senders",
    "max_worker_processes",
}
"""A replica cannot run with a lower value of these than its primary has."""


@dataclass
class InstanceRollout:
    """One reconcile's view of the members, with the steps that bring them in line with the spec."""

    cluster: PostgresCluster
    ctx: kw.Context
    identity: ClusterIdentity
    members: list[Member]
    state: ClusterState
    patroni: PatroniClient
    agent: AgentClient
    archiver: ArchiverStatus | None = None
    """The primary's archiver status, or None if the primary did not answer."""

    async def update_config(self) -> None:
        """Give Patroni the spec's parameters and pg_hba lines, if PostgreSQL finds them valid.

        Patroni then reloads each member, and reports those that need a restart.
        """
        hba = self.cluster.spec.pg_hba
        parameters = user_parameters(self.cluster)
        current = self.state.config
        self.ctx.require(current, "Starting", "no member has been configured yet", POLL_INTERVAL)

        desired = dynamic_config(self.cluster, self.identity, parameters, hba)
        preserved_keys = ["pause"]  # A person may have paused Patroni.
        if not self.state.primary:
            # Stopping the cluster sets this to 0, so that no lagging replica is promoted.
            preserved_keys.append("maximum_lag_on_failover")
        for key in preserved_keys:
            if key in current:
                desired[key] = current[key]
        if desired == current:
            return

        any_member = next(iter(self.state.members))
        pod = self._pod(self.state.primary or any_member)
        error = await self.agent.validate_config(pod, desired["postgresql"]["parameters"], hba)
        if error:
            raise kw.Failed("InvalidParameter", error)
        await self.patroni.set_config(pod, desired)
        raise kw.Wait("Reloading", "the members are loading new settings", POLL_INTERVAL)

    async def advance(self) -> None:
        """Take the next step and raise `kw.Wait`, or return if there is nothing left to do."""
        self._protect_last_volume()
        if self.archiver:  # The primary answers, so a replica can be cloned from it.
            await self._replace_lost_volumes()
            await self._reinitialize_replicas(self.archiver.oldest_lsn)
        if self.state.primary and len(self.members) > self.cluster.spec.instances:
            await self._scale_down()
        primary_last = sorted(self.members, key=self._is_primary)
        await workloads.roll(self.ctx, primary_last, self._prepare_to_replace_pod)
        self._require_healthy_replication(self.members)
        await self._confirm_config_loaded()
        await self._restart_for_parameters()
        await self._switch_over_on_request()

    @property
    def _replicas(self) -> list[Member]:
        return [member for member in self.members if not self._is_primary(member)]

    def _is_primary(self, member: Member) -> bool:
        return member.name == self.state.primary

    def _pod(self, name: str) -> Pod:
        return pod_of(self.members, name)

    def _protect_last_volume(self) -> None:
        """Stop if the only member's PVC is being deleted. It lasts only as long as its pod."""
        if len(self.members) != 1:
            return
        if any(pvc.metadata.deletion_timestamp for pvc in self.members[0].claims):
            raise kw.Failed(
                "LastCopy",
                "the only volume is being deleted, and would be lost with its pod; add an instance",
            )

    async def _replace_lost_volumes(self) -> None:
        """Delete replicas' PVCs that lost their volume, and replace pods whose PVC is deleted."""
        for member in self.members:
            for pvc in member.claims:
                if pvc.status.phase == "Lost" and not self._is_primary(member):
                    await self.ctx.delete(pvc)
                if member.pod and pvc.metadata.deletion_timestamp:
                    member.outdated = True

    async def _reinitialize_replicas(self, oldest_lsn: int) -> None:
        """Clone a replica again if it needs WAL from before the oldest that the primary has."""
        for member in self._replicas:
            if self._cannot_catch_up(member, oldest_lsn):
                await self.patroni.reinitialize(self._pod(member.name))
                self._finish_step(
                    "Rebuilding",
                    f"{member.name} needs WAL that the primary no longer has, "
                    "so it is being reinitialized",
                )

    def _cannot_catch_up(self, replica: Member, oldest_lsn: int) -> bool:
        reported = self.state.member(replica.name)
        if reported.role != "replica" or reported.state != "running":
            return False
        if replica.ready or self.state.is_streaming(replica.name):
            return False
        position = max(reported.xlog.received_location or 0, reported.xlog.replayed_location or 0)
        return 0 < position < oldest_lsn

    async def _scale_down(self) -> NoReturn:
        """Remove the member with the highest ordinal, after a switchover if it is the primary."""
        leaving = self.members[-1]
        staying = self.members[:-1]
        if self._is_primary(leaving):
            self._require_healthy_replication(self.members)
            await self._switch_over()
        self._require_healthy_replication(staying)
        smaller = members_statefulset(self.cluster, self.identity, len(staying))
        await workloads.apply_members(self.ctx, smaller)
        self._finish_step("ScalingDown", f"{leaving.name} is being removed; its volume is kept")

    async def _prepare_to_replace_pod(self, member: Member) -> None:
        self._require_healthy_replication(self.members)
        if self._is_primary(member) and self._replicas:
            await self._switch_over()

    async def _confirm_config_loaded(self) -> None:
        """Check that each member has loaded the configuration, and reload those that have not.

        The check runs once for each configuration. It also runs after each restore, because the
        replicas then start before Patroni has any configuration.
        """
        config = self.state.config
        config_hash = workloads.digest(config, len(self.identity.restores))
        if self.cluster.status.configuration == config_hash:
            return
        behind = []
        for member in self.members:
            if not await self.agent.has_loaded_config(self._pod(member.name), config):
                behind.append(member.name)
        for name in behind:
            await self.patroni.reload(self._pod(name))
        if behind:
            message = f"waiting for {', '.join(behind)} to load new settings"
            raise kw.Wait("Reloading", message, POLL_INTERVAL)
        self.cluster.status.configuration = config_hash
        # `self.state` may be from before the reload, and so may not show the pending restarts.
        raise kw.Wait("Reloading", "the members have loaded new settings", POLL_INTERVAL / 20)

    async def _restart_for_parameters(self) -> None:
        """Restart PostgreSQL in one member that has parameters pending, the replicas first.

        To lower one of the `HOT_STANDBY_PARAMETERS`, the primary restarts first, and stays primary.
        """
        primary_name = self.state.primary
        primary = self.state.members[primary_name]
        lowered = _lowered_hot_standby_parameters(primary)
        for replica in self._replicas:
            pending = self.state.members[replica.name].pending_restart_reason.keys() - lowered
            if pending:
                await self.patroni.restart(self._pod(replica.name), "replica")
                self._finish_step("Restarting", _restart_message(replica.name, pending))

        pending = set(primary.pending_restart_reason)
        if not pending:
            return
        if self._replicas and not lowered:
            await self._switch_over()  # Patroni restarts the old primary as it demotes it.
        await self.patroni.restart(self._pod(primary_name), "primary")
        self._finish_step("Restarting", _restart_message(primary_name, pending))

    async def _switch_over_on_request(self) -> None:
        """Carry out `spec.switchover`, once for each id."""
        request = self.cluster.spec.switchover
        status = self.cluster.status
        if request is None:
            status.switchover = None
            return
        progress = status.switchover
        if progress and progress.id == request.id and not progress.leaving:
            return  # It is done. Until then, `leaving` names the primary that is to step down.
        self._check_switchover_target(request.to)

        primary = self.state.primary
        if progress is None or progress.id != request.id:
            # Record who steps down, so that a crash cannot lead to a second switchover.
            progress = SwitchoverStatus(id=request.id, leaving=primary)
            status.switchover = progress
            await self.ctx.checkpoint()
        is_done = primary == request.to if request.to else primary != progress.leaving
        if not is_done:
            await self._switch_over(request.to)
        status.switchover = SwitchoverStatus(id=request.id)
        self._finish_step("SwitchedOver", f"{primary} is the primary")

    def _check_switchover_target(self, target: str | None) -> None:
        if not self._replicas:
            raise kw.Failed("UnknownMember", "there is no replica to switch over to")
        if target is not None and target not in [member.name for member in self.members]:
            raise kw.Failed("UnknownMember", f"cannot switch over to {target}, which is no member")

    async def _switch_over(self, target: str | None = None) -> NoReturn:
        """Have Patroni promote `target`, or by default the eligible replica that lags least."""
        if self.archiver is None or self.archiver.stuck_segment:
            # The new primary would never archive the WAL that the old one has left over.
            raise kw.Wait("ArchivingFails", "the primary must archive its WAL first", POLL_INTERVAL)
        candidates = [replica.name for replica in self._replicas]
        if target is not None:
            candidates = [name for name in candidates if name == target]
        if self.state.config.get("synchronous_mode"):
            candidates = [name for name in candidates if name in self.state.synchronous_replicas]
        if not candidates:
            message = f"waiting for {target or 'a replica'} to become synchronous"
            raise kw.Wait("CatchingUp", message, POLL_INTERVAL)

        lags = self.state.replication_lags()
        candidate = min(candidates, key=lambda name: lags.get(name, 0))
        await self.patroni.switch_over(self._pod(self.state.primary), candidate)
        self._finish_step("SwitchingOver", f"{candidate} takes over from {self.state.primary}")

    def _require_healthy_replication(self, members: list[Member]) -> None:
        """Raise `kw.Wait` unless there is a primary, and each of these replicas could take over."""
        state = self.state
        if not state.primary:
            raise kw.Wait("NoPrimary", "no member accepts writes", POLL_INTERVAL)
        if state.config.get("pause"):
            message = "Patroni is paused; run patronictl resume"
            raise kw.Wait("PatroniPaused", message, 5 * POLL_INTERVAL)
        for member in members:
            if not member.ready:
                raise kw.Wait("MemberNotReady", member.trouble)
            if not self._is_primary(member) and not self._has_caught_up(member):
                raise kw.Wait("CatchingUp", f"{member.name} is behind the primary", POLL_INTERVAL)
        needs_synchronous_replica = len(members) > 1 and state.config.get("synchronous_mode")
        if needs_synchronous_replica and not state.synchronous_replicas:
            raise kw.Wait("CatchingUp", "no replica is synchronous yet", POLL_INTERVAL)

    def _has_caught_up(self, replica: Member) -> bool:
        lag = self.state.replication_lags().get(replica.name, 0)
        return self.state.is_streaming(replica.name) and lag <= MAX_HEALTHY_LAG_BYTES

    def _finish_step(self, reason: str, message: str) -> NoReturn:
        """Record an Event for the step just taken, and wait for it to take effect."""
        self.ctx.event(reason, message)
        raise kw.Wait(reason, message, POLL_INTERVAL / 2)


def _lowered_hot_standby_parameters(primary: MemberState) -> set[str]:
    lowered = set()
    for name, change in primary.pending_restart_reason.items():
        if name in HOT_STANDBY_PARAMETERS and int(change["new_value"]) < int(change["old_value"]):
            lowered.add(name)
    return lowered


def _restart_message(member: str, parameters: set[str]) -> str:
    return f"{member} was restarted to apply {', '.join(sorted(parameters))}"
