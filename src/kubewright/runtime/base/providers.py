"""Clients of external systems: opened on first use, shared, and closed when no object needs one."""

import asyncio
import contextlib
import contextvars
import inspect
import logging
from collections.abc import AsyncIterator, Callable, Hashable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

from kubewright.model.base import Model
from kubewright.model.codec import encode
from kubewright.model.errors import DefinitionError
from kubewright.model.wire.pydantic_models import is_pydantic_model

P = ParamSpec("P")
T = TypeVar("T")

in_provider = contextvars.ContextVar("in_provider", default=False)
"""Set in a provider's task, and in those that it starts. They outlive the reconcile's work."""

log = logging.getLogger("kubewright.providers")


class Provider(Generic[P, T]):
    """What `@kw.provider` makes of an async generator."""

    def __init__(self, function: Callable[P, AsyncIterator[T]]) -> None:
        if not inspect.isasyncgenfunction(function):
            raise DefinitionError(f"{function.__name__} must be an async def that yields once")
        self.name = function.__name__
        self.open = contextlib.asynccontextmanager(function)


Opener = Callable[
    [Provider[..., Any], Any, dict[str, Any]], contextlib.AbstractAsyncContextManager[Any]
]


def open_real(
    provider: Provider[..., Any], args: Any, kwargs: dict[str, Any]
) -> contextlib.AbstractAsyncContextManager[Any]:
    """Open a provider's own client. Tests and tools give the runtime another `Opener`."""
    return provider.open(*args, **kwargs)


def provider(function: Callable[P, AsyncIterator[T]]) -> Provider[P, T]:
    """Declare a client: open it, `yield` it, close it. A reconcile gets it from `ctx.use`."""
    return Provider(function)


class _ClientKey(NamedTuple):
    """A provider and its arguments. Reconciles that use equal keys share one client."""

    provider: Provider[..., Any]
    args: Hashable
    kwargs: Hashable


class _Instance:
    """One open client.

    It has a task of its own, because many client libraries must be closed by the task that opened
    them.
    """

    def __init__(self, key: Hashable, name: str, client_context: Any) -> None:
        self.key = key
        self.users: set[Hashable] = set()
        """The parents whose latest reconcile used it."""
        self.active: set[Hashable] = set()
        """The parents whose running reconcile uses it."""
        self.opened: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.unused = asyncio.Event()
        context = contextvars.copy_context()
        context.run(in_provider.set, True)
        self.task = context.run(asyncio.create_task, self._open_until_unused(name, client_context))

    async def _open_until_unused(self, name: str, client_context: Any) -> None:
        try:
            async with client_context as value:
                self.opened.set_result(value)
                await self.unused.wait()
        except Exception as error:
            if self.opened.done():
                log.warning("Closing %s failed with %s", name, type(error).__name__)
            else:
                self.opened.set_exception(error)
                # Mark it as retrieved, so asyncio does not log it if the caller was cancelled.
                self.opened.exception()
        finally:
            self.opened.cancel()


class Providers:
    """The open clients of one operator. A `user` is one parent of one controller."""

    def __init__(self, opener: Opener) -> None:
        self._open = opener
        self._shared: dict[Hashable, _Instance] = {}
        self._used: dict[Hashable, set[_Instance]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def use(
        self, user: Hashable, provider: Provider[..., T], args: Any, kwargs: dict[str, Any]
    ) -> T:
        if not isinstance(provider, Provider):
            raise DefinitionError("ctx.use takes a function that is decorated with @kw.provider")
        key = _ClientKey(provider, frozen(args), frozen(kwargs))
        instance = self._shared.get(key)
        if instance is None:
            instance = _Instance(key, provider.name, self._open(provider, args, kwargs))
            self._shared[key] = instance
            self._tasks.add(instance.task)
            instance.task.add_done_callback(self._tasks.discard)
        instance.users.add(user)
        instance.active.add(user)
        self._used.setdefault(user, set()).add(instance)
        try:
            value: T = await asyncio.shield(instance.opened)
        except Exception:
            self._stop_sharing(instance)
            raise
        return value

    def release(self, user: Hashable, has_crashed: bool = False) -> None:
        """End a reconcile: keep what it used, and let go of what only earlier reconciles did.

        After a reconcile that crashed, its clients may be broken, so the next one gets new ones.
        """
        for instance in tuple(self._used.get(user, ())):
            if user not in instance.active:
                instance.users.discard(user)
                self._used[user].discard(instance)
            elif has_crashed:
                self._stop_sharing(instance)
            instance.active.discard(user)
            is_unshared = self._shared.get(instance.key) is not instance
            if not instance.users or (is_unshared and not instance.active):
                self._close(instance)
        if user in self._used and not self._used[user]:
            del self._used[user]

    async def close(self, timeout: float) -> None:
        for instance in {instance for used in self._used.values() for instance in used}:
            self._close(instance)
        if self._tasks:
            _, pending = await asyncio.wait(self._tasks, timeout=timeout)
            for task in pending:
                task.cancel()

    def _stop_sharing(self, instance: _Instance) -> None:
        if self._shared.get(instance.key) is instance:
            del self._shared[instance.key]

    def _close(self, instance: _Instance) -> None:
        self._stop_sharing(instance)
        instance.unused.set()
        if not instance.opened.done():
            instance.task.cancel()


def frozen(value: Any) -> Hashable:
    """Return a hashable value that is equal for equal arguments."""
    if isinstance(value, Model):
        return value.__declared__, encode(value)  # The model's class, and its JSON.
    if is_pydantic_model(type(value)):
        return type(value).__qualname__, encode(value)
    if isinstance(value, dict):
        return frozenset((key, frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(frozen, value))
    if not isinstance(value, Hashable):
        raise DefinitionError(f"arguments are compared by their hash, and a {type(value)} has none")
    return value
