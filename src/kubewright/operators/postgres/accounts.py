"""Users, databases and connection Secrets. A password is stored, then set, then published."""

from urllib.parse import quote

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Pod, Secret
from kubewright.operators.postgres import names
from kubewright.operators.postgres.kinds import PostgresCluster, User
from kubewright.operators.postgres.remote import agent
from kubewright.workloads import naming


def users_of(cluster: PostgresCluster) -> list[User]:
    """With the databases' owners, each of whom has its own databases first."""
    users = {user.name: kw.from_dict(user.to_dict(), User) for user in cluster.spec.users}
    for database in reversed(cluster.spec.databases):
        _check(database.name, database.name in ("postgres", "template0", "template1"))
        name = database.owner or database.name
        owner = users.setdefault(name, User(name=name))
        owner.databases = list(dict.fromkeys([database.name, *owner.databases]))
    taken: dict[str, str] = {}
    for name, user in users.items():
        _check(name, name in ("postgres", "public", "none") or name.startswith(("pg_", "_kw_")))
        for other in (*user.databases, *user.roles):
            _check(other, other.startswith("_kw_"))
        user.secret_name = user.secret_name or kw.child_name(
            Secret, naming.name(cluster, "user"), name
        )
        if taken.setdefault(user.secret_name, name) != name or _is_ours(cluster, user.secret_name):
            raise kw.Failed("InvalidName", f"the Secret name {user.secret_name} is taken")
    return list(users.values())


async def passwords_of(cluster: PostgresCluster, ctx: kw.Context) -> dict[str, str]:
    """The generated ones are retained, so that they still work when the cluster comes back."""
    users = [*users_of(cluster), User(name=names.POOLER)]
    generated = {user.name: user.password_rotation for user in users if not user.password}
    given = {user.name: await ctx.secret(user.password) for user in users if user.password}
    for name, password in given.items():
        if not password.isprintable() or not password:
            raise kw.Failed("InvalidSecret", f"the password of {name!r} is not one line")
    return given | await workloads.passwords(ctx, naming.metadata(cluster, "passwords"), generated)


async def converge(cluster: PostgresCluster, ctx: kw.Context, primary: Pod) -> None:
    spec, users, passwords = cluster.spec, users_of(cluster), await passwords_of(cluster, ctx)
    own = [User(name=names.MONITOR, roles=["pg_monitor"])]
    if spec.pooler:
        own.append(User(name=names.POOLER, databases=[d.name for d in spec.databases]))
    roles = [
        {key: getattr(user, key) for key in ("name", "databases", "roles", "options")}
        | {"password": passwords.get(user.name)}
        for user in (*users, *own)
    ]
    databases = [
        {"name": d.name, "owner": d.owner or d.name, "extensions": d.extensions}
        for d in spec.databases
    ]
    refused = await (await ctx.use(agent, ctx)).set_accounts(primary, roles, databases)
    authority = (await ctx.need(Secret, naming.name(cluster, "server-tls"))).data["ca.crt"]
    for user in users:
        await ctx.apply(_connection(cluster, user, passwords[user.name], authority))
    if refused:
        raise kw.Failed("Refused", refused)


def _check(name: str, is_reserved: bool) -> None:
    if is_reserved or len(name.encode()) > 63:  # PostgreSQL would cut it short, in silence
        problem = "is reserved" if is_reserved else "is longer than 63 bytes"
        raise kw.Failed("InvalidName", f"{name!r} {problem}")


def _is_ours(cluster: PostgresCluster, secret: str) -> bool:
    parts = "authority", "member-tls", "server-tls", "passwords", "pooler", "repository", "source"
    return secret in (naming.name(cluster, part) for part in parts)


def _connection(cluster: PostgresCluster, user: User, password: str, authority: bytes) -> Secret:
    database = next(iter(user.databases), "postgres")

    def login(part: str) -> dict[str, str]:
        host = naming.host(cluster, part)
        values = workloads.login_values("postgresql", host, names.POSTGRES, user.name, password)
        return values | {"uri": f"{values['uri']}/{quote(database, safe='')}?sslmode=require"}

    values = login("") | {"database": database, "ca.crt": authority.decode(errors="replace")}
    for part in ("replica", *["pooler"] * bool(cluster.spec.pooler)):
        values[f"{part}-uri"] = login(part)["uri"]
    metadata = kw.ObjectMeta(name=user.secret_name or "", labels=naming.labels(cluster, "user"))
    return workloads.connection_secret(metadata, "postgresql", values)
