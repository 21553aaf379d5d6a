"""The checks: which runs are made, and what each is held against."""

import functools
import itertools
from collections.abc import Awaitable, Callable, Iterator, Sequence

from kubewright.client.errors import ApiError, Forbidden, Invalid
from kubewright.model.errors import Error
from kubewright.model.schema import schema_of
from kubewright.runtime.operator import Operator
from kubewright.testing.verifier.cases.adoption import compare_new_parents
from kubewright.testing.verifier.cases.context import Baseline
from kubewright.testing.verifier.cases.runner import Case, Enough, Examiner, Verdict
from kubewright.testing.verifier.cases.scripts import Scripts
from kubewright.testing.verifier.checks import orphan, restore, rollback
from kubewright.testing.verifier.checks.conversion import round_trips
from kubewright.testing.verifier.checks.coverage import gaps
from kubewright.testing.verifier.checks.refusal import Refusals
from kubewright.testing.verifier.harness.changes import Change, accepted, changes_of
from kubewright.testing.verifier.harness.run import Point, Record
from kubewright.testing.verifier.harness.samples import Ident
from kubewright.testing.verifier.oracle import oracle as judge
from kubewright.testing.verifier.oracle.data_loss import DataLossRule
from kubewright.testing.verifier.oracle.oracle import Judge, Reference, Script
from kubewright.testing.verifier.oracle.secret_leaks import Secrecy
from kubewright.testing.verifier.protocol import REFUSALS, SIMULATED, STATUS, Act, Json
from kubewright.testing.verifier.report import Finding

_STEPS = {step: step for step in ("create", "edit", "delete")}
_FAULTS = {
    "crash-before": "the operator was killed before",
    "crash-after": "the operator was killed after",
    "lost-reply": "the reply was lost to",
    "failure": "an error came, with nothing done, for",
    "conflict": "someone else changed the object just before",
    "delete": "the parent was deleted just before",
    "crash-delete": "the operator was killed, and the parent deleted, after",
    "invalid": "the server answered 422 Invalid for a while to",
    "forbidden": "the server answered 403 Forbidden for a while to",
}
NAMES = (
    "conversion",
    "clean",
    "crash",
    "lost-reply",
    "failure",
    "conflict",
    "stale-cache",
    "missed-event",
    "deletion",
    "change",
    "restore",
    "orphan",
    "refusal",
    "rollback",
)


class Checks:
    def __init__(
        self,
        operator: Operator,
        examiner: Examiner,
        judge: Judge,
        edits: Sequence[Change],
        most_changes: int,
        real: Sequence[str],
    ) -> None:
        self.operator, self.examiner, self.judge = operator, examiner, judge
        self.setting, self.scripts = examiner.setting, Scripts()
        self._given, self._most_changes, self._real = edits, most_changes, real
        self._reconcilers = {(r.api.group, r.api.kind): r for r in operator.reconcilers}
        self._changes: dict[Ident, list[Change]] = {}
        self._clean = Reference(examiner.run, self.scripts.lifecycle)
        self._points: dict[Point, Act] = {}
        self._data_loss = DataLossRule(judge, self._clean)
        self._baseline = Baseline(
            operator, self.setting, judge, self.scripts, self._clean, self._data_loss, examiner.note
        )

    def wanted(self) -> Iterator[tuple[str, Callable[[], Awaitable[None]]]]:
        for name in NAMES:
            if self.examiner.wants(name) or name == "clean":
                yield name, getattr(self, name.replace("-", "_"))

    async def conversion(self) -> None:
        await self._convert([*self.setting.samples, *(edit.after for edit in self._given)])

    async def clean(self) -> None:
        """An operator must be sound undisturbed, or there is nothing to compare it with."""
        for sample in self.setting.samples:
            ident = Ident.of(sample)
            if ident in self.setting.parents and not self._reconcilers[ident[:2]].once:
                made = changes_of(sample, _schema_for(self.operator, sample), self.setting.samples)
                made = [
                    change for change in made if not self.judge.ignores(ident.kind, change.path)
                ]
                self._changes[ident] = await accepted(self.setting.stage, sample, made)
        step = "the samples were created, edited and deleted, with no fault"
        by_kind = {ident[:2]: changes for ident, changes in reversed(self._changes.items())}
        candidates = [[edit] for edit in self._given] or list(by_kind.values())[::-1]
        scouting = functools.partial(self.scripts.scout, candidates=candidates)
        scout = await self.examiner.run(scouting, False)
        self.examiner.count("clean", len(self.setting.parents))
        broken = judge.failure(scout.endings.get("create", {}))
        if broken and self._real:
            raise Error(f"{broken.problem}\nIs `{self._real[0]}` reachable? Or give it a StandIn.")
        early = judge.restlessness(scout) if "restart" not in scout.states else None
        if finding := broken or early or judge.needless_write(scout, ("repeat", "restart")):
            self._give_up(finding, "the samples were created, with no fault", scout)
        if not scout.restarted_afresh:
            self.examiner.note(
                "A restart in a new interpreter: the operator is in no module to import."
            )
        clean = await self._clean.at_least(2)
        if finding := self._unsound(clean[0]):
            clean = await self._clean.at_least(3)
            if finding := self._unsound(clean[2]):
                self._give_up(finding, step, clean[2])
        self.examiner.deletions = self._data_loss.verdict
        self.examiner.secrecy = Secrecy(self.setting.samples, clean)
        self.examiner.look_for_secrets(clean[0], step, "clean")
        again = {point for point, _ in clean[1].acts}
        for point, act in clean[0].acts:
            if point in again and (
                act.effective or point.nth < (1 if act.effective is False else 5)
            ):
                self._points[point] = act
        stage, edited = self.setting.stage, bool(self.scripts.edits)
        for note in gaps(self.operator, stage, clean[0], edited, self._baseline.deletable):
            self.examiner.note(note)
        if self.examiner.wants("conversion"):  # again, now that the objects have a status
            await self._convert(list(clean[0].objects["edit"].values()))

    async def crash(self) -> None:
        for fault in ("crash-after", "crash-before"):
            if not any(finding.check == "crash" for finding in self.examiner.report.findings):
                await self._strike("crash", fault, lambda act: act.effective is not False)

    async def lost_reply(self) -> None:
        await self._strike("lost-reply", "lost-reply", lambda act: act.effective is not False)

    async def failure(self) -> None:
        await self._strike("failure", "failure", lambda act: True)

    async def conflict(self) -> None:
        await self._strike("conflict", "conflict", lambda act: act.guarded is not None)

    async def stale_cache(self) -> None:
        used = [
            kind.__api__
            for r in self.operator.reconcilers
            for kind in (*(read.kind for read in r.reads), *r.owns, r.kind)
        ]
        present = {ident[:2] for step in self._clean.records[0].objects.values() for ident in step}
        kinds = dict.fromkeys((api.group, api.kind) for api in used)
        cases = []
        for kind in (kind for kind in kinds if kind in present):
            step = f"the operator heard of every change to a {kind[1]} only after all else"
            cases.append(Case("stale-cache", step, self.scripts.lagging(kind), self._like_clean))
        await self.examiner.examine(cases)

    async def missed_event(self) -> None:
        async def like_before(record: Record, patient: bool) -> Finding | None:
            problem = "it ends unlike a clean creation"
            steps = {"again": "create"}
            return await self.judge.compare(record, self._clean, steps, problem, patient, True)

        async def like_new(record: Record, patient: bool) -> Finding | None:
            for ident in self.setting.parents:
                metadata = record.stored["again"].get(ident, {}).get("metadata", {})
                ending = record.endings["again"].get(str(ident))
                if "deletionTimestamp" in metadata and ending and ending.planned:
                    # A parent that came back first can rightly hold it, as a user holds its class.
                    self.examiner.note(f"Re-creating {ident}, whose deletion waits for others.")
                    return None
            problem = "it ends unlike a clean creation"
            return await compare_new_parents(self._baseline, record, "again", problem, patient)

        once = [r.api.kind for r in self.operator.reconcilers if r.once]
        bereaved = functools.partial(self.scripts.bereaved, once=once)
        cases: list[tuple[str, Script, Verdict]] = [
            ("the objects were edited, and deleted,", self.scripts.while_down, self._like_clean),
            ("the children were deleted", bereaved, like_before),
            ("the objects were deleted and made again", self.scripts.replaced, like_new),
        ]
        await self.examiner.examine(
            [
                Case("missed-event", f"{what} while the operator was down", script, verdict)
                for what, script, verdict in cases[: 2 + self._baseline.deletable]
            ]
        )

    async def deletion(self) -> None:
        async def verdict(record: Record, patient: bool) -> Finding | None:
            return self.judge.leftovers(record)

        sites: dict[tuple[str, str, str], Point] = {}  # one object of a kind speaks for the rest
        for point, act in self._points.items():
            if point.step == "create" and act.effective is not False:
                what = STATUS if point.what.startswith(STATUS) else point.what
                sites.setdefault((point.parent.split()[0], what, point.code), point)
        cleans = any(reconciler.cleanup for reconciler in self.operator.reconcilers)
        faults = [
            (fault, point)
            for point in sites.values()
            for fault in ("delete", "crash-delete")
            if fault == "delete" or self._points[point].is_call or (cleans and not point.nth)
        ]
        await self.examiner.examine(
            [
                Case("deletion", self._told(fault, p), self.scripts.short_life, verdict, fault, [p])
                for fault, p in faults * self._baseline.deletable
            ]
        )

    async def change(self) -> None:
        made = list(filter(None, itertools.chain(*itertools.zip_longest(*self._changes.values()))))
        cases, limit = [], len(self._given) + self._most_changes
        for change in (*self._given, *made):
            cases.append(self._change_case(change))
        if len(cases) > limit:
            self.examiner.note(
                f"{len(cases) - limit} more spec changes; --changes raises the limit."
            )
        await self.examiner.examine(cases[:limit])

    async def restore(self) -> None:
        await self.examiner.examine(restore.cases(self._baseline))

    async def orphan(self) -> None:
        await self.examiner.examine(orphan.cases(self._baseline))

    async def refusal(self) -> None:
        refusals = Refusals(self._baseline)
        writes = [p for p, act in self._points.items() if act.effective and not act.is_call]
        for fault in REFUSALS:
            if any(finding.check == "refusal" for finding in self.examiner.report.findings):
                return
            cases = [
                Case(
                    "refusal",
                    self._told(fault, point),
                    refusals.script,
                    self._like_clean,
                    fault,
                    [point],
                    refusals.deletions,
                )
                for point in writes
            ]
            await self.examiner.examine_together(cases)

    async def rollback(self) -> None:
        await self.examiner.examine(rollback.cases(self._baseline))

    def _change_case(self, change: Change) -> Case:
        fresh = Reference(self.examiner.run, lambda trial: self.scripts.create(trial, change))
        return Case(
            "change",
            f"the change {change}, and back",
            self.scripts.there_and_back(change),
            self._like_fresh(fresh),
            deletions=lambda record, patient: self._data_loss.check_change(record, fresh, patient),
        )

    def _like_fresh(self, fresh: Reference) -> Verdict:
        async def verdict(record: Record, patient: bool) -> Finding | None:
            if "change" not in record.states:
                return None
            usual, endings = record.endings["create"], record.endings["change"]
            finding = judge.failure(endings, bugs_only=True)
            if not finding and (
                judge.same_verdicts(usual, endings) or not judge.is_refusal(endings)
            ):
                [new, *_] = await fresh.at_least(1)
                if new.restless or judge.same_verdicts(usual, new.endings["create"]):
                    problem = "it ends unlike an object that was created that way"
                    steps = {"change": "create"}
                    finding = await self.judge.compare(record, fresh, steps, problem, patient, True)
            back = record.endings.get("back")
            refused = back is None or (
                judge.is_refusal(back) and judge.same_verdicts(usual, endings)
            )
            if finding or refused:
                return finding
            problem, steps = "changed back, it ends unlike it began", {"back": "create"}
            return await self.judge.compare(record, self._clean, steps, problem, patient, True)

        return verdict

    async def _like_clean(self, record: Record, patient: bool) -> Finding | None:
        problem = "after the step '{step}' it is not where the clean run was"
        return await self.judge.compare(record, self._clean, _STEPS, problem, patient)

    async def _strike(self, check: str, fault: str, applies: Callable[[Act], bool]) -> None:
        await self.examiner.examine_together(
            [
                Case(
                    check,
                    self._told(fault, p),
                    self.scripts.lifecycle,
                    self._like_clean,
                    fault,
                    [p],
                )
                for p, act in self._points.items()
                if applies(act)
            ]
        )

    def _told(self, fault: str, point: Point) -> str:
        act = self._points[point]
        what = str(act) if act.guarded else act.what  # a child's name may differ in the next run
        nth = f" (number {point.nth + 1})" if point.nth else ""
        return f"on {point.step} of {point.parent}, {_FAULTS[fault]} `{what}`{nth}"

    def _unsound(self, record: Record) -> Finding | None:
        if finding := judge.restlessness(record) or judge.failure(record.endings["edit"]):
            return finding
        endings = record.endings["delete"]
        simulated = any(ending.reason == SIMULATED for ending in endings.values())
        self._baseline.deletable = not judge.is_refusal(endings) and not simulated
        return self.judge.leftovers(record) if self._baseline.deletable else None

    def _give_up(self, finding: Finding, step: str, record: Record) -> None:
        self.examiner.add(self.examiner.filled(finding, "clean", step, "clean", record))
        raise Enough

    async def _convert(self, objects: Sequence[Json]) -> None:
        if any(finding.check == "conversion" for finding in self.examiner.report.findings):
            return
        for data, finding in round_trips(self.operator.conversions, objects):
            self.examiner.count("conversion")
            if finding and await self._is_valid(data):
                finding.check = finding.case = "conversion"
                self.examiner.add(finding)
                return

    async def _is_valid(self, data: Json) -> bool:
        names = {key: data["metadata"].get(key, "") for key in ("name", "namespace")}
        try:
            await self.setting.stage.apply(data | {"metadata": names}, dry_run=True)
        except ApiError as error:
            return not isinstance(error, Invalid | Forbidden)
        return True


def _schema_for(operator: Operator, sample: Json) -> Json:
    """Empty for someone else's kind, whose changes then come from its values alone."""
    for cls in (cls for versions in operator.crds() for cls in versions):
        if (cls.__api__.api_version, cls.__api__.kind) == (sample["apiVersion"], sample["kind"]):
            return schema_of(cls, descriptions=False)
    return {}
