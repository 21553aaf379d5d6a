"""Diagnoses one object that is not ready, from nothing but itself and its warning Events."""

import enum
from collections.abc import Callable, Iterator

import msgspec

from kubewright.model.codec import Json
from kubewright.model.readiness import conditions_of, is_true, status_of


class Severity(enum.IntEnum):
    """Ranks causes. Of two causes, the more severe one is taken to explain the other."""

    WAITING = 1
    """The object is waiting for something else."""
    SYMPTOM = 2
    """Something is wrong, but probably because of another object."""
    ERROR = 3
    """Something is wrong with this object."""
    ROOT = 4
    """Nothing can work until this is fixed."""


class Cause(msgspec.Struct):
    """A reason why an object is not ready. Two fields have other names in `why --json`."""

    reason: str
    message: str
    hint: str = msgspec.field(default="", name="mend")
    """What the user can do about it."""
    severity: Severity = msgspec.field(default=Severity.ERROR, name="weight")
    subject: str = ""
    """The kind, namespace and name of the object that has the problem."""


_IMAGE_PULL_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_BAD_PHASES = ("failed", "error", "degraded", "pending")
_CONDITIONS_BAD_IF_FALSE = (
    "Ready",
    "Available",
    "Established",
    "Healthy",
    "Synced",
    "Accepted",
    "Programmed",
    "AbleToScale",
)
_CONDITIONS_BAD_IF_TRUE = {
    "Stalled": Severity.ROOT,
    "ReplicaFailure": Severity.ERROR,
    "Degraded": Severity.SYMPTOM,
    "Failed": Severity.SYMPTOM,
    "Suspended": Severity.SYMPTOM,
}
_RECONCILE_ERROR_REASONS = ("Error", "Forbidden", "Timeout")
"""The reasons that kubewright's runtime gives a condition when a reconcile ends in an error."""


def most_severe(causes: Iterator[Cause]) -> Cause | None:
    """Return the most severe cause. Among equals, the first one wins."""
    return max(causes, key=lambda cause: cause.severity, default=None)


def diagnose(obj: Json, warnings: list[Json]) -> Cause:
    """Return the best explanation for an object that is not ready. `warnings` is oldest first."""
    find_causes = _FINDERS.get(f"{obj['apiVersion']}/{obj['kind']}", _generic_causes)
    cause = most_severe(find_causes(obj, warnings))
    if cause is None:
        return Cause("NotReady", "it is not ready, and does not say why", severity=Severity.WAITING)
    return cause


def causes_in_status(obj: Json) -> Iterator[Cause]:
    """Yield each problem that a status of any kind reports, in a phase or a common condition."""
    status = status_of(obj)
    for field in ("phase", "state"):
        value = str(status.get(field))
        if value.lower() in _BAD_PHASES:
            message = f"its {field} is {value}"
            if status.get("message"):
                message += f": {status['message']}"
            yield Cause(value.title(), message, severity=Severity.WAITING)

    ready_first = sorted(conditions_of(obj), key=lambda item: item.get("type") != "Ready")
    for condition in ready_first:
        type = str(condition.get("type"))
        reason = str(condition.get("reason") or type)
        message = str(condition.get("message") or f"it reports {reason}")
        if is_true(condition):
            if type in _CONDITIONS_BAD_IF_TRUE:
                yield Cause(reason, message, severity=_CONDITIONS_BAD_IF_TRUE[type])
        elif type in _CONDITIONS_BAD_IF_FALSE:
            severity = Severity.ERROR if reason in _RECONCILE_ERROR_REASONS else Severity.WAITING
            yield Cause(reason, message, severity=severity)


def _generic_causes(obj: Json, warnings: list[Json]) -> Iterator[Cause]:
    yield from causes_in_status(obj)
    for event in reversed(warnings):
        severity = Severity.SYMPTOM if event["reason"] == "FailedCreate" else Severity.WAITING
        yield Cause(event["reason"], event["message"], severity=severity)
    if obj["kind"] == "Service" and not status_of(obj).get("loadBalancer"):
        yield Cause("NoLoadBalancer", "no load balancer has given it an address")


def _pod_causes(pod: Json, warnings: list[Json]) -> Iterator[Cause]:
    status = pod["status"]
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    for container in containers:
        yield from _container_causes(pod, container, warnings)
    for gate in pod["spec"].get("schedulingGates", ()):
        yield Cause("SchedulingGated", f"it waits until its gate {gate['name']} is removed")
    for condition in conditions_of(pod):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            message = f"it cannot be scheduled: {condition.get('message')}"
            hint = "Change its requests, selectors or tolerations, or add a node."
            yield Cause("Unschedulable", message, hint, Severity.SYMPTOM)
    if status.get("phase") == "Failed":
        yield Cause(status.get("reason", "Failed"), status.get("message", "it has failed"))
    for event in reversed(warnings):
        yield Cause(event["reason"], event["message"], severity=Severity.SYMPTOM)
    yield Cause("Starting", "it is starting", severity=Severity.WAITING)


def _container_causes(pod: Json, container: Json, warnings: list[Json]) -> Iterator[Cause]:
    name = container["name"]
    state = container.get("state", {})
    is_ready = container.get("ready")
    waiting = state.get("waiting", {})
    last_exit = state.get("terminated") or container.get("lastState", {}).get("terminated")
    metadata = pod["metadata"]
    logs_command = f"kubectl logs -n {metadata['namespace']} {metadata['name']} -c {name}"

    if waiting.get("reason") in _IMAGE_PULL_REASONS:
        yield _image_pull_cause(container["image"], waiting, warnings)
    elif last_exit and not is_ready and (last_exit["exitCode"] or waiting):
        if "terminated" not in state:
            logs_command += " --previous"
        yield _exit_cause(name, last_exit, logs_command)
    elif waiting.get("message"):
        yield Cause(waiting.get("reason", "Waiting"), f"container {name}: {waiting['message']}")
    elif "running" in state and not is_ready:
        for event in reversed(warnings):
            if event["reason"] == "Unhealthy":
                message = f"container {name}: {event['message']}"
                yield Cause("ProbeFails", message, f"See `{logs_command}`.")


def _image_pull_cause(image: str, waiting: Json, warnings: list[Json]) -> Cause:
    # While the kubelet backs off from pulling, only an Event still has the registry's answer.
    error = waiting.get("message", "")
    for event in warnings:
        if event["message"].startswith("Failed to pull"):
            error = event["message"]
    _, _, detail = error.rpartition('": ')  # What comes before only repeats the image's name.
    hint = "Check its name and tag, and the pod's imagePullSecrets."
    return Cause("ImagePull", f"the image {image} cannot be pulled: {detail}", hint)


def _exit_cause(name: str, last_exit: Json, logs_command: str) -> Cause:
    if last_exit.get("reason") == "OOMKilled":
        return Cause("OutOfMemory", f"container {name} ran out of memory", "Raise its limit.")
    message = f"container {name} exits with status {last_exit['exitCode']}"
    _, _, last_line = last_exit.get("message", "").strip().rpartition("\n")
    last_line = last_line.rstrip(": ")
    if last_line:
        message += f": {last_line}"
    return Cause("Crashing", message, f"See `{logs_command}`.")


def _pvc_causes(pvc: Json, warnings: list[Json]) -> Iterator[Cause]:
    storage_class = pvc["spec"].get("storageClassName")
    if warnings:
        detail = warnings[-1]["message"]
    elif storage_class:
        detail = f"the provisioner of StorageClass {storage_class} has made no volume for it"
    else:
        detail = "it has no StorageClass, and no free volume fits it"
    hint = "Name a StorageClass that works, mark one as the default, or create a volume that fits."
    yield Cause("UnboundVolume", f"it is not bound to a volume: {detail}", hint)


def _node_causes(node: Json, warnings: list[Json]) -> Iterator[Cause]:
    messages = [item.get("message") for item in conditions_of(node) if item["type"] == "Ready"]
    detail = messages[0] if messages else "it has never reported"
    hint = "Check the machine and its kubelet."
    yield Cause("NodeNotReady", f"it is not ready: {detail}", hint, Severity.ROOT)


_FINDERS: dict[str, Callable[[Json, list[Json]], Iterator[Cause]]] = {
    "v1/Pod": _pod_causes,
    "v1/PersistentVolumeClaim": _pvc_causes,
    "v1/Node": _node_causes,
}
