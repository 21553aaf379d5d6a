"""Finds the line of an operator's own code that is behind a write, a call or an exception.

`plan` and `verify` print that line. It is the innermost stack frame that belongs to the operator's
author, and not to kubewright, the standard library or an installed package.

The `state` that the functions here take is the runtime's record of one reconcile in progress.
"""

import asyncio
import inspect
import linecache
import re
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import msgspec

import kubewright
from kubewright.runtime.base.threads import current_frames
from kubewright.runtime.context.sync import is_waiting_for
from kubewright.runtime.reconcile.state import ReconcileState

Stack = Iterable[tuple[FrameType, int]]
"""Frames with their line numbers, innermost first, as `traceback.walk_stack` yields them."""

_LIBRARY_PREFIXES = (
    str(Path(kubewright.__file__).parent),
    "<",  # Code that has no file, such as <frozen importlib._bootstrap>.
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
)


class Line(msgspec.Struct, frozen=True):
    """One line of source code."""

    file: str
    number: int
    text: str

    def __str__(self) -> str:
        path = Path(self.file)
        if path.is_relative_to(Path.cwd()):
            path = path.relative_to(Path.cwd())
        return f"{path}:{self.number}: {self.text}"


def line_at(file: str, number: int) -> Line:
    """Read a line from its file."""
    return Line(file, number, linecache.getline(file, number).strip())


def definition(function: Callable[..., Any], pattern: str = "") -> Line:
    """Return the first line that matches `pattern` or, failing that, the function's `def`.

    The search starts at the function, and wraps around to the top of its file.
    """
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return Line(repr(function), 0, "")
    numbered = list(enumerate(linecache.getlines(code.co_filename), 1))
    start = code.co_firstlineno - 1
    search_order = numbered[start:] + numbered[:start]
    patterns = [pattern, r"\bdef "] if pattern else [r"\bdef "]
    for wanted in patterns:
        for number, text in search_order:
            if re.search(wanted, text):
                return line_at(code.co_filename, number)
    return line_at(code.co_filename, code.co_firstlineno)


def handler_of(state: ReconcileState) -> Callable[..., Any]:
    """Return the author's function that this reconcile runs: the reconciler or its finalizer."""
    if state.finalizing and state.spec.cleanup:
        return state.spec.cleanup
    return state.spec.function


def current_line(state: ReconcileState | None) -> Line | None:
    """Return the author's line that led to this call."""
    line = _innermost_authors_line(traceback.walk_stack(inspect.currentframe()), state)
    if line is None and state is not None:
        return _innermost_authors_line(_stack_of_sync_reconciler(state), state)
    return line


def ending_line(state: ReconcileState) -> Line:
    """Return the line whose exception ended a reconcile, or else the `def` of its function."""
    error = state.error
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    outermost_first = list(traceback.walk_tb(error.__traceback__ if error else None))
    line = _innermost_authors_line(reversed(outermost_first), state)
    return line or definition(handler_of(state))


def waiting_line(state: ReconcileState, task: "asyncio.Task[Any] | None") -> Line | None:
    """Return the line at which a reconcile is awaiting, or is blocking a thread.

    Call this from a thread other than the event loop's, since the reconcile may be blocking that.
    """
    stacks = [_stack_of_task(task)]
    stacks += [_stack_inside_event_loop(top) for top in current_frames().values()]
    for stack in stacks:
        line = _innermost_authors_line(stack, state)
        if line is not None:
            return line
    return None


def _stack_of_task(task: "asyncio.Task[Any] | None") -> Stack:
    """Follow a suspended task's chain of `await`s."""
    outermost_first: list[tuple[FrameType, int]] = []
    awaited = task.get_coro() if task else None
    while frame := getattr(awaited, "cr_frame", None):
        outermost_first.append((frame, frame.f_lineno))
        awaited = getattr(awaited, "cr_await", None)
    return reversed(outermost_first)


def _stack_inside_event_loop(top: FrameType) -> Iterator[tuple[FrameType, int]]:
    """Yield a thread's frames, without those that only started its event loop."""
    for frame, number in traceback.walk_stack(top):
        if frame.f_globals.get("__name__") == "asyncio.base_events":
            return
        yield frame, number


def _stack_of_sync_reconciler(state: ReconcileState) -> Iterator[tuple[FrameType, int]]:
    """Yield the frames of a plain `def` reconciler, whose thread waits during each `ctx` call."""
    for top in current_frames().values():
        stack = list(traceback.walk_stack(top))
        if any(is_waiting_for(state, frame) for frame, _ in stack):
            yield from stack


def _innermost_authors_line(stack: Stack, state: ReconcileState | None) -> Line | None:
    # An installed or bundled operator lies among the libraries, so it is known by its package.
    package = _package_of_reconciler(state)
    for frame, number in stack:
        file = frame.f_code.co_filename
        module = frame.f_globals.get("__name__")
        if module == "asyncio.events":  # The frames beyond this one only started the event loop.
            break
        if f"{module}.".startswith(f"{package}.") or not file.startswith(_LIBRARY_PREFIXES):
            return line_at(file, number)
    return None


def _package_of_reconciler(state: ReconcileState | None) -> str:
    """Return the package that holds the reconciler's module, or the module if it is in none."""
    if state is None:
        return ""
    module: str = getattr(state.spec.function, "__module__", "")
    package, _, _ = module.rpartition(".")
    return package or module
