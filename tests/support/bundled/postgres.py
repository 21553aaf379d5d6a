"""A PostgresCluster on the rig as its users meet it: through its Services and Secrets."""

import asyncio
import base64
import contextlib
import itertools
import json
import select
import threading
import time
from subprocess import DEVNULL

import psycopg

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres import PostgresBackup, PostgresCluster, PostgresRestore
from kubewright.testing import eventually
from support.world import meta, unique

COMPONENT = "postgres.kubewright.dev/component"
WAIT_TIMEOUT = 300
"""The seconds that a test waits for real pods to reach a state."""
_APART = {
    "labelSelector": {"matchLabels": {COMPONENT: "member"}},
    "topologyKey": "kubernetes.io/hostname",
}
ONE_MEMBER_ON_EACH_NODE = {
    "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_APART]}}
}


class Login:
    """A client that connects with a connection Secret, and verifies the server's certificate."""

    def __init__(self, rig, namespace, secret, service=None):
        data = json.loads(rig.kubectl("get", "secret", "-n", namespace, secret, "-o=json"))["data"]
        self.values = {key: base64.b64decode(text).decode() for key, text in data.items()}
        service = service or self.values["host"].partition(".")[0]
        ca = rig.workspace.path / f"{namespace}-{service}.crt"
        ca.write_text(self.values["ca.crt"])
        self.options = {
            "host": f"{service}.{namespace}.svc",
            "hostaddr": "127.0.0.1",
            "port": rig.reach(rig.address_of(service, namespace), 5432),
            "sslmode": "verify-full",
            "sslrootcert": str(ca),
            "connect_timeout": 30,
            "autocommit": True,
        }

    def connect(self, **changes):
        return psycopg.connect(self.values["uri"], **self.options | changes)

    def connect_or_give_up(self, **changes):
        """Connect with a short timeout, for a caller that tries again."""
        return self.connect(connect_timeout=2, **changes)

    def query(self, text, **changes):
        deadline = time.monotonic() + 60
        while True:
            try:
                with self.connect_or_give_up(**changes) as db:
                    cursor = db.execute(text)
                    return cursor.fetchall() if cursor.description else None
            except psycopg.OperationalError:  # a Service follows its pods with some delay
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.3)

    def commit(self, n):
        """Commit a numbered row, and return the server's time just before it."""
        [(before,)] = self.query("SELECT clock_timestamp()")
        self.query(f"INSERT INTO numbered VALUES ({n})")
        return before.isoformat()

    def create_table(self):
        self.query("CREATE TABLE IF NOT EXISTS numbered (n int PRIMARY KEY)")
        return self

    def rows(self):
        return {n for (n,) in self.query("SELECT n FROM numbered")}


class Writer:
    """A thread that keeps inserting numbered rows, and records when each was acknowledged."""

    def __init__(self, login, first=0):
        self.login = login.create_table()
        self._first = first
        self.acknowledged = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def stop(self):
        self._stop.set()
        self._thread.join()

    async def wait_for_more_rows(self):
        count = len(self.acknowledged)
        await eventually(lambda: len(self.acknowledged) > count + 5, WAIT_TIMEOUT)

    def longest_pause(self, since):
        """Return the most seconds between two acknowledged writes, after that monotonic time."""
        times = [since, *(moment for moment in self.acknowledged.copy().values() if moment > since)]
        return max(later - earlier for earlier, later in itertools.pairwise(times))

    async def assert_nothing_lost(self):
        await self.wait_for_more_rows()
        assert set(self.acknowledged.copy()) - self.login.rows() == set()

    def _write(self):
        numbers = itertools.count(self._first)
        while not self._stop.wait(0.1):
            with (
                contextlib.suppress(psycopg.Error),
                contextlib.closing(self.login.connect_or_give_up()) as db,
            ):
                while not self._stop.wait(0.05):
                    n = next(numbers)
                    if not run_briefly(db.pgconn, f"INSERT INTO numbered VALUES ({n}) RETURNING n"):
                        break
                    self.acknowledged[n] = time.monotonic()


def run_briefly(connection, statement):
    """Return a statement's one value, or None if it fails or takes more than two seconds.

    A partitioned primary neither answers nor hangs up.
    """
    connection.send_query(statement.encode())
    results = []
    while not results or results[-1]:
        while connection.is_busy():
            if not select.select([connection.socket], [], [], 2)[0]:
                return None
            connection.consume_input()
        results.append(connection.get_result())
    if all(result.status == psycopg.pq.ExecStatus.TUPLES_OK for result in results[:-1]):
        return results[0].get_value(0, 0).decode()
    return None


def fill_pool(login, size=20):
    """Have PgBouncer open all of its pool's server connections, and leave them idle."""
    with contextlib.ExitStack() as stack:
        for _ in range(size - 1):  # A writer may hold the last.
            stack.enter_context(login.connect()).execute("BEGIN")


class Database:
    """A test's handle on one PostgresCluster."""

    def __init__(self, world, name):
        self.world = world
        self.name = name
        self.ref = PostgresCluster(metadata=meta(name, namespace=world.namespace), spec=None)

    async def create(self, **spec):
        image = self.world.cluster.registry.image("postgres")
        spec = {"image": image, "storage": {"size": "1Gi"}, "failoverSeconds": 20} | spec
        data = {"metadata": {"name": self.name}, "spec": {"databases": [{"name": "app"}]} | spec}
        await self.world.client.create(kw.from_dict(data, PostgresCluster))
        return self

    async def create_with_pooler_on_first_node(self, **spec):
        """Create two members, and put all else where no test cuts it off."""
        await self.create(placement=ONE_MEMBER_ON_EACH_NODE, **spec)
        await self.wait_until_healthy(2)
        await self.move_primary_to("node1")
        with self.world.cluster.cordoned("node2"):
            self.world.kubectl("delete", "pod", f"-l={COMPONENT}=repository")
            await self.reaches(pooler={"replicas": 1, "mode": "transaction"})

    async def edit(self, **spec):
        await self.world.edit(await self.world.get(self.ref), **spec)

    async def reaches(self, reason="Reconciled", **spec):
        """Make this edit, if any. Wait for Ready to have this reason, and return its message."""
        if spec:
            await self.edit(**spec)
        return (await self.world.reaches(self.ref, reason, WAIT_TIMEOUT))["message"]

    async def status(self):
        return (await self.world.get(self.ref)).status

    async def condition(self, type, reason):
        """Wait for a condition to have this reason, and return its message."""

        async def check():
            found = (await self.status()).condition(type)
            assert found
            assert found.reason == reason, found
            return found

        return (await eventually(check, WAIT_TIMEOUT)).message

    async def reasons_of_events(self):
        events = await self.world.events()
        return {event["reason"] for event in events if event["regarding"]["name"] == self.name}

    async def uids(self):
        return {name: pod.metadata.uid for name, pod in (await self.pods()).items()}

    async def replica(self):
        primary = (await self.primary()).metadata.name
        return next(pod for name, pod in (await self.pods()).items() if name != primary)

    async def scale_down_to_one(self):
        async def has_one_pod():
            return len(await self.pods()) == 1

        await self.reaches(instances=1)
        await eventually(has_one_pod, WAIT_TIMEOUT)

    async def switch_over_to(self, name):
        await self.reaches(switchover={"id": unique(), "to": name})
        await self.wait_until_healthy(len(await self.pods()))

    async def move_primary_to(self, node):
        pods = (await self.pods()).items()
        await self.switch_over_to(next(name for name, pod in pods if pod.spec.node_name == node))

    async def drain(self, node, seconds=WAIT_TIMEOUT):
        """Drain a node of this cluster's pods. The node stays cordoned."""
        selector = f"--pod-selector=postgres.kubewright.dev/cluster={self.name}"
        flags = selector, "--delete-emptydir-data", f"--timeout={seconds}s"
        rig = self.world.cluster
        command = [rig.bin / "kubectl", f"--kubeconfig={rig.kubeconfig}", "drain", node, *flags]
        process = await asyncio.create_subprocess_exec(*command, stdout=DEVNULL, stderr=DEVNULL)
        return await process.wait() == 0

    @contextlib.asynccontextmanager
    async def repository_cut_off(self):
        labels = f"postgres.kubewright.dev/cluster={self.name},{COMPONENT}=repository"
        pods = await self.world.client.list(Pod, labels=labels)
        rig = self.world.cluster
        with contextlib.ExitStack() as stack:
            for address in {pod.status.pod_ip for pod in pods} - {""}:
                stack.enter_context(rig.partition(address, [rig.networks[0].pods]))
            yield

    def sql(self, pod, *statements):
        """Run statements as the superuser, and return the last line of what they print."""
        flags = [f"--command={statement}" for statement in statements]
        return self.run(pod, "psql", "-At", *flags).splitlines()[-1]

    def finish_segment(self, pod):
        """Have a primary finish its WAL segment, and return that segment's name."""
        write = "SELECT pg_logical_emit_message(false, 'test', '')"
        return self.sql(pod, write, "SELECT pg_walfile_name(pg_switch_wal() - 1)")

    async def lose_segment(self, name):
        """Delete a WAL segment from the members, and from a repository that is on a volume."""
        find = "find", "/repository/archive", "-name", f"{name}-*"
        repository = f"deployment/{self.name}-repository"
        await eventually(lambda: self.run(repository, *find).strip(), WAIT_TIMEOUT)
        for pod in await self.pods():
            marker = f"/pgdata/data/pg_wal/archive_status/{name}"
            script = f"while [ -e {marker}.ready ]; do sleep 0.1; done; rm -f {marker}.done"
            self.run(pod, "sh", "-c", script)  # A file with no marker is never archived again.
        self.run(repository, *find, "-delete")

    async def pods(self):
        labels = f"postgres.kubewright.dev/scope={self.name}-patroni"
        return {p.metadata.name: p for p in await self.world.client.list(Pod, labels=labels)}

    async def primary(self):
        """Find the primary by Patroni's own label, which works with the operator stopped."""

        async def labelled():
            pods = (await self.pods()).values()
            role = "postgres.kubewright.dev/role"
            found = [p for p in pods if p.metadata.labels.get(role) == "primary" and kw.is_ready(p)]
            return len(found) == 1 and found[0]

        return await eventually(labelled, WAIT_TIMEOUT)

    async def wait_until_healthy(self, count):
        async def check():
            members = (await self.status()).members
            assert sorted(m.state for m in members) == ["running", *["streaming"] * (count - 1)]
            assert [m.name for m in members if m.role == "Primary"] == [primary.metadata.name]
            return (
                count == 1 or is_asynchronous or "SynchronousReplica" in [m.role for m in members]
            )

        is_asynchronous = (await self.world.get(self.ref)).spec.replication == "Asynchronous"
        primary = await self.primary()
        await eventually(check, WAIT_TIMEOUT)
        await self.reaches()

    async def delete_primary(self):
        old = await self.primary()
        await self.world.client.delete(old)
        await eventually(lambda: self._has_replaced(old), WAIT_TIMEOUT)

    async def partition_primary(self):
        """Cut the primary off from its replicas and from Kubernetes, but not from clients."""
        old = await self.primary()
        others = {pod.status.pod_ip for pod in (await self.pods()).values()} - {old.status.pod_ip}
        rig = self.world.cluster
        with rig.partition(old.status.pod_ip, [*others, rig.networks[0].api]):
            await eventually(lambda: self._has_replaced(old), WAIT_TIMEOUT)

    async def _has_replaced(self, old):
        return (await self.primary()).metadata.uid != old.metadata.uid

    async def request(self, kind, name, **spec):
        data = {"metadata": {"name": name}, "spec": {"cluster": self.name, **spec}}
        return await self.world.client.create(kw.from_dict(data, kind))

    async def back_up(self, name, **spec):
        request = await self.request(PostgresBackup, name, **spec)
        await self.world.reaches(request, timeout=WAIT_TIMEOUT)
        return (await self.world.get(request)).status

    async def restore(self, name, **target):
        return await self.request(PostgresRestore, name, target=target)

    async def delete(self):
        live = await self.world.get(self.ref)
        await self.world.client.delete(live)
        await eventually(lambda: self._is_gone(live), WAIT_TIMEOUT)

    async def _is_gone(self, live):
        return await self.world.get(live) is None

    def login(self, user="app", service=None):
        secret = f"{self.name}-user-{user}"
        return Login(self.world.cluster, self.world.namespace, secret, service)

    def run(self, pod, *command):
        return self.world.kubectl("exec", pod, "--", *command)
