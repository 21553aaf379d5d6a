"""The verifier's side of the operator's processes: forking them, and talking to them."""

import asyncio
import contextlib
import gc
import os
import signal
import socket
import sys
import warnings
from collections.abc import Awaitable, Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NoReturn, Self

from kubewright.model.codec import decode
from kubewright.model.errors import Error
from kubewright.runtime.operator import Operator
from kubewright.testing.stand_in import StandIn
from kubewright.testing.verifier.protocol import Birth
from kubewright.testing.verifier.worker import fresh
from kubewright.testing.verifier.worker.main import live


class Nursery:
    """A process that has imported the operator and never runs it. Each life is a fork of it."""

    def __init__(self, operator: Operator, stand_ins: Sequence[type[StandIn]]) -> None:
        self._operator, self._stand_ins = operator, stand_ins

    def __enter__(self) -> Self:
        self._socket, theirs = socket.socketpair()
        sys.stdout.flush()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of threads
            self._pid = os.fork()
        if not self._pid:
            self._socket.close()
            self._serve(theirs)
        theirs.close()
        self._fresh = fresh.start(self._operator, self._stand_ins)
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._fresh:
            self._fresh.close()
        self._socket.shutdown(socket.SHUT_WR)
        self._socket.close()
        os.waitpid(self._pid, 0)

    def fresh(self) -> socket.socket | None:
        """The one life that is no fork, if the operator could be imported anew."""
        line, self._fresh = self._fresh, None
        if line:
            with Connection(os.dup(line.fileno())) as ready, contextlib.suppress(EOFError, OSError):
                if ready.poll(60) and ready.recv():
                    return line
            line.close()
        return None

    def fork(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._socket, [b"."], [theirs.fileno()])
        return ours

    def _serve(self, requests: socket.socket) -> NoReturn:
        try:
            os.setsid()
            for reconciler in self._operator.reconcilers:  # once, and not in every life
                for kind in (
                    reconciler.kind,
                    *reconciler.owns,
                    *(r.kind for r in reconciler.reads),
                ):
                    with contextlib.suppress(Error):
                        decode(b"{}", kind)
            gc.freeze()
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            while descriptors := socket.recv_fds(requests, 1, 1)[1]:
                if not os.fork():
                    requests.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    os.set_inheritable(descriptors[0], False)
                    live(Connection(descriptors[0]), self._operator, self._stand_ins)
                os.close(descriptors[0])
        finally:
            os._exit(0)


class Gone(Exception):
    """The life ended before it answered."""


class Life:
    """`listener` hears all that the life says. What it returns for a question is the answer."""

    def __init__(
        self, line: socket.socket, birth: Birth, listener: Callable[[str, Any], Awaitable[Any]]
    ) -> None:
        self._socket = line
        self._line = Connection(os.dup(self._socket.fileno()))
        self._listener, self._replies = listener, asyncio.Queue[Any]()
        self._line.send(birth)
        self.listening = asyncio.create_task(self._listen())

    async def order(self, name: str, *arguments: Any) -> Any:
        self._send("order", (name, arguments))
        if isinstance(answer := await self._replies.get(), Gone):
            self._replies.put_nowait(answer)
            await self.listening
            raise answer
        return answer

    async def kill(self) -> None:
        """A life kills its own process group when its line is closed."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        await asyncio.wait([self.listening], timeout=10)
        if self.listening.done() and not self.listening.cancelled():
            self.listening.exception()

    async def _listen(self) -> None:
        try:
            while True:
                await self._readable()
                try:
                    topic, value, asks = self._line.recv()
                except (EOFError, ConnectionError):
                    return
                if topic == "reply":
                    self._replies.put_nowait(value)
                elif topic == "broken":
                    raise Error(value)
                elif (answer := await self._listener(topic, value)) or asks:
                    self._send("answer", answer)
        finally:
            self._replies.put_nowait(Gone())
            self._line.close()
            self._socket.close()

    async def _readable(self) -> None:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._line.fileno(), ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self._line.fileno())

    def _send(self, topic: str, value: Any) -> None:
        with contextlib.suppress(OSError):
            self._line.send((topic, value))
