"""Decides which cluster `kw.Client()` and kubectl reach when an author's code names none.

Left alone they would use the developer's current context, whatever cluster the operator is on.
Three things prevent that, from the narrowest to the widest:

- `for_tasks` covers the tasks of one operator, so that several can run in one process.
- `for_process` covers every `kw.Client()` of a command that has --kubeconfig and --context.
- `exported` sets KUBECONFIG, which covers plain threads, other libraries and subprocesses.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

NO_CLUSTER = Path(os.devnull)
"""As a kubeconfig, this makes a client fail."""


@dataclass
class Login:
    """Holds the arguments that a client takes when it is given none."""

    files: Sequence[Path] = ()
    """The kubeconfig files. With none, they are looked for as usual."""
    context: str | None = None
    as_user: str | None = None


_of_task: ContextVar[Login | None] = ContextVar("default_login", default=None)
_of_process: list[Login] = []


def current() -> Login | None:
    return _of_task.get() or (_of_process[-1] if _of_process else None)


@contextlib.contextmanager
def for_tasks(login: Login) -> Iterator[None]:
    """Use this login in the block, and for good in the tasks that are started in it."""
    token = _of_task.set(login)
    try:
        yield
    finally:
        _of_task.reset(token)


@contextlib.contextmanager
def for_process(login: Login) -> Iterator[None]:
    """Use this login in every thread, until the block ends."""
    _of_process.append(login)
    try:
        yield
    finally:
        _of_process.pop()


def only(kubeconfig: Path) -> contextlib.AbstractContextManager[None]:
    """Export this kubeconfig, and hide the cluster of the pod that this process may be in."""
    return exported({"KUBECONFIG": str(kubeconfig), "KUBERNETES_SERVICE_HOST": None})


@dataclass(eq=False)
class _Override:
    """Records one variable that a block has set. None stands for an unset variable."""

    name: str
    value: str | None
    previous: str | None


_overrides: list[_Override] = []


@contextlib.contextmanager
def exported(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables until the block ends. Such blocks may end in any order."""
    ours = [_Override(name, value, os.environ.get(name)) for name, value in variables.items()]
    for override in ours:
        _overrides.append(override)
        _set(override.name, override.value)
    try:
        yield
    finally:
        for override in ours:
            _undo(override)


def _undo(override: _Override) -> None:
    position = _overrides.index(override)
    del _overrides[position]
    later = [other for other in _overrides[position:] if other.name == override.name]
    if later:
        later[0].previous = override.previous
    elif os.environ.get(override.name) == override.value:  # If not, other code has set it since.
        _set(override.name, override.previous)


def _set(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
