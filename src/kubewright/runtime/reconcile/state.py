"""The state of one reconcile, and what is remembered of an object from one to the next."""

import asyncio
import contextvars
from collections.abc import Awaitable, Mapping
from datetime import datetime
from types import CoroutineType
from typing import Any, NamedTuple, TypeVar

import msgspec

from kubewright.client.errors import ApiError, NotServed
from kubewright.client.rest.objects import typed
from kubewright.model.codec import Json
from kubewright.model.errors import Error
from kubewright.model.resource import Resource, describe
from kubewright.model.selector import EVERYTHING, Selector
from kubewright.runtime.base import well_known
from kubewright.runtime.base.exceptions import Stale, Wait
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.base.measures import Gauge
from kubewright.runtime.cache.dependencies import DependencyKey
from kubewright.runtime.cache.entry import CachedObject
from kubewright.runtime.cache.kind_cache import Dependent, KindCache, ObjectRef
from kubewright.runtime.object_tasks import TaskKey, TaskRequest
from kubewright.runtime.reconcile.read_contents import ReadContents
from kubewright.runtime.reconcile.recorder import EventType, Subject
from kubewright.runtime.reconcile.scope import ControllerScope, SharedComponents
from kubewright.runtime.settings.current import redactor

R = TypeVar("R", bound=Resource)
T = TypeVar("T")

MAX_RESTARTS = 3
"""How many reconciles in a row may start again because what they read has changed."""

current: contextvars.ContextVar["ReconcileState | None"] = contextvars.ContextVar(
    "reconcile", default=None
)
"""The reconcile that this task or thread belongs to, for logs."""


class Dependency(NamedTuple):
    """One read that a reconcile has made."""

    cache: KindCache
    key: DependencyKey
    selector: Selector


class StatusEdit(NamedTuple):
    """A status as it was before a reconcile, and as that reconcile left it."""

    before: Json
    after: Json


class InitialFieldRef(NamedTuple):
    """A field of a child that was passed in `initial=`."""

    kind: str
    key: ObjectKey
    path: list[str]


class ObjectState(msgspec.Struct):
    """What is remembered about a parent between its reconciles, until the parent is deleted."""

    uid: str
    dependencies: set[Dependency] = msgspec.field(default_factory=set)
    unconfirmed_writes: set[ObjectRef] = msgspec.field(default_factory=set)
    """The objects whose last write got no answer, and may or may not have happened."""
    unsaved_status: StatusEdit | None = None
    """The edits of a reconcile whose status write did not get through."""
    restarts: int = 0
    """How many reconciles in a row have started again because what they read had changed."""
    measures: dict[Gauge, Mapping[str, float]] | None = None
    """The values that `ctx.measure` last gave each gauge, by label."""
    unsaved_ticks: dict[str, datetime] | None = None
    """For each timer's annotation, the time that has yet to be written there."""
    has_tasks: bool = False

    def __bool__(self) -> bool:
        return bool(
            self.dependencies
            or self.unconfirmed_writes
            or self.unsaved_status
            or self.restarts
            or self.measures
            or self.unsaved_ticks
            or self.has_tasks
        )


class Requeue(msgspec.Struct):
    """The requests for another reconcile that come up during one."""

    at_once: bool = False
    """The reconcile changed something that it had read."""
    with_backoff: bool = False
    """Something was left undone, as if the reconcile had failed."""
    delay: float | None = None
    postponed: Wait | None = None
    """Why a child was left as it is for now. It keeps the parent from being Ready."""

    def after(self, delay: float) -> None:
        self.delay = delay if self.delay is None else min(self.delay, delay)

    def postpone(self, reason: Wait) -> None:
        assert reason.poll is not None
        self.postponed = self.postponed or reason
        self.after(reason.poll)


class DesiredChildren(msgspec.Struct):
    """The children that a reconcile has asked for, and whether that list can be trusted."""

    failures: list[BaseException] = msgspec.field(default_factory=list)
    """The errors of the calls on `ctx` that failed, even if the author caught them."""
    name_conflicts: dict[BaseException, ObjectRef] = msgspec.field(default_factory=dict)
    """The errors that say that a child's name is taken, each with the object that has the name."""
    has_failed_write: bool = False
    confirmed_reads: set[Dependency] | None = None
    """The reads that have been checked against the server, ahead of a deletion."""
    _names: set[tuple[str, str, ObjectKey]] = msgspec.field(default_factory=set)

    def add(self, cache: KindCache, key: ObjectKey) -> None:
        self._names.add((cache.api.group, cache.api.kind, key))

    def includes(self, cache: KindCache, key: ObjectKey) -> bool:
        return (cache.api.group, cache.api.kind, key) in self._names

    def includes_kind(self, cache: KindCache) -> bool:
        return any(name[:2] == (cache.api.group, cache.api.kind) for name in self._names)


class _Observed(msgspec.Struct, rename="camel"):
    """The one field of a status that `observed_generation` decodes."""

    observed_generation: Any = None


class _WithStatus(msgspec.Struct):
    """The one field of a parent that `observed_generation` decodes."""

    status: _Observed | None = None


class ReconcileState:
    """One reconcile of one parent: what it has read and asked for, and how it is to go on."""

    # Few reconciles use the following, so each starts from a shared value that is never mutated.
    clusters: Mapping[str, "ReconcileState"] = {}
    """The state for each other cluster that this reconcile has connected to."""
    wanted_clusters: frozenset[str] = frozenset()
    """The other clusters that the author has asked for, even those that could not be reached."""
    connection_errors: tuple[BaseException, ...] = ()
    """Why some of those could not be used."""
    wanted_jobs: frozenset[str] = frozenset()
    """The Jobs that were passed to `run_job`."""
    wanted_tasks: Mapping[TaskKey, TaskRequest] = {}
    next_ticks: tuple[datetime, ...] = ()
    """The next tick of each schedule that the reconcile has used."""
    forgotten_await: Error | None = None
    """Names a call that was never awaited, and without which the author's work is not done."""

    def __init__(
        self,
        services: SharedComponents,
        scope: ControllerScope,
        parent: CachedObject,
        object_state: ObjectState,
    ) -> None:
        self._set_up_cluster(services, scope, "")
        self.object_state = object_state
        self.parent = parent
        """The parent as this reconcile knows it. Only the reconcile's own writes move it on."""
        self.key = parent.key
        self.uid = parent.uid
        self.generation = parent.generation
        self.owner_key = well_known.owner(self.identity, self.spec.api, *parent.key)
        """The value of the owner annotation on this parent's children."""

        self.redact = redactor()
        self.dependencies: set[Dependency] = set()
        self.requeue = Requeue()
        self.stage_errors: list[Exception] = []
        """What ended each stage that did not finish."""
        self.finalizing = False
        """This reconcile cleans up for a parent that is terminating or no longer selected."""

        # The following are kept only here, so code that may work in another cluster uses `home`.
        self.open_stages = 0
        self.stage_start = 0
        """How many stages had ended early when the innermost open one began."""
        self.given_children: list[Resource] = []
        """The objects that the author has passed to `apply`, `ensure` and `create`."""
        self.running_tasks: dict[asyncio.Task[Any], CoroutineType[Any, Any, Any]] = {}
        """The tasks that this reconcile has started and that have not ended, with what they run."""
        self.error: BaseException | None = None
        """What ended the reconcile early. It is kept only for an observer."""
        self.earlier_restarts = object_state.restarts
        object_state.restarts = 0
        self.needs_children_finalizer = False
        """The parent has a held child, or one in another namespace, and so needs a finalizer."""
        self.added_children_finalizer = False
        """The parent was given that finalizer only to keep it during an adoption."""
        self.has_completed = False
        """The author's function has run to its end, or was not to run at all."""
        self.closed = False
        """The reconcile has ended, so its `ctx` refuses further calls."""

    def _set_up_cluster(
        self, services: SharedComponents, scope: ControllerScope, cluster: str
    ) -> None:
        """Set the attributes that differ for each cluster in which a reconcile works."""
        self.cluster = cluster
        """The Secret by which another cluster is reached. It is empty for the parent's own."""
        self.services = services
        self.scope = scope
        self.operator_name = services.operator_name
        self.identity = scope.identity
        self.caches = services.caches
        self.spec = scope.spec
        self.children = scope.children
        """The informers of the children, for the declared kinds and the run-time kinds in use."""
        self.read_contents = ReadContents()
        self.desired = DesiredChildren()
        self.initial_fields: list[InitialFieldRef] = []
        self.cache_epoch = services.caches.epoch
        """How often all caches had been listed again when this reconcile began."""

    def __str__(self) -> str:
        return describe(self.spec.api.kind, *self.key)

    @property
    def dependent(self) -> Dependent:
        """This parent, as caches and providers know it."""
        return Dependent(self.scope.scheduler, self.key)

    @property
    def home(self) -> "ReconcileState":
        """The state for the parent's own cluster."""
        return self

    def locate(self, error: BaseException) -> None:
        """Have an error's message say in which other cluster it arose, if it did."""

    def failures(self) -> list[BaseException]:
        """Return the errors after which the author may have skipped children in this cluster.

        In a cluster that the author has asked for, those of other such clusters do not count.
        """
        home = self.home
        failures = list(home.desired.failures)
        if self.cluster in home.wanted_clusters:
            return failures + self.desired.failures
        for state in home.clusters.values():
            failures += state.desired.failures
        return [*failures, *home.connection_errors]

    def forget_desired(self) -> None:
        """From here on no child is wanted in any cluster, whatever has been asked for."""
        self.desired = DesiredChildren()
        self.clusters = {}
        self.wanted_clusters = frozenset()
        self.connection_errors = ()

    def is_cache_outdated(self) -> bool:
        """Tell whether caches that this reconcile has read from were found unreliable since."""
        states = [self.home, *self.home.clusters.values()]
        return any(state.cache_epoch != state.caches.epoch for state in states)

    def check_open(self) -> None:
        if self.home.closed:
            raise Error(f"the reconcile of {self} has ended; its ctx cannot be used any more")

    def check_stages(self) -> None:
        """Raise the errors of the stages that did not finish, if there are any."""
        if self.stage_errors:
            raise ExceptionGroup("not every stage finished", self.stage_errors)

    def check_parent_present(self) -> None:
        """Raise `Stale` rather than write a child for a parent that is known to be going away."""
        latest = self.scope.parents.get(self.key)
        if not self.finalizing and (latest is None or latest.uid != self.uid or latest.deleting):
            raise Stale

    def restart(self) -> None:
        """Start the reconcile again because what it read has changed, unless that keeps happening.

        After `MAX_RESTARTS` in a row it returns, or an input that never rests would block the
        parent for ever. The reads are then no older than the attempt that last refreshed them.
        """
        restarts = self.home.earlier_restarts
        if restarts < MAX_RESTARTS:
            self.object_state.restarts = restarts + 1
            self.scope.scheduler.requeue(self.key)
            raise Stale

    def key_for(self, cache: KindCache, namespace: str | None, name: str) -> ObjectKey:
        """Return an object's key. Its namespace is the parent's by default."""
        if not cache.api.namespaced:
            return ObjectKey("", name)
        namespace = namespace or self.key.namespace
        if not namespace:
            raise Error(f"{self} has no namespace for its {cache.api.kind} to default to; give one")
        return ObjectKey(namespace, name)

    def is_remote(self, key: ObjectKey) -> bool:
        """Tell whether an object lies where an owner reference to the parent cannot reach."""
        return self.key.namespace not in ("", key.namespace)

    def observed_generation(self) -> Any:
        """Return what the parent's stored status has as `observedGeneration`, or None."""
        try:
            status = msgspec.json.decode(self.parent.body, type=_WithStatus).status
        except msgspec.ValidationError:
            return None
        return status.observed_generation if status else None

    def record_dependency(
        self, cache: KindCache, key: DependencyKey, selector: Selector = EVERYTHING
    ) -> None:
        """Watch what was read from now on, since it may change while the reconcile still runs."""
        self.check_open()
        self.dependencies.add(Dependency(cache, key, selector))
        cache.dependencies.add(key, selector, self.dependent)

    def record_event(self, type: EventType, reason: str, message: str) -> None:
        subject = Subject(self.spec.api, self.key, self.uid)
        self.services.recorder.emit(subject, type, reason, self.redact(message))

    def typed(self, entry: CachedObject, kind: type[R]) -> R:
        """Decode a private copy of an object. A Secret's values are redacted from then on."""
        if kind.__api__.kind == "Secret" and not kind.__api__.group:
            self.redact.learn(msgspec.json.decode(entry.body))
        return typed(entry.body, kind)

    async def write(
        self, cache: KindCache, method: str, key: ObjectKey, subresource: str = "", **request: Any
    ) -> CachedObject:
        """Send a write as this reconcile's own, so that its watch event does not wake it."""
        query = {"fieldManager": self.operator_name, **request.pop("query", {})}
        writing = cache.write(method, key, self, subresource, query=query, **request)
        written = await self.track_write(cache, key, writing)
        self.read_contents.record_write(cache, written)
        return written

    async def track_write(self, cache: KindCache, key: ObjectKey, writing: Awaitable[T]) -> T:
        """Await a write. If no clear answer comes, the object is fetched before the next read."""
        try:
            return await writing
        except BaseException as error:
            if not isinstance(error, ApiError) or error.code >= 500:
                self.object_state.unconfirmed_writes.add(ObjectRef(cache, key))
            raise

    async def refetch_unconfirmed(self) -> None:
        """Find out what became of the writes to this cluster that got no answer."""
        unconfirmed = self.object_state.unconfirmed_writes
        for written in tuple(unconfirmed):
            if written.cache in self.caches:
                await written.cache.fetch(written.key)
                unconfirmed.discard(written)


class NotingFailure:
    """Records a failed call, after which the author may have skipped children that are wanted.

    A kind that is not installed is no failure, and nor is an error of the type `unless`: both are
    ordinary answers.
    """

    __slots__ = ("_is_write", "_state", "_unless")

    def __init__(
        self, state: ReconcileState, unless: type[Error] = NotServed, is_write: bool = True
    ) -> None:
        self._state = state
        self._unless = unless
        self._is_write = is_write

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        state = self._state
        state.locate(error)
        if isinstance(error, NotServed | self._unless):
            return
        # What was to be read may have decided on children anywhere, so that failure counts at home.
        desired = state.desired if self._is_write else state.home.desired
        desired.failures.append(error)
        desired.has_failed_write |= self._is_write
