"""Notices a forgotten `await`.

Calling an `async def` function only makes a coroutine. If that is never awaited, the children that
it would have asked for look unwanted, and the cleanup that it would have done looks finished. So
such a call counts as a failed one, and nothing is deleted after it.
"""

import inspect
import warnings
from collections.abc import Iterator
from types import CoroutineType
from typing import Any

from kubewright.model.errors import Error
from kubewright.runtime.context.base import BaseContext
from kubewright.runtime.reconcile.state import ReconcileState, current

_HOOK = "_warn_unawaited_coroutine"
"""The function of `warnings` that CPython calls when it frees a coroutine that never started.

The warning itself cannot be relied on, since filters hide it and it is shown once for each line.
"""
_pythons_hook: Any = getattr(warnings, _HOOK, None)


def note_those_that_are_freed() -> None:
    """From now on, a coroutine that a reconcile discards without awaiting it counts as failed."""
    setattr(warnings, _HOOK, _on_freed)


def note_those_in_variables(state: ReconcileState) -> None:
    """Count as failed each call that was given `ctx`, and that the callers have yet to await."""
    for value in _values_of_callers():
        if isinstance(value, CoroutineType) and _has_not_started(value) and _was_given_ctx(value):
            _hold_back_deletions(state, _error_for(value))
            return


def _on_freed(coroutine: "CoroutineType[Any, Any, Any]") -> None:
    state = current.get()
    if state and not state.closed:
        error = _error_for(coroutine)
        _hold_back_deletions(state, error)
        if state.finalizing or _was_given_ctx(coroutine):
            state.forgotten_await = state.forgotten_await or error
    if coroutine.cr_origin:  # In asyncio's debug mode, Python also says where it was created.
        _pythons_hook(coroutine)
        return
    message = f"coroutine {coroutine.__qualname__!r} was never awaited"
    warnings.warn(message, RuntimeWarning, stacklevel=2, source=coroutine)


def _hold_back_deletions(state: ReconcileState, error: Error) -> None:
    desired = state.home.desired
    desired.failures.append(error)
    desired.has_failed_write = True


def _error_for(coroutine: "CoroutineType[Any, Any, Any]") -> Error:
    return Error(f"{coroutine.__qualname__}() was called without await")


def _has_not_started(coroutine: "CoroutineType[Any, Any, Any]") -> bool:
    return inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED


def _was_given_ctx(coroutine: "CoroutineType[Any, Any, Any]") -> bool:
    arguments = inspect.getcoroutinelocals(coroutine).values()
    return any(isinstance(argument, BaseContext) for argument in arguments)


def _values_of_callers() -> Iterator[object]:
    """Yield the variables of the coroutines that are running, and the items of their containers."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if not frame.f_code.co_flags & inspect.CO_COROUTINE:
            continue
        for value in frame.f_locals.values():
            yield value
            if type(value) is dict:
                yield from list(value.values())
            elif type(value) in (list, tuple, set):
                yield from list(value)
