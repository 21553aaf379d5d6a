"""The reconciler of a PostgresCluster."""

from datetime import timedelta

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import Deployment, StatefulSet
from kubewright.k8s.batch.v1 import Job
from kubewright.k8s.core.v1 import (
    ConfigMap,
    PersistentVolumeClaim,
    Pod,
    Secret,
    Service,
    ServiceAccount,
)
from kubewright.k8s.policy.v1 import PodDisruptionBudget
from kubewright.k8s.rbac.v1 import Role, RoleBinding
from kubewright.operators.postgres import (
    accounts,
    backups,
    names,
    pods,
    pooler,
    recovery,
    repository,
    settings,
    surroundings,
)
from kubewright.operators.postgres import lineage as lineages
from kubewright.operators.postgres.kinds import PostgresCluster, SwitchoverStatus
from kubewright.operators.postgres.lineage import Lineage
from kubewright.operators.postgres.observing import identify, observe, watch_archiver
from kubewright.operators.postgres.patroni import SOON
from kubewright.operators.postgres.registry import operator
from kubewright.operators.postgres.remote import agent
from kubewright.operators.postgres.steering import Helm
from kubewright.operators.postgres.stopping import own_members, patroni_of, stop
from kubewright.workloads import naming


@operator.reconciler(
    PostgresCluster,
    owns=[
        *(StatefulSet, Deployment, Job, PodDisruptionBudget, PersistentVolumeClaim),
        *(Service, ConfigMap, Secret, ServiceAccount, Role, RoleBinding),
    ],
    reads=[names.PODS, names.CLAIMS, recovery.REQUESTS, backups.REQUESTS],
    may=[
        kw.Access(Pod, "create", "delete", "patch"),  # a Role can grant only what its author has
        kw.Access(Pod, "create", subresource="exec"),
        kw.Access(Pod, "create", subresource="portforward"),
        kw.Access(ConfigMap, "delete"),
        kw.Access(PersistentVolumeClaim, "delete"),
    ],
    every=timedelta(seconds=30),
)
async def reconcile(cluster: PostgresCluster, ctx: kw.Context) -> None:
    spec = cluster.spec
    if spec.switchover and not cluster.status.stanza:  # it was meant for an earlier cluster
        cluster.status.switchover = SwitchoverStatus(id=spec.switchover.id)
    if spec.paused:
        if members := await workloads.members_of(ctx, await own_members(cluster, ctx)):
            observe(cluster, ctx, members, await (await patroni_of(cluster, ctx)).survey(members))
        raise kw.Wait("Paused", "spec.paused is set")
    if spec.shutdown:
        await stop(cluster, ctx)
        await ctx.prune(Deployment)
        raise kw.Wait("ShutDown", "spec.shutdown is set")

    lineage = await lineages.load(cluster, ctx)
    identity = await surroundings.secure(cluster, ctx)
    for child in (settings.files_for(cluster, lineage), *surroundings.children(cluster)):
        await ctx.apply(child)
    with ctx.stage("Image"):
        await _vet_image(cluster, ctx, lineage)
    if lineage.origin == "backup" and not lineage.system_identifier:
        await recovery.fill(cluster, ctx, lineage, identity.key)
    with ctx.stage("Repository"):
        await repository.keep(cluster, ctx, lineage, identity.key)
    await recovery.restore_as_asked(cluster, ctx, lineage)

    with ctx.stage("Pods"):
        count = await _head_count(cluster, ctx)
        await workloads.apply_members(ctx, pods.members_for(cluster, lineage, count))
    members = await workloads.members_of(ctx, await own_members(cluster, ctx))
    patroni = await patroni_of(cluster, ctx)
    survey = await patroni.survey(members)
    observe(cluster, ctx, members, survey)
    await identify(cluster, ctx, lineage, members, survey)
    helm = Helm(cluster, ctx, lineage, members, survey, patroni, await ctx.use(agent, ctx))

    def primary() -> Pod:
        ctx.require(survey.primary, "NoPrimary", "no member takes writes", SOON)
        return helm.pod(survey.primary)

    with ctx.stage("Storage"):
        await workloads.grow(ctx, [c for m in members for c in m.claims], spec.storage.size)
    with ctx.stage("Users"):
        await accounts.converge(cluster, ctx, primary())
    with ctx.stage("Pooler"):
        await pooler.keep(cluster, ctx, lineage.image or spec.image)
    with ctx.stage("Backups"):
        timeline = survey.states[primary().metadata.name].timeline
        await backups.keep_schedule(cluster, ctx, timeline or 0)
    with ctx.stage("Archiving"):
        helm.vitals = await helm.agent.vitals(primary())
        watch_archiver(ctx, helm.vitals)
    with ctx.stage("Parameters"):
        await helm.configure()
    with ctx.stage("Members"):
        await helm.steer()
    await ctx.prune()


@reconcile.finalizer
async def shut_down(cluster: PostgresCluster, ctx: kw.Context) -> None:
    """The members stop while they still have their permissions, and a repository for their WAL."""
    await stop(cluster, ctx)
    if cluster.spec.deletion_policy == "Delete":
        for claim in await ctx.list(PersistentVolumeClaim, labels=naming.labels(cluster, "member")):
            await ctx.delete(claim)
        await recovery.forget_patroni(cluster, ctx)
        if await lineages.read(ctx, cluster.metadata.name):
            await ctx.delete(await ctx.need(ConfigMap, naming.name(cluster, "lineage")))


async def _vet_image(cluster: PostgresCluster, ctx: kw.Context, lineage: Lineage) -> None:
    """Until a Job has shown that a new image fits the data, every pod keeps the old one."""
    if lineage.image not in ("", cluster.spec.image):
        job = pods.image_check(cluster, lineage.major_version)
        await workloads.run_job(ctx, job, "CheckingImage", "ImageRefused")
        lineage.image = cluster.spec.image
        await lineages.save(cluster, ctx, lineage)


async def _head_count(cluster: PostgresCluster, ctx: kw.Context) -> int:
    """Only `Helm` takes members away. After a stop, any volume may be the one that led."""
    if live := await own_members(cluster, ctx):
        return max(cluster.spec.instances, live.spec.replicas or 0)
    labels = naming.labels(cluster, "member")
    left: list[kw.Resource] = [*await ctx.list(Pod, labels=labels)]
    left = [pod for pod in left if not pod.metadata.deletion_timestamp]
    left = left or [*await ctx.list(PersistentVolumeClaim, labels=labels)]
    places = [int(obj.metadata.name.rpartition("-")[2]) for obj in left]
    return max([cluster.spec.instances, *(place + 1 for place in places)])
