"""An operator at work: its caches, controllers and helpers, started and stopped together."""

import asyncio
import contextlib
import contextvars
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol, Self

from kubewright.client.client import Client
from kubewright.client.errors import NotServed
from kubewright.model.resource import Resource, api_of, describe
from kubewright.model.selector import Labels, Selector
from kubewright.runtime import exits
from kubewright.runtime.cache import KindCache
from kubewright.runtime.controller import Controller, needs
from kubewright.runtime.events import Events
from kubewright.runtime.leader import Election, LeadershipLost
from kubewright.runtime.operator import Operator
from kubewright.runtime.outcome import Outcome
from kubewright.runtime.providers import Providers
from kubewright.runtime.shards import Shards
from kubewright.runtime.share import Share
from kubewright.runtime.work import Work

log = logging.getLogger("kubewright.runtime")


class Tracer(Protocol):
    def span(self, work: Work) -> contextlib.AbstractContextManager[Callable[[Outcome], None]]:
        """Encloses a pass. What it yields is told the outcome."""


class Runtime:
    """`async with Runtime(operator, client):` runs it in the background until the block ends.

    A `passive` one keeps its caches, but starts no pass by itself, and no background task.
    """

    def __init__(
        self,
        operator: Operator,
        client: Client,
        *,
        namespaces: Sequence[str] = (),
        selector: Labels | None = None,
        election: Election | None = None,
        tracer: Tracer | None = None,
        passive: bool = False,
    ) -> None:
        operator.crds()  # fails now on a type that cannot work
        self.operator, self.name, self.client = operator, operator.name, client
        self.namespaces, self.selector = list(dict.fromkeys(namespaces)), Selector.of(selector)
        self.election, self.tracer, self._passive = election, tracer, passive
        self.deadlines = client._transport.deadlines
        self.events = Events(client._transport, operator.name)
        self.providers = Providers()
        self.caches: dict[tuple[str, str, str], KindCache] = {}
        self.cache_epoch = 0
        """How many times the caches have been found unreliable and listed again."""
        self.task_failures: Counter[str] = Counter()
        """How many times each of the author's background functions has failed."""
        self.controllers: list[Controller] = []
        self.deposed: LeadershipLost | None = None
        self.ended = asyncio.Event()
        """Set when it cannot go on."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._authors: set[asyncio.Task[None]] = set()
        self.begun = self._stopping = self._in_charge = False
        self.share = Share(self, election) if isinstance(election, Shards) else None

    async def __aenter__(self) -> Self:
        self.loop, self.context = asyncio.get_running_loop(), contextvars.copy_context()
        exits.contain(self.loop)
        wanted = [need for r in self.operator.reconcilers for need in needs(r, self)]
        for kind, selector, bodies in sorted(wanted, key=lambda n: (not n[2], len(n[1].terms))):
            self.cache(kind).view(selector, bodies)  # the widest first, to serve the others too
        self.controllers = [Controller(self, r) for r in self.operator.reconcilers]
        for controller in self.controllers:
            controller.reconciler.wakers.append(controller.wake)
        if self.share:
            self.share.start()
        self.spawn("Events", self.events.run)
        if self.election:
            self.client._transport.before_write = self.election.check
            self.spawn("election", self._elect)
        self._starter = self.spawn("start", self._start)
        self.begun = True
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.stop(0 if self.deposed else self.deadlines.shutdown)

    def cache(self, kind: type[Resource]) -> KindCache:
        api = api_of(kind)
        key = api.group, api.version, api.kind
        if key not in self.caches:
            endpoint = self.client._endpoint(kind)
            self.caches[key] = KindCache(
                endpoint, self.namespaces, self.name, self.spawn, self.list_again
            )
        return self.caches[key]

    def list_again(self, why: str) -> None:
        """Distrust every cache. Reads wait for a new list, and running reconciles cannot delete."""
        if self._passive or self._stopping:
            return
        log.info("Listing everything again, because %s", why)
        self.cache_epoch += 1
        for cache in self.caches.values():
            cache.list_again()

    def spawn(
        self,
        name: str,
        function: Callable[[], Awaitable[None]],
        on_failure: Callable[[], None] = lambda: None,
    ) -> asyncio.Task[None]:
        """Run `function` until it returns. If it raises, it is logged and started again."""

        async def supervise() -> None:
            pause = self.deadlines.watch_backoff
            while True:
                began = time.monotonic()
                try:
                    return await function()
                except (KeyboardInterrupt, GeneratorExit):
                    raise
                except BaseException:
                    if task.cancelling():
                        raise
                    on_failure()
                    log.exception("The %s failed, and will be started again", name)
                pause = self.deadlines.watch_backoff if time.monotonic() - began > 120 else pause
                await asyncio.sleep(pause)
                pause = min(2 * pause, self.deadlines.watch_backoff_max)

        task = self.loop.create_task(supervise(), name=name, context=self.context.copy())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def run_background(self, wanted: bool) -> None:
        """Start or cancel the author's background functions."""
        if wanted and not (self._in_charge or self._stopping):
            self._authors |= {self._spawn_background(task) for task in self.operator.tasks}
        for task in () if wanted or not self._in_charge else self._authors:
            task.cancel()
        self._in_charge = wanted

    def _spawn_background(self, function: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        name = function.__name__

        async def run() -> None:
            # In a task of its own, so that nothing it calls can cancel the one that restarts it.
            exits.in_author_code.set(True)
            await asyncio.ensure_future(function())

        return self.spawn(f"task {name}", run, lambda: self.task_failures.update([name]))

    @property
    def has_background(self) -> bool:
        return not all(task.done() for task in self._authors)

    def problems(self) -> list[str]:
        """Why this copy could not do its job right now. A standby with warm caches has none."""
        found = ["shutting down"] if self._stopping else []
        parents = {controller.cache for controller in self.controllers}
        for cache in self.caches.values():
            for store in (store for view in cache.views for store in view.stores.values()):
                # A kind that is only read or owned may be an optional part of the cluster.
                optional = isinstance(store.error, NotServed) and cache not in parents
                if not store.watching and not optional:
                    found.append(f"{store}: {store.error or 'not listed yet'}")
        if self.election and self.election.error:
            found.append(f"the Lease: {self.election.error}")
        return list(dict.fromkeys(found))

    async def stop(self, patience: float) -> None:
        """Take no more work, let running passes end, and give up the Lease if they all did."""
        self._stopping = True
        if self.share:
            self.share.shards.wind_down()
        for task in (self._starter, *self._authors):
            task.cancel()
        for controller in self.controllers:
            controller.stop()
            controller.reconciler.wakers.remove(controller.wake)
        running = {
            t: describe(c.reconciler.api.kind, *key)
            for c in self.controllers
            for t, key in c.running.items()
        }
        late = await self._drain({*running, *self._authors}, patience)
        if late and not self.deposed:
            names = [running.get(task) or task.get_name() for task in late]
            log.warning("Stopping without waiting longer for: %s", ", ".join(sorted(names)))
        for task in late:
            task.cancel()
        await self._drain(late, 2.5)
        await self.providers.close(1)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.events.flush(), 0.5)
        for task in self._tasks:
            task.cancel()
        await self._drain(set(self._tasks), 1)
        for controller in self.controllers:
            controller.stop()
        if self.election and not late:
            await self.election.release()

    async def _drain(self, tasks: set[asyncio.Task[None]], patience: float) -> set[Any]:
        return (await asyncio.wait(tasks, timeout=patience))[1] if tasks else set()

    async def _elect(self) -> None:
        assert self.election
        try:
            await self.election.run()
        except LeadershipLost as error:
            self.deposed = error
            for controller in self.controllers:
                controller.stop()
                for task in controller.running:
                    task.cancel()
            self.ended.set()

    async def _start(self) -> None:
        if self._passive:
            return
        if self.election:
            await self.election.won.wait()
            if self.election.has_stood_by and not self.share:
                self.list_again("a watch may have fallen behind the previous leader")
        if not self.share:
            self.run_background(True)
        await asyncio.gather(*(controller.start() for controller in self.controllers))
