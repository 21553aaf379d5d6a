"""Runs an async job on a thread of its own, so that it goes on whatever the caller's code does."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Coroutine
from typing import Any

Job = Callable[[Callable[[], None]], Coroutine[Any, Any, None]]
"""An async function that is given a callback, and calls it once it has started up."""

STOP_TIMEOUT = 10
"""The seconds that `stop` waits for the job to end."""


class Background:
    """A running job, with its own thread and event loop."""

    def __init__(self, job: Job) -> None:
        """Start the job, and wait until it has started up. If it fails before that, raise."""
        self._started: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._thread = threading.Thread(target=asyncio.run, args=(self._run(job),), daemon=True)
        self._thread.start()
        self._started.result()

    def stop(self) -> None:
        """Cancel the job, and wait for it to end."""
        assert self._task
        with contextlib.suppress(RuntimeError):  # The loop is closed if the job has ended already.
            self.loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(STOP_TIMEOUT)

    async def _run(self, job: Job) -> None:
        self.loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = asyncio.current_task()
        try:
            await job(lambda: self._started.set_result(None))
        except asyncio.CancelledError:
            pass
        except Exception as error:
            if self._started.done():
                raise
            self._started.set_exception(error)
