"""The filters that `changes=` declares, which keep some edits from causing a reconcile."""

from typing import Any

from kubewright.model.codec import decode
from kubewright.runtime.cache.entry import CachedObject
from kubewright.runtime.cache.informer import CacheEvent
from kubewright.runtime.declarations.spec import ReconcilerSpec
from kubewright.runtime.declarations.usage import Watch
from kubewright.runtime.reconcile.metadata import hide_records
from kubewright.runtime.reconcile.status import MAIN_CONDITIONS, StatusOnly


def selects(spec: ReconcilerSpec[Any], parent: CachedObject) -> bool:
    """Tell whether a parent passes a reconciler's `labels=`, `fields=` and `when=`."""
    if not parent.matches(spec.selector, spec.api.kind):
        return False
    if spec.when is None:
        return True
    obj = decode(parent.body, spec.kind)
    hide_records(obj)
    return bool(spec.when(obj))


def changes_selection(spec: ReconcilerSpec[Any], old: CachedObject, new: CachedObject) -> bool:
    """Tell whether a reconciler begins or ceases to select a parent, or to raise in `when=`."""
    return _selects_or_none(spec, old) != _selects_or_none(spec, new)


def _selects_or_none(spec: ReconcilerSpec[Any], parent: CachedObject) -> bool | None:
    try:
        return selects(spec, parent)
    except (Exception, SystemExit):  # The reconcile gets the error, and reports it.
        return None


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
    """Apply a reconciler's `changes=`, but let through what the runtime itself must act on."""
    old = event.old
    new = event.new
    if spec.parent_filter is None or old is None or new is None:
        return True
    if new.deleting or old.finalizers != new.finalizers or changes_selection(spec, old, new):
        return True
    if not spec.api.external and _outdates_status(spec, old, new):
        return True
    return is_of_interest(spec.parent_filter, event)


def _outdates_status(spec: ReconcilerSpec[Any], old: CachedObject, new: CachedObject) -> bool:
    """Tell whether an edit makes a new generation, or changes what a reconciler has reported."""
    if old.generation != new.generation:
        return True
    before = StatusOnly.of(old).status
    after = StatusOnly.of(new).status
    if spec.name:
        return before.condition(spec.name) != after.condition(spec.name)
    if before.observed_generation != after.observed_generation:
        return True
    return any(before.condition(type) != after.condition(type) for type in MAIN_CONDITIONS)


def is_child_of_interest(watch: Watch | None, event: CacheEvent) -> bool:
    """Apply a child's `changes=`, but let through whatever may be drift or a change of owner."""
    old = event.old
    new = event.new
    if watch is None or old is None or new is None:
        return True
    if old.owner != new.owner or old.controller != new.controller:
        return True
    if old.applied and not new.intact:
        return True
    return is_of_interest(watch, event)
