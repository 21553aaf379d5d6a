"""Puts off a write that someone else keeps undoing, and tells the user about it.

The controller's `Fights` remembers the writes and computes the delays. A `content` is any value
that is equal for two writes that set the same thing.
"""

import logging
from collections.abc import Hashable
from datetime import timedelta
from typing import Literal

from kubewright.model.resource import describe
from kubewright.runtime.base.exceptions import Wait
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.cache.kind_cache import KindCache
from kubewright.runtime.reconcile.state import ReconcileState

log = logging.getLogger("kubewright.children")

Action = Literal["create", "adopt", "repair", "patch"]


class WriteBackoff:
    """One type of write to one object, on behalf of one parent."""

    __slots__ = ("_action", "_cache", "_key", "_state", "_target")

    def __init__(
        self, state: ReconcileState, cache: KindCache, key: ObjectKey, action: Action
    ) -> None:
        self._state = state
        self._cache = cache
        self._key = key
        self._action = action
        self._target = state.uid, cache, key, action

    def check(self, other_manager: str = "", content: Hashable = None) -> None:
        """Raise `Wait` if someone keeps undoing this write, and it is too soon to make it again."""
        delay = self._state.scope.fights.delay(self._target, (self._state.generation, content))
        if delay:
            raise Wait("FieldConflict", self._message(other_manager), timedelta(seconds=delay))

    def record(self, content: Hashable = None) -> bool:
        """Note that the write has been made, and tell whether it was the same as the last."""
        return self._state.scope.fights.record(self._target, (self._state.generation, content))

    def forget(self) -> None:
        self._state.scope.fights.forget(self._target)

    def report_if_frequent(self, other_manager: str) -> None:
        """Warn the user if the write that was just recorded has often been needed of late."""
        if self._state.scope.fights.is_frequent(self._target):
            message = self._message(other_manager)
            log.warning("%s", message)
            self._state.record_event("Warning", "FieldConflict", message)

    def _message(self, other_manager: str) -> str:
        name = describe(self._cache.api.kind, *self._key)
        if self._action == "create":
            return f"{name} keeps being deleted by someone else and created again"
        return (
            f"{name} keeps being changed by {other_manager or 'someone else'} and changed back. "
            "Stop that, or have the operator leave the field unset or pass it in initial="
        )
