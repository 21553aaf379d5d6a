"""A simulated node. It reports what a kubelet would, but runs no container and stores no data."""

import asyncio
import contextlib
import ipaddress
import itertools
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from kubewright.client.client import Client
from kubewright.client.deadlines import Deadlines
from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.k8s.core.v1 import Node, PersistentVolumeClaim, Pod
from kubewright.k8s.lookup import from_dict
from kubewright.model.errors import Error
from kubewright.model.resource import Resource
from kubewright.model.scalars import now

NAME = "simulated"
_MESSAGE = "Simulated: no container runs on this node."


async def simulate(kubeconfig: Path, paused: threading.Event, started: Callable[[], None]) -> None:
    # After the API server has restarted, pods must not wait for a long backoff to end.
    deadlines = Deadlines(watch_backoff=0.05, watch_backoff_max=0.5)
    async with Client(kubeconfig, field_manager="simulated-node", deadlines=deadlines) as client:
        node = _Node(client, paused)
        await node.register()
        started()
        await asyncio.gather(
            node.follow(Pod, node.run), node.follow(PersistentVolumeClaim, node.bind)
        )


class _Node:
    def __init__(self, client: Client, paused: threading.Event) -> None:
        self.client, self.paused = client, paused
        # Loopback, so that an operator that calls a pod reaches nothing outside this machine.
        self.addresses = itertools.cycle(range(1, 1 << 16))

    async def register(self) -> None:
        labels = {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux"}
        room = {"cpu": "1000", "memory": "4Ti", "pods": "100000"}
        status = {
            "capacity": room,
            "allocatable": room,
            "conditions": [_condition("Ready", True, "Simulated")],
            "nodeInfo": {"kubeletVersion": NAME, "containerRuntimeVersion": NAME},
        }
        node = {"metadata": {"name": NAME, "labels": labels}, "status": status}
        await self.client.create(from_dict(node, Node))
        default = {"storageclass.kubernetes.io/is-default-class": "true"}
        storage = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
        options = {"provisioner": "kubewright.dev/simulated", "allowVolumeExpansion": True}
        metadata = {"metadata": {"name": NAME, "annotations": default}}
        await self.client.create(from_dict({**storage, **metadata, **options}))

    async def follow(self, kind: type[Resource], act: Callable[[Any], Awaitable[None]]) -> None:
        while True:
            with contextlib.suppress(Error):  # a new watch starts with every object again
                watch = self.client.watch(kind, namespace=ALL_NAMESPACES, on_error=lambda _: None)
                async with contextlib.aclosing(watch):
                    async for event in watch:
                        while self.paused.is_set():
                            await asyncio.sleep(0.01)
                        try:
                            await act(event.object) if event.type != "DELETED" else None
                        except Error as error:
                            if getattr(error, "code", 500) >= 500:
                                raise
            await asyncio.sleep(0.5)

    async def run(self, pod: Pod) -> None:
        if pod.spec.node_name not in ("", NAME) or pod.spec.scheduling_gates:
            return
        if pod.metadata.deletion_timestamp:
            if pod.metadata.deletion_grace_period_seconds:
                await self.client.delete(pod, grace_seconds=0)
        elif not pod.spec.node_name:
            binding = {"metadata": {"name": pod.metadata.name}, "target": {"name": NAME}}
            await self.client.subresource(pod, "binding", binding)
        elif pod.status.phase == "Pending" and not pod.status.container_statuses:
            status = self._status(pod)
            guard = {"resourceVersion": pod.metadata.resource_version}
            await self.client.patch(
                pod, {"metadata": guard, "status": status}, subresource="status"
            )

    async def bind(self, claim: PersistentVolumeClaim) -> None:
        size = claim.spec.resources.requests.get("storage")
        if claim.spec.storage_class_name != NAME or claim.metadata.deletion_timestamp:
            return
        name, room = f"pvc-{claim.metadata.uid}", {"storage": size}
        if claim.status.capacity.get("storage") == size or claim.spec.volume_name not in ("", name):
            return
        owner = {key: getattr(claim.metadata, key) for key in ("namespace", "name", "uid")}
        spec = {"capacity": room, "accessModes": claim.spec.access_modes, "claimRef": owner}
        spec |= {"storageClassName": NAME, "volumeMode": claim.spec.volume_mode}
        spec |= {"csi": {"driver": "simulated.kubewright.dev", "volumeHandle": name}}
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
        await self.client.apply(from_dict({**volume, "spec": spec}), force=True)
        if claim.status.phase == "Bound":
            await self.client.patch(claim, {"status": {"capacity": room}}, subresource="status")

    def _status(self, pod: Pod) -> dict[str, Any]:
        """A server runs for ever, and a Job's pod succeeds at once."""
        serves, moment = pod.spec.restart_policy == "Always", now()
        ended = {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": moment}}
        state = {"running": {"startedAt": moment}} if serves else ended
        address = str(ipaddress.ip_address("127.244.0.0") + next(self.addresses))
        conditions = [
            _condition(type, True, "Simulated") for type in ("PodScheduled", "Initialized")
        ]
        conditions += [_condition(t, serves, "Simulated") for t in ("ContainersReady", "Ready")]
        return {
            "phase": "Running" if serves else "Succeeded",
            "message": _MESSAGE,
            "startTime": moment,
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": conditions,
            "containerStatuses": [
                {
                    "name": c.name,
                    "image": c.image,
                    "ready": serves,
                    "started": serves,
                    "state": state,
                }
                for c in pod.spec.containers
            ],
        }


def _condition(type: str, holds: bool, reason: str) -> dict[str, Any]:
    about = {"reason": reason, "message": _MESSAGE, "lastTransitionTime": now()}
    return {"type": type, "status": str(holds), **about}
