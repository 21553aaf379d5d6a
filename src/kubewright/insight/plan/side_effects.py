"""Stops code from opening connections or starting programs while a plan is being made.

A reconciler can reach an external system without a provider, and such a call has no dry run. The
only way to see it is an audit hook (PEP 578). That catches what goes through Python's `socket`,
`subprocess` and `os` modules, but not what a C library does by itself.

This module holds all of `plan`'s process-wide state. An audit hook cannot be removed, so it is
installed once, on first use, and does nothing outside a `forbidden` block. That block covers the
whole process, and not one task, because a reconciler can hand work to a thread that inherits no
context variables.
"""

import contextlib
import contextvars
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

Refuse = Callable[[str], NoReturn]
"""A function that is told what was attempted, and raises an exception to prevent it."""

_CONNECTION_EVENTS = {"socket.connect", "socket.sendto"}
_PROCESS_EVENTS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork"}

_open_blocks: list[Refuse] = []
"""One entry for each `forbidden` block that is open. The oldest one handles each attempt."""

_is_allowed = contextvars.ContextVar("is_allowed", default=False)


@contextlib.contextmanager
def forbidden(refuse: Refuse) -> Iterator[None]:
    """Call `refuse` if any thread is about to connect or to start a program during the block."""
    _install_audit_hook()
    _open_blocks.append(refuse)
    try:
        yield
    finally:
        _open_blocks.remove(refuse)


@contextlib.contextmanager
def allowed() -> Iterator[None]:
    """Exempt the block, for the Kubernetes client, which connects and runs credential plugins."""
    token = _is_allowed.set(True)
    try:
        yield
    finally:
        _is_allowed.reset(token)


@functools.cache
def _install_audit_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _CONNECTION_EVENTS and event not in _PROCESS_EVENTS:
        return
    if not _open_blocks or _is_allowed.get():
        return
    refuse = _open_blocks[0]
    if event in _PROCESS_EVENTS:
        refuse("it would run a program")
    _, address = args
    refuse(f"it would connect to {address}")
