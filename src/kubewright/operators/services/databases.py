"""The reconciler of a PostgreSQLDatabase."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.postgres import PostgresCluster
from kubewright.operators.services import backends, bindings, placing
from kubewright.operators.services.backends.protocols import Databases
from kubewright.operators.services.class_kinds import ServiceClass
from kubewright.operators.services.kinds import Address, PostgreSQLDatabase, PostgreSQLServer
from kubewright.operators.services.placing import Place
from kubewright.operators.services.registry import EVERY, operator


@operator.reconciler(
    PostgreSQLDatabase,
    owns=[Secret],
    reads=[*placing.READS, PostgreSQLServer, PostgresCluster],
    every=EVERY,
)
async def reconcile(database: PostgreSQLDatabase, ctx: kw.Context) -> None:
    place, address, api = await _reach(database, ctx)
    status, name = database.status, place.id.name
    await placing.claim(database, ctx, place, await api.mark_of(name))
    password = await bindings.password(database, ctx)
    await api.provide(place.id)
    if status.credential_hash != workloads.digest(password) or not await api.admits(name, password):
        await api.set_password(name, password)
        status.credential_hash = workloads.digest(password)
    values = bindings.postgresql(address, name, name, password)
    await bindings.publish(database, ctx, "postgresql", values)

    place.check_allowed(database)
    if refused := set(database.spec.extensions) - set(place.spec.extensions):
        said = f"{status.class_name} does not allow the extension {', '.join(sorted(refused))}"
        raise kw.Failed("NotAllowed", said)
    if database.spec.extensions:
        await api.add_extensions(name, database.spec.extensions)


@reconcile.finalizer(when=placing.is_to_be_deleted)
async def delete(database: PostgreSQLDatabase, ctx: kw.Context) -> None:
    if database.status.name and not await _goes_with_its_server(database, ctx):
        place, _, api = await _reach(database, ctx)
        if await api.mark_of(place.id.name) in (None, place.id.mark):
            await api.delete(place.id)
    await workloads.forget_credentials(ctx)


async def _reach(database: PostgreSQLDatabase, ctx: kw.Context) -> tuple[Place, Address, Databases]:
    if database.spec.server:
        server = await ctx.need(PostgreSQLServer, database.spec.server)
        is_open = database.status.name or not server.metadata.deletion_timestamp
        ctx.require(is_open, "ServerNotReady", f"{database.spec.server} is being deleted")
        address, is_up = server.status.address, not server.status.password_pending
        ctx.require(address.host and is_up, "ServerNotReady", f"{database.spec.server} says why")
        chosen = await ctx.need(ServiceClass, server.status.class_name)
        placing.admit(database, chosen)
        place = placing.place_in(database, chosen, backends.POSTGRES, server.status.name)
        store = await ctx.need(Secret, bindings.store_name(server))
        password = b"".join(store.data.values()).decode()
    else:
        place = await placing.locate(database, ctx)
        given, secrets = place.spec.postgres, await place.secrets(ctx)
        assert given
        address = Address(host=given.host, port=given.port, sslmode=given.sslmode)
        address.username, address.ca_pem = secrets["username"], secrets.get("ca", "")
        password = secrets["password"]
    return place, address, await ctx.use(backends.databases, address, password)


async def _goes_with_its_server(database: PostgreSQLDatabase, ctx: kw.Context) -> bool:
    """Then it is not dropped, and so is in the server's final backup."""
    if not database.spec.server:
        return False
    if not (server := await ctx.get(PostgreSQLServer, database.spec.server, fresh=True)):
        return True
    if server.status.backend == "cluster":  # which a namespace's deletion takes along
        running = await ctx.get(PostgresCluster, server.status.name)
        if not running or running.metadata.deletion_timestamp:
            return True
    return bool(server.metadata.deletion_timestamp) and placing.is_to_be_deleted(server)
