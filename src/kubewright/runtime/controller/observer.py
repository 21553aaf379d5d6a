"""The hook by which tracing, `plan` and `verify` follow each reconcile."""

import contextlib
from collections.abc import Callable
from typing import Protocol

from kubewright.runtime.base.result import Result
from kubewright.runtime.reconcile.state import ReconcileState


class ReconcileObserver(Protocol):
    """Is told when each reconcile begins and how it ends."""

    def span(
        self, state: ReconcileState
    ) -> contextlib.AbstractContextManager[Callable[[Result], None]]:
        """Enclose a reconcile. The function that this yields is called with its result."""
