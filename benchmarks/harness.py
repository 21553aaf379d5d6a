"""Runs an operator as a process, and measures it and the servers."""

import asyncio
import contextlib
import os
import re
import sys
import time
import urllib.request
from pathlib import Path
from unittest import mock

import psutil
from prometheus_client.parser import text_string_to_metric_families

from kubewright.testing import LocalCluster
from kubewright.testing.workspace import free_ports

RUN_TIMEOUT = int(os.environ.get("BENCHMARK_PATIENCE", 7200))
SCRAPE_INTERVAL = 15
IDLE_CPU_SECONDS = 0.025
"""A process that uses no more than this between two looks is idle."""


@contextlib.contextmanager
def large_cluster(**options):
    """Yield a local cluster whose servers may use far more memory than they do in tests."""
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, GOMEMLIMIT="8GiB"):  # The Go peer must not inherit it.
            cluster = stack.enter_context(LocalCluster(**options))
        yield cluster


def kubewright_run(target, *flags):
    """Return a function that builds the command of an operator, for `OperatorProcess`."""

    def command(metrics, probes):
        addresses = f"--metrics-bind-address={metrics}", f"--health-probe-bind-address={probes}"
        run = sys.executable, "-m", "kubewright", "run"
        return [*run, target, "--log-level=warning", *addresses, *flags]

    return command


class Metrics:
    """The samples of one scrape."""

    def __init__(self, text):
        families = text_string_to_metric_families(text)
        self._samples = [sample for family in families for sample in family.samples]

    def total(self, name, /, **patterns):
        """Return the sum of a metric's samples whose labels match these regular expressions."""
        return sum(
            sample.value
            for sample in self._samples
            if sample.name == name
            and all(re.fullmatch(patterns[key], sample.labels.get(key, "")) for key in patterns)
        )


class OperatorProcess:
    """An operator that runs as a process whose CPU and memory are measured.

    `command` is called with the addresses for metrics and probes. With `is_scraped`, its metrics
    are read as often as Prometheus would read them.
    """

    def __init__(self, cluster, name, command, is_scraped=False):
        self.cluster = cluster
        self.name = name
        self._is_scraped = is_scraped
        self._metrics, probes = (f"127.0.0.1:{port}" for port in free_ports(2))
        env = os.environ | {"KUBECONFIG": str(cluster.kubeconfig_for(name, ["system:masters"]))}
        self.child = cluster.workspace.start(name, command(self._metrics, probes), env=env)
        self.began = time.monotonic()
        self._scraped_at = self.began

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.cluster.workspace.stop(self.child)

    @property
    def cpu(self):
        """The seconds of user and system time so far."""
        return cpu_seconds(self.child)

    @property
    def memory(self):
        """The resident size, in MiB."""
        return self._mebibytes("VmRSS")

    @property
    def peak_memory(self):
        return self._mebibytes("VmHWM")

    def _mebibytes(self, field):
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024

    async def scrape(self):
        self._scraped_at = time.monotonic()
        reply = await asyncio.to_thread(urllib.request.urlopen, f"http://{self._metrics}/metrics")
        with reply:
            return Metrics(reply.read().decode())

    async def sleep(self, seconds):
        """Sleep, scrape the metrics if that is due, and exit if the operator has failed."""
        await asyncio.sleep(seconds)
        if self.child.poll() is not None or time.monotonic() > self.began + RUN_TIMEOUT:
            log = self.cluster.workspace.log(self.name).read_text()
            sys.exit(f"{self.name} did not get there:\n{log[-3000:]}")
        if self._is_scraped and time.monotonic() > self._scraped_at + SCRAPE_INTERVAL:
            await self.scrape()

    async def wait_until_idle(self, seconds=1):
        before = -1
        while self.cpu - before > IDLE_CPU_SECONDS:
            before = self.cpu
            await self.sleep(seconds)


def cpu_seconds(process):
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def server_cpu(cluster):
    """Return the CPU seconds that the API server and etcd have used together."""
    return cpu_seconds(cluster._running["kube-apiserver"]) + cpu_seconds(cluster._running["etcd"])


def server_metrics(cluster):
    """Return the API server's count and duration of the requests that it has served."""
    wanted = "apiserver_request_total", "apiserver_request_duration_seconds_sum"
    lines = cluster.kubectl("get", "--raw=/metrics").splitlines(keepends=True)
    return Metrics("".join(line for line in lines if line.startswith(wanted)))


async def wait_for_idle_servers(cluster):
    """Wait until the servers have caught up with what came before."""
    before = -1
    while server_cpu(cluster) - before > 0.1:
        before = server_cpu(cluster)
        await asyncio.sleep(0.5)
