"""Inside a life: reports each write, outside call and verdict, and inflicts what it is told to."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from kubewright.client.errors import Unreachable
from kubewright.client.http.types import Reply, Stream
from kubewright.insight import lines
from kubewright.insight.requests import Forward, Request, intercept, refusal
from kubewright.model.resource import describe
from kubewright.runtime.base.exceptions import Verdict, Wait
from kubewright.runtime.base.providers import Provider
from kubewright.runtime.base.result import Result
from kubewright.runtime.manager.manager import Manager
from kubewright.runtime.reconcile.state import ReconcileState, current
from kubewright.testing.verifier.protocol import (
    REFUSALS,
    SIMULATED,
    STATUS,
    Act,
    Deleted,
    Ending,
    Fate,
    KindName,
    Said,
)
from kubewright.testing.verifier.worker.external import Outside, removed_keys, watched

if TYPE_CHECKING:
    from kubewright.testing.verifier.worker.main import Line

_BUGS = ArithmeticError, AssertionError, AttributeError, LookupError, NameError, TypeError
_DENIED = "a policy denied the request (injected by verify)"


class Witness:
    def __init__(self, line: "Line", outside: Outside, lagging: KindName | None) -> None:
        self.line, self.outside, self.lagging = line, outside, lagging
        self.flowing = asyncio.Event()
        """Cleared to hold back the watch events of the lagging kind."""
        self.flowing.set()
        self.writes = self.disturbances = 0
        self.unready: set[str] = set()
        self._running: dict[ReconcileState, asyncio.Task[Any] | None] = {}

    def attend(self, runtime: Manager) -> None:
        self._runtime = runtime
        intercept(runtime.client, self._handle)

    def crash(self) -> NoReturn:
        try:
            self.line.tell("crashed", self.outside.saved())
        except Exception as error:
            self.line.broken(error)
        self.line.die()

    @contextlib.contextmanager
    def span(self, state: ReconcileState) -> Iterator[Callable[[Result], None]]:
        def finish(outcome: Result) -> None:
            content = outcome.state in ("ready", "skipped")
            (self.unready.discard if content else self.unready.add)(str(state))
            verdict = outcome.state, outcome.reason, state.redact(outcome.message)
            errors = list(_leaves(state.error))
            planned = all(isinstance(error, Verdict) for error in errors)
            nature = planned, any(isinstance(error, _BUGS) for error in errors)
            ending = Ending(
                str(state), *verdict, lines.ending_line(state), *nature, [*state.initial_fields]
            )
            self.line.tell("ended", ending)

        self._running[state] = asyncio.current_task()
        try:
            yield finish
        finally:
            del self._running[state]

    def whereabouts(self) -> tuple[str, lines.Line | None] | None:
        found = [(str(w), lines.waiting_line(w, task)) for w, task in tuple(self._running.items())]
        return next(iter(found), None)

    async def _handle(self, request: Request, forward: Forward) -> Reply:
        state = current.get()
        if request.method == "CONNECT":
            raise Wait(SIMULATED, f"no container runs in Pod {request.name} to be reached")
        if "sendInitialEvents" in request.query:  # the local etcd cannot, and takes time to say so
            return refusal(400, "BadRequest", "")
        if request.is_event:
            self.line.tell("said", Said("an Event", request.body.get("note", ""), None))
        if not request.is_write or request.is_event or state is None:
            return self._lagged(request, await forward(request))
        act = self._act_of(request, state)
        fate = self._before(act)
        if fate in REFUSALS:  # it is no write, so the operator can settle while it retries
            self._after(act, fate, False)
            if fate == "invalid":
                return refusal(422, "Invalid", _DENIED, request.name)
            return refusal(403, "Forbidden", _DENIED, request.name)
        self.writes += 1
        if fate == "failure":
            return refusal(500, "InternalError", "the write failed (injected by verify)")
        answer = await forward(request)
        if answer.status == 422:  # An invalid write is tried again for ever, to no effect.
            self.writes -= 1
        if self._after(act, fate, answer.status < 300):
            raise Unreachable("the reply was lost (injected by verify)")
        return answer

    def _act_of(self, request: Request, state: ReconcileState) -> Act:
        address, body = request.address, request.body
        kinds = (c.api for c in self._runtime.caches if address.is_of(c.endpoint.api))
        kind = next((api.kind for api in kinds), address.plural)
        what, target = f"{request.verb} {kind}", describe(kind, address.namespace, request.name)
        line = lines.current_line(state)
        by_author = line is not None
        steps = body if isinstance(body, list) else []
        if address.subresource == "status":
            if edited := [s for s in steps[1:] if not s["path"].startswith(_KEPT)]:
                line = line or _assignment(state, edited[0])
            what, target = f"{STATUS} {_verdict_in(steps)}", f"the status of {target}"
            self.line.tell("said", Said("a status", json.dumps(body, ensure_ascii=False), line))
        elif steps and steps[-1]["path"] == "/metadata/finalizers":
            what, target = "set the finalizers", f"the finalizers of {target}"
        elif (address.group, address.plural) == ("", "secrets") and not steps:
            self.line.tell("secret", (target, body.get("data") or {}))
        guarded = (address.group, address.plural, address.namespace, address.name)
        line = line or lines.ending_line(state)
        act = Act(str(state), what, target, line, by_author=by_author)
        if steps:
            act.guarded = guarded
        if request.method == "DELETE":
            uid = (body or {}).get("preconditions", {}).get("uid", "")
            act.deleted = Deleted(address.group, kind, address.namespace, address.name, uid)
        return act

    def _lagged(self, request: Request, answer: Reply) -> Reply:
        apis = [cache.endpoint.api for cache in self._runtime.caches]
        lags = any((a.group, a.kind) == self.lagging and request.address.is_of(a) for a in apis)
        if not lags or "watch" not in request.query or answer.stream is None:
            return answer
        read, close = answer.stream

        async def read_late() -> bytes:
            chunk = await read()
            await self.flowing.wait()
            return chunk

        return Reply(answer.status, stream=Stream(read_late, close))

    @contextlib.asynccontextmanager
    async def open_provider(
        self, source: Provider[..., Any], args: Any, kwargs: dict[str, Any]
    ) -> AsyncIterator[Any]:
        if not self.outside.replaces(source):
            self.line.ask("real", source.name)
        async with self.outside.open(source, args, kwargs) as client:
            yield watched(client, source.name, lambda name: self._call(source, name))

    @contextlib.contextmanager
    def _call(self, source: Provider[..., Any], name: str) -> Iterator[None]:
        if (state := current.get()) is None:
            yield
            return
        act = Act(str(state), f"call {name}", source.name, lines.current_line(state), is_call=True)
        fate, before = self._before(act), self.outside.state(source)
        if fate == "failure":
            raise self.outside.failure(source)
        try:
            yield
        finally:
            known = self.outside.replaces(source)
            after = self.outside.state(source)
            changed = known and after != before
            if changed:
                act.removed = list(removed_keys(before, after))
            self.disturbances += changed
            lost = self._after(act, fate, changed if known else None)
        if lost:
            raise self.outside.failure(source)

    def _before(self, act: Act) -> Fate | None:
        fate: Fate | None = self.line.ask("before", act)
        if fate == "crash-before":
            self.crash()
        self.disturbances += fate is not None and fate not in REFUSALS
        return fate

    def _after(self, act: Act, fate: Fate | None, effective: bool | None) -> bool:
        act.effective = effective
        self.line.tell("after", act)
        if fate == "crash-after":
            self.crash()
        return fate == "lost-reply"


_KEPT = "/status/conditions", "/status/observedGeneration"


def _verdict_in(steps: list[dict[str, Any]]) -> str:
    """The reason that a status write gives, by which it is known again in another run."""
    reasons = [step["value"] for step in steps if step["path"].endswith("/reason")]
    for value in (step.get("value") for step in steps):
        value = value.get("conditions", [value]) if isinstance(value, dict) else value
        conditions = [c for c in value if isinstance(c, dict)] if isinstance(value, list) else []
        reasons += [c.get("reason") for c in conditions if c.get("type") == "Ready"]
    return str(reasons[-1]) if reasons else ""


def _leaves(error: BaseException | None) -> Iterator[BaseException | None]:
    """Each stage of a pass can end in its own way."""
    if isinstance(error, BaseExceptionGroup):
        yield from (leaf for part in error.exceptions for leaf in _leaves(part))
    else:
        yield error


def _assignment(state: ReconcileState, step: dict[str, Any]) -> lines.Line | None:
    """The runtime writes the status, but the line of interest is the one that set the field."""
    names = step["path"].split("/")[2:3] or sorted(step["value"])
    fields = state.spec.kind.__fields__["status"].factory
    attributes = [a for a, spec in getattr(fields, "__fields__", {}).items() if spec.name in names]
    pattern = "|".join(rf"status\.{a}\b[^=]*=[^=]|status\.{a}\.\w+\(" for a in attributes)
    found = lines.definition(lines.handler_of(state), pattern)
    return None if "def " in found.text else found
