"""All that an author has declared about one reconciler."""

import inspect
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Generic, TypeAlias, TypeVar

from kubewright.model.errors import DefinitionError
from kubewright.model.resource import Resource, api_of
from kubewright.model.selector import Labels, Selector
from kubewright.runtime.base.declarations import Access, Index, Watch, same_kind
from kubewright.runtime.base.exceptions import seconds
from kubewright.runtime.base.key import ObjectKey

R = TypeVar("R", bound=Resource)
Read: TypeAlias = type[Resource] | Watch | Index[Any]


def checked_handler(function: Callable[..., Any], *parameters: str) -> Callable[..., Any]:
    """Return an author's function, or raise if it cannot be called with these parameters."""
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        name = getattr(function, "__name__", function)
        raise DefinitionError(f"{name} must take ({', '.join(parameters)})") from None
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError(f"{function.__name__} must not yield")
    return function


class ReconcilerSpec(Generic[R]):
    """An author's function for one kind, with the arguments of `@operator.reconciler`."""

    def __init__(
        self,
        kind: type[R],
        function: Callable[..., Any],
        *,
        owns: Sequence[type[Resource]],
        reads: Sequence[Read],
        may: Sequence[Access],
        every: timedelta | None,
        labels: Labels | None,
        when: Callable[[R], bool] | None,
        once: bool,
        concurrency: int,
        timeout: timedelta | None,
    ) -> None:
        self.kind = kind
        self.api = api_of(kind)
        self.function = checked_handler(function, "obj", "ctx")
        for name, value in (("owns", owns), ("reads", reads), ("may", may)):
            if not isinstance(value, list | tuple):
                raise DefinitionError(f"{name}= takes a list")
        for owned in owns:
            api_of(owned)  # It raises for a class that is not a kind.
        self.owns = tuple(owns)
        self.may = tuple(may)
        self.indexes = [read for read in reads if isinstance(read, Index)]
        self.reads = [_as_watch(read) for read in reads]
        self.every = None if every is None else seconds(every, "every=")
        self.timeout = None if timeout is None else seconds(timeout, "timeout=")
        self.selector = Selector.of(labels)
        self.when = when
        self.once = once
        self.concurrency = concurrency
        self.cleanup: Callable[..., Any] | None = None
        """The author's finalizer function."""
        self.cleanup_when: Callable[[R], bool] | None = None
        """Tells which objects need that cleanup. With None, all do."""
        self.wakers: list[Callable[[ObjectKey], object]] = []
        """Each controller that is running this reconciler puts its `wake` here."""
        if once and self.api.external:
            raise DefinitionError("once=True keeps its result in status, so the kind must be ours")
        periods = [period for period in (self.every, self.timeout) if period is not None]
        if concurrency < 1 or any(period <= 0 for period in periods):
            raise DefinitionError("concurrency=, every= and timeout= must be more than zero")

    def is_owned(self, kind: type[Resource]) -> bool:
        return any(same_kind(kind, owned) for owned in self.owns)

    def allows(self, kind: type[Resource], verb: str, subresource: str = "") -> bool:
        """Tell whether `may=` grants this."""
        return any(
            same_kind(kind, access.kind)
            and verb in access.verbs
            and access.subresource == subresource
            for access in self.may
        )

    def undeclared(self, call: str, kind: type[Resource], hint: str) -> DefinitionError:
        """Return the error for a call on a kind that is not declared. `hint` is what to add."""
        return DefinitionError(
            f"ctx.{call} of {kind.__name__} is not declared; "
            f"add {hint} to @operator.reconciler({self.kind.__name__})"
        )


def _as_watch(read: Read) -> Watch:
    if isinstance(read, Index):
        return Watch(read.kind, metadata_only=False)
    return read if isinstance(read, Watch) else Watch(read)
