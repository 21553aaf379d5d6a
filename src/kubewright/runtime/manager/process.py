"""An operator as a process: signals, probes, metrics, webhooks, and an exit that cannot hang."""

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

from kubewright.client.client import Client, rest_client_of
from kubewright.client.deadlines import Deadlines
from kubewright.client.errors import ApiError, Unauthorized
from kubewright.runtime.base.httpserver import parse_address, reply, serve
from kubewright.runtime.controller.sharding import ShardFilter
from kubewright.runtime.leaderelection.elector import LeaderElector
from kubewright.runtime.leaderelection.shards import ShardElector
from kubewright.runtime.manager.manager import Manager
from kubewright.runtime.manager.watchdog import Watchdog
from kubewright.runtime.operator import Operator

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
    """Runs one operator's manager, with the servers beside it, until a signal comes."""

    def __init__(self, operator: Operator, settings: Settings) -> None:
        self._operator = operator
        self._settings = settings
        self._requests: Counter[tuple[str, str]] = Counter()
        self._webhooks: WebhookServer | None = None

    async def run(self) -> None:
        settings = self._settings
        async with contextlib.AsyncExitStack() as stack:
            client = await stack.enter_async_context(self._client())
            self._manager = self._new_manager(client, stack)
            signalled = self._catch_signals()
            self._watchdog = Watchdog(settings.deadlines.blocked_loop, self._exit_if_deposed)
            stack.callback(self._watchdog.stop)
            await self._serve_probes_and_metrics(stack)
            await self._check_connection(client)
            await self._serve_webhooks(stack)  # Listing a kind may need its conversion webhook.
            await stack.enter_async_context(self._manager)
            scope = ", ".join(settings.namespaces) or "all namespaces"
            server = rest_client_of(client).transport.server
            log.info("Running %s in %s on %s", self._operator.name, scope, server)
            # `kubewright run` turns Python's garbage collector off for its imports. Classes and
            # modules are not garbage, so the collector need never visit them.
            gc.freeze()
            gc.enable()
            endings = [
                asyncio.ensure_future(item.wait()) for item in (signalled, self._manager.ended)
            ]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            self._exit_if_deposed()
            log.info("Stopping")

    def _problems(self) -> list[str]:
        return self._manager.problems() + (self._webhooks.problems() if self._webhooks else [])

    async def _serve_probes_and_metrics(self, stack: contextlib.AsyncExitStack) -> None:
        for text, flag, handler in (
            (self._settings.probe_address, "--health-probe-bind-address", self._probe),
            (self._settings.metrics_address, "--metrics-bind-address", self._metrics),
        ):
            address = parse_address(text, flag)
            if address:
                await stack.enter_async_context(serve(address, flag, handler))

    def _client(self) -> Client:
        settings = self._settings
        client = Client(
            settings.kubeconfig,
            settings.context,
            field_manager=self._operator.name,
            as_user=settings.as_user,
            deadlines=settings.deadlines,
        )
        rest_client_of(client).transport.observers.append(self._count_request)
        return client

    def _new_manager(self, client: Client, stack: contextlib.AsyncExitStack) -> Manager:
        settings = self._settings
        transport = rest_client_of(client).transport
        lease_namespace = settings.lease_namespace or client.namespace
        lease_name = settings.lease_name or self._operator.name
        elector: LeaderElector | None = None
        shards = None
        if settings.shards:
            elector = ShardElector(transport, lease_namespace, lease_name, settings.shards)
            shards = ShardFilter(elector, self._operator.name)
        elif settings.leader_elect:
            elector = LeaderElector(transport, lease_namespace, lease_name)
        tracer = None
        if settings.trace:
            from kubewright.runtime.manager.tracing import Tracer

            tracer = Tracer(self._operator.name)
            transport.observers.append(tracer.request)
            stack.callback(tracer.close)
        return Manager(
            self._operator,
            client,
            namespaces=settings.namespaces,
            selector=settings.selector,
            elector=elector,
            shards=shards,
            observer=tracer,
        )

    def _catch_signals(self) -> asyncio.Event:
        signalled = asyncio.Event()

        def stop() -> None:
            if signalled.is_set() or not self._manager.started:
                exit_now(0)
            signalled.set()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        return signalled

    async def _check_connection(self, client: Client) -> None:
        """Fail on a wrong address or login, except in a pod, where that is only an outage."""
        if not rest_client_of(client).config.in_cluster:
            try:
                await client.version()
            except ApiError as error:
                if isinstance(error, Unauthorized):
                    raise

    async def _serve_webhooks(self, stack: contextlib.AsyncExitStack) -> None:
        address = parse_address(self._settings.webhook_address, "--webhook-bind-address")
        if address and (self._operator.webhooks or self._operator.conversions):
            from kubewright.runtime.webhooks.server import WebhookServer

            client = await stack.enter_async_context(self._client())  # Standbys serve them too.
            self._webhooks = WebhookServer(self._operator, client, self._settings.webhook_cert_dir)
            await stack.enter_async_context(self._webhooks.serving(address))

    def _exit_if_deposed(self) -> None:
        """Exit at once if the Lease is lost, since blocked code may still be making changes."""
        elector = self._manager.elector
        if elector and elector.lost:
            lease = f"{elector.namespace}/{elector.name}"
            log.critical("Exiting: %s", self._manager.leadership_lost or f"lost the Lease {lease}")
            exit_now(1)

    def _count_request(self, method: str, path: str) -> Callable[[int], None]:
        def count(status: int) -> None:
            self._requests[str(status or "<error>"), method] += 1

        return count

    def _probe(self, path: str) -> bytes | None:
        if path == "/healthz":  # A restart would fix nothing that /readyz reports.
            problems = []
        elif path == "/readyz":
            problems = self._problems() if self._manager.started else ["starting"]
        elif path == "/readyz/webhooks":
            problems = self._webhooks.problems() if self._webhooks else ["starting"]
        else:
            return None
        if problems:
            return reply(503, "".join(f"{problem}\n" for problem in problems).encode())
        return reply(200, b"ok\n")

    def _metrics(self, path: str) -> bytes | None:
        if path != "/metrics":
            return None
        from kubewright.runtime.manager.metrics import ProcessStats, exposition

        stats = ProcessStats(
            requests=self._requests,
            webhooks=self._webhooks.stats if self._webhooks else {},
            loop_stalls=self._watchdog.stalls,
            is_ready=not self._problems(),
        )
        # The version is that of Prometheus' text format.
        return reply(200, exposition(self._manager, stats), "version=0.0.4; ")


def exit_now(status: int) -> NoReturn:
    """End the process, whatever threads and tasks an author has left running."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def run(operator: Operator, settings: Settings) -> NoReturn:
    """Run an operator, and exit the process when it stops."""

    async def main() -> None:
        await Process(operator, settings).run()
        exit_now(0)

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
