"""The changes to a child that a server-side apply cannot make by itself.

An apply never removes a field that the server defaulted or that another manager owns. So it cannot
switch between fields that exclude each other, cannot empty a list again, and cannot drop a field
that the child's previous manager still shares. Each of those takes a patch, guarded by the
resourceVersion.

Leftovers are the fields that would stay beside the desired ones after an apply. Additions are what
others have put into a list or map that the desired state sets empty. A takeover is our first apply
to an object that another manager has written.
"""

import contextlib
import logging
import re
from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from kubewright.client.errors import Invalid
from kubewright.client.rest.endpoint import JSON_PATCH
from kubewright.model.codec import Json
from kubewright.model.resource import describe
from kubewright.model.wire.patch import json_patch
from kubewright.runtime.base import well_known
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.base.managed_fields import (
    FieldSet,
    Path,
    difference,
    dotted,
    repair_manager,
    union,
)
from kubewright.runtime.cache.entry import CachedObject
from kubewright.runtime.cache.kind_cache import KindCache
from kubewright.runtime.children import drift
from kubewright.runtime.children.merge import Merge, without
from kubewright.runtime.reconcile.state import ReconcileState

log = logging.getLogger("kubewright.children")

MAX_DRY_RUNS = 64
"""The search for the fields that make an apply invalid gives up after this many requests."""
DRY_RUNS_PER_FIELD = 8
"""It may make this many more for each field that the server names."""

_NEVER_REMOVED = ("apiVersion", "kind", "metadata", "status", "data", "binaryData")


class Repairs:
    """The patches that one reconcile makes to one child. `live` includes its managedFields."""

    def __init__(self, state: ReconcileState, cache: KindCache, key: ObjectKey) -> None:
        self._state = state
        self._cache = cache
        self._key = key
        self._operator = state.operator_name
        self._dry_runs_left = 0

    def applied_fields(self, live: Json) -> FieldSet:
        """Return the field set that our applies own."""
        return union(_fields(entry) for entry in _managers(live) if self._is_our_apply(entry))

    def is_takeover_unfinished(self, live: Json) -> bool:
        """Tell whether the patch that adopted the child still shares our owner annotation."""
        for entry in _managers(live):
            if entry["manager"] == self._operator and entry["operation"] == "Update":
                annotations = _fields(entry).get("f:metadata", {}).get("f:annotations", {})
                if f"f:{well_known.OWNER}" in annotations:
                    return True
        return False

    async def take_sole_ownership(self, live: Json, is_takeover: bool) -> CachedObject | None:
        """Remove other managers' shares in the fields that we apply, so that we can drop them.

        A manager that applies the same value may share a field on purpose. It loses its share only
        in a takeover, when it is the child's previous manager.
        """
        ours = self.applied_fields(live)
        entries = []
        for entry in _managers(live):
            is_passive = entry["operation"] == "Update" or entry["manager"] == "kubectl"
            is_exempt = self._is_our_apply(entry) or entry.get("subresource")
            if is_exempt or not (is_passive or is_takeover):
                entries.append(entry)
            elif rest := difference(_fields(entry), ours):
                entries.append(entry | {"fieldsV1": rest})
        return await self._set_managers(live, entries)

    async def convert_create_to_apply(self, live: Json) -> CachedObject | None:
        """Count what we set with `ensure` or `create` as applied, so that an apply can drop it."""
        entries = []
        for entry in _managers(live):
            is_ours = entry["manager"] == self._operator and not entry.get("subresource")
            entries.append(entry | {"operation": "Apply"} if is_ours else entry)
        return await self._set_managers(live, entries)

    async def additions(self, entry: CachedObject, desired: Json) -> list[Path]:
        """Return what others have added to the lists and maps that `desired` sets empty."""
        if not entry.foreign_fields:
            return []
        live = msgspec.json.decode(entry.body)
        foreign = union(map(msgspec.json.decode, entry.foreign_fields))
        paths = drift.additions_to_empty_values(desired, foreign, live)
        if not paths:
            return []
        steps = list(json_patch(live, without(live, paths)))
        with contextlib.suppress(Invalid):
            # The additions may be defaults, which the server would put straight back.
            if has_same_content(await self._dry_run(entry.version, steps), live):
                return []
        return paths

    async def empty_again(
        self, live: Json, desired: Json, additions: list[Path], spared: Sequence[Path]
    ) -> CachedObject | None:
        """Remove additions, with any leftovers that refer to them. What cannot go is reported."""
        why = "which the operator sets empty"
        merge = self._merge(live, desired, without(live, additions))
        dependents = await self._fewest_removals(live, merge, _removable(merge, spared))
        if dependents is not None:
            return await self._remove(live, merge.without(dependents), additions + dependents, why)
        removable: list[Path] = []
        for path in additions:
            if await self._refusal(live, without(live, [*removable, path])) is None:
                removable.append(path)
        stuck = [path for path in additions if path not in removable]
        if stuck:
            message = f"The server refuses the removal of {self._describe(stuck)}, {why}"
            log.warning("%s", message)
            self._state.record_event("Warning", "FieldsNotRemoved", message)
        if not removable:
            return None
        return await self._remove(live, without(live, removable), removable, why)

    async def remove_conflicting_fields(
        self, live: Json, desired: Json, spared: Sequence[Path]
    ) -> CachedObject | None:
        """Patch the child to the desired state, without the leftovers that make that invalid.

        It returns None if leftovers are not the cause. Nothing at or under `spared` is removed.
        """
        merge = self._merge(live, desired, live)
        removed = await self._fewest_removals(live, merge, _removable(merge, spared))
        if removed is None:
            return None
        why = "to make the desired state valid"
        return await self._remove(live, merge.without(removed), removed, why)

    def _merge(self, live: Json, desired: Json, base: Json) -> Merge:
        others = (_fields(entry) for entry in _managers(live) if not self._is_our_apply(entry))
        return Merge(desired, base, self.applied_fields(live), union(others))

    async def _remove(
        self, live: Json, target: Json, removed: list[Path], why: str
    ) -> CachedObject:
        version = int(live["metadata"]["resourceVersion"])
        written = await self._patch(version, list(json_patch(live, target)))
        if removed:
            message = f"Removed {self._describe(removed)}, {why}"
            log.info("%s", message)
            self._state.record_event("Normal", "FieldsRemoved", message)
        return written

    async def _fewest_removals(
        self, live: Json, merge: Merge, removable: list[Path]
    ) -> list[Path] | None:
        """Find by dry runs which leftovers must go for the merged object to be valid, or None.

        The search widens around the fields that the server names, and then keeps all that can stay.
        """
        error = await self._refusal(live, merge.without(()))
        if error is None:
            return []
        places = [re.findall(r"[^.\[\]]+", field) for field in error.fields]
        self._dry_runs_left = MAX_DRY_RUNS + DRY_RUNS_PER_FIELD * len(places)
        tried: list[Path] = []
        for distance in range(max(map(len, places), default=-1) + 1):
            scopes = [place[: max(len(place) - distance, 0)] for place in places]
            removed = [path for path in removable if any(_overlap(path, item) for item in scopes)]
            if removed == tried:
                continue
            tried = removed
            error = await self._refusal(live, merge.without(removed))
            if error is not None:  # Some of them may be required or immutable.
                removed = [path for path in removed if dotted(path) not in error.fields]
                if removed == tried or await self._refusal(live, merge.without(removed)):
                    continue
            return await self._put_back(live, merge, removed)
        return None

    async def _put_back(self, live: Json, merge: Merge, removed: list[Path]) -> list[Path] | None:
        """Return those of the removals that are needed, trying to undo them in halves."""
        groups = [removed]
        while groups:
            if self._dry_runs_left <= 0:
                return None
            group = groups.pop()
            rest = [path for path in removed if path not in group]
            if rest and await self._refusal(live, merge.without(rest)) is None:
                removed = rest
            elif len(group) > 1:
                middle = len(group) // 2
                groups += [group[:middle], group[middle:]]
        return removed

    async def _refusal(self, live: Json, target: Json) -> Invalid | None:
        """Return the error that a dry run of changing `live` into `target` gets, if it gets one."""
        version = int(live["metadata"]["resourceVersion"])
        try:
            await self._dry_run(version, list(json_patch(live, target)))
        except Invalid as error:
            return error
        return None

    async def _set_managers(self, live: Json, entries: list[Json]) -> CachedObject | None:
        if entries == _managers(live):
            return None
        step = {"op": "replace", "path": "/metadata/managedFields", "value": entries}
        return await self._patch(int(live["metadata"]["resourceVersion"]), [step])

    async def _dry_run(self, version: int, steps: list[Json]) -> Json:
        self._dry_runs_left -= 1
        raw = await self._cache.endpoint.call(
            "PATCH",
            *self._key,
            query={"fieldManager": repair_manager(self._operator), "dryRun": "All"},
            body=_guarded(version, steps),
            content_type=JSON_PATCH,
        )
        result: Json = msgspec.json.decode(raw)
        return result

    async def _patch(self, version: int, steps: list[Json]) -> CachedObject:
        self._state.check_open()
        return await self._state.write(
            self._cache,
            "PATCH",
            self._key,
            query={"fieldManager": repair_manager(self._operator)},
            body=_guarded(version, steps),
            content_type=JSON_PATCH,
        )

    def _is_our_apply(self, entry: Json) -> bool:
        identity = entry["manager"], entry["operation"], entry.get("subresource", "")
        return identity == (self._operator, "Apply", "")

    def _describe(self, paths: Collection[Path]) -> str:
        return f"{', '.join(map(dotted, paths))} of {describe(self._cache.api.kind, *self._key)}"


def has_same_content(one: Json, other: Json) -> bool:
    """Tell whether two versions of an object differ in nothing but their managedFields."""

    def content(obj: Json) -> Json:
        metadata = {k: v for k, v in obj["metadata"].items() if k != "managedFields"}
        return obj | {"metadata": metadata, "apiVersion": "", "kind": ""}  # Lists omit these two.

    return content(one) == content(other)


def _removable(merge: Merge, spared: Sequence[Path]) -> list[Path]:
    return [
        path
        for path in merge.leftovers
        if path[0] not in _NEVER_REMOVED and not any(_overlap(path, item) for item in spared)
    ]


def _managers(live: Json) -> list[Json]:
    return live["metadata"].get("managedFields") or []


def _fields(entry: Json) -> FieldSet:
    return entry.get("fieldsV1") or {}


def _guarded(version: int, steps: list[Json]) -> list[Json]:
    return [{"op": "replace", "path": "/metadata/resourceVersion", "value": str(version)}, *steps]


def _overlap(one: Sequence[Any], other: Sequence[Any]) -> bool:
    """Tell whether one of two places lies within the other."""
    return all(str(a) == str(b) for a, b in zip(one, other, strict=False))
