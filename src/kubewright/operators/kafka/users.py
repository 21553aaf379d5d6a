"""The reconciler of a KafkaUser. A password is stored, then set, then published."""

from datetime import timedelta

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.kafka import claims, deletions
from kubewright.operators.kafka.admin import ITERATIONS, Acl, Admin
from kubewright.operators.kafka.claims import Place
from kubewright.operators.kafka.kinds import KafkaUser
from kubewright.operators.kafka.registry import operator


@operator.reconciler(
    KafkaUser,
    owns=[Secret],
    reads=claims.reads(KafkaUser),
    may=[deletions.MAY],
    every=timedelta(minutes=2),
)
async def reconcile(user: KafkaUser, ctx: kw.Context) -> None:
    place, status = await claims.locate(user, ctx), user.status
    if not status.name:  # one that is no longer allowed must still lose its ACLs
        place.require(place.name)
    options = await claims.options_for(place.connection, ctx)
    if place.name == options.get("sasl.username"):
        raise kw.Failed("NotAllowed", "that is the operator's own user")
    admin, cluster = await claims.connect(user, ctx, place)
    present, credentials = await admin.acls(place.name), await admin.credentials(place.name)
    if (credentials or present) and not (status.name or user.spec.adopt):
        raise kw.Failed("Conflict", f"the user {place.name} exists; adopt: true takes it over")
    for acl in () if status.name else present:  # a new password would inherit another's access
        place.require(acl.name)
    await claims.claim(user, ctx, place, cluster)
    wanted = _acls(user, place)
    allowed = [acl for acl in wanted if place.grant_for(acl.name) and place.grant_for(place.name)]
    await _grant(user, ctx, admin, place, allowed, present)
    place.require(place.name)

    store = kw.ObjectMeta(name=_store(user))
    [password] = (await workloads.passwords(ctx, store, {"": user.spec.password_rotation})).values()
    mechanism, digest = place.connection.spec.clients.mechanism, workloads.digest(password)
    secret = _connection(user, place, password, options.get("ssl.ca.pem"))
    await ctx.ensure(secret)  # if its name is taken, the old password must go on working
    if (status.credential_hash, credentials.get(mechanism)) != (digest, ITERATIONS):
        await admin.set_password(place.name, mechanism, password)
        status.credential_hash = digest
    for other in credentials.keys() - {mechanism}:
        await admin.set_password(place.name, other, None)
    user.status.binding.name = (await ctx.apply(secret)).metadata.name
    await ctx.prune()
    for acl in wanted:
        place.require(acl.name)


@reconcile.finalizer(when=deletions.is_wanted)
async def delete(user: KafkaUser, ctx: kw.Context) -> None:
    await deletions.delete(user, ctx)
    await workloads.forget_credentials(ctx)


def _store(user: KafkaUser) -> str:
    return kw.child_name(Secret, user.metadata.name, "kafka-password")


def _acls(user: KafkaUser, place: Place) -> list[Acl]:
    """READ and WRITE each bring DESCRIBE with them."""
    spec, groups = user.spec, user.spec.groups
    if groups is None:
        groups = [f"{prefix}*" for prefix, _ in place.grants[:1] if spec.read]
    return [
        *(Acl("READ", "TOPIC", name) for name in spec.read),
        *(Acl("WRITE", "TOPIC", name) for name in spec.write),
        *(Acl("READ", "GROUP", name) for name in groups),
        *(Acl("WRITE", "TRANSACTIONAL_ID", name) for name in spec.transactional_ids),
    ]


async def _grant(
    user: KafkaUser,
    ctx: kw.Context,
    admin: Admin,
    place: Place,
    wanted: list[Acl],
    present: list[Acl],
) -> None:
    """An ACL that an admin gave it outside the namespace's prefixes stays."""
    status = user.status
    ours = [acl for acl in present if str(acl) in status.acls or place.grant_for(acl.name)]
    if extra := [acl for acl in ours if acl not in wanted]:
        await admin.remove_acls(place.name, extra)
    status.acls = sorted(map(str, wanted))
    if missing := [acl for acl in wanted if acl not in present]:
        await ctx.checkpoint()
        await admin.add_acls(place.name, missing)


def _connection(user: KafkaUser, place: Place, password: str, authority: str | None) -> Secret:
    """With a file for Java's clients and tools."""
    spec = place.connection.spec
    servers = ",".join(spec.clients.bootstrap_servers or spec.bootstrap_servers)
    tls = spec.tls if spec.clients.tls is None else spec.clients.tls
    module = "org.apache.kafka.common.security.scram.ScramLoginModule"
    java = {
        "security.protocol": "SASL_SSL" if tls else "SASL_PLAINTEXT",
        "sasl.mechanism": spec.clients.mechanism,
        "sasl.jaas.config": f'{module} required username="{place.name}" password="{password}";',
    }
    values = {"bootstrap-servers": servers, **java}
    values |= {"username": place.name, "password": password}
    if tls and authority:
        values["ca.crt"] = f"{authority}\n"
        pem = "\\n".join(line.replace("\\", "\\\\") for line in authority.splitlines())
        java |= {"ssl.truststore.type": "PEM", "ssl.truststore.certificates": pem}
    lines = [f"{key}={value}\n" for key, value in ({"bootstrap.servers": servers} | java).items()]
    name = user.spec.secret_name or kw.child_name(Secret, user.metadata.name, "kafka")
    if name == _store(user):
        raise kw.Failed("Conflict", f"the Secret name {name} is taken")
    values["client.properties"] = "".join(lines)
    return workloads.connection_secret(kw.ObjectMeta(name=name), "kafka", values)
