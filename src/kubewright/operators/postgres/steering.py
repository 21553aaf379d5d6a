"""Changes to running members, one at a time. Each step is read off their state, never recalled."""

from dataclasses import dataclass
from typing import NoReturn

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres import pods, settings
from kubewright.operators.postgres.kinds import PostgresCluster, SwitchoverStatus
from kubewright.operators.postgres.lineage import Lineage
from kubewright.operators.postgres.patroni import SOON, Patroni, State, Survey
from kubewright.operators.postgres.remote import Agent, Vitals
from kubewright.workloads import Member

CAUGHT_UP = 16 * settings.MIB
# A replica cannot run with less of these than its primary has.
_BOUND = {"max_connections", "max_prepared_transactions", "max_locks_per_transaction"}
_BOUND |= {"max_wal_senders", "max_worker_processes"}


@dataclass
class Helm:
    cluster: PostgresCluster
    ctx: kw.Context
    lineage: Lineage
    members: list[Member]
    survey: Survey
    patroni: Patroni
    agent: Agent
    vitals: Vitals | None = None
    """Of the primary, if it has answered."""

    @property
    def replicas(self) -> list[Member]:
        return [member for member in self.members if member.name != self.survey.primary]

    def pod(self, name: str) -> Pod:
        return next(m.pod for m in self.members if m.name == name and m.pod)

    async def configure(self) -> None:
        """Patroni reloads each member, and marks those that need a restart."""
        theirs, live = settings.parameters(self.cluster), self.survey.config
        self.ctx.require(live, "Starting", "no member has been configured yet", SOON)
        wanted = settings.dynamic(self.cluster, self.lineage, theirs, self.cluster.spec.pg_hba)
        # A person may have paused Patroni; and after a shutdown, see `stopping`.
        kept = ["pause"] if self.survey.primary else ["pause", "maximum_lag_on_failover"]
        wanted |= {key: live[key] for key in kept if key in live}
        if wanted != live:
            pod = self.pod(self.survey.primary or next(iter(self.survey.states)))
            lines = self.cluster.spec.pg_hba
            if refusal := await self.agent.refusal(pod, wanted["postgresql"]["parameters"], lines):
                raise kw.Failed("InvalidParameter", refusal)
            await self.patroni.configure(pod, wanted)
            raise kw.Wait("Reloading", "the members are loading new settings", SOON)

    async def steer(self) -> None:
        """Return once there is nothing left to do."""
        claims = [claim for member in self.members for claim in member.claims]
        if len(self.members) == 1 and any(claim.metadata.deletion_timestamp for claim in claims):
            said = "the only volume is being deleted, and would go with its pod; add an instance"
            raise kw.Failed("LastCopy", said)
        if self.vitals:
            await self._mend(self.vitals)
        if self.survey.primary and len(self.members) > self.cluster.spec.instances:
            await self._shrink()
        primary = [member for member in self.members if member.name == self.survey.primary]
        await workloads.roll(self.ctx, [*self.replicas, *primary], self._before_replacing)
        self._require_calm(self.members)
        await self._reload()
        await self._restart()
        await self._switch_as_asked()

    async def _mend(self, vitals: Vitals) -> None:
        """A replica is only a copy, so with a sound primary it can be made anew."""
        for member in self.members:
            for claim in member.claims:
                if claim.status.phase == "Lost" and member.name != self.survey.primary:
                    await self.ctx.delete(claim)
                member.outdated |= bool(member.pod and claim.metadata.deletion_timestamp)
        for member in self.replicas:
            state = self.survey.states.get(member.name, State())
            has = max(state.xlog.received_location or 0, state.xlog.replayed_location or 0)
            waiting = (state.role, state.state) == ("replica", "running") and not member.ready
            if (
                waiting
                and 0 < has < vitals.oldest_lsn
                and not self.survey.is_streaming(member.name)
            ):
                await self.patroni.rebuild(self.pod(member.name))
                self._step("Rebuilding", f"{member.name} needs WAL that is gone, so is copied anew")

    async def _shrink(self) -> NoReturn:
        *staying, leaving = self.members
        self._require_calm(staying if leaving.name != self.survey.primary else self.members)
        if leaving.name == self.survey.primary:
            await self._switch_over()
        fewer = pods.members_for(self.cluster, self.lineage, len(staying))
        await workloads.apply_members(self.ctx, fewer)
        self._step("ScalingDown", f"removing {leaving.name}; its volume is kept")

    async def _before_replacing(self, member: Member) -> None:
        self._require_calm(self.members)
        if member.name == self.survey.primary and self.replicas:
            await self._switch_over()

    async def _reload(self) -> None:
        """After a restore too, since the replicas then start before there is any configuration."""
        status, config = self.cluster.status, self.survey.config
        if status.configuration == (loaded := workloads.digest(config, len(self.lineage.restores))):
            return
        late = [
            m.name
            for m in self.members
            if not await self.agent.has_loaded(self.pod(m.name), config)
        ]
        for name in late:
            await self.patroni.reload(self.pod(name))
        self.ctx.require(not late, "Reloading", f"new settings are due in {', '.join(late)}", SOON)
        status.configuration = loaded
        raise kw.Wait("Reloading", "the members have loaded new settings", SOON / 20)

    async def _restart(self) -> None:
        survey = self.survey
        pending = survey.states[survey.primary].pending_restart_reason
        lowered = {
            name
            for name in _BOUND & pending.keys()
            if int(pending[name]["new_value"]) < int(pending[name]["old_value"])
        }
        for member in self.replicas:
            if why := survey.states[member.name].pending_restart_reason.keys() - lowered:
                await self.patroni.restart(self.pod(member.name), "replica")
                self._step("Restarting", f"restarted {member.name} for {', '.join(sorted(why))}")
        if pending and self.replicas and not lowered:
            await self._switch_over()
        if pending:
            await self.patroni.restart(self.pod(survey.primary), "primary")
            self._step("Restarting", f"restarted {survey.primary} for {', '.join(sorted(pending))}")

    async def _switch_as_asked(self) -> None:
        asked, status = self.cluster.spec.switchover, self.cluster.status
        last = status.switchover = status.switchover if asked else None
        if asked is None or (last and last.id == asked.id and not last.leaving):
            return
        if not self.replicas or asked.to not in (None, *(member.name for member in self.members)):
            raise kw.Failed("UnknownMember", f"cannot switch over to {asked.to or 'a replica'}")
        primary = self.survey.primary
        if last is None or last.id != asked.id:
            last = status.switchover = SwitchoverStatus(id=asked.id, leaving=primary)
            await self.ctx.checkpoint()
        if primary != asked.to if asked.to else primary == last.leaving:
            await self._switch_over(asked.to)
        status.switchover = SwitchoverStatus(id=asked.id)
        self._step("SwitchedOver", f"{primary} is the primary")

    async def _switch_over(self, to: str | None = None) -> NoReturn:
        survey, lags = self.survey, self.survey.lags()
        archived = self.vitals and not self.vitals.unarchived  # a replica would never archive it
        self.ctx.require(archived, "ArchivingFails", "the primary must archive its WAL first", SOON)
        fit = [member.name for member in self.replicas if to in (None, member.name)]
        if survey.config.get("synchronous_mode"):
            fit = [name for name in fit if name in survey.synchronous]
        self.ctx.require(fit, "CatchingUp", f"{to or 'no replica'} is not synchronous yet", SOON)
        best = min(fit, key=lambda name: lags.get(name, 0))
        await self.patroni.switch_over(self.pod(survey.primary), best)
        self._step("SwitchingOver", f"{best} takes over from {survey.primary}")

    def _require_calm(self, members: list[Member]) -> None:
        """There is a primary, and each of these replicas could take over from it."""
        survey, lags, require = self.survey, self.survey.lags(), self.ctx.require
        require(survey.primary, "NoPrimary", "no member takes writes", SOON)
        require(not survey.config.get("pause"), "PatroniPaused", "run patronictl resume", 5 * SOON)
        for member in members:
            require(member.ready, "MemberNotReady", member.trouble)
            if member.name != survey.primary:
                near = survey.is_streaming(member.name) and lags.get(member.name, 0) <= CAUGHT_UP
                require(near, "CatchingUp", f"{member.name} is behind the primary", SOON)
        if len(members) > 1 and survey.config.get("synchronous_mode"):
            require(survey.synchronous, "CatchingUp", "no replica is synchronous yet", SOON)

    def _step(self, reason: str, message: str) -> NoReturn:
        self.ctx.event(reason, message)
        raise kw.Wait(reason, message, SOON / 2)
