"""One process of the operator under test. It runs until it is killed."""

import asyncio
import contextlib
import dataclasses
import io
import logging
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from kubewright.client.client import Client
from kubewright.insight.lines import current_line
from kubewright.model.errors import Error
from kubewright.runtime.cache.informer import Informer
from kubewright.runtime.manager.manager import Manager
from kubewright.runtime.operator import Operator
from kubewright.runtime.reconcile.state import ReconcileState, current
from kubewright.testing.runner import QUICK
from kubewright.testing.stand_in import StandIn
from kubewright.testing.verifier.protocol import Birth, KindName, Rest, Said
from kubewright.testing.verifier.worker.external import Outside
from kubewright.testing.verifier.worker.injector import Witness

Stored = Mapping[KindName, list[tuple[str, int, dict[str, str]]]]
"""The UID, version and labels of each object that the server has."""

POLLS = 10
"""How many times a waiting pass is run again, to no effect, before it counts as settled."""


def live(
    connection: Connection, operator: Operator, stand_ins: Sequence[type[StandIn]]
) -> NoReturn:
    os.setsid()
    line = Line(connection)
    try:
        asyncio.run(_run(line, connection.recv(), operator, stand_ins))
    except BaseException as error:
        line.broken(error)
    finally:
        line.die()


class Line:
    """To the verifier. A question stops the whole process until it is answered."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.RLock()
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def tell(self, topic: str, value: Any, asks: bool = False) -> None:
        with self._lock:
            try:
                self._connection.send((topic, value, asks))
            except OSError:
                self.die()

    def ask(self, topic: str, value: Any) -> Any:
        with self._lock:
            self.tell(topic, value, asks=True)
            return self._answers.get()

    def broken(self, error: BaseException) -> NoReturn:
        said = str(error) if isinstance(error, Error) else traceback.format_exception(error)[-1]
        self.tell("broken", said.strip())
        self.die()

    def die(self) -> NoReturn:
        os.killpg(0, signal.SIGKILL)
        os._exit(1)

    def listen(self, obey: Callable[[Any], object]) -> None:
        try:
            while True:
                topic, value = self._connection.recv()
                (obey if topic == "order" else self._answers.put)(value)
        finally:
            self.die()


async def _run(
    line: Line, birth: Birth, operator: Operator, stand_ins: Sequence[type[StandIn]]
) -> None:
    _capture_output(line, birth)
    os.environ["KUBECONFIG"] = str(birth.kubeconfig)  # for a client of the author's own
    loop, orders = asyncio.get_running_loop(), asyncio.Queue[Any]()

    def obey(order: Any) -> None:
        if order[0] == "where":  # answered from this thread, since the loop may be blocked
            line.tell("reply", witness.whereabouts())
        else:
            loop.call_soon_threadsafe(orders.put_nowait, order)

    threading.Thread(target=line.listen, args=[obey], daemon=True).start()
    outside = Outside(stand_ins, birth.saved)
    line.tell("born", outside.state())
    deadlines = dataclasses.replace(QUICK, retry=1000)  # `rest` decides when time passes
    client = Client(birth.kubeconfig, field_manager=operator.name, deadlines=deadlines)
    witness = Witness(line, outside, birth.lagging)
    runtime = Manager(
        operator, client, observer=witness, open_provider=witness.open_provider, concurrency=1
    )
    witness.attend(runtime)
    async with runtime:
        while True:
            name, arguments = await orders.get()
            line.tell("reply", await getattr(_Orders(runtime, witness), name)(*arguments))


@dataclasses.dataclass
class _Orders:
    runtime: Manager
    witness: Witness

    async def rest(self, stored: Stored) -> Rest | None:
        """None unless it has seen all that is stored, and no passing of time makes it write."""
        writes, calm = self.witness.writes, 0
        await self.idle()
        if not all(self._is_current(store, stored) for store in self._stores()):
            return None
        while calm < (POLLS if self.witness.unready else 1) and self.witness.writes == writes:
            before = self.witness.disturbances
            if not sum(controller.queue.fire_timers() for controller in self.runtime.controllers):
                break
            await self.idle()
            calm = calm + 1 if self.witness.disturbances == before else 0
        await self.runtime.recorder.flush()
        return Rest(self.witness.outside.state()) if self.witness.writes == writes else None

    async def repeat(self) -> None:
        await self.idle()
        for controller in self.runtime.controllers:
            for store in controller.scope.parents:
                for entry in store.entries():
                    controller.queue.add(entry.key)
        await self.idle()

    async def lag(self, held: bool) -> None:
        await self.idle()
        (self.witness.flowing.clear if held else self.witness.flowing.set)()

    async def crash(self) -> None:
        self.witness.crash()

    async def idle(self) -> None:
        while not (
            all(controller.idle for controller in self.runtime.controllers)
            and all(store.watching or store.error for store in self._stores())
        ):
            await asyncio.sleep(0.002)

    def _stores(self) -> list[Informer]:
        return self.runtime.caches.informers()

    def _is_current(self, store: Informer, stored: Stored) -> bool:
        kind = store.endpoint.api.group, store.endpoint.api.kind
        if kind not in stored or (
            kind == self.witness.lagging and not self.witness.flowing.is_set()
        ):
            return True
        there = {(uid, v) for uid, v, labels in stored[kind] if store.selector.matches(labels)}
        return there == {(entry.uid, entry.version) for entry in store.entries()}


def _capture_output(line: Line, birth: Birth) -> None:
    def say(text: str, state: ReconcileState | None) -> None:
        line.tell("said", Said("the log", text, current_line(state)))

    class Output(io.TextIOWrapper):
        def write(self, text: str) -> int:
            if text.strip():
                say(text, current.get())
            return len(text)

    class Handler(logging.Handler):
        """An author's own records count unredacted, as any other handler would get them."""

        def emit(self, record: logging.LogRecord) -> None:
            state = current.get()
            with contextlib.suppress(TypeError, ValueError):
                text = self.format(record)
                text += "".join(f" {v}" for k, v in vars(record).items() if k not in standard)
                ours = record.name.startswith("kubewright.") and ".operators." not in record.name
                say(state.redact(text) if state and ours else text, state)

    standard = {*vars(logging.makeLogRecord({})), "message"}
    file = birth.output.open("ab", buffering=0)
    for descriptor in (1, 2):
        os.dup2(file.fileno(), descriptor)
    sys.stdout = sys.stderr = Output(file)
    logging.disable(logging.NOTSET)
    logging.root.handlers, logging.root.level = [Handler()], logging.DEBUG
    logging.root.setLevel(logging.DEBUG)
