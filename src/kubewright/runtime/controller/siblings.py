"""What a reconciler must know of its siblings: the operator's other reconcilers of its kind.

Each has its own work queue, children and finalizers. The main one, which has no name, sets `Ready`.
Each of the others sets the condition of its name.
"""

from typing import Any, NamedTuple

from kubewright.runtime.base import well_known
from kubewright.runtime.base.exceptions import Wait
from kubewright.runtime.cache.entry import CachedObject
from kubewright.runtime.cache.informer import CacheEvent
from kubewright.runtime.controller import predicates
from kubewright.runtime.declarations.spec import ReconcilerSpec
from kubewright.runtime.reconcile.state import ReconcileState
from kubewright.runtime.reconcile.status import StatusOnly


class _NotReady(NamedTuple):
    """What `Ready` says of a sibling that has not succeeded."""

    reason: str
    message: str


def require_all_succeeded(state: ReconcileState) -> None:
    """In the main reconciler, raise `Wait` unless each sibling has succeeded on this generation."""
    not_ready = _why_not_ready(state.spec, state.parent)
    if not_ready:
        raise Wait(not_ready.reason, not_ready.message)


def affects_ready(spec: ReconcilerSpec[Any], event: CacheEvent) -> bool:
    """Tell whether an edit to a parent changes what its main reconciler must say of the siblings.

    This goes by the parent's content and not by `event.writer`, which is None for a sibling's
    write that lost its reply or overlapped another.
    """
    if not spec.siblings:
        return False
    assert event.old and event.new
    return _why_not_ready_or_error(spec, event.old) != _why_not_ready_or_error(spec, event.new)


def _why_not_ready_or_error(spec: ReconcilerSpec[Any], parent: CachedObject) -> _NotReady | None:
    """Count all errors as one answer, so that a `when=` that keeps raising keeps its backoff."""
    try:
        return _why_not_ready(spec, parent)
    except (Exception, SystemExit):  # The reconcile gets the error, and reports it.
        return _NotReady("Error", "")


def _why_not_ready(spec: ReconcilerSpec[Any], parent: CachedObject) -> _NotReady | None:
    """Describe the first sibling that keeps `Ready` false, if `spec` is the main reconciler."""
    if spec.name or spec.api.external or spec.once:
        return None
    status = StatusOnly.of(parent).status
    for sibling in spec.siblings:
        if not predicates.selects(sibling, parent):
            continue
        condition = status.condition(sibling.name)
        if condition is None or condition.observed_generation != parent.generation:
            return _NotReady("Reconciling", f"{sibling.name} has yet to be reconciled")
        if condition.status != "True":
            return _NotReady(condition.reason, f"{sibling.name}: {condition.message}".rstrip(": "))
    return None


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
