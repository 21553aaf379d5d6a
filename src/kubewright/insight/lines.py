"""The line of an author's code that is behind a write, a call or a verdict."""

import asyncio
import inspect
import itertools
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

_FRAMEWORK = Path(kubewright.__file__).parent
_LIBRARIES = str(_FRAMEWORK), "<", *(sysconfig.get_path(p) for p in ("stdlib", "purelib"))


class Line(msgspec.Struct, frozen=True):
    file: str
    number: int
    text: str

    def __str__(self) -> str:
        path = Path(self.file)
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        return f"{shown}:{self.number}: {self.text}"


def line_at(file: str, number: int) -> Line:
    return Line(file, number, linecache.getline(file, number).strip())


def definition(function: Callable[..., Any], pattern: str = "") -> Line:
    """A function's `def`; or the first line from there on in its file that matches `pattern`."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return Line(repr(function), 0, "")
    numbered = list(enumerate(linecache.getlines(code.co_filename), 1))
    rest, before = numbered[code.co_firstlineno - 1 :], numbered[: code.co_firstlineno - 1]
    for wanted in filter(None, (pattern, r"\bdef ")):
        for number, text in rest + before:
            if re.search(wanted, text):
                return line_at(code.co_filename, number)
    return line_at(code.co_filename, code.co_firstlineno)


def handler_of(state: ReconcileState) -> Callable[..., Any]:
    return (state.finalizing and state.spec.cleanup) or state.spec.function


def current_line(state: ReconcileState | None, outside: str = "") -> Line | None:
    """Where the author's code stands now. Frames in the file `outside` do not count."""
    places = traceback.walk_stack(inspect.currentframe())
    return _innermost(places, state, outside) or _innermost(_blocked(state), state)


def ending_line(state: ReconcileState) -> Line:
    """Where a pass was ended by an exception; or else the function that ran to its end."""
    error = state.error
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    places = list(traceback.walk_tb(error.__traceback__ if error else None))
    return _innermost(reversed(places), state) or definition(handler_of(state))


def waiting_line(state: ReconcileState, task: "asyncio.Task[Any] | None") -> Line | None:
    """Where a pass stands, asked from another thread. It may be blocking one, or awaiting."""
    awaiting, step = [], task and task.get_coro()
    while frame := getattr(step, "cr_frame", None):
        awaiting.append((frame, frame.f_lineno))
        step = getattr(step, "cr_await", None)
    threads = [traceback.walk_stack(top) for top in current_frames().values()]
    places = (reversed(awaiting), *(itertools.takewhile(_is_no_starter, t) for t in threads))
    return next(filter(None, (_innermost(place, state) for place in places)), None)


def _is_no_starter(place: tuple[FrameType, int]) -> bool:
    return place[0].f_globals.get("__name__") != "asyncio.base_events"


def _blocked(state: ReconcileState | None) -> Iterator[tuple[FrameType, int]]:
    """A plain `def` function waits in a thread of its own while its `ctx` call runs."""
    for top in current_frames().values():
        places = list(traceback.walk_stack(top))
        if state and any(is_waiting_for(state, frame) for frame, _ in places):
            yield from places


def _innermost(
    places: Iterable[tuple[FrameType, int]], state: ReconcileState | None, outside: str = ""
) -> Line | None:
    # An operator that is installed, or bundled, lies among the libraries.
    module = getattr(state and state.spec.function, "__module__", "")
    package = f"{module.rpartition('.')[0] or module}."
    for frame, number in places:
        file, name = frame.f_code.co_filename, frame.f_globals.get("__name__")
        if name == "asyncio.events":  # what lies beyond only started the loop
            break
        if file != outside and (f"{name}.".startswith(package) or not file.startswith(_LIBRARIES)):
            return line_at(file, number)
    return None
