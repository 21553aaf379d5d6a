"""Restarts and removals, one node at a time across all pools."""

import contextlib
from collections import Counter
from dataclasses import dataclass
from typing import NoReturn

import kubewright as kw
from kubewright import workloads
from kubewright.operators.opensearch import holds
from kubewright.operators.opensearch.api import SOON, Api, Refusal
from kubewright.operators.opensearch.holds import ALLOCATION, DRAIN, REBALANCE
from kubewright.operators.opensearch.kinds import ClusterStatus
from kubewright.operators.opensearch.view import Copy, View
from kubewright.workloads import Member

MOVES = 4
"""How many shards are moved at once, since a move that is asked for is not throttled."""


@dataclass
class Helm:
    ctx: kw.Context
    status: ClusterStatus
    api: Api
    view: View
    staying: list[Member]
    leaving: list[Member]

    async def restart(self) -> None:
        """Return once every node that stays is up to date and has joined."""

        def turn(member: Member) -> tuple[bool, bool]:
            return self._has(member.name, "cluster_manager"), member.name == self.view.manager

        members = sorted(self.staying, key=turn)
        for member in (m for m in members if m.outdated and not (m.ready or m.claims)):
            if self.status.cluster_uuid and self.view.health.status in ("red", "unknown"):
                said = f"{member.name} is down, and its pod may hold the only copy of a shard"
                raise kw.Wait("OnlyCopy", said, 5 * SOON)
        if due := [m for m in members if not m.ready] or [m for m in members if m.outdated]:
            self.status.step = f"{'Restarting' if due[0].ready else 'Starting'} {due[0].name}"
        await workloads.roll(self.ctx, members, self._before_restart)

    async def release(self, member: Member) -> None:
        """Return once this node, of those that leave, holds no shard and no vote."""
        self.status.step = f"Removing {member.name}"
        self._require_manager()
        if member.name in self.view.nodes:
            await self._drain(member, [m.name for m in self.staying])
        else:  # its volume may have the only copy of something
            self._require_settled()
        if member.pod and (
            self._has(member.name, "cluster_manager") or member.name not in self.view.nodes
        ):
            await self._take_vote(member)

    async def _before_restart(self, member: Member) -> None:
        assert member.pod
        view, others = self.view, [m.name for m in self.staying if m is not member]
        holders = [name for name in others if self._has(name, "data")]
        self._require_manager()
        # Where the others cannot hold every replica, it is enough that no only copy stays.
        lasts = any(not claim.metadata.deletion_timestamp for claim in member.claims)
        if not (lasts or (holders and await self._lack_of_room(member, others))):
            await self._drain(member, others)
        self._require_settled()
        allocation = (view.persistent | view.transient).get(ALLOCATION, "all")
        self.ctx.require(
            allocation == "all", "AllocationDisabled", f"{ALLOCATION} is {allocation}", 5 * SOON
        )
        snapshotting = await self.api.is_snapshotting()
        self.ctx.require(not snapshotting, "Snapshotting", "a snapshot to end", 2 * SOON)
        await self._move_sole_copies(member, holders)
        remaining = [
            n for name, n in view.nodes.items() if n.id in view.voters and name != member.name
        ]
        needed = 2 * len(remaining) <= len(view.voters)
        heirs = [name for name in others if self._has(name, "cluster_manager")]
        if votes := bool(heirs and (needed or member.name == view.manager)):
            await self._take_vote(member)
        await holds.take(self.api, view, member.pod, ALLOCATION, votes=votes)
        await self.api.flush()
        self.ctx.event("Restarting", member.name)

    async def _move_sole_copies(self, member: Member, others: list[str]) -> None:
        """Without them the cluster would be red. With no other node, that cannot be helped."""
        assert member.pod
        copies, own = await self.api.copies(), self.view.nodes[member.name].id
        active = [copy for copy in copies if copy.state in ("STARTED", "RELOCATING")]
        count = Counter((copy.index, copy.shard) for copy in active)
        sole = [c for c in active if c.node == own and count[c.index, c.shard] == 1]
        if not (sole and others):
            return
        await holds.take(self.api, self.view, member.pod, REBALANCE)
        load, outdated = (
            Counter(c.node for c in active),
            {m.name for m in self.staying if m.outdated},
        )
        for copy in sole[:MOVES]:
            refusal = ""
            for name in sorted(others, key=lambda n: (n in outdated, load[self.view.nodes[n].id])):
                try:
                    await self.api.move(copy, self.view.nodes[name].id)
                except Refusal as error:
                    refusal = error.message
                else:
                    load[self.view.nodes[name].id] += 1
                    break
            else:
                said = f"{member.name} has the only copy of {copy}, which cannot move: {refusal}"
                raise kw.Wait("OnlyCopy", said, 5 * SOON)
        self._moving(sole, member)

    async def _drain(self, member: Member, remaining: list[str]) -> None:
        """No timeout ends this. Only a reply that shows no shard on the node does."""
        view, draining = self.view, self.view.persistent.get(DRAIN)
        if lack := await self._lack_of_room(member, remaining):
            if draining:
                await self.api.set({DRAIN: None})
            self.ctx.requeue(5 * SOON)
            raise kw.Failed("CannotHoldReplicas", lack)
        if draining != member.name:
            await self.api.set({DRAIN: member.name})
            self.ctx.event("Draining", member.name)
            raise kw.Wait("Draining", f"the shards to leave {member.name}", SOON / 10)
        own, copies = view.nodes[member.name].id, await self.api.copies()
        if left := [copy for copy in copies if own in (copy.node, copy.relocating_node)]:
            obstacle = ""
            with contextlib.suppress(Refusal):  # it may have moved meanwhile
                obstacle = "" if view.health.unsettled else await self.api.obstacle(left[0])
            self._moving(left, member, obstacle and f"; {left[0]} cannot: {obstacle}")

    async def _lack_of_room(self, member: Member, remaining: list[str]) -> str:
        room = sum(self._has(name, "data") for name in remaining)
        for index in await self.api.indices() if self._has(member.name, "data") else ():
            if index.copies > room:
                needs = f"{index.name} needs {index.copies} data nodes"
                return f"{needs}, and {room} would remain without {member.name}"
        return ""

    async def _take_vote(self, member: Member) -> None:
        assert member.pod
        others = ", ".join(self.view.voting_exclusions)
        self.ctx.require(not others, "VotingExclusions", f"someone has excluded {others}", 5 * SOON)
        await holds.take(self.api, self.view, member.pod, votes=True)
        await self.api.exclude_from_voting(member.name)

    def _require_manager(self) -> None:
        self.ctx.require(self.view.manager, "NoManager", self.view.problem, SOON)

    def _require_settled(self) -> None:
        """Green, or a yellow that waiting would not mend."""
        health = self.view.health
        self.ctx.require(health.status != "red", "Red", "health to be yellow or green", SOON)
        self.ctx.require(
            not health.unsettled, "Recovering", f"shards: {health.unsettled}", SOON / 2
        )

    def _has(self, name: str, role: str) -> bool:
        return name in self.view.nodes and role in self.view.nodes[name].roles

    def _moving(self, copies: list[Copy], member: Member, more: str = "") -> NoReturn:
        raise kw.Wait("Draining", f"{len(copies)} shards to leave {member.name}{more}", SOON / 2)
