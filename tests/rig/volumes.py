"""The default StorageClass: a folder for each claim, which every node can mount.

A folder has no size, so growing one only changes what its claim says.
"""

import contextlib

import kubewright as kw
from kubewright.k8s.core.v1 import PersistentVolume, PersistentVolumeClaim
from kubewright.k8s.storage.v1 import StorageClass


async def provision(rig, started):
    async with kw.Client(rig.kubeconfig, field_manager="volumes") as client:
        default = {"storageclass.kubernetes.io/is-default-class": "true"}
        metadata = kw.ObjectMeta(name="folders", annotations=default)
        await client.create(
            StorageClass(metadata=metadata, provisioner="rig/folders", allow_volume_expansion=True)
        )
        started()
        async for event in client.watch(PersistentVolumeClaim, namespace=kw.ALL_NAMESPACES):
            if event.type != "DELETED" and event.object.spec.storage_class_name == "folders":
                with contextlib.suppress(kw.NotFound, kw.Conflict):
                    await _bind(client, event.object, rig.workspace.path / "volumes")


async def _bind(client, claim, home):
    room, name = claim.spec.resources.requests, f"pvc-{claim.metadata.uid}"
    if claim.status.capacity == room or claim.metadata.deletion_timestamp:
        return
    (home / name).mkdir(parents=True, exist_ok=True)
    anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    spec = {
        "capacity": {"storage": str(room["storage"])},
        "accessModes": claim.spec.access_modes,
        "storageClassName": "folders",
        "claimRef": {key: getattr(claim.metadata, key) for key in ("namespace", "name", "uid")},
        "local": {"path": str(home / name)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
    }
    volume = kw.from_dict({"metadata": {"name": name}, "spec": spec}, PersistentVolume)
    await client.apply(volume, force=True)
    if claim.status.phase == "Bound":
        await client.patch(claim, {"status": {"capacity": spec["capacity"]}}, subresource="status")
