"""Whether a child still holds what we applied, judged by field ownership and not by values.

Values cannot be compared: the server fills in defaults, rewrites `1000m` as `1`, and runs mutating
webhooks. But it records which manager owns each field, and whoever changes or removes a field of
ours takes it from us. So a child has not drifted while its hash annotation is that of the desired
state, and we own every field of that state. Both facts are on the child, so they survive a restart.

Ownership says nothing about three things. An addition to a value that we set empty takes no field
from us, so `additions_to_empty_values` looks for those. The order of a list and the values of a
Secret may have been changed by a webhook or by someone else, so only a dry run can tell.

A field set is one manager's tree of fields from `managedFields`, in which `f:name` is a field.
"""

import enum
import hashlib
from collections.abc import Iterator
from typing import Any

from kubewright.model.codec import Json, sorted_json
from kubewright.runtime.base import well_known
from kubewright.runtime.base.managed_fields import FieldSet, ListKeys, Path

_UNTRACKED_METADATA = ("name", "namespace", "selfLink", "deletionTimestamp")
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
"""`kubectl rollout restart` sets this annotation. Removing it would restart the pods again."""


class Drift(enum.IntEnum):
    """How a child compares with the state that was applied, from best to worst."""

    NONE = 0
    POSSIBLE = 1
    """It differs in a way that a mutating webhook could have caused."""
    CERTAIN = 2


def digest(desired: Json, secret: bool) -> str:
    """Hash a desired state. A Secret's values stay out: a hash gives a weak password away."""
    if secret:
        desired = {**desired, "data": sorted(desired.get("data") or ())}
    return hashlib.sha256(sorted_json(desired)).hexdigest()[:20]


def find(desired: Json, owned: FieldSet, live: Json, generation: int) -> Drift:
    """Compare `desired` with `owned`, the field set that our last apply still owns."""
    if not owned:
        return Drift.CERTAIN
    tracked = {key: value for key, value in desired.items() if key not in ("apiVersion", "kind")}
    if generation == 1:  # Any change to a spec raises the generation.
        tracked.pop("spec", None)
    metadata = {k: v for k, v in desired["metadata"].items() if k not in _UNTRACKED_METADATA}
    # Older children lack this annotation. It is not worth a write of its own.
    annotations = metadata["annotations"].items()
    metadata["annotations"] = {k: v for k, v in annotations if k != well_known.OBJECT}
    tracked["metadata"] = metadata
    group = desired["apiVersion"].rpartition("/")[0]
    comparison = _Comparison(is_custom="." in group and not group.endswith(".k8s.io"))
    return comparison.of_map(tracked, owned, live)


class _Comparison:
    """A walk through a desired state, our field set and the live object together."""

    def __init__(self, is_custom: bool) -> None:
        self._is_custom = is_custom
        """The kind is a custom resource, in which a map may have no schema."""

    def of_value(self, desired: Any, owned: FieldSet, live: Any) -> Drift:
        if isinstance(desired, list) and owned:
            return self.of_list(desired, owned, live if isinstance(live, list) else [])
        if not isinstance(desired, dict):
            return Drift.NONE
        live = live if isinstance(live, dict) else {}
        if owned:
            return self.of_map(desired, owned, live)
        # Either the map is atomic and all ours, or it has no schema and we lost each of its keys.
        is_suspect = self._is_custom and any(live.get(k) != v for k, v in desired.items())
        return Drift.POSSIBLE if is_suspect else Drift.NONE

    def of_map(self, desired: Json, owned: FieldSet, live: Json) -> Drift:
        worst = Drift.NONE
        for key, value in desired.items():
            node = owned.get("f:" + key)
            if node is None:
                if value is not None and value != []:  # An empty list may have nothing to own.
                    return Drift.CERTAIN
            elif isinstance(value, dict | list):
                worst = max(worst, self.of_value(value, node, live.get(key)))
        return worst

    def of_list(self, desired: list[Any], owned: FieldSet, live: list[Any]) -> Drift:
        keys = ListKeys(owned)
        positions = {keys.key_of(item): index for index, item in enumerate(live)}
        worst = Drift.NONE
        previous = -1
        for item, key in zip(desired, keys.keys_of(desired, keys.nodes), strict=True):
            if key not in keys.nodes:
                return Drift.CERTAIN
            position = positions.get(key)
            if position is None or not keys.names:  # A webhook removed it, or it is a scalar.
                continue
            if position < previous:
                worst = max(worst, Drift.POSSIBLE)
            worst = max(worst, self.of_value(item, keys.nodes[key], live[position]))
            previous = position
        return worst


def additions_to_empty_values(desired: Json, foreign: FieldSet, live: Json) -> list[Path]:
    """Return what other managers have put into the lists and maps that `desired` sets empty."""
    # These are meant to be filled in by others, or hold what could not be made again.
    exempt = {"metadata"}
    if "aggregationRule" in desired:
        exempt.add("rules")
    if (desired["apiVersion"], desired["kind"]) == ("v1", "Secret"):
        exempt.add("data")
    checked = {key: value for key, value in desired.items() if key not in exempt}
    return list(_additions(checked, foreign, live, ()))


def _additions(desired: Any, foreign: FieldSet, live: Any, path: Path) -> Iterator[Path]:
    if isinstance(desired, dict) and isinstance(live, dict):
        for key, value in live.items():
            node = foreign.get("f:" + key)
            if node is not None and not desired and key != _RESTARTED_AT:
                yield (*path, key)
            elif node is not None and key in desired:
                yield from _additions(desired[key], node, value, (*path, key))
    elif isinstance(desired, list) and isinstance(live, list):
        keys = ListKeys(foreign)
        if not desired:
            for index, item in enumerate(live):
                if not keys.nodes or keys.key_of(item) in keys.nodes:
                    yield (*path, index)
        elif keys.names:
            for item, key, position in keys.pair(desired, live):
                if position is not None and key in keys.nodes:
                    yield from _additions(item, keys.nodes[key], live[position], (*path, position))


def owned_value(path: list[str], owned: FieldSet, live: Any) -> Any:
    """Return the live value at `path` if it is in our field set, or else None."""
    for step in path:
        if f"f:{step}" not in owned or step not in live:
            return None
        owned = owned[f"f:{step}"]
        live = live[step]
    return live
