"""What is wrong with one object, judged from itself and its Events."""

import enum
from collections.abc import Iterator

import msgspec

from kubewright.manifests.options import Json
from kubewright.model.readiness import conditions_of, is_true, status_of


class Weight(enum.IntEnum):
    """Of two causes, the heavier explains the other."""

    WAITING = 1
    SYMPTOM = 2
    FAULT = 3
    ROOT = 4


class Cause(msgspec.Struct):
    reason: str
    message: str
    mend: str = ""
    weight: Weight = Weight.FAULT
    subject: str = ""


_PULLING = "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"
_BAD_PHASES = "failed", "error", "degraded", "pending"
_BAD_IF_FALSE = (
    "Ready",
    "Available",
    "Established",
    "Healthy",
    "Synced",
    "Accepted",
    "Programmed",
    "AbleToScale",
)
_BAD_IF_TRUE = {"Stalled": Weight.ROOT, "ReplicaFailure": Weight.FAULT, "Degraded": Weight.SYMPTOM}
_BAD_IF_TRUE |= {"Failed": Weight.SYMPTOM, "Suspended": Weight.SYMPTOM}


def cause_in(obj: Json, warnings: list[Json]) -> Cause:
    """For an object that is not ready. Its warning Events are in order of time."""
    special = {"v1/Pod": _pod, "v1/PersistentVolumeClaim": _claim, "v1/Node": _node}
    finder = special.get(f"{obj['apiVersion']}/{obj['kind']}", _any)
    waiting = Cause("NotReady", "it is not ready, and does not say why", weight=Weight.WAITING)
    return max([*finder(obj, warnings), waiting], key=lambda cause: cause.weight)


def _pod(pod: Json, warnings: list[Json]) -> Iterator[Cause]:
    status, metadata = pod["status"], pod["metadata"]
    for container in (
        *status.get("initContainerStatuses", ()),
        *status.get("containerStatuses", ()),
    ):
        logs = f"kubectl logs -n {metadata['namespace']} {metadata['name']} -c {container['name']}"
        yield from _container(container, warnings, logs)
    for gate in pod["spec"].get("schedulingGates", ()):
        yield Cause("SchedulingGated", f"it waits until its gate {gate['name']} is removed")
    for condition in conditions_of(pod):
        if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
            mend = "Change its requests, selectors or tolerations, or add a node."
            why = f"it cannot be scheduled: {condition.get('message')}"
            yield Cause("Unschedulable", why, mend, Weight.SYMPTOM)
    if status.get("phase") == "Failed":
        yield Cause(status.get("reason", "Failed"), status.get("message", "it has failed"))
    for event in warnings[::-1]:
        yield Cause(event["reason"], event["message"], weight=Weight.SYMPTOM)
    yield Cause("Starting", "it is starting", weight=Weight.WAITING)


def _container(container: Json, warnings: list[Json], logs: str) -> Iterator[Cause]:
    state, name = container.get("state", {}), container["name"]
    waiting = state.get("waiting", {})
    ended = state.get("terminated") or container.get("lastState", {}).get("terminated")
    if waiting.get("reason") in _PULLING:
        said = [e["message"] for e in warnings if e["message"].startswith("Failed to pull")]
        detail = (said or [waiting.get("message", "")])[-1].rpartition('": ')[2]
        message = f"the image {container['image']} cannot be pulled: {detail}"
        yield Cause("ImagePull", message, "Check its name and tag, and the pod's imagePullSecrets.")
    elif ended and not container.get("ready") and (ended["exitCode"] or waiting):
        if ended.get("reason") == "OOMKilled":
            yield Cause("OutOfMemory", f"container {name} ran out of memory", "Raise its limit.")
        else:
            last = "".join(
                f": {line}" for line in ended.get("message", "").strip().split("\n")[-1:]
            )
            message = f"container {name} exits with status {ended['exitCode']}{last.rstrip(': ')}"
            previous = "" if "terminated" in state else " --previous"
            yield Cause("Crashing", message, f"See `{logs}{previous}`.")
    elif waiting.get("message"):
        yield Cause(waiting.get("reason", "Waiting"), f"container {name}: {waiting['message']}")
    elif "running" in state and not container.get("ready"):
        for event in (event for event in warnings[::-1] if event["reason"] == "Unhealthy"):
            yield Cause("ProbeFails", f"container {name}: {event['message']}", f"See `{logs}`.")


def _claim(claim: Json, warnings: list[Json]) -> Iterator[Cause]:
    storage = claim["spec"].get("storageClassName")
    if warnings:
        detail = warnings[-1]["message"]
    elif storage:
        detail = f"the provisioner of StorageClass {storage} has made no volume for it"
    else:
        detail = "it has no StorageClass, and no free volume fits it"
    mend = "Name a StorageClass that works, mark one as the default, or create a volume that fits."
    yield Cause("UnboundVolume", f"it is not bound to a volume: {detail}", mend)


def _node(node: Json, warnings: list[Json]) -> Iterator[Cause]:
    said = (c.get("message") for c in conditions_of(node) if c["type"] == "Ready")
    message = f"it is not ready: {next(said, 'it has never reported')}"
    yield Cause("NodeNotReady", message, "Check the machine and its kubelet.", Weight.ROOT)


def complaints(obj: Json) -> Iterator[Cause]:
    """What a status says against its object, in any of the words that are in common use."""
    for key in ("phase", "state"):
        if str(word := status_of(obj).get(key)).lower() in _BAD_PHASES:
            said = "".join(f": {text}" for text in filter(None, [status_of(obj).get("message")]))
            yield Cause(str(word).title(), f"its {key} is {word}{said}", weight=Weight.WAITING)
    for condition in sorted(conditions_of(obj), key=lambda c: c.get("type") != "Ready"):
        type = str(condition.get("type"))
        holds = is_true(condition)
        reason = str(condition.get("reason") or type)
        message = str(condition.get("message") or f"it reports {reason}")
        if holds and type in _BAD_IF_TRUE:
            yield Cause(reason, message, weight=_BAD_IF_TRUE[type])
        elif not holds and type in _BAD_IF_FALSE:
            crashes = reason in ("Error", "Forbidden", "Timeout")  # the pass itself failed
            yield Cause(reason, message, weight=Weight.FAULT if crashes else Weight.WAITING)


def _any(obj: Json, warnings: list[Json]) -> Iterator[Cause]:
    yield from complaints(obj)
    for event in warnings[::-1]:
        weight = Weight.SYMPTOM if event["reason"] == "FailedCreate" else Weight.WAITING
        yield Cause(event["reason"], event["message"], weight=weight)
    if obj["kind"] == "Service" and not status_of(obj).get("loadBalancer"):
        yield Cause("NoLoadBalancer", "no load balancer has given it an address")
