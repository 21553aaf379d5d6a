"""Plain `def` functions: each call gets a thread, and its `ctx` reaches back into the loop."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterator
from types import FrameType
from typing import Any, Concatenate, ParamSpec, TypeVar

from kubewright.model.references import SecretRef
from kubewright.model.resource import Resource
from kubewright.runtime.base.providers import Provider
from kubewright.runtime.context import other_clusters, unawaited
from kubewright.runtime.context.base import BaseContext
from kubewright.runtime.context.context import Context
from kubewright.runtime.reconcile.state import ReconcileState
from kubewright.runtime.reconcile.status import StatusWriter

P = ParamSpec("P")
R = TypeVar("R", bound=Resource)
T = TypeVar("T")


def _wait_on_loop(state: ReconcileState, coroutine: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(coroutine, state.services.loop).result()


def is_waiting_for(state: ReconcileState, frame: FrameType) -> bool:
    """Tell whether a stack frame is that of a thread which waits for this reconcile's `ctx`."""
    return frame.f_code is _wait_on_loop.__code__ and frame.f_locals["state"].home is state


def _blocking(
    method: Callable[Concatenate[Context, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["SyncContext", P], T]:
    """Turn a method of `Context` into one that waits for its result."""

    def call(self: "SyncContext", /, *args: P.args, **kwargs: P.kwargs) -> T:
        if method is Context.prune:  # The loop cannot see this thread's variables.
            unawaited.note_unfinished_calls(self._state)
        return self.run(method(self._context, *args, **kwargs))

    call.__doc__ = method.__doc__
    return call


class SyncContext(BaseContext):
    """`Context` for a plain `def` function: the same calls, without `await`."""

    def __init__(self, state: ReconcileState, status_writer: StatusWriter | None) -> None:
        super().__init__(state, status_writer)
        self._context = Context(state, status_writer)

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the operator's loop, such as a call on a provider's async client."""
        return _wait_on_loop(self._state, coroutine)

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
    logs = _blocking(Context.logs)
    evict = _blocking(Context.evict)

    def cluster(self, kubeconfig: SecretRef, *, namespace: str | None = None) -> "SyncContext":
        """A `ctx` for another cluster, whose kubeconfig is in a Secret beside the parent."""
        state = self.run(other_clusters.enter(self._state.home, kubeconfig, namespace))
        return SyncContext(state, self._status_writer)

    def use(self, provider: Provider[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """The provider's client for these arguments, shared with other reconciles."""
        return self.run(self._context.use(provider, *args, **kwargs))

    @contextlib.contextmanager
    def connect(self, pod: Resource, port: int) -> Iterator[tuple[str, int]]:
        """`with ctx.connect(pod, 80) as (host, port):` reaches a pod from anywhere."""
        stack = contextlib.AsyncExitStack()
        try:
            yield self.run(stack.enter_async_context(self._context.connect(pod, port)))
        finally:
            self.run(stack.aclose())
