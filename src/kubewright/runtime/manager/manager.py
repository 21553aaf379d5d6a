"""The manager: one operator's caches, controllers and tasks, started and stopped together."""

import asyncio
import contextlib
import itertools
import logging
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Self

from kubewright.client.client import Client, rest_client_of
from kubewright.client.errors import NotServed
from kubewright.model.base import Model
from kubewright.model.resource import describe
from kubewright.model.selector import Labels, Selector
from kubewright.runtime.base import exits
from kubewright.runtime.base.providers import Opener, Providers, open_real
from kubewright.runtime.cache.cache_set import CacheSet
from kubewright.runtime.cluster_pool import ClusterPool, OnConnect
from kubewright.runtime.context import unawaited
from kubewright.runtime.controller.controller import Controller
from kubewright.runtime.controller.observer import ReconcileObserver
from kubewright.runtime.controller.partition import Partition
from kubewright.runtime.controller.sharding import ShardFilter
from kubewright.runtime.controller.watches import ControllerOptions, required_watches
from kubewright.runtime.leaderelection.elector import LeaderElector, LeadershipLost
from kubewright.runtime.manager.tasks import BackgroundFunctions, Supervisor, wait_for_all
from kubewright.runtime.operator import Operator
from kubewright.runtime.reconcile.recorder import EventRecorder
from kubewright.runtime.reconcile.scope import SharedComponents
from kubewright.runtime.settings import current

log = logging.getLogger("kubewright.runtime")


class Manager:
    """`async with Manager(operator, client):` runs an operator until the block ends.

    Args:
        namespaces: The namespaces to watch. With none, it watches all.
        selector: Only the parents with these labels are reconciled.
        elector: Decides when this replica may act. Without one, it always may.
        shards: This replica's share of the objects, if `elector` hands out slots.
        observer: Is told of each reconcile.
        open_provider: Opens a provider's client. Tests and tools put a stand-in there.
        kubeconfig_allow: The commands and files that the kubeconfig of another cluster may name.
        on_connect: Is given the client of each other cluster, so that tools can intercept it.
        concurrency: Overrides the concurrency of every reconciler.
        settings: What `operator.settings` is in its tasks. By default, each has its default.
        passive: It fills its caches, but starts no reconcile and no background task.
    """

    def __init__(
        self,
        operator: Operator,
        client: Client,
        *,
        namespaces: Sequence[str] = (),
        selector: Labels | None = None,
        elector: LeaderElector | None = None,
        shards: ShardFilter | None = None,
        observer: ReconcileObserver | None = None,
        open_provider: Opener = open_real,
        kubeconfig_allow: Collection[str] = (),
        on_connect: OnConnect | None = None,
        concurrency: int | None = None,
        passive: bool = False,
        settings: Model | None = None,
    ) -> None:
        operator.crds()  # It raises now for a type that cannot work.
        rest = rest_client_of(client)
        self.operator = operator
        self.name = operator.name
        self.client = client
        self.elector = elector
        self.shards = shards
        self.deadlines = rest.deadlines
        self.settings = operator.settings_loader.checked(settings)
        with current.for_tasks(self.settings):  # Its tasks start in a copy of this context.
            self._supervisor = Supervisor(rest.deadlines)
        self.background = BackgroundFunctions(operator.tasks, self._supervisor)
        self._on_every_replica = BackgroundFunctions(operator.replica_tasks, self._supervisor)
        self.recorder = EventRecorder(rest.transport, operator.name)
        self.providers = Providers(open_provider)
        namespaces = list(dict.fromkeys(namespaces))
        self.caches = CacheSet(rest, namespaces, operator.name, self._supervisor.spawn)
        # Under `plan`, writes are dry runs. Their replies disagree with the watches, and the caches
        # must not take that for a rollback of etcd.
        self.caches.may_relist = not passive
        self.clusters = ClusterPool(
            client, operator.name, self._supervisor.spawn, kubeconfig_allow, on_connect
        )
        self.clusters.may_relist = not passive
        self.controllers: list[Controller] = []
        self.started = False
        self.leadership_lost: LeadershipLost | None = None
        self.ended = asyncio.Event()
        """Set when the manager cannot go on, because it has lost the Lease."""
        self._options = ControllerOptions(
            selector=Selector.of(selector),
            partition=shards or Partition(),  # Without shards, this replica has every parent.
            observer=observer,
            concurrency=concurrency,
        )
        self._is_passive = passive
        self._is_stopping = False

    async def __aenter__(self) -> Self:
        exits.convert_to_task_errors(asyncio.get_running_loop(), unawaited.note_task)
        spawn = self._supervisor.spawn
        self._start_watches()
        with current.for_tasks(self.settings):  # Each controller keeps a copy of this context.
            self._create_controllers()
        if self.shards:
            selector = self._options.selector
            self.shards.start(self.controllers, self.caches, selector, self.background, spawn)
        spawn("Events", self.recorder.run)
        if self.elector:
            rest_client_of(self.client).transport.before_write = self.elector.check
            spawn("election", self._run_election)
        self._starting = spawn("start", self._start_controllers)
        self.started = True
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.stop(0 if self.leadership_lost else self.deadlines.shutdown)

    def cache_sets(self) -> list[CacheSet]:
        """Return the caches of the operator's own cluster, and then those of each other one."""
        return [self.caches, *(connection.caches for connection in self.clusters)]

    def task_failures(self) -> Counter[str]:
        """Return how many times each of the author's background functions has failed."""
        failures = self.background.failures + self._on_every_replica.failures
        for controller in self.controllers:
            failures += controller.scope.tasks.failures
        return failures

    def problems(self) -> list[str]:
        """Say why this replica could not do its job now. A standby with warm caches could."""
        found = ["shutting down"] if self._is_stopping else []
        parent_endpoints = {controller.scope.cache.endpoint for controller in self.controllers}
        declared = [cache for cache in self.caches if cache.is_declared]
        informer_sets = [informers for cache in declared for informers in cache.informer_sets]
        for informer in itertools.chain.from_iterable(informer_sets):
            # A kind that is only read or owned may be an optional part of the cluster.
            is_optional = informer.endpoint not in parent_endpoints
            if not informer.watching and not (
                is_optional and isinstance(informer.error, NotServed)
            ):
                found.append(f"{informer}: {informer.error or 'not listed yet'}")
        if self.elector and self.elector.error:
            found.append(f"the Lease: {self.elector.error}")
        return list(dict.fromkeys(found))

    async def stop(self, grace_period: float) -> None:
        """Take no more work, let running reconciles end, and release the Lease if they all did."""
        self._is_stopping = True
        self.caches.may_relist = False
        if self.elector:
            self.elector.prepare_to_stop()
        self._starting.cancel()
        self.background.close()
        self._on_every_replica.close()
        for reconciler, controller in zip(
            self.operator.reconcilers, self.controllers, strict=False
        ):
            controller.stop()
            reconciler.wakers.remove(controller.wake)
        has_drained = await self._drain(grace_period)
        await self.providers.close(timeout=1)
        await self.clusters.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.recorder.flush(), timeout=0.5)
        for task in self._supervisor.tasks:
            task.cancel()
        await wait_for_all(set(self._supervisor.tasks), timeout=1)
        for controller in self.controllers:
            controller.stop()  # The reconciles that have just ended may have set timers.
        if self.elector and has_drained:
            await self.elector.release()

    async def _drain(self, grace_period: float) -> bool:
        """Wait for the author's code to end, cancel the rest, and tell whether all was in time."""
        names = {task: task.get_name() for task in self.background.tasks}
        names |= {task: task.get_name() for task in self._on_every_replica.tasks}
        for controller in self.controllers:
            for task, key in controller.running.items():
                names[task] = describe(controller.spec.api.kind, *key)
            names |= {task: task.get_name() for task in controller.scope.tasks.runners()}
        late = await wait_for_all(names.keys(), grace_period)
        if late and not self.leadership_lost:
            listed = ", ".join(sorted(names[task] for task in late))
            log.warning("Stopping without waiting longer for: %s", listed)
        for task in late:
            task.cancel()
        await wait_for_all(late, timeout=2.5)
        return not late

    def _start_watches(self) -> None:
        """Start the widest watches first, so that they serve the narrower needs too."""
        watches = [
            watch
            for reconciler in self.operator.reconcilers
            for watch in required_watches(reconciler, self.name, self._options)
        ]
        watches.sort(key=lambda watch: len(watch.selector.terms | watch.selector.fields))
        watches.sort(key=lambda watch: not watch.bodies)  # Above all, whole objects come first.
        for watch in watches:
            self.caches.of(watch.kind).watch(watch.selector, watch.bodies)

    def _create_controllers(self) -> None:
        services = SharedComponents(
            operator_name=self.name,
            client=self.client,
            caches=self.caches,
            recorder=self.recorder,
            providers=self.providers,
            clusters=self.clusters,
            spawn=self._supervisor.spawn,
            deadlines=self.deadlines,
            loop=asyncio.get_running_loop(),
            is_passive=self._is_passive,
        )
        for reconciler in self.operator.reconcilers:
            controller = Controller(reconciler, services, self._options)
            self.controllers.append(controller)
            reconciler.wakers.append(controller.wake)

    async def _run_election(self) -> None:
        assert self.elector
        try:
            await self.elector.run()
        except LeadershipLost as error:
            self.leadership_lost = error
            for controller in self.controllers:
                controller.stop()
                for task in controller.running:
                    task.cancel()
            self.ended.set()

    async def _start_controllers(self) -> None:
        if self._is_passive:
            return
        self._on_every_replica.set_enabled(True)
        if self.elector:
            await self.elector.won.wait()
        if not self.shards:  # With shards, lists and background tasks start as slots arrive.
            if self.elector and self.elector.has_stood_by:
                self.caches.relist("a watch may have fallen behind the previous leader")
            self.background.set_enabled(True)
        await asyncio.gather(*(controller.start() for controller in self.controllers))
