"""Notices a forgotten `await`.

Calling an `async def` function only makes a coroutine. If that is never awaited, the children that
it would have asked for look unwanted, and the cleanup that it would have done looks finished. So
such a call counts as a failed one, and nothing is deleted after it.
"""

import asyncio
import inspect
import warnings
from collections.abc import Collection, Iterator
from types import CoroutineType
from typing import Any, TypeAlias

from kubewright.model.errors import Error
from kubewright.runtime.base.providers import in_provider
from kubewright.runtime.context.base import BaseContext
from kubewright.runtime.reconcile.state import ReconcileState, current

Call: TypeAlias = "CoroutineType[Any, Any, Any]"

_HOOK = "_warn_unawaited_coroutine"
"""The function of `warnings` that CPython calls when it frees a coroutine that never started.

The warning itself cannot be relied on, since filters hide it and it is shown once for each line.
"""
_pythons_hook: Any = getattr(warnings, _HOOK, None)

_CALLERS_OF_AUTHORS = "asyncio.events", "kubewright.runtime.controller.reconciliation"
"""The modules above whose frames there is no code of the author's."""
_SEARCH_DEPTH = 3
"""How far down `ctx` is looked for in a call. An argument is at 1, and its items are at 2."""


def note_discarded_calls() -> None:
    """From now on, a coroutine that a reconcile discards without awaiting it counts as failed."""
    setattr(warnings, _HOOK, _on_freed)


def note_task(task: asyncio.Task[Any], coroutine: object) -> None:
    """Remember a task that a reconcile has started, as `asyncio.gather` does for each call."""
    state = current.get()
    if state is None or state.closed or in_provider.get():
        return
    if isinstance(coroutine, CoroutineType):
        state.running_tasks[task] = coroutine
        task.add_done_callback(state.running_tasks.pop)


def note_unfinished_calls(state: ReconcileState) -> None:
    """Ahead of a prune, count as failed a call that was given `ctx` and has yet to be awaited."""
    calls = [call for call in _calls_in_variables() if _holds_ctx(call, _SEARCH_DEPTH)]
    # A client that refers to `ctx` may have a task that never ends, so only an argument counts.
    calls += [call for call in _calls_in_tasks(state) if _holds_ctx(call, depth=1)]
    if calls:
        error = Error(f"{calls[0].__qualname__}() was not awaited before ctx.prune")
        _hold_back_deletions(state, error)


def _on_freed(call: Call) -> None:
    state = current.get()
    if state and not state.closed:
        error = Error(f"{call.__qualname__}() was called without await")
        _hold_back_deletions(state, error)
        if state.finalizing or _holds_ctx(call, _SEARCH_DEPTH):
            state.forgotten_await = state.forgotten_await or error
    if call.cr_origin:  # In asyncio's debug mode, Python also says where it was created.
        _pythons_hook(call)
        return
    message = f"coroutine {call.__qualname__!r} was never awaited"
    warnings.warn(message, RuntimeWarning, stacklevel=2, source=call)


def _hold_back_deletions(state: ReconcileState, error: Error) -> None:
    desired = state.home.desired
    desired.failures.append(error)
    desired.has_failed_write = True


def _calls_in_variables() -> Iterator[Call]:
    """Yield the coroutines that have not started, in the callers' variables and containers."""
    for variable in _variables_of_callers():
        for value in (variable, *_items_of(variable)):
            if isinstance(value, CoroutineType) and _has_not_started(value):
                yield value


def _variables_of_callers() -> Iterator[object]:
    """Yield the local variables of the functions that have led to this module."""
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    while frame and frame.f_globals.get("__name__") not in _CALLERS_OF_AUTHORS:
        yield from frame.f_locals.values()
        frame = frame.f_back


def _calls_in_tasks(state: ReconcileState) -> list[Call]:
    """Return what the reconcile's tasks still run, unless the caller is itself one of them.

    Tasks that run side by side may each prune a kind of their own.
    """
    tasks = dict(state.home.running_tasks)
    if any(call.cr_running for call in tasks.values()):
        return []
    return list(tasks.values())


def _has_not_started(call: Call) -> bool:
    return inspect.getcoroutinestate(call) == inspect.CORO_CREATED


def _holds_ctx(value: object, depth: int) -> bool:
    """Tell whether a value is a `ctx`, or has one among its arguments, items or attributes."""
    if isinstance(value, BaseContext):
        return True
    return depth > 0 and any(_holds_ctx(part, depth - 1) for part in _parts_of(value))


def _parts_of(value: object) -> Collection[object]:
    if isinstance(value, CoroutineType):
        return list(inspect.getcoroutinelocals(value).values())
    return _items_of(value) or _items_of(getattr(value, "__dict__", None))


def _items_of(value: Any) -> Collection[object]:
    if type(value) is dict:
        return list(value.values())
    return list(value) if type(value) in (list, tuple, set) else ()
