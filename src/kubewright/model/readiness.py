"""Tells whether an object of any kind has reached the state that its spec asks for."""

import re
from collections.abc import Mapping
from typing import Any

from kubewright.model.resource import Resource

# By group and kind: the condition, or else the phases, that mean that a built-in object is ready.
_READY_CONDITIONS = {
    ("batch", "Job"): "Complete",
    ("apiextensions.k8s.io", "CustomResourceDefinition"): "Established",
    ("apiregistration.k8s.io", "APIService"): "Available",
    ("", "Pod"): "Ready",
    ("", "Node"): "Ready",
}
_READY_PHASES = {
    ("", "PersistentVolumeClaim"): ("Bound",),
    ("", "PersistentVolume"): ("Bound", "Available"),
    ("", "Namespace"): ("Active",),
}


def is_ready(obj: Resource | None) -> bool:
    """Tell whether `obj` exists, is not being deleted, and has reached what its spec asks for.

    A workload must have rolled out in full, a Job must be complete, a PVC must be bound, and a
    LoadBalancer Service must have an address. Any other kind goes by its `Ready` condition. An
    object of an external kind that has no such condition is ready once it exists, except that a
    custom resource whose class declares a status must have reported one.
    """
    if obj is None or obj.metadata.deletion_timestamp:
        return False
    data = obj.to_dict()
    api = obj.__api__
    kind = (api.group, api.kind)
    spec = _mapping(data.get("spec"))
    status = status_of(data)
    if _is_stale(status, obj.metadata.generation):
        return False
    if api.group == "apps" and api.kind != "ControllerRevision":
        return observed_generation(status) is not None and _is_rolled_out(api.kind, spec, status)
    if kind in _READY_PHASES:
        return status.get("phase") in _READY_PHASES[kind]
    if kind == ("", "Service"):
        has_address = bool(_mapping(status.get("loadBalancer")).get("ingress"))
        return has_address or spec.get("type") != "LoadBalancer"
    for condition in conditions_of(data):
        if condition.get("type") == _READY_CONDITIONS.get(kind, "Ready"):
            return is_true(condition) and not _is_stale(condition, obj.metadata.generation)
    # A custom resource that should have a status and has none has not been reconciled yet.
    is_custom = "." in api.group and not api.group.endswith(".k8s.io")
    if is_custom and not data.get("status") and "status" in obj.__declared__.__fields__:
        return False
    return api.external and kind not in _READY_CONDITIONS


def status_of(obj: Mapping[str, Any]) -> dict[str, Any]:
    """Return the status of an object in wire form. An external kind may hold anything there."""
    return _mapping(obj.get("status"))


def conditions_of(obj: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the conditions of an object in wire form, also where they are a map by type."""
    conditions = status_of(obj).get("conditions")
    if isinstance(conditions, dict):
        return [{"type": key} | c for key, c in conditions.items() if isinstance(c, dict)]
    if isinstance(conditions, list):
        return [c for c in conditions if isinstance(c, dict)]
    return []


def is_true(condition: Mapping[str, Any]) -> bool:
    """Tell whether a condition holds. Some controllers write a boolean, or use lower case."""
    status = condition.get("status")
    return status is True or status in ("True", "true")


def observed_generation(holder: Mapping[str, Any]) -> int | None:
    """Return the observedGeneration of a status or a condition, if it is a number.

    Argo Rollouts writes the number as a string, and its early releases wrote a hash.
    """
    return _integer(holder.get("observedGeneration"))


def _is_stale(holder: Mapping[str, Any], generation: int | None) -> bool:
    """Tell whether a status or a condition describes an earlier generation of its object."""
    observed = observed_generation(holder)
    return observed is not None and observed < (generation or 0)


def _is_rolled_out(kind: str, spec: dict[str, Any], status: dict[str, Any]) -> bool:
    """Tell whether all of a workload's pods are available, and updated if they are meant to be."""
    if kind == "DaemonSet":
        desired = _count(status, "desiredNumberScheduled")
        counts = ["numberReady", "numberAvailable"]
        updated = _count(status, "updatedNumberScheduled")
    else:
        desired = _count(spec, "replicas", default=1)
        counts = ["replicas", "readyReplicas", "availableReplicas"]
        updated = _count(status, "updatedReplicas")
    strategy = _mapping(spec.get("updateStrategy"))
    to_update = desired - _count(_mapping(strategy.get("rollingUpdate")), "partition")
    if kind == "ReplicaSet" or strategy.get("type") == "OnDelete":
        to_update = 0
    return all(_count(status, name) == desired for name in counts) and updated >= to_update


def _count(holder: Mapping[str, Any], key: str, default: int = 0) -> int:
    number = _integer(holder.get(key))
    return default if number is None else number


def _integer(value: Any) -> int | None:
    """Return a whole number however JSON spells it, or None if the value is not one."""
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"[0-9]{1,19}", value) else None
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    return value if type(value) is int else None


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
