"""Tools for the benchmarks: running an operator as a measured process, and writing to etcd."""

import asyncio
import base64
import contextlib
import json
import os
import re
import ssl
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

import aiohttp
import psutil

from kubewright.testing.programs import cache_dir
from kubewright.testing.workspace import free_ports

PEERS = Path(__file__).with_name("peers")
BUILT = Path(os.environ.get("BENCHMARK_BUILDS") or cache_dir() / "peers")
SCRAPE_INTERVAL = 15
RUN_TIMEOUT = int(os.environ.get("BENCHMARK_PATIENCE", 900))


def build(name):
    """Compile a peer that is written in Go or Rust."""
    if name == "controller-runtime":
        for command in (["mod", "tidy"], ["build", "-o", BUILT / "go", "."]):
            subprocess.run(["go", *command], cwd=PEERS / "go", check=True)
    elif name == "kube-rs":
        command = ["cargo", "build", "--quiet", "--release", "--target-dir", BUILT / "rust"]
        subprocess.run(command, cwd=PEERS / "rust", check=True)


def command(name, reads, metrics, probes):
    target = f"{PEERS / 'reading.py'}:{reads}" if reads else "hello"
    ours = f"--metrics-bind-address={metrics}", f"--health-probe-bind-address={probes}"
    kopf = "--standalone", "--all-namespaces", "--quiet", f"--liveness=http://{probes}/healthz"
    return {
        "kubewright": [
            sys.executable,
            "-m",
            "kubewright",
            "run",
            target,
            "--log-level=warning",
            *ours,
        ],
        "controller-runtime": [BUILT / "go", metrics, probes, reads],
        "kube-rs": [BUILT / "rust/release/hello", reads],
        "kopf": [sys.executable, "-m", "kopf", "run", PEERS / "kopf_hello.py", *kopf],
    }[name]


class OperatorProcess:
    """One framework's operator, running as a process whose CPU and memory are measured."""

    def __init__(self, cluster, name, reads=""):
        self.cluster = cluster
        self.name = name
        self.metrics, probes = (f"127.0.0.1:{port}" for port in free_ports(2))
        env = os.environ | {"KUBECONFIG": str(cluster.kubeconfig_for(name, ["system:masters"]))}
        self.child = cluster.workspace.start(
            name, command(name, reads, self.metrics, probes), env=env
        )
        self.began = time.monotonic()
        self.scraped = self.began

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.cluster.workspace.stop(self.child)

    @property
    def cpu(self):
        return sum(psutil.Process(self.child.pid).cpu_times()[:2])

    @property
    def peak_memory(self):
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    def scrape(self):
        self.scraped = time.monotonic()
        if self.name in ("kubewright", "controller-runtime"):
            urllib.request.urlopen(f"http://{self.metrics}/metrics").read()

    async def sleep(self, seconds):
        """Sleep, scrape the metrics if that is due, and exit if the operator has failed."""
        await asyncio.sleep(seconds)
        if self.child.poll() is not None or time.monotonic() > self.began + RUN_TIMEOUT:
            log = self.cluster.workspace.log(self.name).read_text()
            sys.exit(f"{self.name} did not get there:\n{log[-3000:]}")
        if time.monotonic() > self.scraped + SCRAPE_INTERVAL:
            await asyncio.to_thread(self.scrape)

    async def wait_until_idle(self, seconds=1):
        before = -1
        while self.cpu - before > 0.025:
            before = self.cpu
            await self.sleep(seconds)


def _etcd_tls(cluster):
    trust = ssl.create_default_context(cafile=cluster._ca)
    trust.load_cert_chain(cluster._crt, cluster._key)
    return trust


def etcd(cluster, call, body):
    url = f"{cluster._etcd}/v3/kv/{call}"
    data = json.dumps(body).encode()
    return json.load(urllib.request.urlopen(url, data, context=_etcd_tls(cluster)))


@contextlib.asynccontextmanager
async def etcd_writer(cluster, folder):
    """Yield a function that stores an object in etcd itself, which spares the API server."""

    async def put(obj):
        key = f"/registry/{folder}/default/{obj['metadata']['name']}"
        body = {"key": _b64(key), "value": _b64(json.dumps(obj))}
        async with session.post(f"{cluster._etcd}/v3/kv/put", json=body) as reply:
            reply.raise_for_status()

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=_etcd_tls(cluster))
    ) as session:
        yield put


async def wait_for_idle_machine():
    """Wait until the servers have caught up with what came before."""
    while await asyncio.to_thread(psutil.cpu_percent, 1) > 20:
        pass


def _b64(text):
    return base64.b64encode(text.encode()).decode()


def count_stored(cluster, folder):
    span = {"key": _b64(f"/registry/{folder}/"), "range_end": _b64(f"/registry/{folder}0")}
    return int(etcd(cluster, "range", span | {"count_only": True}).get("count", 0))


def multiply(cluster, folder, kind, count):
    """Copy the object called NAME-0 in etcd itself, which is far quicker than asking the server."""
    model = json.loads(cluster.kubectl("get", kind, "-o=json", "--show-managed-fields"))["items"][0]
    stem = model["metadata"]["name"].removesuffix("0")
    puts = []
    del model["metadata"]["resourceVersion"]
    batch = max(1, min(100, 1_000_000 // len(json.dumps(model))))
    for number in range(1, count):
        model["metadata"] |= {"name": f"{stem}{number}", "uid": str(uuid.uuid4())}
        key = f"/registry/{folder}/default/{stem}{number}"
        value = json.dumps(model)
        puts.append({"request_put": {"key": _b64(key), "value": _b64(value)}})
        if len(puts) == batch or number == count - 1:
            etcd(cluster, "txn", {"success": puts})
            puts = []
    cluster.kubectl("get", kind, "--field-selector=metadata.name=_")  # This waits for the server.


def count_writes(cluster):
    """Return the server's count of writes to HelloApps and Deployments, refused ones included."""
    lines = cluster.kubectl("get", "--raw=/metrics").splitlines()
    pattern = r'apiserver_request_total{.*"(helloapps|deployments)".*verb="(APPLY|PATCH|POST|PUT)"'
    return sum(float(line.split()[-1]) for line in lines if re.match(pattern, line))
