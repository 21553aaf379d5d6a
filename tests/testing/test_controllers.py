"""Each test runs against Kubernetes' controller manager, and against the simulated one.

So the real one shows that the expectation is right, and the simulated one has to meet it.
"""

import asyncio
import contextlib
import json

import pytest

import kubewright as kw
from kubewright.client.errors import TooManyRequests
from kubewright.k8s.apps.v1 import DaemonSet, Deployment, ReplicaSet, StatefulSet
from kubewright.k8s.batch.v1 import Job
from kubewright.k8s.core.v1 import (
    ConfigMap,
    Namespace,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    ResourceQuota,
    ServiceAccount,
)
from kubewright.k8s.policy.v1 import PodDisruptionBudget
from kubewright.k8s.rbac.v1 import ClusterRole
from kubewright.testing import eventually
from kubewright.testing.runner import install
from support.envtest import cluster_from, envtest_folder, full_control_plane
from support.kinds import Widget
from support.world import crd_of, unique, world_in

pytestmark = pytest.mark.slow

HOLD = "test.example.com/hold"
LABELS = {"app": "a"}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
NEW_IMAGE = {"template": {"spec": {"containers": [{"name": "c", "image": "new"}]}}}


@pytest.fixture(scope="module", params=["real", "simulated"])
def cluster(request):
    folder = full_control_plane() if request.param == "real" else envtest_folder()
    with cluster_from(folder) as cluster:
        assert (cluster.bin / "kube-controller-manager").exists() == (request.param == "real")
        crd = crd_of(Widget)
        # Discovery prefers this version, though the other one is stored.
        crd["spec"]["versions"].append(
            crd["spec"]["versions"][0] | {"name": "v2", "storage": False}
        )
        asyncio.run(install(cluster, [crd]))
        yield cluster
        if request.param == "simulated":
            assert "Traceback" not in cluster.workspace.log("kube-controller-manager").read_text()


@pytest.fixture
async def world(cluster):
    async for world in world_in(cluster):
        await world.exists(ServiceAccount, "default")
        yield world


def reference(owner, **more):
    api = owner.__api__
    names = {"apiVersion": api.api_version, "kind": api.kind, "name": owner.metadata.name}
    return names | {"uid": owner.metadata.uid} | more


async def create(world, kind, name, owners=(), finalizers=(), labels=LABELS, **fields):
    metadata = {"name": name, "labels": labels}
    metadata |= {"ownerReferences": list(owners), "finalizers": list(finalizers)}
    return await world.client.create(kw.from_dict({"metadata": metadata, **fields}, kind))


def pod_spec(**more):
    return {"containers": [{"name": "c", "image": "old"}], **more}


async def workload(world, kind, pod=None, **spec):
    template = {"metadata": {"labels": LABELS}, "spec": pod or pod_spec()}
    if kind is not Job:
        spec["selector"] = {"matchLabels": LABELS}
    return await create(world, kind, "a", spec={"template": template, **spec})


async def release(world, obj):
    finalizers = [name for name in (await world.get(obj)).metadata.finalizers if name != HOLD]
    await world.client.patch(obj, {"metadata": {"finalizers": finalizers}})


async def until(world, obj, holds):
    async def check():
        live = await world.get(obj)
        assert holds(live), live
        return live

    return await eventually(check)


async def ready(world, obj):
    return await until(world, obj, kw.is_ready)


async def lists(world, kind, describe, expected):
    async def check():
        assert sorted(map(describe, await world.client.list(kind))) == expected
        return True

    await eventually(check)


def name(obj):
    return obj.metadata.name


def image(pod):
    return pod.spec.containers[0].image


def is_deleting(obj):
    return obj.metadata.deletion_timestamp


def reasons(obj):
    conditions = obj.to_dict().get("status", {}).get("conditions", [])
    return {c["type"]: c.get("reason") for c in conditions if c["status"] == "True"}


async def collector_has_caught_up(world):
    absent = {"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "none"}
    await world.gone(await create(world, ConfigMap, unique(), [absent]))


@contextlib.contextmanager
def node_paused(world):
    world.cluster.node_paused.set()
    try:
        yield
    finally:
        world.cluster.node_paused.clear()


async def test_dependents_go_with_their_last_owner(world):
    first = await world.widget("first")
    second = await create(world, ConfigMap, "second")
    shared = await create(world, ConfigMap, "shared", [reference(first), reference(second)])
    grandchild = await create(world, ServiceAccount, "grandchild", [reference(shared)])
    await world.client.delete(first)
    await until(world, shared, lambda live: len(live.metadata.owner_references) == 1)
    assert await world.get(grandchild)
    await world.client.delete(second)
    await world.gone(grandchild)
    assert await world.names(ConfigMap) == []


async def test_an_owner_is_known_by_its_uid_and_only_in_its_namespace(world):
    owner = await create(world, ConfigMap, "owner")
    child = await create(world, ConfigMap, "child", [reference(owner)])
    await world.gone(await create(world, ConfigMap, "heir", [reference(owner, uid="earlier")]))
    assert await world.get(child)
    stranger = await world.widget("stranger", namespace=await world.another_namespace())
    await world.gone(await create(world, ConfigMap, "abroad", [reference(stranger)]))


async def test_an_owner_that_cannot_be_looked_up_keeps_its_dependent(world):
    unknown = {"apiVersion": "unknown.test/v1", "kind": "Unknown", "name": "a", "uid": "a"}
    namespaced = {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": unique()}
    child = await create(world, ConfigMap, "child", [unknown])
    role = await create(world, ClusterRole, unique(), [namespaced])
    await collector_has_caught_up(world)
    assert await world.get(child)
    assert await world.get(role)


async def test_a_cluster_scoped_owner_takes_dependents_in_namespaces(world):
    owner = await create(world, ClusterRole, unique())
    child = await create(world, ConfigMap, "child", [reference(owner)])
    await collector_has_caught_up(world)
    assert await world.get(child)
    await world.client.delete(owner)
    await world.gone(child)


async def test_an_owner_that_is_held_by_a_finalizer_keeps_its_dependents(world):
    owner = await create(world, ConfigMap, "owner", finalizers=[HOLD])
    child = await create(world, ConfigMap, "child", [reference(owner)])
    await world.client.delete(owner)
    await collector_has_caught_up(world)
    assert not is_deleting(await world.get(child))
    await release(world, owner)
    await world.gone(child)


async def test_foreground_deletion_waits_only_for_blocking_dependents(world):
    owner = await create(world, ConfigMap, "owner")
    child = await create(world, ConfigMap, "child", [reference(owner, blockOwnerDeletion=True)])
    blocking = [reference(child, blockOwnerDeletion=True)]
    grandchild = await create(world, ConfigMap, "grandchild", blocking, [HOLD])
    loose = await create(world, ConfigMap, "loose", [reference(owner)], [HOLD])
    await collector_has_caught_up(world)
    await world.client.delete(owner, propagation="Foreground")
    await until(world, grandchild, is_deleting)
    await until(world, loose, is_deleting)
    await collector_has_caught_up(world)
    assert await world.names(ConfigMap) == ["child", "grandchild", "loose", "owner"]
    await release(world, grandchild)
    await world.gone(owner)
    assert await world.names(ConfigMap) == ["loose"]


async def test_foreground_deletion_ends_although_two_objects_own_each_other(world):
    first = await create(world, ConfigMap, "first")
    second = await create(world, ConfigMap, "second", [reference(first, blockOwnerDeletion=True)])
    owners = [reference(second, blockOwnerDeletion=True)]
    await world.client.patch(first, {"metadata": {"ownerReferences": owners}})
    await collector_has_caught_up(world)
    await world.client.delete(first, propagation="Foreground")
    await world.gone(first)
    await world.gone(second)


async def test_orphaned_dependents_stay_and_lose_only_that_owner(world):
    owner = await world.widget("owner")
    other = await create(world, ConfigMap, "other")
    only = await create(world, ConfigMap, "only", [reference(owner)])
    shared = await create(world, ConfigMap, "shared", [reference(owner), reference(other)])
    await collector_has_caught_up(world)
    await world.client.delete(owner, propagation="Orphan")
    await world.gone(owner)
    await collector_has_caught_up(world)
    assert (await world.get(only)).metadata.owner_references == []
    assert [ref.name for ref in (await world.get(shared)).metadata.owner_references] == ["other"]


async def test_a_namespace_gets_its_defaults_back(world):
    authority = await world.exists(ConfigMap, "kube-root-ca.crt")
    assert authority.data == {"ca.crt": world.cluster.authority.certificate.decode()}
    account = await world.exists(ServiceAccount, "default")
    await world.client.delete(account)
    assert (await world.exists(ServiceAccount, "default")).metadata.uid != account.metadata.uid


async def test_a_namespace_goes_once_it_is_empty_and_takes_nothing_else(world):
    bystander = await world.widget("bystander", namespace=await world.another_namespace())
    held = await create(world, ConfigMap, "held", finalizers=[HOLD])
    widget = await world.widget()
    await ready(world, await workload(world, Deployment))
    namespace = await world.client.get(Namespace, world.namespace)
    await world.client.delete(namespace)
    await world.gone(widget)
    live = await until(world, namespace, lambda ns: "NamespaceFinalizersRemaining" in reasons(ns))
    assert f"{HOLD} in 1 resource instances" in json.dumps(live.to_dict()["status"], default=str)
    await release(world, held)
    await world.gone(namespace)
    assert await world.names(Pod) == []
    assert await world.get(bystander)


async def test_roles_are_aggregated(world):
    def can_view_widgets(role):
        return any(rule.resources == [world.namespace] for rule in role.rules)

    labels = {"rbac.authorization.k8s.io/aggregate-to-view": "true"}
    rule = {"apiGroups": ["test"], "resources": [world.namespace], "verbs": ["get"]}
    role = await create(world, ClusterRole, unique(), labels=labels, rules=[rule])
    admin = await world.client.get(ClusterRole, "admin")
    live = await until(world, admin, can_view_widgets)  # It gets there through `view` and `edit`.
    assert any("secrets" in rule.resources for rule in live.rules)
    await world.client.delete(role)
    await until(world, admin, lambda live: not can_view_widgets(live))


async def test_a_claim_and_its_volume_outlast_their_users(world):
    claim = await ready(world, await create(world, PersistentVolumeClaim, "data", spec=CLAIM))
    volume = await world.client.get(PersistentVolume, claim.spec.volume_name)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    pod = await ready(world, await create(world, Pod, "user", spec=pod_spec(volumes=volumes)))
    await world.edit(claim, resources={"requests": {"storage": "2Gi"}})
    await world.shows(claim, capacity={"storage": "2Gi"}, phase="Bound")
    await world.client.delete(volume)
    await world.client.delete(claim)
    await collector_has_caught_up(world)
    assert await world.get(claim)
    assert await world.get(volume)
    await world.client.delete(pod)
    await world.gone(claim)
    await world.gone(volume)


async def test_a_claim_takes_the_smallest_free_volume_that_fits(world):
    common = {"storageClassName": world.namespace, "accessModes": ["ReadWriteOnce"]}
    volumes = {}
    for size in ("500Mi", "2Gi", "10Gi"):
        spec = common | {"capacity": {"storage": size}, "hostPath": {"path": "/none"}}
        volumes[size] = await ready(
            world, await create(world, PersistentVolume, unique(), spec=spec)
        )
    claim = await create(world, PersistentVolumeClaim, "data", spec=CLAIM | common)
    assert (await ready(world, claim)).spec.volume_name == name(volumes["2Gi"])
    await world.client.delete(claim)
    await world.shows(volumes["2Gi"], phase="Released")


async def test_a_deployment_rolls_out_without_losing_availability(world):
    deployment = await ready(world, await workload(world, Deployment, replicas=2))
    with node_paused(world):
        await world.edit(deployment, **NEW_IMAGE)
        await world.shows(deployment, replicas=3, updatedReplicas=1, availableReplicas=2)
        assert not kw.is_ready(await world.get(deployment))
    live = await ready(world, deployment)
    await lists(world, Pod, image, ["new", "new"])
    await lists(world, ReplicaSet, lambda item: item.spec.replicas, [0, 2])
    assert live.metadata.annotations == {"deployment.kubernetes.io/revision": "2"}
    assert live.metadata.generation == 2
    expected = {"Available": "MinimumReplicasAvailable", "Progressing": "NewReplicaSetAvailable"}
    await until(world, deployment, lambda live: reasons(live) == expected)
    await world.client.scale(deployment, 1)
    await lists(world, Pod, image, ["new"])
    await world.client.delete(deployment)
    await lists(world, Pod, image, [])


async def test_recreate_starts_no_pod_while_an_old_one_exists(world):
    deployment = await ready(
        world, await workload(world, Deployment, strategy={"type": "Recreate"})
    )
    with node_paused(world):
        await world.edit(deployment, **NEW_IMAGE)
        await lists(world, Pod, lambda pod: bool(is_deleting(pod)), [True])
        await collector_has_caught_up(world)
        await lists(world, Pod, image, ["old"])
    await ready(world, deployment)
    await lists(world, Pod, image, ["new"])


async def test_a_deployment_says_why_it_has_no_pods(world):
    pod = pod_spec(serviceAccountName="later")
    deployment = await workload(world, Deployment, pod, progressDeadlineSeconds=1)
    await until(world, deployment, lambda live: reasons(live) == {"ReplicaFailure": "FailedCreate"})
    assert "ProgressDeadlineExceeded" in str(await world.status(deployment))
    await create(world, ServiceAccount, "later")
    await ready(world, deployment)


async def test_a_stateful_set_starts_in_order_and_updates_down_to_its_partition(world):
    templates = [{"metadata": {"name": "data"}, "spec": CLAIM}]
    with node_paused(world):
        members = await workload(world, StatefulSet, replicas=3, volumeClaimTemplates=templates)
        await world.shows(members, replicas=1, readyReplicas=None)
        assert await world.names(Pod) == ["a-0"]
    await ready(world, members)
    await world.edit(members, updateStrategy={"rollingUpdate": {"partition": 1}}, **NEW_IMAGE)
    live = await ready(world, members)
    first = await world.client.get(Pod, "a-0")
    await world.client.delete(first)
    await world.gone(first)
    first = await ready(world, await world.exists(Pod, "a-0"))
    await lists(world, Pod, lambda pod: name(pod) + image(pod), ["a-0old", "a-1new", "a-2new"])
    assert first.metadata.labels["controller-revision-hash"] == live.status.current_revision
    assert first.spec.volumes[0].persistent_volume_claim.claim_name == "data-a-0"
    await world.client.delete(members)
    await lists(world, Pod, name, [])
    assert await world.names(PersistentVolumeClaim) == ["data-a-0", "data-a-1", "data-a-2"]


async def test_a_stateful_set_adopts_pods_and_on_delete_replaces_none(world):
    members = await ready(world, await workload(world, StatefulSet, replicas=2))
    uids = sorted(pod.metadata.uid for pod in await world.client.list(Pod))
    await world.client.delete(members, propagation="Orphan")
    await world.gone(members)
    strategy = {"type": "OnDelete"}
    members = await workload(world, StatefulSet, replicas=2, updateStrategy=strategy)
    await world.shows(members, readyReplicas=2, updatedReplicas=2)
    await world.edit(members, **NEW_IMAGE)
    await world.shows(members, observedGeneration=2, updatedReplicas=None)
    await lists(world, Pod, lambda pod: pod.metadata.uid, uids)
    await world.client.delete(await world.client.get(Pod, "a-0"))
    await lists(world, Pod, image, ["new", "old"])


async def test_a_stateful_set_deletes_claims_as_its_policy_says(world):
    members = await workload(
        world,
        StatefulSet,
        replicas=2,
        volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": CLAIM}],
        persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete", "whenDeleted": "Delete"},
    )
    await ready(world, members)
    await world.client.scale(members, 1)
    await lists(world, PersistentVolumeClaim, name, ["data-a-0"])
    await world.client.delete(members)
    await lists(world, PersistentVolumeClaim, name, [])


async def test_a_daemon_set_follows_its_template_and_its_node_selector(world):
    daemons = await ready(world, await workload(world, DaemonSet))
    await lists(world, Pod, image, ["old"])
    await world.edit(daemons, **NEW_IMAGE)
    await ready(world, daemons)
    await lists(world, Pod, image, ["new"])
    await world.edit(daemons, template={"spec": {"nodeSelector": {"no": "node"}}})
    await lists(world, Pod, image, [])
    await world.shows(daemons, desiredNumberScheduled=0)


async def test_a_job_waits_while_suspended_completes_and_expires(world):
    pod = pod_spec(restartPolicy="Never")
    job = await workload(world, Job, pod, suspend=True, completions=3, completionMode="Indexed")
    await until(world, job, lambda live: reasons(live) == {"Suspended": "JobSuspended"})
    assert await world.names(Pod) == []
    await world.edit(job, suspend=False)
    live = await ready(world, job)
    assert (live.status.succeeded, live.status.completed_indexes) == (3, "0-2")
    await world.edit(job, ttlSecondsAfterFinished=0)
    await world.gone(job)
    await lists(world, Pod, name, [])


@pytest.mark.parametrize("reason", ["BackoffLimitExceeded", "DeadlineExceeded"])
async def test_a_job_fails(world, reason):
    pod = pod_spec(restartPolicy="Never", schedulingGates=[{"name": HOLD}])
    limit = {"activeDeadlineSeconds": 1} if reason == "DeadlineExceeded" else {"backoffLimit": 0}
    job = await workload(world, Job, pod, **limit)
    if reason == "BackoffLimitExceeded":
        [pod] = await eventually(lambda: world.client.list(Pod))
        await world.client.patch(pod, {"status": {"phase": "Failed"}}, subresource="status")
    await until(world, job, lambda live: reasons(live).get("Failed") == reason)


async def test_a_budget_limits_evictions(world):
    await ready(world, await workload(world, StatefulSet, replicas=2))
    spec = {"selector": {"matchLabels": LABELS}, "maxUnavailable": 1}
    budget = await create(world, PodDisruptionBudget, "a", spec=spec)
    await world.shows(budget, disruptionsAllowed=1, expectedPods=2)
    first, second = await world.client.list(Pod)
    with node_paused(world):
        await world.client.evict(first)
        await world.shows(budget, disruptionsAllowed=0, currentHealthy=1)
        with pytest.raises(TooManyRequests):
            await world.client.evict(second)
    await world.shows(budget, disruptionsAllowed=1, currentHealthy=2)


async def test_a_quota_is_counted_enforced_and_freed(world):
    spec = pod_spec()
    spec["containers"][0]["resources"] = {"requests": {"cpu": "250m", "memory": "64Mi"}}
    pod = await ready(world, await create(world, Pod, "first", spec=spec))
    hard = {"pods": "1", "cpu": "1", "requests.memory": "1Gi", "count/deployments.apps": "1"}
    quota = await create(world, ResourceQuota, "a", spec={"hard": hard})
    used = {"pods": "1", "cpu": "250m", "requests.memory": "64Mi", "count/deployments.apps": "0"}
    await until(world, quota, lambda live: {k: str(v) for k, v in live.status.used.items()} == used)
    second = kw.from_dict({"metadata": {"name": "second"}, "spec": spec}, Pod)
    await world.refuses(second, "exceeded quota")
    await world.client.delete(pod)
    await until(world, quota, lambda live: not any(map(float, live.status.used.values())))


async def test_etcd_goes_back_to_a_snapshot_and_the_controllers_go_on(world):
    owner = await create(world, ConfigMap, "owner")
    child = await create(world, ConfigMap, "child", [reference(owner)])
    snapshot = world.cluster.snapshot_etcd()
    await world.client.delete(owner)
    await world.gone(child)
    await create(world, ConfigMap, "later")
    await asyncio.to_thread(world.cluster.restore_etcd, snapshot)
    await collector_has_caught_up(world)
    assert await world.names(ConfigMap) == ["child", "owner"]
    await world.client.delete(owner)
    await world.gone(child)
