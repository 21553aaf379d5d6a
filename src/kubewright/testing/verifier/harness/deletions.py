"""Records each deletion in a run, whether by the operator or by the garbage collector."""

from collections.abc import Iterator, Mapping

from kubewright.insight.lines import Line
from kubewright.model.codec import Json
from kubewright.testing.verifier.harness.record import Deletion, Step
from kubewright.testing.verifier.objects import PVC, SECRET, ObjectRef
from kubewright.testing.verifier.protocol import Operation


def holds_data(ref: ObjectRef) -> bool:
    """Return whether the object is a PVC or a Secret, whose content cannot be recreated."""
    return ref.group_kind in (PVC, SECRET)


class DeletionLog:
    """Collects the operator's deletions of any kind, and the PVCs and Secrets that vanish."""

    def __init__(self, deletions: list[Deletion]) -> None:
        """Each deletion is appended to `deletions`."""
        self.parents_deleted = False
        """The run sets this when its script deletes the parents."""
        self._deletions = deletions
        self._deleted_by_user: set[str] = set()
        # The following are keyed by UID.
        self._existing: dict[str, ObjectRef] = {}
        self._owners: dict[str, list[str]] = {}
        self._first_step: dict[str, Step] = {}
        self._recorded: dict[str, Deletion] = {}

    def observe(self, step: Step, objects: Mapping[ObjectRef, Json]) -> None:
        """Compare all that the cluster holds with what it held at the last call."""
        existing = {}
        for ref, obj in objects.items():
            metadata = obj["metadata"]
            uid = metadata["uid"]
            self._first_step.setdefault(uid, step)
            self._owners[uid] = [owner["uid"] for owner in metadata.get("ownerReferences", ())]
            if "deletionTimestamp" not in metadata:
                existing[uid] = ref
        for uid, ref in self._existing.items():
            if uid not in existing and holds_data(ref):
                self._record(step, ref, uid, None)
        self._existing = existing

    def note_operation(self, step: Step, operation: Operation) -> None:
        """Record the operator's write, if it deleted something."""
        if operation.deleted and operation.changed_something:
            self._record(step, operation.deleted.ref, operation.deleted.uid, operation)

    def note_deleted_by_user(self, ref: ObjectRef) -> None:
        """Record that the script deletes this object, and with it all that the object owns."""
        self._deleted_by_user.update(uid for uid, known in self._existing.items() if known == ref)

    def forget_objects(self) -> None:
        """Start again from the next listing, after the script has replaced the stored objects."""
        self._existing = {}
        self._recorded = {}

    def _record(self, step: Step, ref: ObjectRef, uid: str, operation: Operation | None) -> None:
        """Record a deletion once. `operation` is None if the object was only seen to vanish."""
        if uid and uid in self._recorded:
            return
        owners = frozenset(self._owners_of(uid, set()))
        deletion = Deletion(
            step=step,
            ref=ref,
            uid=uid,
            line=operation.line if operation else self._line_that_deleted(owners),
            owners=owners,
            by_author=bool(operation and operation.by_author),
            by_user=bool(self._deleted_by_user & {uid, *owners}),
            after_parents=self.parents_deleted,
            transient=self._first_step.get(uid, step) == step,
        )
        self._recorded[uid] = deletion
        self._deletions.append(deletion)

    def _line_that_deleted(self, owners: frozenset[str]) -> Line | None:
        for owner in owners:
            if owner in self._recorded:
                return self._recorded[owner].line
        return None

    def _owners_of(self, uid: str, seen: set[str]) -> Iterator[str]:
        for owner in self._owners.get(uid, ()):
            if owner not in seen:
                seen.add(owner)
                yield owner
                yield from self._owners_of(owner, seen)
