"""Starts workers, which are the processes that run the operator under test."""

import contextlib
import os
import socket
import subprocess
import sys
import warnings
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Self

from kubewright.runtime.operator import Operator
from kubewright.testing.stand_in import StandIn
from kubewright.testing.verifier.worker import fresh
from kubewright.testing.verifier.worker.fork_server import serve_forks

IMPORT_TIMEOUT = 60
"""The seconds that a new interpreter has to import the operator."""


class ForkServer:
    """A process that has imported the operator, and forks a worker on request.

    Enter it before the cluster is started, so that workers inherit none of the cluster's threads.
    It also starts one worker in a new interpreter, whose imports run while the cluster starts.
    """

    def __init__(self, operator: Operator, stand_ins: Sequence[type[StandIn]]) -> None:
        self._operator = operator
        self._stand_ins = stand_ins

    def __enter__(self) -> Self:
        self._requests, server_end = socket.socketpair()
        sys.stdout.flush()
        # Python warns of a fork in a process that has threads.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._pid = os.fork()
        if self._pid == 0:
            self._requests.close()
            serve_forks(server_end, self._operator, self._stand_ins)
        server_end.close()
        self._fresh_worker = _start_interpreter(self._operator, self._stand_ins)
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._fresh_worker:
            self._fresh_worker.close()
        self._requests.shutdown(socket.SHUT_WR)
        self._requests.close()
        os.waitpid(self._pid, 0)

    def fork_worker(self) -> socket.socket:
        """Start a worker, and return the connection to it."""
        verifier_end, worker_end = socket.socketpair()
        with worker_end:
            # A file descriptor can be sent only along with at least one byte of data.
            socket.send_fds(self._requests, [b"."], [worker_end.fileno()])
        return verifier_end

    def take_fresh_worker(self) -> socket.socket | None:
        """Return the connection to the worker in a new interpreter, once that is ready.

        Return None if it has been taken already, or if it could not import the operator.
        """
        worker = self._fresh_worker
        self._fresh_worker = None
        if worker is None:
            return None
        with (
            Connection(os.dup(worker.fileno())) as connection,
            contextlib.suppress(EOFError, OSError),
        ):
            # The worker sends True once it has imported the operator.
            if connection.poll(IMPORT_TIMEOUT) and connection.recv():
                return worker
        worker.close()
        return None


def _start_interpreter(
    operator: Operator, stand_ins: Sequence[type[StandIn]]
) -> socket.socket | None:
    """Start a worker in a new interpreter, unless there is no way to import the operator."""
    plan = _import_plan(operator, stand_ins)
    if plan is None:
        return None
    verifier_end, worker_end = socket.socketpair()
    with worker_end:
        command = [sys.executable, "-P", "-m", fresh.__name__, str(worker_end.fileno())]
        # The shell starts it in the background and ends at once, so there is no child to reap.
        subprocess.Popen(
            ["sh", "-c", '"$@" &', "-", *command],
            env=os.environ | {"PYTHONHASHSEED": "random", "PYTHONPATH": os.pathsep.join(sys.path)},
            pass_fds=[worker_end.fileno()],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ).wait()
    with Connection(os.dup(verifier_end.fileno())) as connection:
        connection.send(plan)
    return verifier_end


def _import_plan(operator: Operator, stand_ins: Sequence[type[StandIn]]) -> fresh.ImportPlan | None:
    """Return None unless the operator and every stand-in is a global of some module."""
    modules = [getattr(item.function, "__module__", "") for item in operator.reconcilers]
    operator_ref = _find_global(operator, modules)
    if operator_ref is None:
        return None
    stand_in_refs = []
    for cls in stand_ins:
        ref = _find_global(cls, [cls.__module__])
        if ref is None:
            return None
        stand_in_refs.append(ref)
    return fresh.ImportPlan([_module_ref(name) for name in modules], operator_ref, stand_in_refs)


def _find_global(value: object, modules: Sequence[str]) -> fresh.GlobalRef | None:
    for name in modules:
        if name == "__main__" or name not in sys.modules:
            continue
        for attribute, candidate in vars(sys.modules[name]).items():
            if candidate is value:
                return fresh.GlobalRef(_module_ref(name), attribute)
    return None


def _module_ref(name: str) -> fresh.ModuleRef:
    return fresh.ModuleRef(name, sys.modules[name].__file__ or "")
