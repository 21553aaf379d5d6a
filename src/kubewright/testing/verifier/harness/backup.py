"""Backs up and restores objects as a tool such as Velero does.

A restored object has a new UID, no owner references and no status. Its labels, annotations,
finalizers and field managers are as they were.
"""

import copy
from collections.abc import Iterable

from kubewright.model.codec import Json
from kubewright.testing.verifier.harness.cluster import ClusterFixture
from kubewright.testing.verifier.harness.deletions import holds_data
from kubewright.testing.verifier.harness.record import RunRecord, Step
from kubewright.testing.verifier.objects import JOB, PVC, SERVICE, GroupKind, ObjectRef

RESTORED_SUFFIX = "-restored"
"""The name of each namespace that backups are restored into ends with this."""
MAX_NAME_LENGTH = 63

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


def restored_namespace(namespace: str) -> str:
    """Return the namespace that a backup of this one is restored into."""
    return with_suffix(namespace, RESTORED_SUFFIX)


def with_suffix(name: str, suffix: str) -> str:
    """Append a suffix, and shorten the name as far as is needed to keep it valid."""
    return name[: MAX_NAME_LENGTH - len(suffix)] + suffix


def back_up(record: RunRecord, step: Step) -> list[Json]:
    """Return what a backup holds after a step, with Namespaces, PVCs and Secrets first.

    It leaves out what Kubernetes derives again, such as a Deployment's pods, and finished Jobs.
    """
    saved = []
    for ref, obj in record.stored[step].items():
        finished = ref.kind == "Job" and "completionTime" in obj.get("status", {})
        if not finished and (holds_data(ref) or ref in record.objects[step]):
            saved.append(_as_restored(obj))
    # False sorts before True.
    saved.sort(key=lambda obj: (obj["kind"] != "Namespace", not holds_data(ObjectRef.of(obj))))
    return saved


def relocated(obj: Json, namespace: str, name: str) -> Json:
    """Return a copy that can exist beside the original. A Service loses its IPs and node ports."""
    moved = copy.deepcopy(obj)
    moved["metadata"]["name"] = name
    if namespace:
        moved["metadata"]["namespace"] = namespace
    if GroupKind.of(moved) == SERVICE:
        spec = moved["spec"]
        if spec.get("clusterIP") != "None":  # A headless Service must stay headless.
            spec.pop("clusterIP", None)
            spec.pop("clusterIPs", None)
        spec.pop("healthCheckNodePort", None)
        for port in spec.get("ports", ()):
            port.pop("nodePort", None)
    return moved


async def restore(cluster: ClusterFixture, objects: Iterable[Json]) -> dict[ObjectRef, Json]:
    """Create the objects in order, and return them as stored."""
    return {ObjectRef.of(obj): await cluster.create(obj) for obj in objects}


def _as_restored(obj: Json) -> Json:
    restored = copy.deepcopy(obj)
    restored.pop("status", None)
    metadata = {key: value for key, value in restored["metadata"].items() if key in _KEPT_METADATA}
    restored["metadata"] = metadata
    if GroupKind.of(obj) == PVC:  # Its data comes back in a new PersistentVolume.
        restored["spec"].pop("volumeName", None)
        annotations = metadata.get("annotations", {})
        for key in list(annotations):
            if key.startswith(_BINDING_ANNOTATIONS):
                del annotations[key]
    elif GroupKind.of(obj) == JOB and not restored["spec"].get("manualSelector"):
        # The generated selector and labels name the UID of the old Job.
        restored["spec"].pop("selector", None)
        for label in _JOB_UID_LABELS:
            metadata.get("labels", {}).pop(label, None)
            restored["spec"]["template"]["metadata"]["labels"].pop(label, None)
    return restored
