"""Explains why the operator's Deployment has not finished rolling out."""

from typing import NamedTuple

from kubewright.client.client import Client, rest_client_of
from kubewright.k8s.apps.v1 import Deployment, ReplicaSet
from kubewright.k8s.core.v1 import ContainerStatus, Pod
from kubewright.manifests.options import PROBE_PORT
from kubewright.model.errors import Error
from kubewright.model.readiness import is_ready

_REVISION_ANNOTATION = "deployment.kubernetes.io/revision"
_FATAL_WAITING_REASONS = {
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "InvalidImageName",
}


class Diagnosis(NamedTuple):
    """Says what a rollout is waiting for."""

    message: str
    is_fatal: bool = False
    """Whether it is pointless to wait any longer."""


async def diagnose(client: Client, deployment: Deployment) -> Diagnosis:
    """Find the first obstacle, in the Deployment, its newest ReplicaSet, or that one's pods."""
    if deployment.status.observed_generation < deployment.metadata.generation:
        return Diagnosis("the Deployment's controller has not seen the change yet")
    namespace = deployment.metadata.namespace
    revision = deployment.metadata.annotations.get(_REVISION_ANNOTATION)
    labels = deployment.spec.selector.match_labels
    for replica_set in await client.list(ReplicaSet, namespace=namespace, labels=labels):
        if replica_set.metadata.annotations.get(_REVISION_ANNOTATION) != revision:
            continue
        if replica_set.status.conditions:  # A ReplicaSet has one only if it cannot create pods.
            return Diagnosis(replica_set.status.conditions[0].message)
        pod_labels = replica_set.spec.selector.match_labels
        for pod in await client.list(Pod, namespace=namespace, labels=pod_labels):
            if not is_ready(pod):
                cause = await _diagnose_pod(client, pod)
                return Diagnosis(f"Pod {pod.metadata.name}: {cause.message}", cause.is_fatal)
    return Diagnosis("pods are being replaced")


async def _diagnose_pod(client: Client, pod: Pod) -> Diagnosis:
    for container in pod.status.container_statuses:
        if container.state.waiting:
            return _diagnose_waiting_container(container)
        if container.state.running:
            # The body of a failed readiness probe says what the operator is waiting for.
            try:
                path = f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.metadata.name}"
                await rest_client_of(client).transport.request(
                    "GET", f"{path}:{PROBE_PORT}/proxy/readyz"
                )
            except Error as error:
                cause = str(error).removeprefix("the server answered HTTP 503 ")
                return Diagnosis(f"not ready: {cause}")
    for condition in pod.status.conditions:
        if condition.type == "PodScheduled" and condition.message:
            return Diagnosis(condition.message)
    return Diagnosis("starting")


def _diagnose_waiting_container(container: ContainerStatus) -> Diagnosis:
    """Quote the container's last log line before it died, or else the kubelet's message."""
    waiting = container.state.waiting
    log_lines = container.last_state.terminated.message.strip().splitlines()
    details = log_lines[-1] if log_lines else waiting.message
    message = f"{waiting.reason}: {details}".strip(": ")
    return Diagnosis(message, is_fatal=waiting.reason in _FATAL_WAITING_REASONS)
