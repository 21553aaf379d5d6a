"""Our entries in a parent's finalizers, changed without touching anyone else's."""

from collections.abc import Sequence

from kubewright.runtime import edits
from kubewright.runtime.entry import Entry
from kubewright.runtime.verdicts import Stale
from kubewright.runtime.work import Work


async def change(
    work: Work,
    add: Sequence[str] = (),
    remove: Sequence[str] = (),
    *,
    start: Entry | None = None,
    unless_deleting: bool = False,
) -> None:
    """Add and remove finalizers. `start` is a later version of the parent than the reconcile's."""

    def operations(entry: Entry) -> edits.Operations:
        wanted = [name for name in entry.finalizers if name not in remove]
        missing = [name for name in add if name not in wanted]
        if entry.deleting and (missing or unless_deleting):
            raise Stale
        if tuple(wanted + missing) == entry.finalizers:
            return []
        return [{"op": "add", "path": "/metadata/finalizers", "value": wanted + missing}]

    await edits.guarded(work, work.controller.cache, start or work.entry, operations)
