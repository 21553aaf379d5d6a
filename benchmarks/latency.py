"""The delay from storing an edit of a HelloApp to seeing its Deployment change in a watch."""

import asyncio
import contextlib
import gc
import json
import signal
import statistics
import time

import apps
import etcd
from harness import server_cpu, server_metrics, wait_for_idle_servers

from kubewright.client.client import rest_client_of
from kubewright.client.rest.watch import lines

BURST = 500
SECONDS_AT_EACH_RATE = 10
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
HELLO_APPS = "/apis/hello.kubewright.dev/v1/namespaces/default/helloapps"
CHILD_WRITES = apps.WRITES | {"resource": "deployments"}


class Editor:
    """Edits HelloApps in etcd itself, and times each edit until its child shows it."""

    def __init__(self, client, running):
        self._transport = rest_client_of(client).transport
        self._running = running
        self._cluster = running.cluster
        self._size = 100
        self._sent_at = {}
        self._delays = []

    async def burst(self):
        """Store many edits while the operator is frozen, and return how many it does a second."""
        edited = await self._edited(BURST, changes_status=True)
        self._running.child.send_signal(signal.SIGSTOP)
        async with etcd.writer(self._cluster, apps.FOLDER) as put:
            for obj in edited:  # In one transaction they would share a resourceVersion.
                await put(obj)
        async with self._watching(len(edited)):
            began = time.monotonic()
            self._sent_at = {obj["metadata"]["name"]: began for obj in edited}
            self._running.child.send_signal(signal.SIGCONT)
        return 1000 * len(edited) / max(self._delays)

    async def stream(self, rate, changes_status=True):
        """Store edits at a steady rate. Return the delays, and where the time went, in ms."""
        edited = await self._edited(rate * SECONDS_AT_EACH_RATE, changes_status)
        queue_before = await self._queue_seconds()
        server_before = server_metrics(self._cluster)
        async with etcd.writer(self._cluster, apps.FOLDER) as put:
            async with self._watching(len(edited)) as tasks:
                cpu_before = server_cpu(self._cluster)
                began = time.monotonic()
                for number, obj in enumerate(edited):
                    await asyncio.sleep(began + number / rate - time.monotonic())
                    self._sent_at[obj["metadata"]["name"]] = time.monotonic()
                    tasks.create_task(put(obj))
            cpu = server_cpu(self._cluster) - cpu_before
        server_after = server_metrics(self._cluster)
        duration = "apiserver_request_duration_seconds_sum"
        writing = server_after.total(duration, **CHILD_WRITES)
        writing -= server_before.total(duration, **CHILD_WRITES)
        cuts = statistics.quantiles(self._delays, n=100)
        found = {"p50": cuts[49], "p99": cuts[98], "mean": statistics.mean(self._delays)}
        found["child_write"] = 1000 * writing / len(edited)
        found["server_cpu"] = 1000 * cpu / len(edited)
        if queue_before is not None:
            found["queued"] = 1000 * (await self._queue_seconds() - queue_before) / len(edited)
        return found

    async def _queue_seconds(self):
        # controller-runtime's figure includes the second reconcile that each write causes.
        if self._running.name != "kubewright":
            return None
        return (await self._running.scrape()).total("workqueue_queue_duration_seconds_sum")

    async def _edited(self, count, changes_status):
        """Return HelloApps with a new size. Without a new generation, no status has to change."""
        await self._running.wait_until_idle(0.5)
        page = await self._transport.request("GET", HELLO_APPS, {"limit": str(count)})
        edited = json.loads(page)["items"]
        self._size += 1
        for obj in edited:
            del obj["metadata"]["resourceVersion"]
            obj["spec"]["size"] = self._size
            if changes_status:
                obj["metadata"]["generation"] += 1
        return edited

    @contextlib.asynccontextmanager
    async def _watching(self, count):
        """Yield a task group, and wait afterwards until so many children have changed."""
        page = json.loads(await self._transport.request("GET", DEPLOYMENTS, {"limit": "1"}))
        query = {"watch": "true", "resourceVersion": page["metadata"]["resourceVersion"]}
        self._delays = []
        async with (
            asyncio.timeout(90),
            self._transport.stream(DEPLOYMENTS, query) as read,
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(self._record_delays(read, count))
            await wait_for_idle_servers(self._cluster)
            gc.freeze()  # A pause of this process would count against the operator.
            yield tasks
        gc.unfreeze()

    async def _record_delays(self, read, count):
        async for line in lines(read, silence=None):
            child = json.loads(line)["object"]
            name = child["metadata"]["name"]
            if child["spec"]["replicas"] == self._size and name in self._sent_at:
                self._delays.append(1000 * (time.monotonic() - self._sent_at.pop(name)))
            if len(self._delays) == count:
                return
        raise RuntimeError("the watch of the Deployments has ended")
