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
from kubewright.model.base import Model
from kubewright.runtime.base.httpserver import parse_address, reply, serve
from kubewright.runtime.controller.sharding import ShardFilter
from kubewright.runtime.leaderelection.elector import LeaderElector
from kubewright.runtime.leaderelection.shards import ShardElector
from kubewright.runtime.manager.manager import Manager
from kubewright.runtime.manager.watchdog import Watchdog
from kubewright.runtime.operator import Operator
from kubewright.runtime.settings import current

if TYPE_CHECKING:
    from kubewright.runtime.webhooks.server import WebhookServer

log = logging.getLogger("kubewright.runtime")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of `kubewright run`, which describes them."""

    kubeconfig: Path | None = None
    context: str | None = None
    as_user: str | None = None
    kubeconfig_allow: Sequence[str] = ()
    namespaces: Sequence[str] = ()
    selector: str | None = None
    leader_elect: bool = False
    shards: int = 0
    lease_namespace: str | None = None
    lease_name: str | None = None
    metrics_address: str = "0"
    metrics_secure: bool = False
    metrics_cert_dir: Path | None = None
    probe_address: str = "0"
    webhook_address: str = "0"
    webhook_cert_dir: Path | None = None
    trace: bool = False
    deadlines: Deadlines = field(default_factory=Deadlines)


class Process:
    """Runs one operator's manager, with the servers beside it, until a signal comes."""

    def __init__(self, operator: Operator, options: RunOptions, settings: Model) -> None:
        self._operator = operator
        self._options = options
        self._settings = settings
        self._requests: Counter[tuple[str, str]] = Counter()
        self._webhooks: WebhookServer | None = None

    async def run(self) -> None:
        options = self._options
        async with contextlib.AsyncExitStack() as stack:
            client = await stack.enter_async_context(self._client())
            self._manager = self._new_manager(client, stack)
            signalled = self._catch_signals()
            self._watchdog = Watchdog(options.deadlines.blocked_loop, self._exit_if_deposed)
            stack.callback(self._watchdog.stop)
            await self._serve_probes(stack)
            await self._serve_metrics(stack)
            await self._check_connection(client)
            await self._serve_webhooks(stack)  # Listing a kind may need its conversion webhook.
            await stack.enter_async_context(self._manager)
            scope = ", ".join(options.namespaces) or "all namespaces"
            server = rest_client_of(client).transport.server
            log.info("Running %s in %s on %s", self._operator.name, scope, server)
            _resume_garbage_collector()
            endings = [
                asyncio.ensure_future(item.wait()) for item in (signalled, self._manager.ended)
            ]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            self._exit_if_deposed()
            log.info("Stopping")

    def _problems(self) -> list[str]:
        return self._manager.problems() + (self._webhooks.problems() if self._webhooks else [])

    async def _serve_probes(self, stack: contextlib.AsyncExitStack) -> None:
        flag = "--health-probe-bind-address"
        address = parse_address(self._options.probe_address, flag)
        if address:
            await stack.enter_async_context(serve(address, flag, self._probe))

    async def _serve_metrics(self, stack: contextlib.AsyncExitStack) -> None:
        flag = "--metrics-bind-address"
        address = parse_address(self._options.metrics_address, flag)
        if address and self._options.metrics_secure:
            from kubewright.runtime.manager.secure_metrics import SecureMetricsServer

            # A review is a write, which the manager's client makes only while it leads.
            client = await stack.enter_async_context(self._client())
            server = SecureMetricsServer(client, self._options.metrics_cert_dir, self._exposition)
            await stack.enter_async_context(server.serving(address))
        elif address:
            await stack.enter_async_context(serve(address, flag, self._metrics))

    def _client(self) -> Client:
        options = self._options
        client = Client(
            options.kubeconfig,
            options.context,
            field_manager=self._operator.name,
            as_user=options.as_user,
            deadlines=options.deadlines,
        )
        rest_client_of(client).transport.observers.append(self._count_request)
        return client

    def _new_manager(self, client: Client, stack: contextlib.AsyncExitStack) -> Manager:
        options = self._options
        transport = rest_client_of(client).transport
        lease_namespace = options.lease_namespace or client.namespace
        lease_name = options.lease_name or self._operator.name
        elector: LeaderElector | None = None
        shards = None
        if options.shards:
            elector = ShardElector(transport, lease_namespace, lease_name, options.shards)
            shards = ShardFilter(elector, self._operator.name)
        elif options.leader_elect:
            elector = LeaderElector(transport, lease_namespace, lease_name)
        tracer = None
        if options.trace:
            from kubewright.runtime.manager.tracing import Tracer

            tracer = Tracer(self._operator.name)
            transport.observers.append(tracer.request)
            stack.callback(tracer.close)
        return Manager(
            self._operator,
            client,
            namespaces=options.namespaces,
            selector=options.selector,
            kubeconfig_allow=options.kubeconfig_allow,
            elector=elector,
            shards=shards,
            observer=tracer,
            settings=self._settings,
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
        address = parse_address(self._options.webhook_address, "--webhook-bind-address")
        if address and (self._operator.webhooks or self._operator.conversions):
            from kubewright.runtime.webhooks.server import WebhookServer

            client = await stack.enter_async_context(self._client())  # Standbys serve them too.
            self._webhooks = WebhookServer(self._operator, client, self._options.webhook_cert_dir)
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
        # The version is that of Prometheus' text format.
        return reply(200, self._exposition(), "version=0.0.4; ")

    def _exposition(self) -> bytes:
        from kubewright.runtime.manager.metrics import ProcessStats, exposition

        stats = ProcessStats(
            requests=self._requests,
            webhooks=self._webhooks.stats if self._webhooks else {},
            loop_stalls=self._watchdog.stalls,
            is_ready=not self._problems(),
        )
        return exposition(self._manager, stats)


def pause_garbage_collector() -> None:
    """Turn Python's collector off until `run` has started the operator.

    Start-up creates many objects and hardly any garbage, so collecting would only slow it down.
    """
    gc.disable()


def _resume_garbage_collector() -> None:
    gc.freeze()  # Classes and modules are not garbage, so the collector need never visit them.
    gc.enable()


def exit_now(status: int) -> NoReturn:
    """End the process, whatever threads and tasks an author has left running."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def run(operator: Operator, options: RunOptions, settings: Model) -> NoReturn:
    """Run an operator, and exit the process when it stops."""
    current.for_process(settings)

    async def main() -> None:
        await Process(operator, options, settings).run()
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
