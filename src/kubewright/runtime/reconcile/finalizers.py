"""Our entries in a parent's finalizers, changed without touching anyone else's."""

from collections.abc import Sequence

from kubewright.runtime.base.exceptions import Stale
from kubewright.runtime.cache.entry import CachedObject
from kubewright.runtime.reconcile import patching
from kubewright.runtime.reconcile.state import ReconcileState


async def change(
    state: ReconcileState,
    add: Sequence[str] = (),
    remove: Sequence[str] = (),
    *,
    start: CachedObject | None = None,
    unless_deleting: bool = False,
) -> None:
    """Add and remove finalizers.

    `start` is a later version of the parent than the reconcile's, to be patched in its place. For a
    terminating parent, it raises `Stale` if one must be added, and always with `unless_deleting`.
    """

    def operations(entry: CachedObject) -> patching.Operations:
        wanted = [name for name in entry.finalizers if name not in remove]
        missing = [name for name in add if name not in wanted]
        if entry.deleting and (missing or unless_deleting):
            raise Stale
        if tuple(wanted + missing) == entry.finalizers:
            return []
        return [{"op": "add", "path": "/metadata/finalizers", "value": wanted + missing}]

    await patching.patch_with_optimistic_lock(
        state, state.scope.cache, start or state.parent, operations
    )
