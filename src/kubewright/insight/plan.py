"""One pass over each object in a live cluster, with every write turned into a dry run."""

import asyncio
import contextlib
import contextvars
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import msgspec

from kubewright.client.client import Client, rest_of
from kubewright.client.errors import Forbidden, Invalid, NotServed
from kubewright.client.http.types import Reply
from kubewright.insight.changes import Change, change_between
from kubewright.insight.lines import Line, current_line, ending_line
from kubewright.insight.requests import Address, Forward, Request, intercept, reply
from kubewright.manifests.compatibility import breaking_changes
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Json, Options
from kubewright.model.errors import Error
from kubewright.model.resource import untyped
from kubewright.model.selector import Labels
from kubewright.runtime.base import well_known
from kubewright.runtime.base.apis import CRD
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.base.providers import Provider
from kubewright.runtime.base.result import Result
from kubewright.runtime.controller.controller import Controller
from kubewright.runtime.manager.manager import Manager
from kubewright.runtime.operator import Operator
from kubewright.runtime.reconcile.state import ReconcileState, current


class Step(msgspec.Struct):
    """What one pass would do."""

    subject: str
    changes: list[Change] = []
    outcome: str = ""
    """ready, waiting, failed, error, stale or skipped; or stopped, if it could not be followed."""
    message: str = ""
    line: Line | None = None

    def add(self, change: Change) -> None:
        """Add a change. Several updates of one object, as in an adoption, are shown as one."""
        updates = (it for it in self.changes if it.action == change.action == "update")
        earlier = next((it for it in updates if it.subject == change.subject), None)
        if earlier is None:
            self.changes.append(change)
            return
        by_path = {it.path: it for it in (*earlier.differences, *change.differences)}
        earlier.differences = list(by_path.values())
        earlier.restarts_pods |= change.restarts_pods
        earlier.stops_pods |= change.stops_pods


class Plan(msgspec.Struct):
    crds: list[Change] = []
    breaking: list[str] = []
    passes: list[Step] = []
    notes: list[str] = []


class Stopped(Error):
    """A pass has come to something that has no dry run."""


_planners: "list[_Planner]" = []
_exempt = contextvars.ContextVar("exempt", default=False)
"""Set for our own traffic to the API server. A new thread starts without it."""


async def plan(
    client: Client, operator: Operator, namespaces: Sequence[str] = (), labels: Labels | None = None
) -> Plan:
    """After this, `client` can no longer write."""
    await client.version()
    result, planner = Plan(), _Planner()
    try:
        await _plan_crds(client, operator, result)
    except Forbidden:
        result.notes.append("The CRDs were left out, since you may not change them.")
    intercept(client, planner.handle)
    rest_of(client).transport.credentials.around_load = _exempted
    _install_audit_hook()
    runtime = Manager(
        operator,
        client,
        namespaces=namespaces,
        selector=labels,
        observer=planner,
        open_provider=planner.refuse_provider,
        passive=True,
    )
    async with runtime:
        _planners.append(planner)
        try:
            for controller in runtime.controllers:
                await _pass_over_all(controller)
        finally:
            _planners.remove(planner)
    result.passes = sorted(planner.steps.values(), key=lambda step: step.subject)
    return result


async def _plan_crds(client: Client, operator: Operator, result: Plan) -> None:
    for crd in crds(operator, Options(name=operator.name, namespace=client.namespace)):
        name = crd["metadata"]["name"]
        if (live := await client.get(untyped(CRD), name)) is None:
            result.crds.append(Change("create", f"{CRD.kind} {name}"))
            continue
        result.breaking += breaking_changes([live.to_dict()], [crd])
        # How the webhook is reached belongs to the installation, and not to this version.
        spec = {key: crd["spec"][key] for key in ("names", "scope", "versions")}
        steps = [{"op": "add", "path": f"/spec/{key}", "value": spec[key]} for key in spec]
        try:
            after = await client.patch(live, steps, dry_run=True)
        except Invalid as error:
            result.breaking.append(f"{name}: the server would refuse it: {error}")
        else:
            result.crds += filter(None, [change_between(live.to_dict(), after.to_dict())])


async def _pass_over_all(controller: Controller) -> None:
    await controller.wait_for_cache_sync()
    stores, slots = controller.scope.parents, asyncio.Semaphore(8)
    for view in (controller.scope.parents, *controller.scope.children.values()):
        for store in view:
            if store.error and not isinstance(store.error, NotServed):
                raise store.error

    async def one(key: ObjectKey) -> None:
        async with slots:
            entry = controller.scope.parents.get(key)
            if entry and controller.is_selected(entry):
                await controller.run_once(entry)

    await asyncio.gather(*(one(entry.key) for store in stores for entry in list(store.entries())))


class _Planner:
    def __init__(self) -> None:
        self.steps: dict[ReconcileState, Step] = {}
        self._unborn: set[Address] = set()
        """Objects that exist only in the replies to dry runs."""

    @contextlib.contextmanager
    def span(self, state: ReconcileState) -> Iterator[Callable[[Result], None]]:
        step = self.steps[state] = Step(str(state))

        def finish(outcome: Result) -> None:
            if isinstance(state.error, Stopped) and not step.outcome:  # in a thread of its own
                step.outcome, step.message, step.line = (
                    "stopped",
                    str(state.error),
                    ending_line(state),
                )
            if not step.outcome:
                step.outcome = outcome.state
                step.message = state.redact(f"{outcome.reason}: {outcome.message}".strip(": "))
                step.line = ending_line(state) if state.error else None
            if state.added_children_finalizer and not state.needs_children_finalizer:
                step.changes = [it for it in step.changes if not _is_brief_finalizer(it, state)]
            step.changes = [change.redacted(state.redact) for change in step.changes]

        yield finish

    def refuse_provider(self, source: Provider[..., Any], args: Any, kwargs: Any) -> NoReturn:
        self.stop(f"it would open the outside client `{source.name}`")

    def stop(self, why: str) -> NoReturn:
        state = current.get()
        if state and not (step := self.steps[state]).outcome:
            step.outcome, step.message, step.line = "stopped", why, current_line(state)
        raise Stopped(why)

    async def handle(self, request: Request, forward: Forward) -> Reply:
        with _exempted():
            return await self._answer(request, forward)

    async def _answer(self, request: Request, forward: Forward) -> Reply:
        if request.method == "GET" or "dryRun" in request.query:
            return await forward(request)
        if request.method == "CONNECT":
            self.stop(f"it would {request.address.subresource} into Pod {request.name}")
        if (state := current.get()) is None or request.is_event:
            return reply({})
        if self.steps[state].outcome:  # even if the author caught the stop, the rest is guesswork
            raise Stopped(self.steps[state].message)
        return await self._dry_run(request, forward, state)

    async def _dry_run(self, request: Request, forward: Forward, state: ReconcileState) -> Reply:
        address = dataclasses.replace(request.address, name=request.name, subresource="")
        line = current_line(state)
        if address in self._unborn:
            self.stop(f"it would change {request.name}, which it has only planned to create")
        before = None
        if request.method != "POST" or request.address.subresource:
            path = request.path.removesuffix(f"/{request.address.subresource}")
            stored = await forward(Request("GET", path, {}, []))
            before = msgspec.json.decode(stored.body) if stored.status == 200 else None
        if Address("", "namespaces", "", address.namespace) in self._unborn:
            self.stop(
                f"it would write in the namespace {address.namespace}, which is not there yet"
            )
        answer = await forward(_dry(request))
        if answer.status < 300:
            gone = request.verb in ("delete", "evict")
            after = None if gone else msgspec.json.decode(answer.body)
            self._unborn |= {address} if before is None else set()
            if change := change_between(before, after, request.address.subresource == "status"):
                change.line = line
                self.steps[state].add(change)
        return answer


def _is_brief_finalizer(change: Change, state: ReconcileState) -> bool:
    """Tell whether a change only adds the finalizer that a parent has during an adoption."""
    name = well_known.children_finalizer(state.operator_name)
    is_finalizer = [it.after in (name, [name]) for it in change.differences]
    return change.subject == str(state) and change.action == "update" and all(is_finalizer)


def _dry(request: Request) -> Request:
    """A deletion's options are read from its body, if it has one, and not from the URL."""
    body: Json = request.body
    if request.verb == "delete":
        body = (body or {}) | {"dryRun": ["All"]}
    elif request.verb == "evict":
        body = body | {"deleteOptions": body["deleteOptions"] | {"dryRun": ["All"]}}
    return dataclasses.replace(request, query=request.query | {"dryRun": "All"}, body=body)


@contextlib.contextmanager
def _exempted() -> Iterator[None]:
    """Let the code in the block open connections and run programs, as our own client must."""
    token = _exempt.set(True)
    try:
        yield
    finally:
        _exempt.reset(token)


@functools.cache
def _install_audit_hook() -> None:
    """Stop a pass that reaches out without a provider, as far as Python can tell."""
    starts = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork"}

    def audit(event: str, args: tuple[Any, ...]) -> None:
        reaches = event in ("socket.connect", "socket.sendto")
        if (reaches or event in starts) and _planners and not _exempt.get():
            _planners[0].stop(
                f"it would connect to {args[1]}" if reaches else "it would run a program"
            )

    sys.addaudithook(audit)
