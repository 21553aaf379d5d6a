"""A simulated node. It reports what a kubelet would, but runs no container and stores no data.

It also does the work of the scheduler, by binding every pod to itself, and that of a storage
provisioner, by creating a PersistentVolume for every PVC of its StorageClass.
"""

import asyncio
import contextlib
import ipaddress
import itertools
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from kubewright.client.client import Client
from kubewright.client.deadlines import Deadlines
from kubewright.client.errors import ApiError
from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.k8s.core.v1 import Node, PersistentVolumeClaim, Pod
from kubewright.k8s.lookup import from_dict
from kubewright.model.errors import Error
from kubewright.model.resource import Resource
from kubewright.model.scalars import now

R = TypeVar("R", bound=Resource)

NAME = "simulated"
"""The name of the Node, and of the default StorageClass."""
_MESSAGE = "Simulated: no container runs on this node."
_POD_NETWORK = ipaddress.ip_address("127.244.0.0")
"""Pods get loopback addresses, so an operator that calls one reaches nothing off this machine."""
_REWATCH_DELAY = 0.5


async def simulate(kubeconfig: Path, paused: threading.Event, started: Callable[[], None]) -> None:
    """Register the node, call `started`, and run it until cancelled. It waits while `paused`."""
    # After the API server has restarted, pods must not wait for a long backoff to end.
    deadlines = Deadlines(watch_backoff=0.05, watch_backoff_max=0.5)
    async with Client(kubeconfig, field_manager="simulated-node", deadlines=deadlines) as client:
        node = _SimulatedNode(client, paused)
        await node.register()
        started()
        await asyncio.gather(
            node.watch_forever(Pod, node.sync_pod),
            node.watch_forever(PersistentVolumeClaim, node.sync_pvc),
        )


class _SimulatedNode:
    """Takes each pod and PVC one step further whenever a watch event for it arrives."""

    def __init__(self, client: Client, paused: threading.Event) -> None:
        self._client = client
        self._paused = paused
        self._host_numbers = itertools.cycle(range(1, 1 << 16))
        """The offsets in `_POD_NETWORK`, a /16, from which pods get their addresses."""

    async def register(self) -> None:
        """Create the Node and the StorageClass."""
        capacity = {"cpu": "1000", "memory": "4Ti", "pods": "100000"}
        node = {
            "metadata": {
                "name": NAME,
                "labels": {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux"},
            },
            "status": {
                "capacity": capacity,
                "allocatable": capacity,
                "conditions": [_condition("Ready", True)],
                "nodeInfo": {"kubeletVersion": NAME, "containerRuntimeVersion": NAME},
            },
        }
        await self._client.create(from_dict(node, Node))
        storage_class = {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {
                "name": NAME,
                "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
            },
            "provisioner": "kubewright.dev/simulated",
            "allowVolumeExpansion": True,
        }
        await self._client.create(from_dict(storage_class))

    async def watch_forever(self, kind: type[R], sync: Callable[[R], Awaitable[None]]) -> None:
        """After a failure, start a new watch. That delivers every object again, and so retries."""
        while True:
            with contextlib.suppress(Error):
                await self._watch(kind, sync)
            await asyncio.sleep(_REWATCH_DELAY)

    async def _watch(self, kind: type[R], sync: Callable[[R], Awaitable[None]]) -> None:
        watch = self._client.watch(kind, namespace=ALL_NAMESPACES, on_error=lambda _: None)
        async with contextlib.aclosing(watch):
            async for event in watch:
                while self._paused.is_set():
                    await asyncio.sleep(0.01)
                if event.type == "DELETED":
                    continue
                try:
                    await sync(event.object)
                except ApiError as error:
                    # A conflict or the like means that a later event for the object is on its way.
                    if error.code >= 500:
                        raise

    async def sync_pod(self, pod: Pod) -> None:
        """Schedule the pod, start it, or finish its deletion."""
        if pod.spec.node_name not in ("", NAME) or pod.spec.scheduling_gates:
            return
        if pod.metadata.deletion_timestamp:
            if pod.metadata.deletion_grace_period_seconds:
                await self._client.delete(pod, grace_seconds=0)
        elif not pod.spec.node_name:
            binding = {"metadata": {"name": pod.metadata.name}, "target": {"name": NAME}}
            await self._client.subresource(pod, "binding", binding)
        elif pod.status.phase == "Pending" and not pod.status.container_statuses:
            patch = {
                "metadata": {"resourceVersion": pod.metadata.resource_version},
                "status": self._started_status(pod),
            }
            await self._client.patch(pod, patch, subresource="status")

    async def sync_pvc(self, pvc: PersistentVolumeClaim) -> None:
        """Provision or expand the PVC's volume. Kubernetes' own controller binds the two."""
        if pvc.spec.storage_class_name != NAME or pvc.metadata.deletion_timestamp:
            return
        size = pvc.spec.resources.requests.get("storage")
        volume_name = f"pvc-{pvc.metadata.uid}"
        if pvc.status.capacity.get("storage") == size:
            return
        if pvc.spec.volume_name not in ("", volume_name):
            return
        capacity = {"storage": size}
        volume = {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": volume_name},
            "spec": {
                "capacity": capacity,
                "accessModes": pvc.spec.access_modes,
                "claimRef": {
                    "namespace": pvc.metadata.namespace,
                    "name": pvc.metadata.name,
                    "uid": pvc.metadata.uid,
                },
                "storageClassName": NAME,
                "volumeMode": pvc.spec.volume_mode,
                "csi": {"driver": "simulated.kubewright.dev", "volumeHandle": volume_name},
            },
        }
        await self._client.apply(from_dict(volume), force=True)
        if pvc.status.phase == "Bound":
            await self._client.patch(pvc, {"status": {"capacity": capacity}}, subresource="status")

    def _started_status(self, pod: Pod) -> dict[str, Any]:
        """A pod with `restartPolicy: Always` runs for ever. Any other succeeds at once."""
        keeps_running = pod.spec.restart_policy == "Always"
        moment = now()
        state: dict[str, Any]
        if keeps_running:
            state = {"running": {"startedAt": moment}}
        else:
            state = {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": moment}}
        address = str(_POD_NETWORK + next(self._host_numbers))
        return {
            "phase": "Running" if keeps_running else "Succeeded",
            "message": _MESSAGE,
            "startTime": moment,
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [
                _condition("PodScheduled", True),
                _condition("Initialized", True),
                _condition("ContainersReady", keeps_running),
                _condition("Ready", keeps_running),
            ],
            "containerStatuses": [
                {
                    "name": container.name,
                    "image": container.image,
                    "ready": keeps_running,
                    "started": keeps_running,
                    "state": state,
                }
                for container in pod.spec.containers
            ],
        }


def _condition(type: str, status: bool) -> dict[str, Any]:
    return {
        "type": type,
        "status": str(status),
        "reason": "Simulated",
        "message": _MESSAGE,
        "lastTransitionTime": now(),
    }
