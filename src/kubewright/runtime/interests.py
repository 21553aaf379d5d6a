"""Who looked at what, so that a change wakes exactly those whom it concerns."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

from kubewright.client.endpoint import ALL_NAMESPACES
from kubewright.model.codec import decode
from kubewright.model.selector import Selector
from kubewright.runtime.declarations import Index
from kubewright.runtime.entry import Entry

P = TypeVar("P", bound=Hashable)

Topic = tuple[Hashable, ...]
"""("name", key), ("owner", mark), or a list's (namespace, what narrows it, value)."""

SYNCED: Topic = ("synced",)
UNREADABLE = object()
"""The index key of an object whose real keys cannot be told. It might belong under any."""


def keys_in(index: Index[Any], entry: Entry) -> frozenset[Hashable]:
    if entry.index_keys is None:
        entry.index_keys = {}
    if index not in entry.index_keys:
        try:
            found = index.key(decode(entry.body, index.kind))
            keys = frozenset([found] if isinstance(found, str) else found or ())
        except (Exception, SystemExit):  # whoever lists by this index hears why
            keys = frozenset([UNREADABLE])  # type: ignore[list-item]
        entry.index_keys[index] = keys
    return entry.index_keys[index]  # type: ignore[no-any-return]


class Interests(Generic[P]):
    """For one kind."""

    def __init__(self, on_lost: Callable[[Topic], None]) -> None:
        self.indexes: list[Index[Any]] = []
        self._topics: dict[Topic, set[tuple[P, Selector]]] = {}
        self._on_lost = on_lost

    def __len__(self) -> int:
        return len(self._topics)

    def __contains__(self, topic: Topic) -> bool:
        return topic in self._topics

    def add(self, topic: Topic, selector: Selector, parent: P) -> None:
        self._topics.setdefault(topic, set()).add((parent, selector))

    def remove(self, topic: Topic, selector: Selector, parent: P) -> None:
        self._topics[topic].discard((parent, selector))
        if not self._topics[topic]:
            del self._topics[topic]
            self._on_lost(topic)

    def of(self, topic: Topic) -> list[P]:
        return [parent for parent, _ in self._topics.get(topic, ())]

    def concerned(self, entry: Entry) -> Iterator[P]:
        for topic in self._topics_of(entry) if self._topics else ():
            for parent, selector in self._topics.get(topic, ()):
                if selector.matches(entry.labels):
                    yield parent

    def _topics_of(self, entry: Entry) -> Iterator[Topic]:
        yield "name", entry.key
        yield "owner", entry.owner
        for namespace in (entry.key[0], ALL_NAMESPACES):
            yield namespace, None, None
            for label in entry.labels.items():
                yield namespace, *label
            for index in self.indexes if entry.raw is not None else ():
                for key in keys_in(index, entry):
                    yield namespace, index, key
