"""The state of one pass, and what is remembered of an object from one pass to the next."""

import contextvars
from collections.abc import Awaitable, Mapping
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

if TYPE_CHECKING:
    from kubewright.runtime.controller import Controller

R = TypeVar("R", bound=Resource)
T = TypeVar("T")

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
    repairs: list[float] = msgspec.field(default_factory=list)
    """When drift was last repaired."""
    measures: dict[Gauge, Mapping[str, float]] | None = None

    def __bool__(self) -> bool:
        return bool(self.interests or self.doubts or self.unsaved or self.repairs or self.measures)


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
        self.kept: set[str] = set()
        """UIDs of the children that this pass asked for."""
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

    def typed(self, entry: Entry, kind: type[R]) -> R:
        if kind.__api__.kind == "Secret" and not kind.__api__.group:
            self.redact.learn(msgspec.json.decode(entry.body))
        return typed(entry.body, kind)

    async def write(
        self, cache: KindCache, method: str, key: Key, subresource: str = "", **request: Any
    ) -> Entry:
        query = {"fieldManager": self.runtime.name, **request.pop("query", {})}
        writing = cache.write(method, key, self, subresource, query=query, **request)
        return await self.risk(cache, key, writing)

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
