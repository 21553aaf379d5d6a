"""Whether a run ended as it should, and if not, which line of the operator is to blame."""

import fnmatch
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import UNSET

from kubewright.insight.diff import Difference, differences, dotted
from kubewright.insight.lines import Line
from kubewright.model.redact import Redactor
from kubewright.testing.verifier.harness.run import Record, Setting, Trial
from kubewright.testing.verifier.harness.samples import Ident
from kubewright.testing.verifier.harness.snapshot import is_retained
from kubewright.testing.verifier.oracle.expectation import GENERATED, Expectation, Mismatch
from kubewright.testing.verifier.protocol import Ending
from kubewright.testing.verifier.report import Finding

Script = Callable[[Trial], Awaitable[object]]


class Reference:
    """Undisturbed runs of one script, made as they are needed."""

    def __init__(self, run: Callable[[Script, bool], Awaitable[Record]], script: Script) -> None:
        self._run, self._script = run, script
        self.records: list[Record] = []

    async def at_least(self, count: int) -> list[Record]:
        """The third and fourth are patient ones, to confirm a finding with."""
        while len(self.records) < count:
            self.records.append(await self._run(self._script, len(self.records) >= 2))
        return self.records


class Judge:
    def __init__(self, setting: Setting, ignore: Sequence[str], retaining: Collection[str]) -> None:
        self._setting, self._ignore, self._retaining = setting, ignore, retaining

    def ignores(self, kind: str, path: str) -> bool:
        """A pattern covers all that lies under what it matches."""
        forms = [f"{pattern}{end}" for pattern in self._ignore for end in ("", ".*", "[[]*")]
        return any(fnmatch.fnmatchcase(text, f) for f in forms for text in (path, f"{kind}.{path}"))

    async def compare(
        self,
        record: Record,
        reference: Reference,
        steps: Mapping[str, str],
        problem: str,
        patient: bool,
        has_history: bool = False,
        excuse: Callable[[Mismatch], bool] = lambda mismatch: False,
    ) -> Finding | None:
        """`steps` maps each of the run's steps to the one of the reference that it must end like.

        A run that `has_history` may still hold what is retained or set only at first.
        """

        def excused(mismatch: Mismatch) -> bool:
            if self._is_ignored(mismatch) or excuse(mismatch):
                return True
            return has_history and self._is_history(mismatch, record)

        state = {theirs: record.states[ours] for ours, theirs in steps.items()}
        for count in (4,) if patient else (1, 2):
            clean = [r for r in await reference.at_least(count) if not r.restless]
            if not clean:
                return restlessness(reference.records[0])
            expectation = Expectation([{step: r.states[step] for step in state} for r in clean])
            if not (found := expectation.mismatches(state, excused)):
                return None
        first = next(step for step in state if any(m.path[0] == step for m in found))
        found = [mismatch for mismatch in found if mismatch.path[0] == first]
        found.sort(key=lambda mismatch: "status" in mismatch.path[3:4])  # causes before symptoms
        redact = _redactor(record, *clean)
        return Finding(
            problem=problem.format(step=first),
            line=blame(found[0].path[1:], record, clean[0]),
            differences=[_shown(m.path[1:], m.expected, m.actual, redact) for m in found],
        )

    def compare_steps(
        self,
        record: Record,
        earlier: str,
        later: str,
        problem: str,
        excuse: Callable[[Mismatch], bool],
    ) -> Finding | None:
        """Compare two steps of one run, in which even generated values must be the same."""
        expectation = Expectation([{later: record.states[earlier]}])
        found = expectation.mismatches(
            {later: record.states[later]}, lambda m: self._is_ignored(m) or excuse(m)
        )
        if not found:
            return None
        found.sort(key=lambda mismatch: "status" in mismatch.path[3:4])  # causes before symptoms
        redact = _redactor(record)
        since = replace(record, acts=[(p, act) for p, act in record.acts if p.step != earlier])
        return Finding(
            problem=problem,
            line=blame(found[0].path[1:], since, record),
            differences=[_shown(m.path[1:], m.expected, m.actual, redact) for m in found],
        )

    def redacted(self, record: Record, text: str) -> str:
        """Return the text without the values of the run's Secrets."""
        return _redactor(record)(text)

    def leftovers(self, record: Record) -> Finding | None:
        """What is still there after every parent was deleted."""
        setting, objects = self._setting, record.objects["delete"]
        for ident in (ident for ident in setting.parents if ident in objects):
            held = ", ".join(objects[ident]["metadata"].get("finalizers", ()))
            ending = record.endings["delete"].get(str(ident))
            why = f": {_verdict(ending)}" if ending and ending.reason else ""
            problem = f"{ident} is never deleted, since its finalizer {held} is stuck{why}"
            return Finding(problem=problem, line=ending.line if ending else None)
        given, state = set(map(Ident.of, setting.samples)), record.states["delete"]
        left = [i for i, obj in objects.items() if i not in given and not is_retained(obj)]
        owned = {i for i in left if objects[i]["metadata"].get("ownerReferences")}
        paths: list[tuple[Any, ...]] = [
            (i.kind, i.key) for i in left if i not in owned and not self.ignores(i.kind, "")
        ]
        redact = _redactor(record)
        found = [Difference(" ".join(path), after="still there") for path in paths]
        for name in state["outside"].keys() - self._retaining:
            for change in differences(record.origin[name], state["outside"][name], (name,)):
                if not self.ignores("outside", change.path):
                    paths.append(("outside", name))
                    found.append(
                        _shown(("outside", change.path), change.before, change.after, redact)
                    )
        if not found:
            return None
        problem = "something is left behind after the deletion"
        return Finding(problem=problem, line=blame(paths[0], record), differences=found)

    def _is_ignored(self, mismatch: Mismatch) -> bool:
        _, kind, *rest = mismatch.path
        return self.ignores(str(kind), dotted(rest if kind == "outside" else rest[1:]))

    def _is_history(self, mismatch: Mismatch, record: Record) -> bool:
        _, kind, *rest = mismatch.path
        if any(mismatch.path[1 : len(seed) + 1] == seed for seed in record.seeded):
            return True
        if mismatch.expected is not UNSET:
            return False
        if kind == "outside":
            return rest[0] in self._retaining
        return len(rest) == 1 and is_retained(mismatch.actual)


def restlessness(record: Record) -> Finding | None:
    if not record.restless:
        return None
    return Finding(problem=f"it does not settle: {record.restless}", line=record.restless.line)


def failure(endings: Mapping[str, Ending], bugs_only: bool = False) -> Finding | None:
    """A pass that ends in an error, however often it is tried."""
    for ending in endings.values():
        broken = ending.state == "error" or (ending.state == "failed" and not ending.planned)
        if ending.bug or (broken and not bugs_only):
            problem = f"every pass over {ending.parent} fails: {_verdict(ending)}"
            return Finding(problem=problem, line=ending.line)
    return None


def needless_write(record: Record, steps: Collection[str]) -> Finding | None:
    for point, act in record.acts:
        if point.step in steps and act.effective:
            again = "after a restart" if point.step == "restart" else "again"
            problem = f"a pass over {act.parent}, run {again} with nothing changed, writes: {act}"
            before, after = record.states["create"], record.states[point.step]
            redact = _redactor(record)
            found = Expectation([{"": before}]).mismatches({"": after}, lambda _: False)
            shown = [_shown(m.path[1:], m.expected, m.actual, redact) for m in found]
            return Finding(problem=problem, line=act.line, differences=shown)
    return None


def _verdict(ending: Ending) -> str:
    return f"{ending.reason}: {ending.message}".strip(": ")


def blame(path: tuple[Any, ...], *records: Record) -> Line | None:
    """The line that wrote what differs."""
    acts = [act for record in records for _, act in record.acts if act.effective is not False]
    if path[0] == "outside":
        calls = [act for act in acts if act.is_call and act.target == path[1]]
        return calls[0].line if calls else None
    subject = f"{path[0]} {path[1]}" if path[1:] else path[0]
    if "status" in path[2:3]:
        endings = [step[subject] for step in records[0].endings.values() if subject in step]
        if stuck := [ending for ending in endings if ending.state not in ("ready", "skipped")]:
            return stuck[-1].line
        subject, acts = f"the status of {subject}", acts[::-1]
    exact = [act for act in acts if act.target == subject]
    alike = [act for act in acts if act.target.startswith(f"{path[0]} ")]
    return next((act.line for act in (*exact, *alike, *acts)), None)


def _redactor(*records: Record) -> Redactor:
    redact = Redactor()
    texts = [text for record in records for text in record.secrets]
    redact.learn({"stringData": dict(enumerate(texts))})
    return redact


def _shown(path: tuple[Any, ...], expected: Any, actual: Any, redact: Redactor) -> Difference:
    def clean(value: Any, other: Any, hidden: str = "***") -> Any:
        if isinstance(value, dict):
            whole = len(path) == 2 and path[0] != "outside"
            return "present" if whole else {k: clean(item, None) for k, item in value.items()}
        if isinstance(value, list):
            return [clean(item, None) for item in value]
        if value == GENERATED and isinstance(other, str):
            return "<another generated value>" if other.startswith("<as in") else value
        if isinstance(value, str) and path[0] == "Secret" and "data" in path[2:3]:
            return value if value.startswith(("<as in", GENERATED)) else hidden
        return redact(value) if isinstance(value, str) else value

    where = f"{' '.join(map(str, path[:2]))} {dotted(path[2:])}".strip()
    return Difference(where, clean(expected, actual), clean(actual, expected, "*** (another)"))


def same_verdicts(a: Mapping[str, Ending], b: Mapping[str, Ending]) -> bool:
    """Whether all that is content in `a` is so in `b`."""
    content = "ready", "skipped"
    return all(b[p].state in content for p in a.keys() & b.keys() if a[p].state in content)


def is_refusal(endings: Mapping[str, Ending]) -> bool:
    return any(ending.state == "failed" and ending.planned for ending in endings.values())
