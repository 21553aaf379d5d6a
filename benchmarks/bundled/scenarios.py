"""For each bundled operator: its objects, a repair to time, and an outage."""

import asyncio
import itertools
import signal
import time
import uuid

import etcd

import kubewright as kw
from kubewright.k8s.core.v1 import Secret, Service
from kubewright.k8s.networking.v1 import Ingress
from kubewright.operators import kafka, postgres, route
from kubewright.testing import eventually
from kubewright.testing.workspace import Workspace, free_ports
from support.systems.kafka import LOGIN, Broker

NO_CONTROLLERS = {"controllers": False, "node": False}
TSIG = "b25seSBvbiBsb29wYmFjaw=="
ZONE_FILE = """\
@ 300 SOA ns admin 1 300 300 3000 300
@ 300 NS ns
ns 300 A 192.0.2.53
"""
KNOT_CONFIG = """
server:
  listen: 127.0.0.1@{port}
  rundir: {folder}
database:
  storage: {folder}
key:
  - id: kubewright
    algorithm: hmac-sha256
    secret: {key}
acl:
  - id: updates
    key: kubewright
    action: update
zone:
  - domain: {zone}
    file: {folder}/zone
    acl: updates
"""


def name_of(number):
    return f"object-{number}"


def is_on_second_system(number):
    """Tell whether an object is among the tenth that the outage is to affect."""
    return number % 10 == 9


class Scenario:
    """A number of objects of one kind, all in one namespace."""

    cluster_options = NO_CONTROLLERS

    def __init__(self, cluster, client, exits):
        self.cluster = cluster
        self.client = client
        self.exits = exits
        """The exit stack that stops whatever servers the scenario starts."""
        self.count = 0
        self._repairs = itertools.count()

    async def set_up(self):
        """Create what the objects need."""

    async def grow_to(self, count):
        api = self.kind.__api__
        objects = [self._stored_form(number) for number in range(self.count, count)]
        await asyncio.to_thread(etcd.put_all, self.cluster, f"{api.group}/{api.plural}", objects)
        self.count = count

    def _stored_form(self, number):
        metadata = {
            "name": name_of(number),
            "namespace": "default",
            "uid": str(uuid.uuid4()),
            "generation": 1,
            "creationTimestamp": kw.now().strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
        return kw.from_dict({"metadata": metadata, "spec": self.spec(number)}, self.kind).to_dict()

    async def save_stand_ins(self, running):
        """Have the operator's process save the state of its stand-ins, if it has any."""

    async def time_repair(self):
        """Damage an object that no outage affects, and return the seconds until it is repaired."""
        number = 2 * (next(self._repairs) % (self.count // 2))
        is_repaired = await self.damage(name_of(number))
        began = time.monotonic()
        while not await is_repaired():
            await asyncio.sleep(0.01)
        return time.monotonic() - began

    async def delete_child(self, kind, name):
        await self.client.delete(await self.client.get(kind, name))
        return lambda: self.client.get(kind, name)

    async def create(self, kind, name, **fields):
        return await self.client.create(kw.from_dict({"metadata": {"name": name}, **fields}, kind))

    async def annotate(self, numbers):
        """Have the operator reconcile these objects now."""
        patch = {"metadata": {"annotations": {"benchmark": uuid.uuid4().hex}}}
        for number in numbers:
            await self.client.patch(await self.client.get(self.kind, name_of(number)), patch)


class Postgres(Scenario):
    """Clusters of two members, whose pods are on the simulated node."""

    name = "postgres"
    operator = postgres.operator
    kind = postgres.PostgresCluster
    total = 200
    rest_seconds = 60
    cluster_options = {"controllers": True, "node": True}  # noqa: RUF012

    async def set_up(self):
        self.make_unreachable([])

    def make_unreachable(self, names):
        (self.cluster.workspace.path / "unreachable").write_text(" ".join(names))

    async def save_stand_ins(self, running):
        running.child.send_signal(signal.SIGUSR1)
        await running.sleep(1)

    def spec(self, number):
        return {
            "image": "registry.example.com/postgres:17",
            "storage": {"size": "10Gi"},
            "databases": [{"name": "shop"}],
        }

    async def damage(self, name):
        return await self.delete_child(Service, f"{name}-replica")

    async def outages(self):
        tenth = list(filter(is_on_second_system, range(self.count)))
        for numbers in (tenth[:1], tenth):
            self.make_unreachable(map(name_of, numbers))
            await self.annotate(numbers)
            await asyncio.sleep(10)
            yield f"{len(numbers)} unreachable"


class Kafka(Scenario):
    """Topics of one partition on two real Kafka clusters, which are reached by TLS and SCRAM."""

    name = "kafka"
    operator = kafka.operator
    kind = kafka.KafkaTopic
    total = 10_000
    rest_seconds = 120

    async def set_up(self):
        self._brokers = {}
        for name in ("first", "second"):
            broker = Broker(self.exits.enter_context(Workspace()))
            self._brokers[name] = broker
            await self.create(Secret, name, stringData={"ca": broker.ca, **LOGIN})
            spec = {
                "bootstrapServers": [broker.secure],
                "namespace": "default",
                "ca": {"name": name, "key": "ca"},
                "sasl": {key: {"name": name, "key": key} for key in LOGIN},
                "allow": [{"namespaces": ["*"]}],
            }
            await self.create(kafka.KafkaConnection, name, spec=spec)

    def spec(self, number):
        return {"connection": "second" if is_on_second_system(number) else "first"}

    async def damage(self, name):
        """Edit a setting, since no watch would report a change in Kafka itself."""
        patch = {"spec": {"settings": {"segment.jitter.ms": str(time.time_ns() % 1000)}}}
        edited = await self.client.patch(await self.client.get(self.kind, name), patch)

        async def is_applied():
            live = await self.client.get(self.kind, name)
            return live.metadata.generation == edited.metadata.generation and kw.is_ready(live)

        return is_applied

    async def outages(self):
        self._brokers["second"].nodes[1].process.send_signal(signal.SIGSTOP)
        yield "the first seconds of an outage"
        await eventually(self._is_second_reported_down)
        yield "the outage has been reported"

    async def _is_second_reported_down(self):
        return not kw.is_ready(await self.client.get(kafka.KafkaConnection, "second"))


class Route(Scenario):
    """Routes with no sign-on, each with a Service of its own, on two real Knot DNS servers."""

    name = "route"
    operator = route.operator
    kind = route.Route
    total = 2000
    rest_seconds = 600

    async def set_up(self):
        await self.create(Secret, "dns", stringData={"tsig": TSIG})
        self._servers = {}
        for name in ("first", "second"):
            zone = f"{name}.example"
            [port] = free_ports(1)
            self._servers[name] = self._start_knot(zone, port)
            server = {
                "server": "127.0.0.1",
                "port": port,
                "zones": [zone],
                "keyName": "kubewright",
                "secret": {"name": "dns", "key": "tsig"},
            }
            spec = {
                "installation": name,
                "signOn": "Never",
                "namespace": "default",
                "allow": [{"domains": [zone], "namespaces": ["*"]}],
                "exposure": {"ingress": {"className": "traefik"}},
                "dns": {"target": "192.0.2.10", "rfc2136": server},
            }
            await self.create(route.RouteClass, name, spec=spec)

    def _start_knot(self, zone, port):
        workspace = self.exits.enter_context(Workspace())
        (workspace.path / "zone").write_text(ZONE_FILE)
        config = workspace.path / "knot.conf"
        config.write_text(KNOT_CONFIG.format(folder=workspace.path, zone=zone, port=port, key=TSIG))
        return workspace.start("knot", ["knotd", "-c", config])

    async def grow_to(self, count):
        for number in range(self.count, count):
            spec = {"selector": {"app": name_of(number)}, "ports": [{"port": 80}]}
            await self.create(Service, name_of(number), spec=spec)
        await super().grow_to(count)

    def spec(self, number):
        class_name = "second" if is_on_second_system(number) else "first"
        return {
            "className": class_name,
            "host": f"{name_of(number)}.{class_name}.example",
            "service": {"name": name_of(number)},
        }

    async def damage(self, name):
        return await self.delete_child(Ingress, f"{name}-route")

    async def outages(self):
        self._servers["second"].send_signal(signal.SIGSTOP)
        await self.annotate(filter(is_on_second_system, range(self.count)))
        yield "the first seconds of an outage"
        await asyncio.sleep(60)
        yield "later in the outage"


SCENARIOS = {scenario.name: scenario for scenario in (Postgres, Kafka, Route)}
