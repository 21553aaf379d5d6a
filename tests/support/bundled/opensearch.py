"""An OpenSearchCluster on the rig as its users meet it: through its Service and its Secret."""

import base64
import contextlib
import http.client
import itertools
import json
import socket
import ssl
import threading
import time
from datetime import timedelta

from kubewright import pki
from kubewright.k8s.core.v1 import Pod, Secret
from kubewright.operators.opensearch import OpenSearchCluster, names
from kubewright.testing import eventually
from support.world import meta

WAIT_TIMEOUT = 600
"""The seconds that a test waits for real pods to reach a state."""
HANDSHAKE_TIMEOUT = 60
"""The seconds that a client with only one try waits for TLS. A busy JVM can take several."""


def small_cluster(replicas):
    """Return the spec of a cluster that fits on the rig."""
    # The rig's volumes are folders on one disk, which may be fuller than OpenSearch likes.
    settings = {"cluster.routing.allocation.disk.threshold_enabled": False}
    return {"version": "2.19.1", "pools": [small_pool("n", replicas)], "settings": settings}


class Search:
    """A test's handle on an OpenSearchCluster."""

    def __init__(self, world, name="os"):
        self.world = world
        self.name = name
        self.ref = OpenSearchCluster(metadata=meta(name, namespace=world.namespace), spec=None)

    async def edit(self, **spec):
        await self.world.edit(await self.world.get(self.ref), **spec)

    async def reaches(self, reason="Reconciled", **spec):
        if spec:
            await self.edit(**spec)
        return (await self.world.reaches(self.ref, reason, WAIT_TIMEOUT))["message"]

    async def status(self):
        return (await self.world.get(self.ref)).status

    async def uids(self):
        pods = await self.world.client.list(Pod, labels={names.CLUSTER: self.name})
        return {pod.metadata.name: pod.metadata.uid for pod in pods}

    def login(self):
        return Login(self.world.cluster, self.world.namespace, self.name)

    async def create(self, **spec):
        """Create it with `small_cluster`'s version and settings, and wait until it is ready."""
        await self.world.widget(self.name, OpenSearchCluster, **small_cluster(1) | spec)
        await self.reaches()

    async def delete(self):
        """Delete it and wait for its pods to stop. Return its spec."""

        async def has_stopped():
            return not await self.uids()

        live = await self.world.get(self.ref)
        await self.world.client.delete(live)
        await eventually(has_stopped, WAIT_TIMEOUT)
        return live.spec.to_dict()

    async def supply_certificate(self, authority, name="own", days=30):
        """Create or replace a Secret with a certificate for the nodes. Return the certificate."""
        hosts = [f"{self.name}.{self.world.namespace}.svc"]
        pair = pki.issue(authority, name, timedelta(days), hosts=hosts)
        data = {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority.certificate}
        await self.world.client.apply(Secret(metadata=meta(name), data=data))
        return pair.certificate.decode()


def small_pool(name, replicas=1, **more):
    resources = {"requests": {"memory": "1Gi"}}
    pool = {"name": name, "replicas": replicas, "storage": {"size": "1Gi"}, "resources": resources}
    return {key: value for key, value in (pool | more).items() if value is not None}


class Login:
    """A client that connects with the admin's Secret, and verifies the server's certificate."""

    def __init__(self, rig, namespace, name):
        secret = json.loads(
            rig.kubectl("get", "secret", "-n", namespace, f"{name}-admin", "-o=json")
        )
        self.values = {key: base64.b64decode(text).decode() for key, text in secret["data"].items()}
        self.port = rig.reach(rig.address_of(name, namespace), 9200)
        self.tls = ssl.create_default_context(cadata=self.values["ca.crt"])

    def request(self, method, path, body=None, login=None, handshake_timeout=HANDSHAKE_TIMEOUT):
        user = ":".join(login or (self.values["username"], self.values["password"]))
        headers = {"Authorization": f"Basic {base64.b64encode(user.encode()).decode()}"}
        headers["Content-Type"] = "application/json"
        plain = socket.create_connection(("127.0.0.1", self.port), handshake_timeout)
        with contextlib.closing(http.client.HTTPConnection(self.values["host"])) as connection:
            connection.sock = self.tls.wrap_socket(plain, server_hostname=self.values["host"])
            connection.sock.settimeout(20)
            connection.request(method, path, body and json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read()
        return reply.status, json.loads(text) if text.startswith((b"{", b"[")) else text

    def call(self, method, path, body=None):
        deadline = time.monotonic() + 60
        while True:
            with contextlib.suppress(OSError):  # a Service follows its pods with some delay
                status, reply = self.request(method, path, body, handshake_timeout=5)
                assert status < 300, reply
                return reply
            assert time.monotonic() < deadline
            time.sleep(0.5)

    def certificate(self):
        """Return the certificate that one of the nodes presents."""
        plain = socket.create_connection(("127.0.0.1", self.port), HANDSHAKE_TIMEOUT)
        with self.tls.wrap_socket(plain, server_hostname=self.values["host"]) as connection:
            return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True))

    def ids(self, index):
        self.call("POST", f"/{index}/_refresh")
        found = self.call("GET", f"/{index}/_search?size=10000&_source=false")
        return {int(hit["_id"]) for hit in found["hits"]["hits"]}


class Indexer:
    """A thread that keeps indexing numbered documents, and records each health that it sees."""

    def __init__(self, login, *indices):
        self.login = login
        self.acknowledged = {index: set() for index in indices}
        self.healths = set()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def stop(self):
        self._stop.set()
        self._thread.join()

    async def assert_nothing_lost(self):
        counts = {index: len(ids) for index, ids in self.acknowledged.items()}
        await eventually(lambda: all(len(self.acknowledged[i]) > n for i, n in counts.items()))
        for index, ids in self.acknowledged.items():
            assert ids.copy() - self.login.ids(index) == set()
        assert "red" not in self.healths

    def _request(self, method, path, body=None):
        """Use the current login, which a test may have replaced, and give up on a dead node."""
        return self.login.request(method, path, body, handshake_timeout=5)

    def _write(self):
        for n, index in enumerate(itertools.cycle(self.acknowledged)):
            if self._stop.wait(0.4):
                return
            with contextlib.suppress(OSError, http.client.HTTPException):
                status, health = self._request("GET", "/_cluster/health?timeout=2s")
                if status == 200:
                    self.healths.add(health["status"])
                status, _ = self._request("PUT", f"/{index}/_doc/{n}?timeout=2s", {"n": n})
                if status == 201:
                    self.acknowledged[index].add(n)
