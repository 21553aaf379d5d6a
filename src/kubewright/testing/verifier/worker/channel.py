"""The worker's end of its connection to the verifier."""

import os
import queue
import signal
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from kubewright.model.errors import Error
from kubewright.testing.verifier.protocol import (
    Answer,
    Command,
    CommandDone,
    Notice,
    Question,
    WorkerFailed,
)


class Channel:
    """Sends and receives the worker's messages. Any thread may use it.

    The worker kills itself when the connection closes, so it cannot outlive the verifier.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.RLock()
        self._answers: queue.SimpleQueue[Answer] = queue.SimpleQueue()

    def send(self, message: Notice | Question | CommandDone | WorkerFailed) -> None:
        with self._lock:
            try:
                self._connection.send(message)
            except OSError:
                kill_worker()

    def ask(self, question: Question) -> Answer:
        """Wait for the answer. This blocks the event loop on purpose, so the operator stops."""
        with self._lock:
            self.send(question)
            return self._answers.get()

    def fail(self, error: BaseException) -> NoReturn:
        """Tell the verifier that the operator cannot be run, and end the worker."""
        message = str(error) if isinstance(error, Error) else traceback.format_exception(error)[-1]
        self.send(WorkerFailed(message.strip()))
        kill_worker()

    def receive_forever(self, on_command: Callable[[Command[Any]], None]) -> None:
        """Receive answers and commands. This needs a thread of its own."""
        try:
            while True:
                message = self._connection.recv()
                if isinstance(message, Answer):
                    self._answers.put(message)
                else:
                    on_command(message)
        finally:
            kill_worker()


def kill_worker() -> NoReturn:
    """Send SIGKILL to this process group, which also holds whatever the operator has started."""
    os.killpg(0, signal.SIGKILL)
    os._exit(1)
