"""The StatefulSets: which nodes there are, which should be, and the way from one to the other."""

from dataclasses import dataclass, field
from datetime import timedelta

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import StatefulSet
from kubewright.k8s.core.v1 import Pod, Secret
from kubewright.operators.opensearch import holds, names, pods, versions
from kubewright.operators.opensearch import record as records
from kubewright.operators.opensearch.api import SOON, Api
from kubewright.operators.opensearch.kinds import OpenSearchCluster
from kubewright.operators.opensearch.record import Record
from kubewright.operators.opensearch.steering import Helm
from kubewright.operators.opensearch.view import View
from kubewright.workloads import Member, naming

ELECTION = timedelta(minutes=2)
"""With no manager for longer than this, the cluster is down, and its nodes may go together."""


@dataclass
class Pools:
    cluster: OpenSearchCluster
    ctx: kw.Context
    record: Record
    live: dict[str, StatefulSet] = field(default_factory=dict)
    members: dict[str, list[Member]] = field(default_factory=dict)

    async def read(self) -> None:
        for found in await self.ctx.list(StatefulSet, owned=True):
            self.live[pool := found.metadata.labels[names.POOL]] = found
            self.members[pool] = await workloads.members_of(self.ctx, found)

    @property
    def everyone(self) -> list[Member]:
        return [member for members in self.members.values() for member in members]

    @property
    def leaving(self) -> list[tuple[str, Member]]:
        """In order: managers last, and within a pool from its end."""
        wanted = {pool.name: pool.replicas for pool in self.cluster.spec.pools}
        found = [(p, m) for p, all in self.members.items() for m in all[wanted.get(p, 0) :][::-1]]
        return sorted(
            found, key=lambda f: self.live[f[0]].spec.template.metadata.labels[names.MANAGER]
        )

    async def converge(self, api: Api, view: View) -> None:
        cluster, ctx = self.cluster, self.ctx
        running = await ctx.list(Pod, labels=naming.labels(cluster, "node"))
        if view.manager:
            await self._tidy(api, view, running)
        await versions.vet(cluster.spec.version, self.record, api, view)
        await self._apply()
        self._mark_absent(view)
        leaving = [member for _, member in self.leaving]
        staying = [member for member in self.everyone if member not in leaving]
        for pod in running:
            if all(member.name != pod.metadata.name for member in self.everyone):
                cluster.status.step = f"Removing {pod.metadata.name}"
                raise kw.Wait("Removing", f"{pod.metadata.name} to end")
        helm = Helm(ctx, cluster.status, api, view, staying, leaving)
        await helm.restart()
        ctx.require(view.manager, "NoManager", view.problem, SOON)
        for pool, member in self.leaving[:1]:
            await helm.release(member)
            await self._apply(fewer=pool)
            ctx.event("Removing", f"{member.name}; its volume is kept")
            raise kw.Wait("Removing", f"{member.name} to end", SOON / 2)
        ctx.require(not holds.held(view), "Settling", "settings to be put back", SOON)
        ctx.require(view.health.status != "red", "Red", "some primary shard is missing", 5 * SOON)

    async def _tidy(self, api: Api, view: View, running: list[Pod]) -> None:
        outdated = [member for member in self.everyone if member.outdated]
        lasting = [m for m in outdated if any(not c.metadata.deletion_timestamp for c in m.claims)]
        # A removal waits for the restarts, and its drain could keep their shards from settling.
        gone = [member for _, member in self.leaving]
        drained = [m for m in outdated if m not in lasting] + (
            gone if all(m in gone for m in outdated) else []
        )
        places, empty, old = (
            {m.name for m in group} for group in (self.everyone, drained, outdated)
        )
        await holds.tidy(api, view, running, places, empty, old)

    async def _apply(self, fewer: str = "") -> None:
        """No pool is made smaller, except `fewer` by one; or until the cluster has first formed."""
        cluster, ctx, record = self.cluster, self.ctx, self.record
        tls = await ctx.need(Secret, naming.name(cluster, "nodes"))
        keystore = {e.name: await ctx.secret(e.secret) for e in cluster.spec.keystore}
        if keystore:
            await ctx.apply(
                Secret(metadata=naming.metadata(cluster, "keystore"), string_data=keystore)
            )
        salted = workloads.digest(keystore, tls.data["tls.key"]) if keystore else ""
        wanted = {pool.name: pool for pool in cluster.spec.pools}
        made = {
            name: pods.nodes_for(cluster, pool, record, tls, salted)
            for name, pool in wanted.items()
        }
        sizes = record.sizes | {name: len(members) for name, members in self.members.items()}
        sizes = (
            {} if record.is_new else {name: size - (name == fewer) for name, size in sizes.items()}
        )
        sizes |= {name: max(pool.replicas, sizes.get(name, 0)) for name, pool in wanted.items()}
        for name in (
            {name for name, size in sizes.items() if size} - wanted.keys() - self.live.keys()
        ):
            raise kw.Failed("PoolMissing", f"the volumes of the pool {name} have data; add it back")
        for name, nodes in made.items():
            nodes.spec.replicas = sizes[name]
            self.members[name] = await workloads.apply_members(ctx, nodes)
            self.live[name] = nodes
        for name in self.live.keys() - wanted.keys():
            await self._resize(name, sizes.get(name, 0))
        record.sizes = {name: size for name, size in sizes.items() if size}
        await records.save(cluster, ctx, record)

    async def _resize(self, pool: str, size: int) -> None:
        """For one that the spec no longer describes. Once it is empty, it is pruned."""
        await self.ctx.patch(self.live[pool], lambda live: setattr(live.spec, "replicas", size))
        self.members[pool] = self.members[pool][:size]

    def _mark_absent(self, view: View) -> None:
        available = self.cluster.status.condition("Available")
        since = (
            available.last_transition_time
            if available and available.status == "False"
            else kw.now()
        )
        down = view.leaderless and (self.record.is_new or kw.now() - since > ELECTION)
        for member in self.everyone:
            if down or (view.manager and member.name not in view.nodes):
                member.fault = "has not joined the cluster"
                self.ctx.requeue(SOON / 2)
