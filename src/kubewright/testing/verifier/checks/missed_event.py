"""The `missed-event` check: objects change while the operator is down, so it sees no watch event.

A level-triggered operator does not need the events, and ends as if it had been running.
"""

from dataclasses import dataclass

from kubewright.model.codec import Json
from kubewright.testing.verifier.cases import scripts
from kubewright.testing.verifier.cases.adoption import compare_new_parents
from kubewright.testing.verifier.cases.case import Case, Judge
from kubewright.testing.verifier.cases.context import CheckContext, parent_kind
from kubewright.testing.verifier.harness.record import RunRecord, Step
from kubewright.testing.verifier.harness.run import Run, Script
from kubewright.testing.verifier.harness.snapshot import is_retained
from kubewright.testing.verifier.objects import ObjectRef
from kubewright.testing.verifier.report import Finding

_IRREPLACEABLE_KINDS = "Secret", "Job", "Pod", "PersistentVolumeClaim", "Namespace"
_UNLIKE_CREATION = "it ends unlike a clean creation"


async def check_missed_event(context: CheckContext) -> None:
    def case(event: str, script: Script, judge: Judge) -> Case:
        return Case("missed-event", f"{event} while the operator was down", script, judge)

    edited = _EditedAndDeleted(context)
    lost = _ChildrenDeleted(context)
    cases = [
        case("the objects were edited, and deleted,", edited.script, edited.judge),
        case("the children were deleted", lost.script, lost.judge),
    ]
    if context.baseline.deletable:
        recreated = _ParentsRecreated(context)
        event = "the objects were deleted and made again"
        cases.append(case(event, recreated.script, recreated.judge))
    await context.runner.run_each(cases)


@dataclass
class _EditedAndDeleted:
    """The operator is down while the samples are edited, and again while they are deleted."""

    context: CheckContext

    async def script(self, run: Run) -> None:
        await scripts.create(run)
        await run.stop_operator()
        await self.context.lifecycle.edit(run)
        await run.stop_operator()
        await scripts.delete(run)

    async def judge(self, record: RunRecord) -> Finding | None:
        return await self.context.compare_with_clean_run(record)


@dataclass
class _ChildrenDeleted:
    """The children are deleted, apart from those that cannot simply be created again."""

    context: CheckContext

    async def script(self, run: Run) -> None:
        await scripts.create(run)
        await run.stop_operator()
        for ref, obj in run.record.objects[Step.CREATE].items():
            if self._is_replaceable_child(obj):
                await run.delete(ref)
        run.step = Step.AGAIN
        await run.settle()

    async def judge(self, record: RunRecord) -> Finding | None:
        steps = {Step.AGAIN: Step.CREATE}
        return await self.context.oracle.compare(
            record, self.context.clean, steps, _UNLIKE_CREATION, has_history=True
        )

    def _is_replaceable_child(self, obj: Json) -> bool:
        parent = parent_kind(obj)
        if not parent or parent in self.context.one_shot_kinds:
            return False
        if obj["kind"] in _IRREPLACEABLE_KINDS or is_retained(obj):
            return False
        return "generateName" not in obj["metadata"]


@dataclass
class _ParentsRecreated:
    """The parents are deleted and created again, so they have the same names but new UIDs."""

    context: CheckContext

    async def script(self, run: Run) -> None:
        await scripts.create(run)
        await run.stop_operator()
        await run.delete_parents()
        # A parent with a finalizer is still there. It is recreated below, after its cleanup.
        listing = await run.cluster.list_all()
        samples = run.environment.samples
        await run.apply(obj for obj in samples if ObjectRef.of(obj) not in listing.objects)
        run.step = Step.AGAIN
        await run.settle()
        await scripts.create(run)

    async def judge(self, record: RunRecord) -> Finding | None:
        for ref in self.context.environment.parents:
            metadata = record.stored[Step.AGAIN].get(ref, {}).get("metadata", {})
            result = record.results[Step.AGAIN].get(str(ref))
            # `planned` means that the finalizer ended on purpose, with `kw.Wait` or `kw.Failed`.
            if "deletionTimestamp" in metadata and result and result.planned:
                # A parent that came back first can rightly block this deletion, if it uses `ref`.
                note = f"Re-creating {ref}, whose deletion waits for others."
                self.context.runner.not_covered(note)
                return None
        return await compare_new_parents(self.context, record, Step.AGAIN, _UNLIKE_CREATION)
