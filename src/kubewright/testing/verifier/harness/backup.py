"""Restores objects as a backup tool such as Velero does.

A restored object has a new UID, no owner references and no status. Its labels, annotations,
finalizers and field managers are as they were.
"""

import copy
from collections.abc import Iterable

from kubewright.testing.verifier.harness.cluster import Stage
from kubewright.testing.verifier.harness.deletions import PVC, holds_data
from kubewright.testing.verifier.harness.run import Record
from kubewright.testing.verifier.harness.samples import Ident, kind_of
from kubewright.testing.verifier.protocol import Json

_KEPT_METADATA = (
    "name",
    "generateName",
    "namespace",
    "labels",
    "annotations",
    "finalizers",
    "managedFields",
)
_BINDING_ANNOTATIONS = ("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/")
_JOB_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")


def back_up(record: Record, step: str) -> list[Json]:
    """Return what a backup holds after a step, with PVCs and Secrets first.

    It leaves out what Kubernetes derives again, such as a Deployment's pods, and finished Jobs.
    """
    saved = []
    for ident, obj in record.stored[step].items():
        finished = ident.kind == "Job" and "completionTime" in obj.get("status", {})
        if not finished and (holds_data(ident) or ident in record.objects[step]):
            saved.append(_as_restored(obj))
    saved.sort(key=lambda obj: (obj["kind"] != "Namespace", not holds_data(Ident.of(obj))))
    return saved


def relocated(obj: Json, namespace: str, name: str) -> Json:
    """Return a copy that can exist beside the original, whose addresses it must give up."""
    moved = copy.deepcopy(obj)
    moved["metadata"]["name"] = name
    if namespace:
        moved["metadata"]["namespace"] = namespace
    if kind_of(moved) == ("", "Service"):
        spec = moved["spec"]
        if spec.get("clusterIP") != "None":
            spec.pop("clusterIP", None)
            spec.pop("clusterIPs", None)
        spec.pop("healthCheckNodePort", None)
        for port in spec.get("ports", ()):
            port.pop("nodePort", None)
    return moved


async def restore(stage: Stage, objects: Iterable[Json]) -> dict[Ident, Json]:
    """Create the objects in order, and return them as stored."""
    return {Ident.of(obj): await stage.create(obj) for obj in objects}


def _as_restored(obj: Json) -> Json:
    restored = copy.deepcopy(obj)
    restored.pop("status", None)
    metadata = {key: value for key, value in restored["metadata"].items() if key in _KEPT_METADATA}
    restored["metadata"] = metadata
    if kind_of(obj) == PVC:  # its data comes back in a new PersistentVolume
        restored["spec"].pop("volumeName", None)
        annotations = metadata.get("annotations", {})
        for key in [key for key in annotations if key.startswith(_BINDING_ANNOTATIONS)]:
            del annotations[key]
    elif kind_of(obj) == ("batch", "Job") and not restored["spec"].get("manualSelector"):
        restored["spec"].pop("selector", None)
        for label in _JOB_UID_LABELS:
            metadata.get("labels", {}).pop(label, None)
            restored["spec"]["template"]["metadata"]["labels"].pop(label, None)
    return restored
