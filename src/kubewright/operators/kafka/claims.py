"""Which name in which cluster a resource stands for. Kafka has no tags to keep that in."""

from dataclasses import dataclass
from typing import Any

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.kafka.admin import Admin, Cluster, kafka
from kubewright.operators.kafka.group_kinds import KafkaConsumerGroup
from kubewright.operators.kafka.kinds import Grant, KafkaConnection, KafkaTopic, KafkaUser

Claimant = KafkaTopic | KafkaConsumerGroup | KafkaUser


def _key(obj: Claimant) -> str:
    return obj.status.name or obj.spec.name or f"*{obj.metadata.name}"


INDEXES: dict[str, kw.Index[Any]] = {
    kind.__name__: kw.Index(kind, _key) for kind in (KafkaTopic, KafkaConsumerGroup, KafkaUser)
}


def _is_down(connection: KafkaConnection) -> bool:
    ready = connection.status.condition("Ready")
    return bool(ready and ready.reason == "Unreachable")


def reads(kind: type[Claimant]) -> list[Any]:
    connections = kw.Watch(
        KafkaConnection, changes=lambda c: (c.spec, c.status.cluster_id, _is_down(c))
    )
    return [connections, Secret, INDEXES[kind.__name__]]


@dataclass
class Place:
    connection: KafkaConnection
    name: str
    grants: list[tuple[str, Grant]]
    """The namespace's prefixes."""

    def grant_for(self, name: str) -> Grant | None:
        """With a final *, it must cover all names that start so."""
        fitting = (
            grant for prefix, grant in self.grants if name.removesuffix("*").startswith(prefix)
        )
        return None if name.startswith("__") or name in (".", "..", "_*") else next(fitting, None)

    def require(self, name: str) -> Grant:
        if grant := self.grant_for(name):
            return grant
        prefixes = ", ".join(repr(prefix) for prefix, _ in self.grants)
        allowed = f"only names that start with {prefixes}" if prefixes else "nothing"
        said = f"{self.connection.metadata.name} allows this namespace {allowed}"
        raise kw.Failed(
            "NotAllowed", f"{name} is internal" if name.startswith("__") else f"{name}: {said}"
        )


def place_of(obj: Claimant, connections: list[KafkaConnection]) -> Place:
    wanted = obj.status.connection or obj.spec.connection
    found = [c for c in connections if (c.metadata.name == wanted if wanted else c.spec.default)]
    if wanted and not found:
        raise kw.Wait("MissingKafkaConnection", f"{wanted} does not exist")
    connection = workloads.the_default(KafkaConnection, found)
    namespace = obj.metadata.namespace
    grants = [
        (prefix.replace("{namespace}", namespace), grant)
        for grant in connection.spec.allow
        if grant.admits(namespace)
        for prefix in grant.prefixes
    ]
    name = obj.status.name or obj.spec.name or (grants[0][0] if grants else "") + obj.metadata.name
    if len(name) > 249:
        raise kw.Failed("InvalidName", "with its prefix, it has more than 249 characters")
    return Place(connection, name, grants)


async def locate(obj: Claimant, ctx: kw.Context) -> Place:
    return place_of(obj, await ctx.list(KafkaConnection))


async def options_for(connection: KafkaConnection, ctx: kw.Context) -> dict[str, str]:
    spec = connection.spec
    protocol = "SASL_" * bool(spec.sasl) + ("SSL" if spec.tls else "PLAINTEXT")
    options = {"bootstrap.servers": ",".join(spec.bootstrap_servers), "security.protocol": protocol}
    secrets: dict[str, kw.SecretRef | None] = {}
    if spec.tls:
        secrets |= {
            "ssl.ca.pem": spec.ca,
            "ssl.certificate.pem": spec.certificate,
            "ssl.key.pem": spec.key,
        }
    if sasl := spec.sasl:
        options["sasl.mechanism"] = sasl.mechanism
        secrets |= {"sasl.username": sasl.username, "sasl.password": sasl.password}
    for key, ref in secrets.items():
        options |= {key: await ctx.secret(ref, namespace=spec.namespace)} if ref else {}
    return options


async def connect(obj: Claimant, ctx: kw.Context, place: Place) -> tuple[Admin, Cluster]:
    """The brokers, if they are still the same ones and the name is not another's."""
    if _is_down(place.connection):  # it alone keeps trying, and wakes the rest
        raise kw.Wait("Unreachable", f"KafkaConnection {place.connection.metadata.name} says why")
    admin = await ctx.use(kafka, await options_for(place.connection, ctx))
    cluster = await admin.cluster()
    if obj.status.cluster_id not in ("", cluster.id):
        said = f"it is in {obj.status.cluster_id}, and the connection leads to {cluster.id}"
        raise kw.Failed("WouldMove", said)
    await _give_way(obj, ctx, place, cluster)
    return admin, cluster


async def claim(obj: Claimant, ctx: kw.Context, place: Place, cluster: Cluster) -> None:
    """Stored before anything is made, so that after a crash it is known to be ours."""
    if not obj.status.name:
        going = place.connection.metadata.deletion_timestamp
        ctx.require(not going, "MissingKafkaConnection", "it is being deleted")
        obj.status.connection, obj.status.cluster_id = place.connection.metadata.name, cluster.id
        obj.status.name = place.name
        await ctx.checkpoint()
        await _give_way(obj, ctx, place, cluster)


def release(obj: Claimant) -> None:
    obj.status.connection = obj.status.cluster_id = obj.status.name = ""
    if isinstance(obj, KafkaTopic):
        obj.status.topic_id = ""


async def claimants(ctx: kw.Context, kind: str, *keys: str) -> list[Claimant]:
    index = INDEXES[kind]
    # One that cannot be read has claimed nothing that we could know of.
    lists = [
        await ctx.list(
            index.kind, namespace=kw.ALL_NAMESPACES, where=index(key), on_error=lambda _: None
        )
        for key in keys
    ]
    return list({obj.metadata.uid: obj for found in lists for obj in found}.values())


async def _give_way(obj: Claimant, ctx: kw.Context, place: Place, cluster: Cluster) -> None:
    """The established one keeps a name, and otherwise the oldest gets it."""

    def rank(it: Claimant) -> tuple[object, ...]:
        has_topic = isinstance(it, KafkaTopic) and it.status.topic_id
        age = it.metadata.creation_timestamp, it.metadata.namespace, it.metadata.name
        return not has_topic, not it.status.name, *age

    stems = {f"*{place.name.removeprefix(prefix)}" for prefix, _ in place.grants}
    for other in await claimants(ctx, obj.kind, place.name, *sorted(stems)):
        if other.metadata.uid == obj.metadata.uid or rank(obj) < rank(other):
            continue
        if other.status.name:
            is_rival = (other.status.cluster_id, other.status.name) == (cluster.id, place.name)
        else:
            is_rival = await _could_claim(other, ctx, place)
        if is_rival:
            release(obj)
            owner = f"{other.metadata.namespace}/{other.metadata.name}"
            raise kw.Failed("Conflict", f"{place.name} belongs to {obj.kind} {owner}")


async def _could_claim(other: Claimant, ctx: kw.Context, place: Place) -> bool:
    if other.status.condition("Stalled") or other.metadata.deletion_timestamp:
        return False
    try:
        theirs = await locate(other, ctx)
    except (kw.Wait, kw.Failed):
        return False
    same = (theirs.connection.metadata.name, theirs.name) == (
        place.connection.metadata.name,
        place.name,
    )
    return same and bool(theirs.grant_for(theirs.name))
