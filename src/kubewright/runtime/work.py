"""The state of one pass, and what is remembered of an object from one pass to the next."""

import contextvars
import logging
from collections.abc import Awaitable, Hashable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from kubewright.client.errors import ApiError
from kubewright.client.objects import typed
from kubewright.model.errors import Error
from kubewright.model.redact import Redactor
from kubewright.model.resource import Resource, describe
from kubewright.model.selector import EVERYTHING, Selector
from kubewright.runtime import marks
from kubewright.runtime.cache import KindCache
from kubewright.runtime.entry import Entry, Key
from kubewright.runtime.interests import Topic
from kubewright.runtime.measures import Gauge
from kubewright.runtime.verdicts import Wait

if TYPE_CHECKING:
    from kubewright.runtime.controller import Controller

R = TypeVar("R", bound=Resource)
T = TypeVar("T")

log = logging.getLogger("kubewright.children")

_DATA_KINDS = ("ConfigMap", "Secret")

current: contextvars.ContextVar["Work | None"] = contextvars.ContextVar("pass", default=None)
"""The pass that this task or thread belongs to, for logs."""


class Memory(msgspec.Struct):
    """Kept only for objects that have any of it, and dropped with the object."""

    uid: str
    interests: set[tuple[KindCache, Topic, Selector]] = msgspec.field(default_factory=set)
    doubts: set[tuple[KindCache, Key]] = msgspec.field(default_factory=set)
    """Objects whose last write got no answer, and may or may not have happened."""
    unsaved: tuple[dict[str, Any], dict[str, Any]] | None = None
    """Status before and after a pass whose status write did not get through."""
    restarts: int = 0
    """How many reconciles in a row have started again just before a deletion."""
    measures: dict[Gauge, Mapping[str, float]] | None = None

    def __bool__(self) -> bool:
        return bool(self.interests or self.doubts or self.unsaved or self.restarts or self.measures)


class _Observed(msgspec.Struct, rename="camel"):
    observed_generation: Any = None


class _WithStatus(msgspec.Struct):
    status: _Observed | None = None


class Work:
    def __init__(self, controller: "Controller", entry: Entry, memory: Memory) -> None:
        self.controller, self.runtime = controller, controller.runtime
        self.reconciler, self.memory = controller.reconciler, memory
        self.entry = entry
        """The parent as this pass knows it. Only the pass's own writes move it on."""
        self.key, self.uid, self.generation = entry.key, entry.uid, entry.generation
        self.mark = marks.owner(self.runtime.name, self.reconciler.api, *entry.key)
        self.redact = Redactor()
        self.interests: set[tuple[KindCache, Topic, Selector]] = set()
        self.desired: set[tuple[str, str, Key]] = set()
        """The group, kind and key of each child that was asked for, whatever came of it."""
        self.failure: BaseException | None = None
        """The first call on `ctx` that failed, even if the author caught its error."""
        self.retry = False
        """Something was left undone, so another reconcile follows after a backoff."""
        self.postponed: Wait | None = None
        """Why a child was left as it is for now. It keeps the parent from being Ready."""
        self.open_stages = 0
        self.cache_epoch = self.runtime.cache_epoch
        self.restarts = memory.restarts
        memory.restarts = 0
        self.confirmed_reads: set[tuple[KindCache, Topic, Selector]] | None = None
        """The reads that have been checked against the server, ahead of a deletion."""
        self.needs_children_finalizer = False
        self.added_children_finalizer = False
        self._read_versions: dict[tuple[KindCache, Key], int | None] = {}
        self.seeded: list[tuple[str, Key, list[str]]] = []
        """The kind, key and path of each field that was passed in `initial=`."""
        self.unfinished: list[Exception] = []
        """What ended each stage that did not get to its end."""
        self.ending: BaseException | None = None
        """What ended the pass early. It is kept only for a tracer."""
        self.requeue: float | None = None
        self.again = False
        """This pass changed something that it had read."""
        self.finalizing = self.closed = False

    def __str__(self) -> str:
        return describe(self.reconciler.api.kind, *self.key)

    def check_open(self) -> None:
        if self.closed:
            raise Error(f"the pass over {self} has ended; its ctx cannot be used any more")

    def check_stages(self) -> None:
        if self.unfinished:
            raise ExceptionGroup("not every stage got to its end", self.unfinished)

    def key_for(self, cache: KindCache, namespace: str | None, name: str) -> Key:
        if not cache.api.namespaced:
            return "", name
        if not (namespace := namespace or self.key[0]):
            raise Error(f"{self} has no namespace for its {cache.api.kind} to default to; give one")
        return namespace, name

    def note(self, cache: KindCache, topic: Topic, selector: Selector = EVERYTHING) -> None:
        """What was read is watched, from now on: a change may come while the pass still runs."""
        self.check_open()
        self.interests.add((cache, topic, selector))
        cache.interests.add(topic, selector, (self.controller, self.key))

    def observed_generation(self) -> Any:
        """Return what the parent's stored status has as `observedGeneration`, or None."""
        try:
            status = msgspec.json.decode(self.entry.body, type=_WithStatus).status
        except msgspec.ValidationError:
            return None
        return status.observed_generation if status else None

    def desire(self, cache: KindCache, key: Key) -> None:
        self.desired.add((cache.api.group, cache.api.kind, key))

    def is_desired(self, cache: KindCache, key: Key) -> bool:
        return (cache.api.group, cache.api.kind, key) in self.desired

    def forget_desired(self) -> None:
        """Start afresh once the parent wants no child any more, whatever its cleanup did."""
        self.desired.clear()
        self.failure = None

    def note_deletion(self, cache: KindCache, key: Key) -> None:
        self.again |= self.is_desired(cache, key)  # The reconcile will want a new one.
        self._read_versions.pop((cache, key), None)
        self.controller.fights.forget(self.target(cache, key, "create"))

    def note_read(self, cache: KindCache, key: Key, entry: Entry | None) -> None:
        """Remember that an object was absent, or which version of a Secret or ConfigMap was read.

        Other kinds have a status, which would change their version all the time.
        """
        if entry is None:
            self._read_versions[cache, key] = None
        elif not cache.api.group and cache.api.kind in _DATA_KINDS:
            self._read_versions[cache, key] = entry.version
        else:
            self._read_versions.pop((cache, key), None)

    def has_read_other_version(self, cache: KindCache, entry: Entry) -> bool:
        return self._read_versions.get((cache, entry.key), entry.version) != entry.version

    def target(self, cache: KindCache, key: Key, action: str) -> Hashable:
        """Return the name under which `Fights` knows this parent's writes of one type."""
        return self.uid, cache, key, action

    def check_fight(
        self, cache: KindCache, key: Key, action: str, content: Hashable, rival: str
    ) -> None:
        """Raise `Wait` if someone keeps undoing this write, and it is too soon to make it again."""
        if delay := self.controller.fights.delay(self.target(cache, key, action), content):
            message = _fight_message(cache, key, action, rival)
            raise Wait("FieldConflict", message, timedelta(seconds=delay))

    def record_write(self, cache: KindCache, key: Key, action: str, content: Hashable) -> None:
        self.controller.fights.record(self.target(cache, key, action), content)

    def report_fight(self, cache: KindCache, key: Key, rival: str) -> None:
        message = _fight_message(cache, key, "repair", rival)
        log.warning("%s", message)
        self.runtime.events.emit(self, "Warning", "FieldConflict", message)

    def postpone(self, reason: Wait) -> None:
        assert reason.poll is not None
        self.postponed = self.postponed or reason
        self.requeue = reason.poll if self.requeue is None else min(self.requeue, reason.poll)

    def typed(self, entry: Entry, kind: type[R]) -> R:
        if kind.__api__.kind == "Secret" and not kind.__api__.group:
            self.redact.learn(msgspec.json.decode(entry.body))
        return typed(entry.body, kind)

    async def write(
        self, cache: KindCache, method: str, key: Key, subresource: str = "", **request: Any
    ) -> Entry:
        query = {"fieldManager": self.runtime.name, **request.pop("query", {})}
        writing = cache.write(method, key, self, subresource, query=query, **request)
        written = await self.risk(cache, key, writing)
        if (cache, key) in self._read_versions:
            self.note_read(cache, key, written)
        return written

    async def risk(self, cache: KindCache, key: Key, writing: Awaitable[T]) -> T:
        """Await a write. If no clear answer comes, the object is looked up before the next read."""
        try:
            return await writing
        except BaseException as error:
            if not isinstance(error, ApiError) or error.code >= 500:
                self.memory.doubts.add((cache, key))
            raise

    async def settle_doubts(self) -> None:
        for cache, key in tuple(self.memory.doubts):
            await cache.fetch(key)
            self.memory.doubts.discard((cache, key))


def _fight_message(cache: KindCache, key: Key, action: str, rival: str) -> str:
    name = describe(cache.api.kind, *key)
    if action == "create":
        return f"{name} keeps being deleted by someone else and created again"
    return (
        f"{name} keeps being changed by {rival or 'someone else'} and changed back. "
        "Stop that, or have the operator leave the field unset or pass it in initial="
    )
