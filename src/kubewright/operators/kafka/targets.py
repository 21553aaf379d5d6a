"""Working out what a resource stands for: which connection it uses, and its name in Kafka."""

from dataclasses import dataclass
from typing import NamedTuple

import kubewright as kw
from kubewright import workloads
from kubewright.operators.kafka.group_kinds import KafkaConsumerGroup
from kubewright.operators.kafka.kinds import Grant, KafkaConnection, KafkaTopic, KafkaUser

KafkaResource = KafkaTopic | KafkaConsumerGroup | KafkaUser
"""A resource that stands for something with a name in Kafka."""

MAX_NAME_LENGTH = 249
_INTERNAL_PREFIX = "__"


class AllowedPrefix(NamedTuple):
    """A prefix that a namespace may use, and the entry of the `allow` list that says so."""

    prefix: str
    grant: Grant


@dataclass
class Target:
    """A resource's connection and its name in Kafka, with the names that its namespace may use."""

    connection: KafkaConnection
    name: str
    prefixes: list[AllowedPrefix]

    def grant_for(self, name: str) -> Grant | None:
        """Return the grant that allows a name. If that ends in *, it must allow all matches."""
        # Kafka forbids the names . and .., and _* would also match its internal topics.
        if name.startswith(_INTERNAL_PREFIX) or name in (".", "..", "_*"):
            return None
        for prefix, grant in self.prefixes:
            if name.removesuffix("*").startswith(prefix):
                return grant
        return None

    def require_allowed(self, name: str) -> Grant:
        """Return the grant that allows a name, or fail as `NotAllowed`."""
        if grant := self.grant_for(name):
            return grant
        if name.startswith(_INTERNAL_PREFIX):
            raise kw.Failed("NotAllowed", f"{name} is internal to Kafka")
        prefixes = ", ".join(repr(allowed.prefix) for allowed in self.prefixes)
        allowed = f"only names that start with {prefixes}" if prefixes else "nothing"
        connection = self.connection.metadata.name
        raise kw.Failed("NotAllowed", f"{name}: {connection} allows this namespace {allowed}")


async def find_target(obj: KafkaResource, ctx: kw.Context) -> Target:
    """Return a resource's target in the connection that it is bound to, asks for or defaults to."""
    return target_in(obj, await _connection_of(obj, ctx))


def target_in(obj: KafkaResource, connection: KafkaConnection) -> Target:
    """Return a resource's target in a given connection. A name that it already owns stays."""
    prefixes = _prefixes_of(obj.metadata.namespace, connection)
    default_prefix = prefixes[0].prefix if prefixes else ""
    name = obj.status.name or obj.spec.name or default_prefix + obj.metadata.name
    if len(name) > MAX_NAME_LENGTH:
        message = f"with its prefix, the name has more than {MAX_NAME_LENGTH} characters"
        raise kw.Failed("InvalidName", message)
    return Target(connection, name, prefixes)


def namespace_may_use(namespace: str, connection: KafkaConnection, name: str) -> bool:
    """Tell whether a connection allows a namespace this name."""
    return Target(connection, name, _prefixes_of(namespace, connection)).grant_for(name) is not None


def _prefixes_of(namespace: str, connection: KafkaConnection) -> list[AllowedPrefix]:
    return [
        AllowedPrefix(prefix.replace("{namespace}", namespace), grant)
        for grant in connection.spec.allow
        if grant.admits(namespace)
        for prefix in grant.prefixes
    ]


async def _connection_of(obj: KafkaResource, ctx: kw.Context) -> KafkaConnection:
    """Read only the one connection if its name is known, so that no other's outage wakes `obj`."""
    name = obj.status.connection or obj.spec.connection
    if not name:
        defaults = [item for item in await ctx.list(KafkaConnection) if item.spec.default]
        return workloads.the_default(KafkaConnection, defaults)
    connection = await ctx.get(KafkaConnection, name)
    if connection is None:
        raise kw.Wait("MissingKafkaConnection", f"KafkaConnection {name} does not exist")
    return connection
