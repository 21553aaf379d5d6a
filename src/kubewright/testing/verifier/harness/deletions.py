"""Records each deletion in a run, whether the operator sent it or Kubernetes followed up on one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kubewright.insight.lines import Line
from kubewright.testing.verifier.harness.samples import Ident
from kubewright.testing.verifier.protocol import Act, Json

PVC = ("", "PersistentVolumeClaim")
SECRET = ("", "Secret")


def holds_data(ident: Ident) -> bool:
    """Return whether the object is a PVC or a Secret, whose content cannot be made again."""
    return (ident.group, ident.kind) in (PVC, SECRET)


@dataclass(frozen=True)
class Deletion:
    """One object was deleted during a run."""

    step: str
    ident: Ident
    uid: str
    line: Line | None
    """The line that deleted the object, or one of its owners."""
    owners: frozenset[str]
    """The UIDs of its owners, of their owners, and so on."""
    by_author: bool
    """The author's code asked for it, as opposed to the runtime or the garbage collector."""
    by_user: bool
    """The script deleted the object, or one of its owners."""
    after_parents: bool
    """The script had already deleted the parents."""
    transient: bool
    """The object was created in the same step."""


class DeletionLog:
    """Collects the operator's deletions of any kind, and the PVCs and Secrets that vanish."""

    def __init__(self) -> None:
        self.deletions: list[Deletion] = []
        self.parents_deleted = False
        self._living: dict[str, Ident] = {}
        self._owners: dict[str, list[str]] = {}
        self._first_step: dict[str, str] = {}
        self._deleted_by_user: set[str] = set()
        self._recorded: dict[str, Deletion] = {}

    def observe(self, step: str, objects: Mapping[Ident, Json]) -> None:
        """Compare all that the cluster holds with what it held at the last call."""
        living = {}
        for ident, obj in objects.items():
            metadata = obj["metadata"]
            uid = metadata["uid"]
            self._first_step.setdefault(uid, step)
            self._owners[uid] = [owner["uid"] for owner in metadata.get("ownerReferences", ())]
            if "deletionTimestamp" not in metadata:
                living[uid] = ident
        for uid, ident in self._living.items():
            if uid not in living and holds_data(ident):
                self._record(step, ident, uid, None)
        self._living = living

    def note_operator(self, step: str, act: Act) -> None:
        """Record the operator's write, if it deleted something."""
        if act.deleted and act.effective:
            deleted = act.deleted
            ident = Ident(deleted.group, deleted.kind, deleted.namespace, deleted.name)
            self._record(step, ident, deleted.uid, act)

    def note_user(self, ident: Ident) -> None:
        """Record that the script deletes this object, and with it all that the object owns."""
        self._deleted_by_user.update(uid for uid, known in self._living.items() if known == ident)

    def forget_objects(self) -> None:
        """Start again from the next listing, after the script has replaced the stored objects."""
        self._living = {}
        self._recorded = {}

    def _record(self, step: str, ident: Ident, uid: str, act: Act | None) -> None:
        if uid and uid in self._recorded:
            return
        owners = frozenset(self._owners_of(uid, set()))
        causes = (self._recorded[owner].line for owner in owners if owner in self._recorded)
        deletion = Deletion(
            step=step,
            ident=ident,
            uid=uid,
            line=act.line if act else next(causes, None),
            owners=owners,
            by_author=bool(act and act.by_author),
            by_user=bool(self._deleted_by_user & {uid, *owners}),
            after_parents=self.parents_deleted,
            transient=self._first_step.get(uid, step) == step,
        )
        self._recorded[uid] = deletion
        self.deletions.append(deletion)

    def _owners_of(self, uid: str, seen: set[str]) -> Iterator[str]:
        for owner in self._owners.get(uid, ()):
            if owner not in seen:
                seen.add(owner)
                yield owner
                yield from self._owners_of(owner, seen)
