"""What the user does to the operator's objects in each kind of run."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubewright.client.errors import ApiError
from kubewright.runtime.base import well_known
from kubewright.testing.verifier.harness.changes import Change
from kubewright.testing.verifier.harness.run import Trial
from kubewright.testing.verifier.harness.samples import Ident
from kubewright.testing.verifier.harness.snapshot import is_retained
from kubewright.testing.verifier.oracle.oracle import Script, same_verdicts
from kubewright.testing.verifier.protocol import STATUS, KindName

TRIES = 6
"""So many changes to a kind are tried, to find one that gives the operator something to do."""


@dataclass
class Scripts:
    edits: list[Change] = field(default_factory=list)
    """The middle step of a lifecycle."""

    async def scout(self, trial: Trial, candidates: Sequence[Sequence[Change]]) -> None:
        """Repeat a settled pass, before and after a restart; and choose one edit from each list."""
        await self.create(trial)
        await asyncio.sleep(1 - time.time() % 1)  # so that a time in whole seconds moves
        trial.step = "repeat"
        await trial.order("repeat")
        await trial.settle()
        trial.step = "restart"
        await trial.restart_afresh()
        await trial.settle()
        record = trial.record
        for changes in candidates:
            for change in changes[:TRIES]:
                count = len(record.acts)
                if not await _edit(trial, "edit", change):
                    continue
                acts = [act for _, act in record.acts[count:] if act.effective is not False]
                busy = any(not act.what.startswith(STATUS) for act in acts)
                if busy and same_verdicts(record.endings["create"], record.endings["edit"]):
                    self.edits.append(change)
                    break
                await _edit(trial, "edit", Change(change.after, change.before, change.path))

    async def create(self, trial: Trial, *changes: Change) -> None:
        await trial.create(*changes)
        await trial.settle()

    async def lifecycle(self, trial: Trial) -> None:
        await self.create(trial)
        await self.edit(trial)
        await self.delete(trial)

    async def edit(self, trial: Trial, step: str = "edit") -> None:
        trial.step = step
        await trial.apply(edit.after for edit in self.edits)
        await trial.settle()

    async def short_life(self, trial: Trial) -> None:
        await self.create(trial)
        await self.delete(trial)

    async def while_down(self, trial: Trial) -> None:
        await self.create(trial)
        await trial.stop()
        await trial.apply(edit.after for edit in self.edits)
        await _step(trial, "edit")
        await trial.stop()
        await self.delete(trial)

    async def replaced(self, trial: Trial) -> None:
        """An object with a finalizer can be made again only once the operator has let it go."""
        await self.create(trial)
        await trial.stop()
        await trial.delete()
        held = (await trial.stage.listing()).objects
        await trial.apply(obj for obj in trial.setting.samples if Ident.of(obj) not in held)
        await _step(trial, "again")
        await self.create(trial)

    async def bereaved(self, trial: Trial, once: Sequence[str]) -> None:
        """Children are deleted while it is down, except those that cannot simply be made again."""
        await self.create(trial)
        await trial.stop()
        for ident, obj in trial.record.objects["create"].items():
            metadata = obj["metadata"]
            owner = metadata.get("annotations", {}).get(well_known.OWNER, "")
            unique = ident.kind in _UNIQUE or is_retained(obj) or "generateName" in metadata
            if owner and not unique and owner.split("/")[1].partition(".")[0] not in once:
                await trial.remove(ident)
        await _step(trial, "again")

    def lagging(self, kind: KindName) -> Script:
        """At each step, the operator does all it can before it hears of this kind's changes."""

        async def script(trial: Trial) -> None:
            trial.lagging = kind
            edits = [edit.after for edit in self.edits]
            for step, objects in (
                ("create", trial.setting.samples),
                ("edit", edits),
                ("delete", []),
            ):
                trial.step = step
                # Until it hears that a parent has gone, it rightly makes its children again.
                own = step == "delete" and any(p[:2] == kind for p in trial.setting.parents)
                await trial.order("lag", not own)
                await (trial.delete() if step == "delete" else trial.apply(objects))
                await trial.settle()
                await trial.order("lag", False)
                await trial.settle()

        return script

    def there_and_back(self, change: Change) -> Script:
        async def script(trial: Trial) -> None:
            await self.create(trial)
            if await _edit(trial, "change", change):
                await _edit(trial, "back", Change(change.after, change.before, change.path))

        return script

    async def delete(self, trial: Trial) -> None:
        trial.step = "delete"
        await trial.delete()
        await trial.settle()


_UNIQUE = "Secret", "Job", "Pod", "PersistentVolumeClaim", "Namespace"


async def _step(trial: Trial, name: str) -> None:
    trial.step = name
    await trial.settle()


async def _edit(trial: Trial, step: str, change: Change) -> bool:
    """False if the server or a webhook refuses it."""
    trial.step = step
    try:
        await trial.apply([change.after])
    except ApiError:
        return False
    await trial.settle()
    return True
