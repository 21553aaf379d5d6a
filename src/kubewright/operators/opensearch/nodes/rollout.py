"""Restarts and removals of nodes, one at a time across all pools.

A reconcile takes at most one step, and then raises `kw.Wait`. The next reconcile works out the next
step from the live state of the pods and of OpenSearch, so a rollout survives a crash at any point.

Two things must hold whenever a node stops. Every shard must have a copy on another node, and the
remaining managers must still be a quorum. To drain a node is to move all its shards to the others.

A node is an OpenSearch node, which is one pod. It is outdated if that pod is from an earlier
template. A manager is a node with the role cluster_manager, and the managers vote to elect one of
themselves.
"""

import contextlib
from collections import Counter
from dataclasses import dataclass

import kubewright as kw
from kubewright import workloads
from kubewright.operators.opensearch.client.protocol import (
    POLL_INTERVAL,
    OpenSearchClient,
    RequestRefused,
    require_manager,
)
from kubewright.operators.opensearch.client.state import ClusterState, ShardRouting
from kubewright.operators.opensearch.kinds import ClusterStatus
from kubewright.operators.opensearch.nodes.overrides import (
    ALLOCATION_SETTING,
    DRAIN_SETTING,
    REBALANCE_SETTING,
    override_settings,
)
from kubewright.workloads import Member

MAX_CONCURRENT_MOVES = 4
"""OpenSearch does not throttle the shard moves that it is explicitly asked for, so this does."""


def keeps_data_on_restart(member: Member) -> bool:
    """Tell whether a node has a PVC that will still be there for its next pod."""
    return any(not pvc.metadata.deletion_timestamp for pvc in member.claims)


@dataclass
class NodeRollout:
    """One reconcile's view of the nodes, with the steps that restart or remove one safely."""

    ctx: kw.Context
    status: ClusterStatus
    client: OpenSearchClient
    state: ClusterState
    staying: list[Member]
    """The nodes that the spec asks for. Any other node is being removed."""

    async def restart_outdated(self) -> None:
        """Replace the next outdated pod. Return once all staying nodes are current and ready."""
        members = sorted(self.staying, key=self._restart_order)
        self._protect_data_in_down_pods(members)
        self._report_step(members)
        await workloads.roll(self.ctx, members, self._prepare_restart)

    async def prepare_removal(self, member: Member) -> None:
        """Return once a node that is leaving holds no shard and has no vote."""
        self.status.step = f"Removing {member.name}"
        require_manager(self.state)
        has_joined = member.name in self.state.nodes
        if has_joined:
            await self._drain(member, [other.name for other in self.staying])
        else:  # Its volume may have the only copy of a shard, which would make the health red.
            self._require_stable_shards()
        may_have_vote = not has_joined or self.state.has_role(member.name, "cluster_manager")
        if member.pod and may_have_vote:
            await self._exclude_from_voting(member)

    def _restart_order(self, member: Member) -> tuple[bool, bool]:
        """Sort the managers last, and the elected one very last, so that there is one election."""
        is_manager = self.state.has_role(member.name, "cluster_manager")
        return is_manager, member.name == self.state.manager

    def _protect_data_in_down_pods(self, members: list[Member]) -> None:
        """Keep a down pod whose data would go with it, while a shard it may hold is missing."""
        if not self.status.cluster_uuid or self.state.health.status not in ("red", "unknown"):
            return
        for member in members:
            if member.outdated and not member.ready and not keeps_data_on_restart(member):
                message = f"{member.name} is down, and its pod may hold the only copy of a shard"
                raise kw.Wait("OnlyCopy", message, 5 * POLL_INTERVAL)

    def _report_step(self, members: list[Member]) -> None:
        not_ready = [member.name for member in members if not member.ready]
        outdated = [member.name for member in members if member.outdated]
        if not_ready:
            self.status.step = f"Starting {not_ready[0]}"
        elif outdated:
            self.status.step = f"Restarting {outdated[0]}"

    async def _prepare_restart(self, member: Member) -> None:
        """Return once this node's pod can be deleted."""
        assert member.pod
        others = [other.name for other in self.staying if other is not member]
        require_manager(self.state)
        if await self._must_drain_for_restart(member, others):
            await self._drain(member, others)
        self._require_stable_shards()
        self._require_allocation_enabled()
        if await self.client.is_snapshotting():
            raise kw.Wait("Snapshotting", "waiting for a snapshot to finish", 2 * POLL_INTERVAL)
        await self._move_unreplicated_shards(member, self._with_role(others, "data"))

        must_give_up_vote = self._must_give_up_vote(member, others)
        if must_give_up_vote:
            await self._exclude_from_voting(member)
        await override_settings(
            self.client, self.state, member.pod, [ALLOCATION_SETTING], must_give_up_vote
        )
        await self.client.flush()
        self.ctx.event("Restarting", f"{member.name} is being restarted")

    async def _must_drain_for_restart(self, member: Member, others: list[str]) -> bool:
        """Tell whether to drain a node first, because its data would be lost with its pod."""
        if keeps_data_on_restart(member):
            return False
        if not self._with_role(others, "data"):
            return True  # The drain then refuses, because the data has nowhere to go.
        # If the others cannot hold every replica, it is enough to move the unreplicated shards.
        return await self._find_capacity_problem(member, others) is None

    def _must_give_up_vote(self, member: Member, others: list[str]) -> bool:
        """Tell whether a node is the elected manager, or there would be no quorum without it."""
        if not self._with_role(others, "cluster_manager"):
            return False  # There is nobody to take over.
        remaining_voters = [
            name
            for name, node in self.state.nodes.items()
            if node.id in self.state.voters and name != member.name
        ]
        keeps_quorum = 2 * len(remaining_voters) > len(self.state.voters)
        return member.name == self.state.manager or not keeps_quorum

    async def _move_unreplicated_shards(self, member: Member, data_nodes: list[str]) -> None:
        """Move away the shards of which this node has the only copy, and wait until they are gone.

        Without them the cluster would be red. With no other data node, that cannot be avoided.
        """
        assert member.pod
        shards = await self.client.list_shards()
        node_id = self.state.nodes[member.name].id
        active = [shard for shard in shards if shard.state in ("STARTED", "RELOCATING")]
        copy_counts = Counter((shard.index, shard.shard) for shard in active)
        unreplicated = [
            shard
            for shard in active
            if shard.node == node_id and copy_counts[shard.index, shard.shard] == 1
        ]
        if not unreplicated or not data_nodes:
            return
        await override_settings(self.client, self.state, member.pod, [REBALANCE_SETTING])
        shards_per_node = Counter(shard.node for shard in active)
        for shard in unreplicated[:MAX_CONCURRENT_MOVES]:
            target_id = await self._move_shard(member, shard, data_nodes, shards_per_node)
            shards_per_node[target_id] += 1
        raise kw.Wait("Draining", _waiting_for(unreplicated, member), POLL_INTERVAL / 2)

    async def _move_shard(
        self,
        member: Member,
        shard: ShardRouting,
        data_nodes: list[str],
        shards_per_node: Counter[str | None],
    ) -> str:
        """Start a move to the best node that accepts the shard, and return that node's id."""
        outdated = {other.name for other in self.staying if other.outdated}

        def up_to_date_then_emptiest(name: str) -> tuple[bool, int]:
            return name in outdated, shards_per_node[self.state.nodes[name].id]

        refusal = ""
        for name in sorted(data_nodes, key=up_to_date_then_emptiest):
            target_id = self.state.nodes[name].id
            try:
                await self.client.move_shard(shard, target_id)
            except RequestRefused as error:
                refusal = error.message
            else:
                return target_id
        message = f"{member.name} has the only copy of {shard}, which cannot move: {refusal}"
        raise kw.Wait("OnlyCopy", message, 5 * POLL_INTERVAL)

    async def _drain(self, member: Member, remaining: list[str]) -> None:
        """Return once the routing table shows no shard on this node. There is no timeout."""
        draining = self.state.persistent_settings.get(DRAIN_SETTING)
        problem = await self._find_capacity_problem(member, remaining)
        if problem:
            if draining:
                await self.client.update_settings({DRAIN_SETTING: None})
            self.ctx.requeue(5 * POLL_INTERVAL)
            raise kw.Failed("CannotHoldReplicas", problem)
        if draining != member.name:
            await self.client.update_settings({DRAIN_SETTING: member.name})
            message = f"the shards are being moved off {member.name}"
            self.ctx.event("Draining", message)
            raise kw.Wait("Draining", message, POLL_INTERVAL / 10)

        node_id = self.state.nodes[member.name].id
        shards = await self.client.list_shards()
        left = [shard for shard in shards if node_id in (shard.node, shard.relocating_node)]
        if not left:
            return
        message = _waiting_for(left, member)
        explanation = await self._explain_if_stuck(left[0])
        if explanation:
            message += f"; {left[0]} cannot move: {explanation}"
        raise kw.Wait("Draining", message, POLL_INTERVAL / 2)

    async def _explain_if_stuck(self, shard: ShardRouting) -> str:
        if self.state.health.shard_activity:  # It may just be waiting for its turn.
            return ""
        with contextlib.suppress(RequestRefused):  # It may have moved in the meantime.
            return await self.client.explain_allocation(shard)
        return ""

    async def _find_capacity_problem(self, member: Member, remaining: list[str]) -> str | None:
        """Return a message if some index needs more data nodes than would remain."""
        if not self.state.has_role(member.name, "data"):
            return None
        data_node_count = len(self._with_role(remaining, "data"))
        for index in await self.client.list_indices():
            if index.min_copies > data_node_count:
                return (
                    f"{index.name} needs {index.min_copies} data nodes, "
                    f"and {data_node_count} would remain without {member.name}"
                )
        return None

    async def _exclude_from_voting(self, member: Member) -> None:
        assert member.pod
        # Exclusions can only be cleared all at once, which would clear a person's too.
        if self.state.voting_exclusions:
            excluded = ", ".join(self.state.voting_exclusions)
            message = f"someone has excluded {excluded} from voting"
            raise kw.Wait("VotingExclusions", message, 5 * POLL_INTERVAL)
        # The exclusion is recorded first, so that a crash cannot leave it behind.
        await override_settings(self.client, self.state, member.pod, [], has_voting_exclusion=True)
        await self.client.exclude_from_voting(member.name)

    def _require_stable_shards(self) -> None:
        """Raise `kw.Wait` unless the health is green, or a yellow that waiting would not fix."""
        health = self.state.health
        if health.status == "red":
            raise kw.Wait("Red", "waiting for the health to be yellow or green", POLL_INTERVAL)
        if health.shard_activity:
            message = f"waiting for shards to recover: {health.shard_activity}"
            raise kw.Wait("Recovering", message, POLL_INTERVAL / 2)

    def _require_allocation_enabled(self) -> None:
        """Raise `kw.Wait` if a person has limited allocation, since shards could not come back."""
        settings = self.state.persistent_settings | self.state.transient_settings
        allocation = settings.get(ALLOCATION_SETTING, "all")
        if allocation != "all":
            message = f"{ALLOCATION_SETTING} is {allocation}"
            raise kw.Wait("AllocationDisabled", message, 5 * POLL_INTERVAL)

    def _with_role(self, nodes: list[str], role: str) -> list[str]:
        return [name for name in nodes if self.state.has_role(name, role)]


def _waiting_for(shards: list[ShardRouting], member: Member) -> str:
    return f"waiting for {len(shards)} shards to leave {member.name}"
