"""The Secrets: one that stores a credential, and one that publishes it to applications."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.services.kinds import Address, Bucket, Service

_SUFFIXES = {
    "PostgreSQLServer": "server",
    "PostgreSQLDatabase": "database",
    "Bucket": "bucket",
    "MQTTAccess": "mqtt",
}


def store_name(obj: Service) -> str:
    return kw.child_name(Secret, obj.metadata.name, _SUFFIXES[obj.kind], "store")


async def password(obj: Service, ctx: kw.Context, hold: bool = False) -> str:
    assert not isinstance(obj, Bucket)
    store, wanted = kw.ObjectMeta(name=store_name(obj)), {"": obj.spec.password_rotation}
    return (await workloads.passwords(ctx, store, wanted, hold=hold))[""]


async def publish(obj: Service, ctx: kw.Context, type: str, values: dict[str, str]) -> None:
    name = obj.spec.secret_name or kw.child_name(Secret, obj.metadata.name, _SUFFIXES[obj.kind])
    if name == store_name(obj):
        raise kw.Failed("Conflict", f"the Secret name {name} is taken")
    values = {"provider": obj.status.backend, **values}
    await ctx.apply(workloads.connection_secret(kw.ObjectMeta(name=name), type, values))
    await ctx.prune(Secret)
    obj.status.binding.name, obj.status.provisioned = name, True


def postgresql(at: Address, database: str, username: str, password: str) -> dict[str, str]:
    """A URI cannot carry an authority, so it asks only for encryption."""
    values = workloads.login_values("postgresql", at.host, at.port, username, password)
    values["uri"] += f"/{database}?sslmode={'disable' if at.sslmode == 'disable' else 'require'}"
    return values | {"database": database, "sslmode": at.sslmode, "ca.crt": pem(at.ca_pem)}


def pem(text: str) -> str:
    return text and f"{text.rstrip()}\n"
