"""An operator as a process: signals, probes, metrics, webhooks, and a way out that always works."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from kubewright.client.client import Client
from kubewright.client.deadlines import Deadlines
from kubewright.client.errors import ApiError, Unauthorized
from kubewright.runtime.leader import Election
from kubewright.runtime.operator import Operator
from kubewright.runtime.runtime import Runtime
from kubewright.runtime.serving import parse_address, reply, serve
from kubewright.runtime.shards import Shards
from kubewright.runtime.watchdog import Watchdog

if TYPE_CHECKING:
    from kubewright.runtime.webhooks.server import WebhookServer

log = logging.getLogger("kubewright.runtime")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `kubewright run`, which describes them."""

    kubeconfig: Path | None = None
    context: str | None = None
    as_user: str | None = None
    namespaces: Sequence[str] = ()
    selector: str | None = None
    leader_elect: bool = False
    shards: int = 0
    lease_namespace: str | None = None
    lease_name: str | None = None
    metrics_address: str = "0"
    probe_address: str = "0"
    webhook_address: str = "0"
    webhook_cert_dir: Path | None = None
    trace: bool = False
    deadlines: Deadlines = field(default_factory=Deadlines)


class Process:
    def __init__(self, operator: Operator, settings: Settings) -> None:
        self.operator, self.settings = operator, settings
        self.requests: Counter[tuple[str, str]] = Counter()
        self.webhooks: WebhookServer | None = None

    def problems(self) -> list[str]:
        return self.runtime.problems() + (self.webhooks.problems() if self.webhooks else [])

    async def run(self) -> None:
        settings, name = self.settings, self.operator.name
        async with contextlib.AsyncExitStack() as stack:
            client = await stack.enter_async_context(self._client())
            self.runtime = runtime = self._runtime(client, stack)
            signalled = self._catch_signals()
            self.watchdog = Watchdog(settings.deadlines.blocked_loop, self._exit_if_deposed)
            stack.callback(self.watchdog.stop)
            for address, flag, handler in (
                (settings.probe_address, "--health-probe-bind-address", self._probe),
                (settings.metrics_address, "--metrics-bind-address", self._metrics),
            ):
                if parsed := parse_address(address, flag):
                    await stack.enter_async_context(serve(parsed, flag, handler))
            await self._first_contact(client)
            await self._serve_webhooks(stack)  # first: listing a kind may need its conversion
            await stack.enter_async_context(runtime)
            scope = ", ".join(settings.namespaces) or "all namespaces"
            log.info("Running %s in %s on %s", name, scope, client._transport.server)
            gc.freeze()  # classes and modules are not garbage, so the collector need not visit them
            gc.enable()
            waits = [asyncio.ensure_future(event.wait()) for event in (signalled, runtime.ended)]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            self._exit_if_deposed()
            log.info("Stopping")

    def _client(self) -> Client:
        settings = self.settings
        client = Client(
            settings.kubeconfig,
            settings.context,
            field_manager=self.operator.name,
            as_user=settings.as_user,
            deadlines=settings.deadlines,
        )
        client._transport.observers.append(self._count_request)
        return client

    def _runtime(self, client: Client, stack: contextlib.AsyncExitStack) -> Runtime:
        settings, tracer = self.settings, None
        election: Election | None = None
        lease = (
            settings.lease_namespace or client.namespace,
            settings.lease_name or self.operator.name,
        )
        if settings.shards:
            election = Shards(client._transport, *lease, settings.shards)
        elif settings.leader_elect:
            election = Election(client._transport, *lease)
        if settings.trace:
            from kubewright.runtime.tracing import Tracer

            tracer = Tracer(self.operator.name)
            client._transport.observers.append(tracer.request)
            stack.callback(tracer.close)
        return Runtime(
            self.operator,
            client,
            namespaces=settings.namespaces,
            selector=settings.selector,
            election=election,
            tracer=tracer,
        )

    def _catch_signals(self) -> asyncio.Event:
        signalled = asyncio.Event()

        def stop() -> None:
            if signalled.is_set() or not self.runtime.begun:  # asked twice, or not yet begun
                leave(0)
            signalled.set()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        return signalled

    async def _first_contact(self, client: Client) -> None:
        """At a desk, a wrong address or login is a mistake to report. In a pod, it is an outage."""
        if not client._config.in_cluster:
            try:
                await client.version()
            except ApiError as error:
                if isinstance(error, Unauthorized):
                    raise

    async def _serve_webhooks(self, stack: contextlib.AsyncExitStack) -> None:
        address = parse_address(self.settings.webhook_address, "--webhook-bind-address")
        if address and (self.operator.webhooks or self.operator.conversions):
            from kubewright.runtime.webhooks.server import WebhookServer

            client = await stack.enter_async_context(self._client())  # standbys serve them too
            self.webhooks = WebhookServer(self.operator, client, self.settings.webhook_cert_dir)
            await stack.enter_async_context(self.webhooks.serving(address))

    def _exit_if_deposed(self) -> None:
        """At once, and from any thread: code that is blocked may still be acting on the world."""
        if (election := self.runtime.election) and election.lost:
            cause = self.runtime.deposed or f"lost the Lease {election.namespace}/{election.name}"
            log.critical("Exiting: %s", cause)
            leave(1)

    def _count_request(self, method: str, path: str) -> Callable[[int], None]:
        def count(status: int) -> None:
            self.requests[str(status or "<error>"), method] += 1

        return count

    def _probe(self, path: str) -> bytes | None:
        if path == "/healthz":  # a restart mends none of what /readyz reports
            problems = []
        elif path == "/readyz":
            problems = self.problems() if self.runtime.begun else ["starting"]
        elif path == "/readyz/webhooks":
            problems = self.webhooks.problems() if self.webhooks else ["starting"]
        else:
            return None
        return reply(503 if problems else 200, "\n".join([*(problems or ["ok"]), ""]).encode())

    def _metrics(self, path: str) -> bytes | None:
        from kubewright.runtime.metrics import exposition

        return reply(200, exposition(self), "version=0.0.4; ") if path == "/metrics" else None


def leave(status: int) -> NoReturn:
    """End the process, whatever threads and tasks an author has left running."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def run(operator: Operator, settings: Settings) -> NoReturn:
    async def main() -> None:
        await Process(operator, settings).run()
        leave(0)

    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    loop = new_event_loop()
    task = loop.create_task(main())
    while True:
        try:
            loop.run_until_complete(task)
        except SystemExit:
            if task.done():
                raise
            log.exception("A callback called sys.exit(), which does not stop the operator")
