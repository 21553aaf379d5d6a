"""What one write would do to one object, and whether pods would restart for it."""

import re
from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from kubewright.insight.diff import Difference, differences
from kubewright.insight.lines import Line
from kubewright.manifests.options import Json
from kubewright.model.readiness import conditions_of, status_of
from kubewright.model.resource import describe
from kubewright.runtime.base import well_known

_WORKLOADS = "Deployment", "StatefulSet", "DaemonSet"
_CREDENTIAL = re.compile(r"pass|pw|secret|token|key|credential", re.I)
_BOOKKEEPING = "managedFields", "resourceVersion", "generation"


class Change(msgspec.Struct):
    action: Literal["create", "update", "delete", "status"]
    subject: str
    differences: list[Difference] = []
    restarts_pods: bool = False
    stops_pods: bool = False
    line: Line | None = None

    def redacted(self, redact: Callable[[str], str]) -> "Change":
        """What replaces a secret value, or gives way to one, is taken to be secret too."""
        moved = {d.path.rpartition(".")[0] for d in self.differences if "secretKeyRef" in str(d)}
        found = []
        for difference in self.differences:
            sides = [_cleaned(side, redact) for side in (difference.before, difference.after)]
            holder, _, key = difference.path.rpartition(".")
            named = key == "value" and (
                holder in moved or _CREDENTIAL.search(holder.split(".")[-1])
            )
            told = sides != [difference.before, difference.after] and UNSET not in sides
            found.append(
                _hidden(difference) if named or told else Difference(difference.path, *sides)
            )
        return msgspec.structs.replace(self, differences=found)


def _cleaned(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        secret = "value" in value and _CREDENTIAL.search(str(value.get("name")))
        cleaned = {key: _cleaned(item, redact) for key, item in value.items()}
        return cleaned | {"value": "***"} if secret else cleaned
    if isinstance(value, list):
        return [_cleaned(item, redact) for item in value]
    return redact(value) if isinstance(value, str) else value


def change_between(before: Json | None, after: Json | None, status: bool = False) -> Change | None:
    """`None` stands for an object that is absent, and is returned if nothing differs."""
    if (obj := before or after) is None:
        return None
    metadata, kind = obj["metadata"], obj["kind"]
    subject = describe(kind, metadata.get("namespace", ""), metadata["name"])
    builtin = obj["apiVersion"] in ("v1", "apps/v1", "batch/v1")
    if before is None:
        return Change("create", subject)
    if after is None:
        runs = builtin and kind in (*_WORKLOADS, "ReplicaSet", "Pod")
        busy = builtin and kind == "Job" and bool(before.get("status", {}).get("active"))
        return Change("delete", subject, stops_pods=runs or busy)
    found = list(differences(_visible(before, status), _visible(after, status)))
    if builtin and kind == "Secret":
        found = [_hidden(d) if d.path.split(".")[0] == "data" else d for d in found]
    restarts = builtin and _restarts(kind, before, after)
    is_workload = builtin and kind in _WORKLOADS
    stops = is_workload and after["spec"].get("replicas", 1) < before["spec"].get("replicas", 1)
    return (
        Change("status" if status else "update", subject, found, restarts, stops) if found else None
    )


def _visible(obj: Json, status: bool) -> Json:
    """Others' writes to a status between the two reads are no part of a change to the spec."""
    if status:
        shown = {k: v for k, v in status_of(obj).items() if k != "observedGeneration"}
        conditions = {
            str(c.get("type")): f"{c.get('status')}, {c.get('reason')}" for c in conditions_of(obj)
        }
        return {"status": shown | {"conditions": conditions}}
    metadata = {k: v for k, v in obj["metadata"].items() if k not in _BOOKKEEPING}
    unshown = (
        well_known.APPLIED,
        well_known.OBJECT,
        "kubectl.kubernetes.io/last-applied-configuration",
    )
    notes = {k: v for k, v in metadata.get("annotations", {}).items() if k not in unshown}
    return obj | {"metadata": metadata | {"annotations": notes}, "status": None}


def _hidden(difference: Difference) -> Difference:
    def hide(value: Any, text: str) -> Any:
        whole = dict.fromkeys(value, text) if isinstance(value, dict) else text
        return UNSET if value is UNSET else whole

    return Difference(
        difference.path, hide(difference.before, "***"), hide(difference.after, "*** (new)")
    )


def _restarts(kind: str, before: Json, after: Json) -> bool:
    old, new = before.get("spec", {}), after.get("spec", {})
    if kind == "Pod":
        return [c["image"] for c in old["containers"]] != [c["image"] for c in new["containers"]]
    rolls = not new.get("paused") and new.get("updateStrategy", {}).get("type") != "OnDelete"
    return kind in _WORKLOADS and rolls and old["template"] != new["template"]
