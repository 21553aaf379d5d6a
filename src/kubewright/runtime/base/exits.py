"""Keeps `sys.exit()` in a task that an author's code started from ending the event loop.

asyncio lets `SystemExit` out of the loop instead of handing it to whoever awaits the task. One
library call in one reconcile would so stop the operator for every object.
"""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from typing import Any

in_author_code = contextvars.ContextVar("in_author_code", default=False)
"""Set in reconciles, webhooks and background tasks, and so in every task that they start."""

TaskObserver = Callable[[asyncio.Task[Any], object], None]
"""Is given a new task, and the coroutine that the author has passed for it."""


class _TaskFactory:
    """Wraps the coroutines of an author's tasks, and leaves all others as they are."""

    def __init__(self, previous: Any, on_start: TaskObserver) -> None:
        self._previous = previous
        self._on_start = on_start

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        context = options.get("context")
        is_authors = context.get(in_author_code) if context else in_author_code.get()
        if not is_authors:
            return self._create(loop, coroutine, options)
        task = self._create(loop, _without_exit(coroutine), options)
        # If the task is cancelled before it starts, nothing else would close the coroutine.
        task.add_done_callback(lambda _: coroutine.close())
        self._on_start(task, coroutine)
        return task

    def _create(self, loop: asyncio.AbstractEventLoop, coroutine: Any, options: Any) -> Any:
        if self._previous:
            return self._previous(loop, coroutine, **options)
        return asyncio.Task(coroutine, loop=loop, **options)


def convert_to_task_errors(loop: asyncio.AbstractEventLoop, on_start: TaskObserver) -> None:
    """From now on, `sys.exit()` in an author's task is an ordinary error of that task.

    `on_start` is told of each such task.
    """
    previous = loop.get_task_factory()
    if not isinstance(previous, _TaskFactory):
        loop.set_task_factory(_TaskFactory(previous, on_start))


async def _without_exit(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await coroutine
    except SystemExit as error:
        raise RuntimeError(f"a task called sys.exit({error.code!r})") from error
