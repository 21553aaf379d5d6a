"""Long-running tasks, which are started again whenever they fail."""

import asyncio
import contextvars
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence

from kubewright.client.deadlines import Deadlines
from kubewright.runtime.base import exits

log = logging.getLogger("kubewright.runtime")

TaskFunction = Callable[[], Awaitable[None]]

BACKOFF_RESET_AFTER = 120
"""A task that ran for this many seconds before it failed gets the shortest pause again."""


class Supervisor:
    """Starts tasks in the context that it was created in, and restarts them with a backoff."""

    def __init__(self, deadlines: Deadlines) -> None:
        self.tasks: set[asyncio.Task[None]] = set()
        self._deadlines = deadlines
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()

    def spawn(
        self, name: str, function: TaskFunction, on_failure: Callable[[], None] | None = None
    ) -> asyncio.Task[None]:
        """Run `function` until it returns. If it raises, it is logged and started again."""

        async def supervise() -> None:
            pause = self._deadlines.watch_backoff
            while True:
                started_at = time.monotonic()
                try:
                    return await function()
                except (KeyboardInterrupt, GeneratorExit):
                    raise
                except BaseException:
                    if task.cancelling():
                        raise
                    if on_failure:
                        on_failure()
                    log.exception("The %s failed, and will be started again", name)
                if time.monotonic() - started_at > BACKOFF_RESET_AFTER:
                    pause = self._deadlines.watch_backoff
                await asyncio.sleep(pause)
                pause = min(2 * pause, self._deadlines.watch_backoff_max)

        task = self._loop.create_task(supervise(), name=name, context=self._context.copy())
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task


class BackgroundFunctions:
    """The functions that an author has declared with `@operator.background`."""

    def __init__(self, functions: Sequence[TaskFunction], supervisor: Supervisor) -> None:
        self.tasks: set[asyncio.Task[None]] = set()
        self.failures: Counter[str] = Counter()
        """How many times each function has failed, by its name."""
        self._functions = functions
        self._supervisor = supervisor
        self._is_enabled = False
        self._is_closed = False

    @property
    def are_running(self) -> bool:
        return not all(task.done() for task in self.tasks)

    def set_enabled(self, enabled: bool) -> None:
        """Start the functions, or cancel them."""
        if enabled and not self._is_enabled and not self._is_closed:
            self.tasks.update(self._start(function) for function in self._functions)
        if self._is_enabled and not enabled:
            for task in self.tasks:
                task.cancel()
        self._is_enabled = enabled

    def close(self) -> None:
        """Cancel the functions, and never start them again."""
        self._is_closed = True
        self.set_enabled(False)

    def _start(self, function: TaskFunction) -> asyncio.Task[None]:
        name = function.__name__

        async def run() -> None:
            exits.in_author_code.set(True)
            # It gets a task of its own, so that nothing it calls can cancel its supervisor.
            await asyncio.ensure_future(function())

        return self._supervisor.spawn(f"task {name}", run, lambda: self.failures.update([name]))


async def wait_for_all(
    tasks: Collection[asyncio.Task[None]], timeout: float
) -> set[asyncio.Task[None]]:
    """Wait for tasks to end, and return those that have not ended in time."""
    if not tasks:
        return set()
    _, pending = await asyncio.wait(tasks, timeout=timeout)
    return pending
