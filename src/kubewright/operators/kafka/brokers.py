"""Reaching the brokers that a KafkaConnection describes."""

from typing import NamedTuple

import kubewright as kw
from kubewright.operators.kafka.client.admin import Admin, kafka
from kubewright.operators.kafka.client.types import KafkaCluster
from kubewright.operators.kafka.kinds import KafkaConnection


class Brokers(NamedTuple):
    """A client for a Kafka cluster, and the cluster as it has just described itself."""

    admin: Admin
    cluster: KafkaCluster


async def connect(connection: KafkaConnection, ctx: kw.Context) -> Brokers:
    """Open a client for a connection, or reuse one, and ask which cluster it leads to."""
    admin = await ctx.use(kafka, await client_options(connection, ctx))
    return Brokers(admin, await admin.cluster())


def is_unreachable(connection: KafkaConnection) -> bool:
    """Tell whether the connection's last reconcile could not reach the brokers."""
    ready = connection.status.condition("Ready")
    return ready is not None and ready.reason == "Unreachable"


async def client_options(connection: KafkaConnection, ctx: kw.Context) -> dict[str, str]:
    """Return librdkafka's configuration for a connection, with the values of its Secrets."""
    spec = connection.spec
    protocol = "SSL" if spec.tls else "PLAINTEXT"
    options = {
        "bootstrap.servers": ",".join(spec.bootstrap_servers),
        "security.protocol": f"SASL_{protocol}" if spec.sasl else protocol,
    }
    secret_refs: dict[str, kw.SecretRef | None] = {}
    if spec.tls:
        secret_refs["ssl.ca.pem"] = spec.ca
        secret_refs["ssl.certificate.pem"] = spec.certificate
        secret_refs["ssl.key.pem"] = spec.key
    if spec.sasl:
        options["sasl.mechanism"] = spec.sasl.mechanism
        secret_refs["sasl.username"] = spec.sasl.username
        secret_refs["sasl.password"] = spec.sasl.password
    for key, ref in secret_refs.items():
        if ref:
            options[key] = await ctx.secret(ref, namespace=spec.namespace)
    return options
