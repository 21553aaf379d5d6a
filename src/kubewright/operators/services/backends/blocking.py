"""The makers' SDKs block. A backend is written plainly, and each of its calls gets a thread."""

import asyncio
import contextlib
import functools
import tempfile
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar

import kubewright as kw
from kubewright.operators.services.backends.protocols import later

P = ParamSpec("P")
T = TypeVar("T")
B = TypeVar("B", bound="Blocking")

TIMEOUT = 30
"""Seconds, for one request."""

# Not the loop's own, which it needs in order to resolve the API server's name.
_THREADS = ThreadPoolExecutor(64, "backend")


class Blocking:
    def __init__(self) -> None:
        self.resources = contextlib.ExitStack()

    def verdict(self, error: Exception) -> Exception | None:
        """What an error of the SDK means for the resource."""
        raise NotImplementedError

    def file_of(self, text: str) -> str:
        """For an SDK that takes an authority only by its path."""
        file = self.resources.enter_context(tempfile.NamedTemporaryFile("w"))  # noqa: SIM115
        print(text, file=file, flush=True)
        return file.name


async def in_thread(function: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, function)


def threaded(
    method: Callable[Concatenate[B, P], T],
) -> Callable[Concatenate[B, P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def call(self: B, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await in_thread(lambda: method(self, *args, **kwargs))
        except Exception as error:
            if verdict := self.verdict(error):
                raise verdict from None
            raise

    return call


def by_status(status: int, message: str) -> Exception:
    if status in (401, 403):
        return kw.Failed("Unauthorized", message)
    if status == 429:
        return later("Throttled", message)
    if status in (404, 408, 409, 412):  # what was just made may take a while to be seen
        return later("Busy", message)
    return later("Unreachable", message) if status >= 500 else kw.Failed("Refused", message)
