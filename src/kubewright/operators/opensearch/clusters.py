"""The reconciler of an OpenSearchCluster."""

from datetime import timedelta

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import Deployment, StatefulSet
from kubewright.k8s.core.v1 import ConfigMap, PersistentVolumeClaim, Pod, Secret, Service
from kubewright.k8s.policy.v1 import PodDisruptionBudget
from kubewright.operators.opensearch import (
    dashboards,
    names,
    pods,
    security,
    snapshots,
    tls,
    versions,
)
from kubewright.operators.opensearch import record as records
from kubewright.operators.opensearch.api import SOON, Api, reach
from kubewright.operators.opensearch.kinds import OpenSearchCluster
from kubewright.operators.opensearch.pools import Pools
from kubewright.operators.opensearch.registry import HEALTH, operator
from kubewright.operators.opensearch.view import View
from kubewright.workloads import naming


@operator.reconciler(
    OpenSearchCluster,
    owns=[StatefulSet, Deployment, PodDisruptionBudget, Service, ConfigMap, Secret],
    reads=[names.PODS, names.CLAIMS],
    may=[
        kw.Access(Pod, "create", "delete"),
        kw.Access(Pod, "create", subresource="portforward"),
        kw.Access(PersistentVolumeClaim, "patch"),
    ],
    every=timedelta(seconds=30),
)
async def reconcile(cluster: OpenSearchCluster, ctx: kw.Context) -> None:
    status, record = cluster.status, await records.load(cluster, ctx)
    with ctx.stage("Certificate"):
        await tls.secure(cluster, ctx, await ctx.list(Pod, labels=naming.labels(cluster, "node")))
    for child in pods.surroundings(cluster):
        await ctx.apply(child)
    pools = Pools(cluster, ctx, record)
    await pools.read()
    api, view = await reach(cluster, ctx)
    await _observe(pools, view)
    await ctx.apply(pods.founders_for(cluster, record))

    def formed() -> Api:
        ctx.require(view.manager and record.uuid, "NoManager", view.problem, SOON)
        return api

    with ctx.stage("Nodes"):
        status.step = status.waiting_for = ""
        try:
            await pools.converge(api, view)
        except (kw.Wait, kw.Failed) as verdict:
            status.waiting_for = verdict.message
            raise
    with ctx.stage("Storage"):
        for pool in cluster.spec.pools:
            claims = [c for member in pools.members.get(pool.name, ()) for c in member.claims]
            if pool.storage:
                await workloads.grow(ctx, claims, pool.storage.size)
    with ctx.stage("Admin"):
        await security.keep_admin(cluster, ctx, formed())
    with ctx.stage("SecurityConfig"):
        await security.apply_config(cluster, ctx, formed(), record)
    with ctx.stage("Snapshots"):
        await snapshots.keep(cluster, ctx, formed(), record)
    with ctx.stage("Dashboards"):
        await dashboards.keep(cluster, ctx, record.oldest)
    await ctx.prune()


async def _observe(pools: Pools, view: View) -> None:
    """Report it; record which data this is, before anyone can sign in; and stop if it is other."""
    cluster, ctx, record, status = pools.cluster, pools.ctx, pools.record, pools.cluster.status
    status.health, status.nodes, status.manager = view.health.status, len(view.nodes), view.manager
    ctx.measure(HEALTH, ["green", "yellow", "red", "unknown"].index(status.health))
    reason, message = ("HasManager", "") if view.manager else ("NoManager", view.problem)
    ctx.condition("Available", bool(view.manager), reason, message)
    if not (view.manager and view.uuid):
        return
    if record.uuid not in ("", view.uuid):
        raise kw.Failed(
            "OtherData", f"the nodes are of the cluster {view.uuid}, and not {record.uuid}"
        )
    record.uuid, record.is_new = view.uuid, False
    versions.note(record, view, all(member.name in view.nodes for member in pools.everyone))
    status.version = record.oldest
    await records.save(cluster, ctx, record)
