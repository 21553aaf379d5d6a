"""An installation into a cluster and out again."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from kubewright.client.client import Client, rest_of
from kubewright.client.errors import NotServed
from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.k8s.apps.v1 import Deployment, ReplicaSet
from kubewright.k8s.core.v1 import Pod
from kubewright.manifests import cluster
from kubewright.manifests.installation import installation
from kubewright.manifests.options import PROBE_PORT, Json, Options
from kubewright.model.errors import Error
from kubewright.model.readiness import is_ready
from kubewright.model.resource import Resource, describe
from kubewright.runtime.base.apis import CONFIGURATIONS
from kubewright.runtime.operator import Operator

# All that an installation can hold but its CRDs and Namespace, in the order in which it can go.
_KINDS = {
    "admissionregistration.k8s.io/v1": " ".join(api.kind for api in CONFIGURATIONS.values()),
    "apps/v1": "Deployment",
    "policy/v1": "PodDisruptionBudget",
    "monitoring.coreos.com/v1": "ServiceMonitor PrometheusRule",
    "cert-manager.io/v1": "Certificate Issuer",
    "rbac.authorization.k8s.io/v1": "RoleBinding Role ClusterRoleBinding ClusterRole",
    "v1": "Service Secret ConfigMap ServiceAccount",
}
_HOPELESS = {"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
_HOPELESS |= {"CreateContainerConfigError", "CrashLoopBackOff"}


async def deploy(
    client: Client,
    operator: Operator,
    options: Options,
    timeout: float,
    tell: Callable[[str], None],
) -> None:
    objects = installation(operator, options)
    for data in objects:
        await _check_free(client, data, options)
    wanted = {obj.metadata.uid for obj in await cluster.apply(client, objects)}
    deadline, told = time.monotonic() + timeout, ""
    while not is_ready(live := await _deployment(client, options)):
        why, hopeless = await _diagnose(client, live)
        if hopeless or time.monotonic() > deadline:
            raise Error(f"{options.name} did not roll out: {why}")
        if why != told:
            tell(f"waiting: {(told := why)}")
        await asyncio.sleep(1)
    async for obj in installed(client, options):  # only now, since the old pods needed theirs
        if obj.metadata.uid not in wanted:
            await client.delete(obj)


async def _check_free(client: Client, data: Json, options: Options) -> None:
    """Before anything is changed: the kind is served, and the name is not someone else's."""
    kind, metadata = await client.kind(data["apiVersion"], data["kind"]), data["metadata"]
    live = await client.get(kind, metadata["name"], namespace=metadata.get("namespace"))
    if live is None or live.kind == "Namespace":
        return
    if live.kind == "CustomResourceDefinition":  # shared, unless it calls another installation
        hook = live.to_dict()["spec"].get("conversion", {}).get("webhook", {})
        service = hook.get("clientConfig", {}).get("service", {})
        free = service.get("namespace") in (None, options.namespace)
    else:
        free = live.metadata.labels.items() >= options.mark.items()
    if not free:
        what = describe(live.kind, live.metadata.namespace, live.metadata.name)
        raise Error(
            f"nothing was changed, since {what} is not part of this installation\n"
            "Check --namespace; or remove it, with whatever installed it."
        )


async def elsewhere(client: Client, options: Options) -> list[str]:
    """The other namespaces in which this operator is installed."""
    found = await client.list(Deployment, namespace=ALL_NAMESPACES, labels=options.labels)
    others = [d for d in found if not d.metadata.labels.items() >= options.mark.items()]
    return sorted({deployment.metadata.namespace for deployment in others})


async def undeploy(client: Client, options: Options) -> list[Resource]:
    removed = [obj async for obj in installed(client, options)]
    for obj in removed:
        await client.delete(
            obj, propagation="Foreground" if obj.kind == "Deployment" else "Background"
        )
        deadline = time.monotonic() + 60  # its pods keep their permissions until they have stopped
        while obj.kind == "Deployment" and time.monotonic() < deadline:
            if await client.get(Deployment, obj.metadata.name, namespace=options.namespace) is None:
                break
            await asyncio.sleep(0.2)
    return removed


async def installed(client: Client, options: Options) -> AsyncIterator[Resource]:
    for api_version, kinds in _KINDS.items():
        for name in kinds.split():
            with contextlib.suppress(NotServed):
                kind = await client.kind(api_version, name)
                namespace = ALL_NAMESPACES if name.startswith("Role") else options.namespace
                for obj in await client.list(kind, namespace=namespace, labels=options.mark):
                    yield obj


async def _deployment(client: Client, options: Options) -> Deployment:
    live = await client.get(Deployment, options.name, namespace=options.namespace)
    if live is None:
        raise Error(f"the Deployment {options.name} was deleted while it rolled out")
    return live


async def _diagnose(client: Client, deployment: Deployment) -> tuple[str, bool]:
    """What the rollout waits for, and whether more waiting is pointless."""
    if deployment.status.observed_generation < deployment.metadata.generation:
        return "the Deployment has not been taken up yet", False
    namespace, labels = deployment.metadata.namespace, deployment.spec.selector.match_labels
    key = "deployment.kubernetes.io/revision"
    for replicas in await client.list(ReplicaSet, namespace=namespace, labels=labels):
        if replicas.metadata.annotations.get(key) == deployment.metadata.annotations.get(key):
            if replicas.status.conditions:
                return replicas.status.conditions[0].message, False
            pods = await client.list(
                Pod, namespace=namespace, labels=replicas.spec.selector.match_labels
            )
            for pod in (pod for pod in pods if not is_ready(pod)):
                why, hopeless = await _pod(client, pod)
                return f"Pod {pod.metadata.name}: {why}", hopeless
    return "pods are being replaced", False


async def _pod(client: Client, pod: Pod) -> tuple[str, bool]:
    for container in pod.status.container_statuses:
        if waiting := container.state.waiting:
            last_words = container.last_state.terminated.message.strip().splitlines()[-1:]
            details = " ".join(last_words) or waiting.message
            return f"{waiting.reason}: {details}".strip(": "), waiting.reason in _HOPELESS
        if container.state.running:
            try:
                path = f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.metadata.name}"
                await rest_of(client).transport.request("GET", f"{path}:{PROBE_PORT}/proxy/readyz")
            except Error as error:
                return (
                    f"not ready: {str(error).removeprefix('the server answered HTTP 503 ')}",
                    False,
                )
    stuck = (c.message for c in pod.status.conditions if c.type == "PodScheduled" and c.message)
    return next(stuck, "starting"), False
