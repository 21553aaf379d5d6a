"""Running an author's blocking code in threads, and noticing when a debugger pauses it."""

import asyncio
import concurrent.futures
import contextvars
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

_has_paused = threading.Event()


def in_thread(function: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    """Call a function in a thread of its own.

    There is no pool that could fill up, and a thread that never returns cannot hold up an exit.
    """
    result: concurrent.futures.Future[T] = concurrent.futures.Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function(*args))
        except (StopIteration, SystemExit) as error:  # Neither can travel in a future.
            result.set_exception(RuntimeError(f"{function.__name__} raised {error!r}"))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return asyncio.wrap_future(result)


def current_frames() -> dict[int, FrameType]:
    """Return the innermost frame of each thread, by the thread's id."""
    return sys._current_frames()  # noqa: SLF001 - Despite its name, Python documents it.


def debugging() -> bool:
    """Tell whether a debugger is in use, so that a long pause is a breakpoint and not a fault."""
    if "pydevd" in sys.modules:  # VS Code and PyCharm load this.
        return True
    if "bdb" in sys.modules:
        # pdb leaves no sign once it continues, so having seen it once is enough.
        for innermost in current_frames().values():
            for frame, _ in traceback.walk_stack(innermost):
                if frame.f_globals.get("__name__") == "bdb":
                    _has_paused.set()
    return _has_paused.is_set()
