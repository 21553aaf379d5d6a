"""What a reconciler must know of its siblings: the operator's other reconcilers of its kind.

Each has its own work queue, children and finalizers. The main one, which has no name, sets `Ready`.
Each of the others sets the condition of its name.
"""

from typing import Any

import msgspec

from kubewright.model.codec import Json
from kubewright.runtime.base import well_known
from kubewright.runtime.base.exceptions import Wait
from kubewright.runtime.cache.entry import CachedObject
from kubewright.runtime.controller import predicates
from kubewright.runtime.declarations.spec import ReconcilerSpec
from kubewright.runtime.reconcile.state import ReconcileState
from kubewright.runtime.reconcile.status import MAIN_CONDITIONS, StatusOnly


def require_all_succeeded(state: ReconcileState) -> None:
    """In the main reconciler, raise `Wait` unless each sibling has succeeded on this generation."""
    if not _waits_for_siblings(state.spec):
        return
    status = StatusOnly.of(state.parent).status
    for sibling in state.spec.siblings:
        if not predicates.selects(sibling, state.parent):
            continue
        condition = status.condition(sibling.name)
        if condition is None or condition.observed_generation != state.generation:
            raise Wait("Reconciling", f"{sibling.name} has yet to be reconciled")
        if condition.status != "True":
            raise Wait(condition.reason, f"{sibling.name}: {condition.message}".rstrip(": "))


def affects_ready(spec: ReconcilerSpec[Any], old: CachedObject, new: CachedObject) -> bool:
    """Tell a main reconciler whether an edit changes a sibling's condition, or what it selects.

    This goes by the parent's content and not by who wrote it. The cache does not know the writer
    of a write that lost its reply or overlapped another.
    """
    if not _waits_for_siblings(spec):
        return False
    before = StatusOnly.of(old).status
    after = StatusOnly.of(new).status
    if any(before.condition(item.name) != after.condition(item.name) for item in spec.siblings):
        return True
    # Otherwise a `when=` that reads Ready could have the main reconciler wake itself for ever.
    edited = _with_ready_of(old, new)
    return any(predicates.changes_selection(item, old, edited) for item in spec.siblings)


def is_only_reworded(spec: ReconcilerSpec[Any], old: CachedObject, new: CachedObject) -> bool:
    """Tell a failing named reconciler whether an edit changes only the messages of conditions.

    `Ready` repeats its message. If that woke it, an error whose text differs each time, as by a
    request id, would be retried with no backoff.
    """
    if not spec.name or spec.api.external:
        return False
    own = StatusOnly.of(new).status.condition(spec.name)
    if own is None or own.status == "True":
        return False
    return _without_messages(old) == _without_messages(new)


def _waits_for_siblings(spec: ReconcilerSpec[Any]) -> bool:
    return bool(spec.siblings) and not (spec.name or spec.api.external or spec.once)


def _with_ready_of(old: CachedObject, new: CachedObject) -> CachedObject:
    """Return `new` with the `Ready`, `Stalled` and `observedGeneration` of `old`."""
    content = msgspec.json.decode(new.body)
    if not isinstance(content.get("status"), dict):
        return new
    before = StatusOnly.of(old).status
    after = StatusOnly.of(new).status
    conditions = [item for item in before.conditions if item.type in MAIN_CONDITIONS]
    conditions += [item for item in after.conditions if item.type not in MAIN_CONDITIONS]
    content["status"]["conditions"] = [item.to_dict() for item in conditions]
    content["status"]["observedGeneration"] = before.observed_generation
    return msgspec.structs.replace(new, raw=msgspec.json.encode(content))


def _without_messages(parent: CachedObject) -> Json:
    """Return a parent's content without its resourceVersion and its conditions' messages."""
    content: Json = msgspec.json.decode(parent.body)
    content["metadata"].pop("resourceVersion", None)
    conditions = StatusOnly.of(parent).status.conditions
    if conditions:
        content["status"]["conditions"] = [item.to_dict() | {"message": ""} for item in conditions]
    return content


def finalizers_of_removed(state: ReconcileState) -> list[str]:
    """Return the parent's finalizers from named reconcilers that the operator no longer has."""
    operator = state.operator_name
    identities = [spec.identity(operator) for spec in (state.spec, *state.spec.siblings)]
    in_use = {name for identity in identities for name in well_known.finalizers(identity)}
    in_use.add(well_known.hold_finalizer(operator))
    return [
        name
        for name in state.parent.finalizers
        if well_known.is_finalizer_of(operator, name) and name not in in_use
    ]
