"""Apache Kafka from its makers' jars, as one KRaft node on loopback."""

import asyncio
import collections
import contextlib
import subprocess
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import confluent_kafka as ck
from confluent_kafka.admin import AdminClient

import kubewright as kw
from kubewright import pki
from kubewright.operators.kafka import KafkaConnection
from kubewright.operators.kafka.client.session import Session
from kubewright.testing.programs import cache_dir
from kubewright.testing.workspace import free_ports
from kubewright.workloads import Certificate
from support.systems import maven
from support.world import secret

VERSION = "4.2.0"
LOGIN = {"username": "operator", "password": "only-on-loopback"}
WRITES = "create_", "delete_", "alter_", "incremental_"


def jars():
    if not (home := cache_dir() / f"kafka-{VERSION}").exists():
        own = [f"org.apache.kafka:{name}:{VERSION}" for name in ("kafka_2.13", "kafka-tools")]
        with tempfile.TemporaryDirectory(dir=cache_dir()) as folder:
            (inner := Path(folder, "jars")).mkdir()
            maven.resolve([*own, "org.slf4j:slf4j-simple:1.7.36"], inner)
            inner.rename(home)
    return home


class Broker:
    """`plain` lets anyone do anything, for the tests' own clients. `secure` is SCRAM over TLS."""

    def __init__(self, workspace):
        self.workspace, (plain, secure, controller) = workspace, free_ports(3)
        self.plain, self.secure = f"127.0.0.1:{plain}", f"127.0.0.1:{secure}"
        authority = pki.new_authority("kafka", timedelta(days=7))
        pair = pki.issue(authority, "kafka", timedelta(days=7), hosts=["127.0.0.1"])
        self.ca, key = authority.certificate.decode(), Certificate("", b"", pair.key, b"").pkcs8
        (pem := workspace.path / "kafka.pem").write_bytes(key + pair.certificate)
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        protocols = "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL"
        self.config = workspace.path / "kafka.properties"
        self.config.write_text(f"""
            node.id=1
            process.roles=broker,controller
            controller.quorum.voters=1@127.0.0.1:{controller}
            controller.listener.names=CONTROLLER
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,{protocols}
            listeners=PLAINTEXT://{self.plain},SASL_SSL://{self.secure},CONTROLLER://127.0.0.1:{controller}
            log.dirs={workspace.path}/kafka
            sasl.enabled.mechanisms=SCRAM-SHA-512
            listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={scram}
            ssl.keystore.type=PEM
            ssl.keystore.location={pem}
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS;User:operator
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            group.initial.rebalance.delay.ms=0
            log.index.size.max.bytes=4096
        """)
        user = "SCRAM-SHA-512=[name={username},password={password}]".format(**LOGIN)
        flags = "--cluster-id=a2V3cmlnaHQtdGVzdHMtMQ", f"--add-scram={user}"
        self.tool("kafka.tools.StorageTool", "format", f"--config={self.config}", *flags)
        self.start()

    def java(self, main, *arguments):
        options = (
            "-Xmx768m",
            "-XX:TieredStopAtLevel=1",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        )
        return ["java", *options, "-cp", f"{jars()}/*", main, *map(str, arguments)]

    def tool(self, main, *arguments):
        return subprocess.check_output(self.java(main, *arguments), text=True)

    def start(self):
        self.process = self.workspace.start("kafka", self.java("kafka.Kafka", self.config))
        self.admin = AdminClient({"bootstrap.servers": self.plain, "log_level": 0})
        while self.process.poll() is None:
            with contextlib.suppress(ck.KafkaException):
                if self.admin.list_topics(timeout=2).brokers:
                    return
            time.sleep(0.2)
        raise AssertionError(self.workspace.log("kafka").read_text())

    @contextlib.asynccontextmanager
    async def stopped(self):
        self.process.terminate()
        await asyncio.to_thread(self.process.wait)
        try:
            yield
        finally:
            await asyncio.to_thread(self.start)

    async def connect(self, world, **grant):
        """The default KafkaConnection, by TLS and SCRAM."""
        await world.client.create(secret("admin", ca=self.ca, **LOGIN))
        spec = {
            "default": True,
            "bootstrapServers": [self.secure],
            "namespace": world.namespace,
            "ca": {"name": "admin", "key": "ca"},
            "sasl": {key: {"name": "admin", "key": key} for key in LOGIN},
            "allow": [{"namespaces": ["*"], **grant}],
        }
        data = {"metadata": {"name": "main"}, "spec": spec}
        return await world.client.create(kw.from_dict(data, KafkaConnection))

    def topics(self):
        return self.admin.list_topics(timeout=20).topics

    def produce(self, topic, *values, login=None, **more):
        producer, errors = ck.Producer(self._options(login)), []
        for value in values:
            producer.produce(
                topic, value, on_delivery=lambda error, _: errors.append(error), **more
            )
        assert producer.flush(30) == 0
        for error in filter(None, errors):
            raise ck.KafkaException(error)

    @contextlib.contextmanager
    def consumer(self, topic, group="nobody", login=None):
        options = {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
        with contextlib.closing(ck.Consumer(self._options(login) | options)) as consumer:
            consumer.subscribe([topic])
            yield consumer

    def read(self, topic, count, group="nobody", login=None):
        """So many records. A named group commits them."""
        with self.consumer(topic, group, login) as consumer:
            values = []
            for _ in range(count):
                record = consumer.poll(30)
                if record.error():
                    raise ck.KafkaException(record.error())
                values.append(record.value().decode())
            if group != "nobody":
                consumer.commit(asynchronous=False)
        return values

    def _options(self, login):
        """`login` is a user's Secret."""
        if login is None:
            return {"bootstrap.servers": self.plain, "log_level": 0}
        keys = {"bootstrap.servers": "bootstrap-servers", "ssl.ca.pem": "ca.crt"}
        keys |= {"sasl.username": "username", "sasl.password": "password"}
        keys |= {key: key for key in ("security.protocol", "sasl.mechanism")}
        values = {option: login.data[key].decode() for option, key in keys.items()}
        return values | {"log_level": 0}


@contextlib.contextmanager
def counting_requests():
    """Count the operator's requests to Kafka, by the name of the client's method."""
    counts = collections.Counter()
    send = Session.send

    def counted(self, method, *arguments, **options):
        counts[method.__name__] += 1
        return send(self, method, *arguments, **options)

    Session.send = counted
    try:
        yield counts
    finally:
        Session.send = send
