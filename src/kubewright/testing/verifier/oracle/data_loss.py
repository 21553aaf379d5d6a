"""The rule over every run: it deletes no PVC or Secret that the clean run does not delete."""

from collections import Counter
from collections.abc import Iterable, Sequence

from kubewright.testing.verifier.harness.deletions import Deletion, holds_data
from kubewright.testing.verifier.harness.run import Record
from kubewright.testing.verifier.harness.samples import Ident
from kubewright.testing.verifier.oracle.oracle import Judge, Reference, blame
from kubewright.testing.verifier.protocol import Json
from kubewright.testing.verifier.report import Finding

EDIT_AGAIN = "edit again"
"""The name of a step that repeats the edit, and so may delete what the edit does."""


class DataLossRule:
    """Judges a run's deletions by those of the clean runs."""

    def __init__(self, judge: Judge, clean: Reference) -> None:
        self._judge = judge
        self._clean = clean

    async def verdict(self, record: Record, patient: bool) -> Finding | None:
        """Apply the rule to every PVC and Secret that the run deleted."""
        return await self.check(record, data_deletions(record), patient)

    async def check(
        self, record: Record, deletions: Iterable[Deletion], patient: bool
    ) -> Finding | None:
        """Return a finding for the first of `deletions` that the clean runs do not make."""
        clean = await self._clean.at_least(4 if patient else 2)
        fixed_names = set.intersection(*map(_names_in, clean))
        generated: Counter[tuple[str, str]] = Counter()
        for deletion in deletions:
            if deletion.by_user or self._judge.ignores(deletion.ident.kind, ""):
                continue
            usual = [_comparable(deletion, run) for run in clean]
            if deletion.ident in fixed_names:
                allowed = any(other.ident == deletion.ident for run in usual for other in run)
            elif deletion.transient:
                allowed = True  # no settled state ever held it
            else:
                # Generated names cannot be paired between runs, so they are counted.
                most = max(sum(other.ident not in fixed_names for other in run) for run in usual)
                generated[deletion.step, deletion.ident.kind] += 1
                allowed = generated[deletion.step, deletion.ident.kind] <= most
            if not allowed:
                return _finding(record, deletion, "which the clean run gives no cause for")
        return None

    async def check_change(self, record: Record, fresh: Reference, patient: bool) -> Finding | None:
        """Judge a change and its reversal. Each may delete what the new spec does not ask for.

        `fresh` creates the objects with the changed spec from the start.
        """
        deletions = data_deletions(record)
        created = [deletion for deletion in deletions if deletion.step == "create"]
        if finding := await self.check(record, created, patient):
            return finding
        for earlier, step, reference in (
            ("create", "change", fresh),
            ("change", "back", self._clean),
        ):
            suspects = [d for d in deletions if d.step == step and not d.transient]
            if not suspects or step not in record.stored:
                continue
            [new, *_] = await reference.at_least(1)
            before = record.stored[earlier]
            after = record.stored[step]
            wanted = {*after, *new.stored.get("create", ())}
            for deletion in suspects:
                old = before.get(deletion.ident, {})
                if old.get("immutable") or self._judge.ignores(deletion.ident.kind, ""):
                    continue  # an immutable Secret can be changed in no other way
                if deletion.ident in wanted or _was_replaced(deletion, before, after):
                    return _finding(record, deletion, "though the spec still asks for it")
        return None


def data_deletions(record: Record) -> list[Deletion]:
    """Return the run's deletions of PVCs and Secrets."""
    return [deletion for deletion in record.deletions if holds_data(deletion.ident)]


def _comparable(deletion: Deletion, clean: Record) -> Sequence[Deletion]:
    """Return the clean run's deletions of the same kind, at the same stage of the lifecycle."""
    same_kind = [other for other in clean.deletions if other.ident.kind == deletion.ident.kind]
    if deletion.after_parents:  # they may go before the edit, with what the edit would delete
        return same_kind
    step = "edit" if deletion.step in ("edit", EDIT_AGAIN) else "create"
    return [other for other in same_kind if other.step == step]


def _names_in(record: Record) -> set[Ident]:
    names = {ident for objects in record.stored.values() for ident in objects}
    return names | {deletion.ident for deletion in record.deletions}


def _was_replaced(deletion: Deletion, before: dict[Ident, Json], after: dict[Ident, Json]) -> bool:
    """Return whether a new object was made from the deleted one's `generateName`."""
    prefix = before.get(deletion.ident, {}).get("metadata", {}).get("generateName")
    new = [after[ident] for ident in after.keys() - before.keys()]
    return prefix is not None and any(
        obj["kind"] == deletion.ident.kind and obj["metadata"].get("generateName") == prefix
        for obj in new
    )


def _finding(record: Record, deletion: Deletion, reason: str) -> Finding:
    ident = deletion.ident
    return Finding(
        problem=f"{ident} is deleted in the step '{deletion.step}', {reason}",
        line=deletion.line or blame((ident.kind, ident.key), record),
    )
