"""Stopping all members, in such a way that only one with every commit can lead afterwards."""

import contextlib

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import StatefulSet
from kubewright.k8s.core.v1 import Pod, Secret
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.patroni import Patroni, patroni
from kubewright.operators.postgres.registry import AVAILABLE
from kubewright.workloads import naming


async def own_members(cluster: PostgresCluster, ctx: kw.Context) -> StatefulSet | None:
    found = await ctx.list(StatefulSet, owned=True)
    return found[0] if found else None


async def patroni_of(cluster: PostgresCluster, ctx: kw.Context) -> Patroni:
    identity = await ctx.need(Secret, naming.name(cluster, "member-tls"))
    return await ctx.use(patroni, ctx, workloads.Certificate.in_secret(identity))


async def stop(cluster: PostgresCluster, ctx: kw.Context) -> None:
    """Return once no member's pod is left."""
    labels, status = naming.labels(cluster, "member"), cluster.status
    if live := await own_members(cluster, ctx):
        members = [workloads.Member(p.metadata.name, p) for p in await ctx.list(Pod, labels=labels)]
        # The primary notes its last position as it stops. Without this, a replica that is a
        # little behind that could be the first to come back, and take over.
        with contextlib.suppress(kw.Wait, kw.Failed):
            api = await patroni_of(cluster, ctx)
            survey = await api.survey(members)
            for member in members:
                if member.pod and member.name == survey.primary and survey.config:
                    await api.configure(member.pod, survey.config | {"maximum_lag_on_failover": 0})
        await ctx.delete(live)
    status.primary, status.ready_instances, status.members = "", 0, []
    for type in ("Available", "Members", "Archiving", "Backups"):
        ctx.condition(type, False, "Stopped")
    ctx.measure(AVAILABLE, float("nan"))
    for pod in (left := await ctx.list(Pod, labels=labels, fresh=True)):
        if not pod.metadata.owner_references:  # the StatefulSet was being made anew
            await ctx.delete(pod)
    ctx.require(not left, "Stopping", f"waiting for {', '.join(p.metadata.name for p in left)}")
