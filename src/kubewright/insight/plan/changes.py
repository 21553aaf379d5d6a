"""Describes what one write would do to one object, and whether pods would restart or stop."""

from typing import Literal

import msgspec

from kubewright.insight.diff import Difference, differences
from kubewright.insight.lines import Line
from kubewright.insight.plan.redaction import Redact, hide_values, redact_differences
from kubewright.model.codec import Json
from kubewright.model.readiness import conditions_of, status_of
from kubewright.model.resource import describe
from kubewright.runtime.base import well_known

_BUILTIN_API_VERSIONS = ("v1", "apps/v1", "batch/v1")
_WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet")

# These change with any write, and tell the reader nothing.
_IGNORED_METADATA = ("managedFields", "resourceVersion", "generation")
_IGNORED_ANNOTATIONS = (
    well_known.APPLIED,
    well_known.OBJECT,
    "kubectl.kubernetes.io/last-applied-configuration",
)


class Change(msgspec.Struct):
    """What would happen to one object. The action "status" is an update of its status alone."""

    action: Literal["create", "update", "delete", "status"]
    subject: str
    """The object's kind, namespace and name."""
    differences: list[Difference] = []
    restarts_pods: bool = False
    stops_pods: bool = False
    line: Line | None = None
    """The line of the operator's code that makes the write."""

    def redacted(self, redact: Redact) -> "Change":
        """Return a copy without any value that may be secret."""
        safe = redact_differences(self.differences, redact)
        return msgspec.structs.replace(self, differences=safe)


def change_between(before: Json | None, after: Json | None, status: bool = False) -> Change | None:
    """Compare two states of an object, where None means absent. Return None if they are alike.

    With `status`, only the status is compared. Without it, only the rest is.
    """
    if before is None:
        if after is None:
            return None
        return Change("create", _subject(after))
    if after is None:
        return Change("delete", _subject(before), stops_pods=_runs_pods(before))

    if status:
        found = list(differences(_comparable_status(before), _comparable_status(after)))
    else:
        found = list(differences(_comparable_object(before), _comparable_object(after)))
    if not found:
        return None
    if _is_builtin(before, "Secret"):
        found = [_hide_secret_data(difference) for difference in found]
    return Change(
        action="status" if status else "update",
        subject=_subject(before),
        differences=found,
        restarts_pods=_restarts_pods(before, after),
        stops_pods=_scales_down(before, after),
    )


def _subject(obj: Json) -> str:
    metadata = obj["metadata"]
    return describe(obj["kind"], metadata.get("namespace", ""), metadata["name"])


def _is_builtin(obj: Json, *kinds: str) -> bool:
    """Tell whether an object is of one of these kinds, and not a custom kind of the same name."""
    return obj["apiVersion"] in _BUILTIN_API_VERSIONS and obj["kind"] in kinds


def _comparable_status(obj: Json) -> Json:
    """Reduce each condition to its status and reason, since times and messages are noise."""
    status = {key: value for key, value in status_of(obj).items() if key != "observedGeneration"}
    status["conditions"] = {
        str(condition.get("type")): f"{condition.get('status')}, {condition.get('reason')}"
        for condition in conditions_of(obj)
    }
    return {"status": status}


def _comparable_object(obj: Json) -> Json:
    """Return an object without its bookkeeping metadata, and without its status.

    Another controller may write the status between the read of the object and the dry run.
    """
    metadata = _without(obj["metadata"], _IGNORED_METADATA)
    metadata["annotations"] = _without(metadata.get("annotations", {}), _IGNORED_ANNOTATIONS)
    return obj | {"metadata": metadata, "status": None}


def _without(mapping: Json, keys: tuple[str, ...]) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}


def _hide_secret_data(difference: Difference) -> Difference:
    top_level_field, _, _ = difference.path.partition(".")
    if top_level_field == "data":
        return hide_values(difference)
    return difference


def _runs_pods(obj: Json) -> bool:
    if _is_builtin(obj, "Job"):
        return bool(obj.get("status", {}).get("active"))
    return _is_builtin(obj, *_WORKLOAD_KINDS, "ReplicaSet", "Pod")


def _scales_down(before: Json, after: Json) -> bool:
    if not _is_builtin(before, *_WORKLOAD_KINDS):
        return False
    return bool(after["spec"].get("replicas", 1) < before["spec"].get("replicas", 1))


def _restarts_pods(before: Json, after: Json) -> bool:
    if _is_builtin(before, "Pod"):
        return _images(before) != _images(after)
    if not _is_builtin(before, *_WORKLOAD_KINDS):
        return False
    spec = after["spec"]
    if spec.get("paused") or spec.get("updateStrategy", {}).get("type") == "OnDelete":
        return False
    return bool(spec["template"] != before["spec"]["template"])


def _images(pod: Json) -> list[str]:
    return [container["image"] for container in pod["spec"]["containers"]]
