"""The filters that `changes=` declares, which keep some edits from causing a reconcile."""

from typing import Any

from kubewright.model.codec import decode
from kubewright.model.status import Condition
from kubewright.runtime.cache.entry import CachedObject
from kubewright.runtime.cache.informer import CacheEvent
from kubewright.runtime.declarations.spec import ReconcilerSpec
from kubewright.runtime.declarations.usage import Watch
from kubewright.runtime.reconcile.status import StatusOnly


def selects(spec: ReconcilerSpec[Any], parent: CachedObject) -> bool:
    """Tell whether a parent passes a reconciler's `labels=`, `fields=` and `when=`."""
    if not parent.matches(spec.selector, spec.api.kind):
        return False
    return spec.when is None or bool(spec.when(decode(parent.body, spec.kind)))


def is_of_interest(watch: Watch | None, event: CacheEvent) -> bool:
    """Return False for an edit that leaves the result of `watch.changes` as it was."""
    old = event.old
    new = event.new
    if not (watch and watch.changes and old and new and old.raw and new.raw):
        return True
    if old.uid != new.uid or old.labels != new.labels or old.deleting != new.deleting:
        return True
    try:
        before = watch.changes(decode(old.body, watch.kind))
        after = watch.changes(decode(new.body, watch.kind))
    except (Exception, SystemExit):  # The reconcile that reads the object gets the error.
        return True
    return before is not after and before != after


def is_parent_of_interest(spec: ReconcilerSpec[Any], event: CacheEvent) -> bool:
    """Do the same for a parent, but let through what the runtime itself must act on."""
    old = event.old
    new = event.new
    if spec.parent_filter is None or old is None or new is None:
        return True
    if new.deleting or old.finalizers != new.finalizers:
        return True
    if not spec.api.external:
        if old.generation != new.generation:  # The status must say that it describes the new one.
            return True
        if _own_condition(spec, old) != _own_condition(spec, new):
            return True
    try:
        if selects(spec, old) != selects(spec, new):
            return True
    except (Exception, SystemExit):  # The reconcile gets the error, and reports it.
        return True
    return is_of_interest(spec.parent_filter, event)


def _own_condition(spec: ReconcilerSpec[Any], parent: CachedObject) -> Condition | None:
    """Return the condition in which a reconciler reports."""
    return StatusOnly.of(parent).status.condition(spec.name or "Ready")


def is_child_of_interest(watch: Watch | None, event: CacheEvent) -> bool:
    """Do the same for a child, but let through whatever may be drift or a change of owner."""
    old = event.old
    new = event.new
    if watch is None or old is None or new is None:
        return True
    if old.owner != new.owner or old.controller != new.controller:
        return True
    if old.applied and not new.intact:
        return True
    return is_of_interest(watch, event)
