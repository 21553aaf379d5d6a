"""What backup tools and people do to objects, and an operator whose children hold data."""

import copy
import secrets

import kubewright as kw
from kubewright.k8s.core.v1 import PersistentVolumeClaim, Secret
from support.kinds import Widget
from support.world import secret


def pvc(name, namespace=None, access="ReadWriteOnce"):
    spec = {"accessModes": [access], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return kw.from_dict({"metadata": metadata, "spec": spec}, PersistentVolumeClaim)


def keeping_data(operator):
    """Each Widget gets a password, and a PVC for each of its items."""

    @operator.reconciler(Widget, owns=[PersistentVolumeClaim, Secret])
    async def reconcile(widget, ctx):
        await ctx.ensure(secret(f"{widget.metadata.name}-login", password=secrets.token_hex()))
        for item in widget.spec.items:
            await ctx.apply(pvc(item))
        await ctx.prune()

    return reconcile


def backed_up(obj, namespace=None, name=None, keep=()):
    """An object as a backup tool creates it again. `keep` names more metadata that it keeps."""
    data = copy.deepcopy(obj.to_dict())
    old = data["metadata"]
    keys = "name", "namespace", "generateName", "labels", "annotations", "finalizers", *keep
    data["metadata"] = {key: old[key] for key in keys if key in old}
    data["metadata"] |= {"namespace": namespace} if namespace else {}
    data["metadata"] |= {"name": name} if name else {}
    annotations = data["metadata"].get("annotations", {})
    for key in [key for key in annotations if key.startswith("pv.")]:
        del annotations[key]
    data.pop("status", None)
    data.get("spec", {}).pop("volumeName", None)
    return kw.from_dict(data, obj.__declared__)


async def lost(client, *objects):
    """The names of those of these very objects that are gone or terminating."""
    names = []
    for obj in objects:
        metadata = obj.metadata
        live = await client.get(obj.__declared__, metadata.name, namespace=metadata.namespace)
        if not live or live.metadata.uid != metadata.uid or live.metadata.deletion_timestamp:
            names.append(metadata.name)
    return names


async def collect_garbage(world):
    """Return once the garbage collector has dealt with all that was stored before."""
    owner = {"apiVersion": "v1", "kind": "Secret", "name": "none", "uid": secrets.token_hex()}
    garbage = {"metadata": {"generateName": "garbage-", "ownerReferences": [owner]}}
    await world.gone(await world.client.create(kw.from_dict(garbage, Secret)))
