"""Plain `def` functions: each call gets a thread, and its `ctx` reaches back into the loop."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar

from kubewright.model.resource import Resource
from kubewright.runtime.context import BaseContext, Context
from kubewright.runtime.providers import Provider

P = ParamSpec("P")
R = TypeVar("R", bound=Resource)
T = TypeVar("T")


def in_thread(function: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    """There is no pool to fill up, and a thread that never returns cannot hold up an exit."""
    result: concurrent.futures.Future[T] = concurrent.futures.Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function(*args))
        except (StopIteration, SystemExit) as error:  # neither can travel in a future
            result.set_exception(RuntimeError(f"{function.__name__} raised {error!r}"))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return asyncio.wrap_future(result)


def _blocking(
    method: Callable[Concatenate[Context, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["SyncContext", P], T]:
    def call(self: "SyncContext", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.run(method(self._context, *args, **kwargs))

    call.__doc__ = method.__doc__
    return call


class SyncContext(BaseContext):
    """`Context` for a plain `def` function: the same calls, without `await`."""

    def __init__(self, context: Context) -> None:
        super().__init__(context._work, context._report)
        self._context = context

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the operator's loop, such as a call on a provider's async client."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._work.runtime.loop).result()

    apply = _blocking(Context.apply)
    ensure = _blocking(Context.ensure)
    create = _blocking(Context.create)
    delete = _blocking(Context.delete)
    prune = _blocking(Context.prune)
    patch = _blocking(Context.patch)
    get = _blocking(Context.get)
    need = _blocking(Context.need)
    secret = _blocking(Context.secret)
    list = _blocking(Context.list)
    checkpoint = _blocking(Context.checkpoint)
    exec = _blocking(Context.exec)
    evict = _blocking(Context.evict)

    def use(self, provider: Provider[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """The provider's client for these arguments, shared with other passes."""
        return self.run(self._context.use(provider, *args, **kwargs))

    @contextlib.contextmanager
    def connect(self, pod: Resource, port: int) -> Iterator[tuple[str, int]]:
        """`with ctx.connect(pod, 80) as (host, port):` reaches a pod from anywhere."""
        stack = contextlib.AsyncExitStack()
        try:
            yield self.run(stack.enter_async_context(self._context.connect(pod, port)))
        finally:
            self.run(stack.aclose())
