"""This copy's share of the objects: which it watches, and on which it may work.

Who works on an object follows from its name alone. Labels only narrow the watches, so a wrong label
can delay an object until it is mended, and can never get it worked on twice.
"""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from kubewright.client.endpoint import MERGE_PATCH
from kubewright.client.errors import NotFound
from kubewright.model.errors import Error
from kubewright.model.selector import EVERYTHING, Selector, Term
from kubewright.runtime import marks
from kubewright.runtime.cache import View
from kubewright.runtime.entry import Key
from kubewright.runtime.reconciler import Reconciler
from kubewright.runtime.shards import Shards

if TYPE_CHECKING:
    from kubewright.runtime.controller import Controller
    from kubewright.runtime.runtime import Runtime

log = logging.getLogger("kubewright.leader")


def _among(label: str, slots: Iterable[int], wanted: bool = True) -> Selector:
    """A server that can select by a hash of its own would need only another selector here."""
    return Selector(frozenset([Term(label, tuple(map(str, sorted(slots))) or ("none",), wanted)]))


class Share:
    def __init__(self, runtime: "Runtime", shards: Shards) -> None:
        self.runtime, self.shards = runtime, shards
        self.active: frozenset[int] = frozenset()
        """The slots that are wanted, and whose objects and children have been listed."""
        self._label = marks.shard_label(runtime.name)
        self._changed = asyncio.Event()
        self._strays: dict[Controller, View] = {}
        self.children = Selector.of(marks.OWNER_SHARD)
        shards.on_change, shards.busy = self._on_change, self._busy

    def parents(self, reconciler: Reconciler[Any]) -> Selector:
        """Someone else's objects get no label, so each copy watches them all."""
        return EVERYTHING if reconciler.api.external else Selector.of(self._label)

    def start(self) -> None:
        """Before any watch has begun."""
        self._select(frozenset())
        for controller in self.runtime.controllers:
            if self._narrowed_by(controller.view):
                unlabelled = _among(self._label, range(marks.SLOTS), wanted=False)
                view = controller.cache.view(unlabelled & self.runtime.selector, bodies=False)
                view.listeners.append(controller.on_parent)
                self._strays[controller] = view
        self.runtime.spawn("shards", self._follow)

    def has(self, key: Key) -> bool:
        return marks.slot(key) in self.active

    async def label(self, controller: "Controller", key: Key) -> bool:
        """A wrong label is mended by the copy that it leads to, and a missing one by the owner."""
        if strays := self._strays.get(controller):
            seen = controller.view.get(key) or (strays.get(key) if self.has(key) else None)
            if seen and seen.labels.get(self._label) != (slot := str(marks.slot(key))):
                await self._patch(controller, key, {"labels": {self._label: slot}})
                return True
        return False

    def relay(self, controller: "Controller", key: Key) -> None:
        """Wake an object of another copy's."""
        change = {"annotations": {marks.WOKEN: uuid.uuid4().hex}}

        async def send() -> None:
            try:
                await self._patch(controller, key, change)
            except Error as error:
                log.warning("Cannot wake %s, which another copy has: %s", "/".join(key), error)

        self.runtime.spawn("relay of a wake", send)

    async def _patch(self, controller: "Controller", key: Key, metadata: dict[str, Any]) -> None:
        request: dict[str, Any] = {
            "body": {"metadata": metadata},
            "query": {"fieldManager": self.runtime.name},
        }
        with contextlib.suppress(NotFound):
            await controller.cache.write("PATCH", key, self, content_type=MERGE_PATCH, **request)

    def _busy(self) -> set[int]:
        keys = (key for c in self.runtime.controllers for key in c.unfinished())
        return {*map(marks.slot, keys), *[0] * self.runtime.has_background}

    def _on_change(self) -> None:
        self._activate(self.active & self.shards.wanted)
        self._changed.set()

    def _activate(self, slots: frozenset[int]) -> None:
        moved, self.active = self.active ^ slots, slots
        self.runtime.run_background(0 in slots)
        for controller in self.runtime.controllers if moved else ():
            strays = self._strays[controller].entries() if controller in self._strays else ()
            for key in (*controller.known(), *(entry.key for entry in strays)):
                if marks.slot(key) in moved:
                    controller.queue.add(key, backlog=True)

    async def _follow(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            selected = self.shards.held
            for view in self._select(selected):
                for store in view.stores.values():
                    await store.current.wait()
            if not self._changed.is_set():
                self._activate(selected & self.shards.wanted)

    def _select(self, slots: frozenset[int]) -> list[View]:
        views = []
        for cache in self.runtime.caches.values():
            for view in cache.views:
                if label := self._narrowed_by(view):
                    cache.narrow(view, _among(label, slots))
                    views.append(view)
        return views

    def _narrowed_by(self, view: View) -> str:
        labels = self._label, marks.OWNER_SHARD
        return next((it for it in labels if Term(it, (), True) in view.selector.terms), "")
