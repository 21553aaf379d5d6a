"""A fresh API server with no controller, and an operator's process with its meters."""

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
SCRAPE, PATIENCE = 15, int(os.environ.get("BENCHMARK_PATIENCE", 900))


def build(name):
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


class Running:
    def __init__(self, cluster, name, reads=""):
        self.cluster, self.name = cluster, name
        self.metrics, probes = (f"127.0.0.1:{port}" for port in free_ports(2))
        env = os.environ | {"KUBECONFIG": str(cluster.kubeconfig_for(name, ["system:masters"]))}
        self.child = cluster.workspace.start(
            name, command(name, reads, self.metrics, probes), env=env
        )
        self.began = self.scraped = time.monotonic()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.cluster.workspace.stop(self.child)

    @property
    def cpu(self):
        return sum(psutil.Process(self.child.pid).cpu_times()[:2])

    @property
    def peak(self):
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    def scrape(self):
        self.scraped = time.monotonic()
        if self.name in ("kubewright", "controller-runtime"):
            urllib.request.urlopen(f"http://{self.metrics}/metrics").read()

    async def rest(self, seconds):
        await asyncio.sleep(seconds)
        if self.child.poll() is not None or time.monotonic() > self.began + PATIENCE:
            log = self.cluster.workspace.log(self.name).read_text()
            sys.exit(f"{self.name} did not get there:\n{log[-3000:]}")
        if time.monotonic() > self.scraped + SCRAPE:
            await asyncio.to_thread(self.scrape)

    async def quiet(self, seconds=1):
        before = -1
        while self.cpu - before > 0.025:
            before = self.cpu
            await self.rest(seconds)


def _trust(cluster):
    trust = ssl.create_default_context(cafile=cluster._ca)
    trust.load_cert_chain(cluster._crt, cluster._key)
    return trust


def etcd(cluster, call, body):
    url, data = f"{cluster._etcd}/v3/kv/{call}", json.dumps(body).encode()
    return json.load(urllib.request.urlopen(url, data, context=_trust(cluster)))


@contextlib.asynccontextmanager
async def editor(cluster, folder):
    """Yields a function that stores an object in etcd itself, which spares the API server."""

    async def put(obj):
        key = f"/registry/{folder}/default/{obj['metadata']['name']}"
        body = {"key": _b64(key), "value": _b64(json.dumps(obj))}
        async with session.post(f"{cluster._etcd}/v3/kv/put", json=body) as reply:
            reply.raise_for_status()

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=_trust(cluster))
    ) as session:
        yield put


async def calm():
    """Wait until the servers have caught up with what came before."""
    while await asyncio.to_thread(psutil.cpu_percent, 1) > 20:
        pass


def _b64(text):
    return base64.b64encode(text.encode()).decode()


def stored(cluster, folder):
    span = {"key": _b64(f"/registry/{folder}/"), "range_end": _b64(f"/registry/{folder}0")}
    return int(etcd(cluster, "range", span | {"count_only": True}).get("count", 0))


def multiply(cluster, folder, kind, count):
    """Copy the object called NAME-0 in etcd itself, which is far quicker than asking the server."""
    model = json.loads(cluster.kubectl("get", kind, "-o=json", "--show-managed-fields"))["items"][0]
    stem, puts = model["metadata"]["name"].removesuffix("0"), []
    del model["metadata"]["resourceVersion"]
    batch = max(1, min(100, 1_000_000 // len(json.dumps(model))))
    for number in range(1, count):
        model["metadata"] |= {"name": f"{stem}{number}", "uid": str(uuid.uuid4())}
        key, value = f"/registry/{folder}/default/{stem}{number}", json.dumps(model)
        puts.append({"request_put": {"key": _b64(key), "value": _b64(value)}})
        if len(puts) == batch or number == count - 1:
            etcd(cluster, "txn", {"success": puts})
            puts = []
    cluster.kubectl("get", kind, "--field-selector=metadata.name=_")  # until the server has them


def writes(cluster):
    """To HelloApps and Deployments, by the server's own count, refused ones included."""
    lines = cluster.kubectl("get", "--raw=/metrics").splitlines()
    pattern = r'apiserver_request_total{.*"(helloapps|deployments)".*verb="(APPLY|PATCH|POST|PUT)"'
    return sum(float(line.split()[-1]) for line in lines if re.match(pattern, line))
