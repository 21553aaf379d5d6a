"""The reconciler of a PostgreSQLServer."""

import dataclasses
import math

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.services import backends, bindings, placing
from kubewright.operators.services.backends import cluster
from kubewright.operators.services.backends.protocols import POLL, Server, Servers, Shape, later
from kubewright.operators.services.kinds import PostgreSQLDatabase, PostgreSQLServer
from kubewright.operators.services.placing import Place
from kubewright.operators.services.registry import EVERY, operator

DATABASES = kw.Index(PostgreSQLDatabase, lambda database: database.spec.server or "")


@operator.reconciler(
    PostgreSQLServer,
    owns=[Secret, *cluster.OWNS],
    reads=[*placing.READS, *cluster.READS, DATABASES],
    every=EVERY,
)
async def reconcile(server: PostgreSQLServer, ctx: kw.Context) -> None:
    place, status = await placing.locate(server, ctx), server.status
    api = await _backend(server, ctx, place)
    await _await_operation(server, api)
    if not (found := await api.find(place.id.name)):
        wanted = _wanted(server, ctx, place, None)
        await placing.claim(server, ctx, place, None)
        password = await bindings.password(server, ctx, hold=True)
        status.operation = await api.create(place.id, wanted, password)
        status.credential_hash, status.password_pending = workloads.digest(password), True
        raise later("Creating")

    await placing.claim(server, ctx, place, found.mark)
    status.version, status.storage_gib = found.shape.version, found.shape.storage_gib
    await _publish(server, ctx, place, api, found)
    wanted = _wanted(server, ctx, place, found)
    grown = dataclasses.replace(wanted, storage_gib=max(wanted.storage_gib, status.storage_gib))
    if grown != found.shape or found.outdated:
        status.operation = await api.change(place.id, found.shape, grown)
        raise later("Changing", "" if found.ready else found.state)
    if not found.ready:
        raise later("NotAvailable" if status.provisioned else "Creating", found.state)
    status.requested_gib = wanted.storage_gib


@reconcile.finalizer
async def delete(server: PostgreSQLServer, ctx: kw.Context) -> None:
    databases = await ctx.list(PostgreSQLDatabase, where=DATABASES(server.metadata.name))
    names = ", ".join(database.metadata.name for database in databases)
    if databases and server.status.provisioned and server.status.password_pending:
        place = await placing.locate(server, ctx)  # they cannot be dropped without a password
        await _await_operation(server, api := await _backend(server, ctx, place))
        if found := await api.find(place.id.name):
            await _publish(server, ctx, place, api, found)
        ctx.requeue(POLL)
    ctx.require(not databases, "InUse", f"delete these first: {names}")
    if not placing.is_to_be_deleted(server):
        return
    if server.status.name:
        place = await placing.locate(server, ctx)
        api = await _backend(server, ctx, place)
        await _await_operation(server, api)
        if (found := await api.find(place.id.name)) and found.mark == place.id.mark:
            if not found.leaving:
                backup = server.spec.final_backup and not place.skipped(ctx, ["finalBackup"])
                name = f"{place.id.name[:48].rstrip('-')}-final-{server.metadata.uid[:8]}"
                server.status.operation = await api.delete(place.id, name if backup else "")
            raise later("Deleting")
    await workloads.forget_credentials(ctx)


async def _backend(server: PostgreSQLServer, ctx: kw.Context, place: Place) -> Servers:
    if place.spec.cluster:
        return cluster.InCluster(ctx, place.spec, bindings.store_name(server))
    secrets = await place.secrets(ctx)
    return await ctx.use(backends.servers, place.backend.name, place.spec, secrets)


async def _await_operation(server: PostgreSQLServer, api: Servers) -> None:
    status = server.status
    try:
        if status.operation and not await api.is_done(status.operation):
            raise later("InProgress", f"{status.backend} is at work")
    except kw.Failed as failure:
        if failure.reason == "OperationFailed":  # it is tried again, in a while
            status.operation = ""
            status.credential_hash = "" if status.password_pending else status.credential_hash
        raise
    status.operation = ""


async def _publish(
    server: PostgreSQLServer, ctx: kw.Context, place: Place, api: Servers, found: Server
) -> None:
    """A password is stored, then set, and published once the backend has finished with it."""
    status, password = server.status, await bindings.password(server, ctx, hold=True)
    if status.credential_hash != workloads.digest(password):
        status.password_pending = True
        if found.ready or place.spec.cluster:
            status.operation = await api.set_password(place.id, password)
            status.credential_hash = workloads.digest(password)
            raise later("SettingPassword")
    elif found.ready or not status.password_pending:
        status.password_pending = False
        if found.address.host:
            status.address = found.address
        values = bindings.postgresql(status.address, "postgres", status.address.username, password)
        await bindings.publish(server, ctx, "postgresql", values)


def _wanted(server: PostgreSQLServer, ctx: kw.Context, place: Place, found: Server | None) -> Shape:
    spec, defaults, have = server.spec, place.spec.defaults, found.shape if found else None
    place.check_allowed(server)
    place.skipped(ctx, ["finalBackup"] * (placing.is_to_be_deleted(server) and spec.final_backup))
    name = spec.size or defaults.size
    sizes = {
        n: size
        for n, size in place.spec.sizes.items()
        if workloads.Grant(namespaces=size.namespaces or ["*"]).admits(server.metadata.namespace)
    }
    if not (size := sizes.get(name)) or not (size.machine or place.spec.cluster):
        said = f"{name} is not among this namespace's sizes: {', '.join(sorted(sizes))}"
        raise kw.Failed("UnknownSize", said)

    version = spec.version or (have.version if have else defaults.version)
    if have and version != have.version:
        said = f"it runs {have.version}; make a new server for {version}, and move the data"
        raise kw.Failed("CannotChangeVersion", said)

    storage = spec.storage or defaults.storage
    if not 0 < storage.value <= size.max_storage.value:
        said = f"{storage} is not between 0 and {size.max_storage}, the most for {name}"
        raise kw.Failed("InvalidStorage", said)
    gib = math.ceil(storage.value / 2**30)
    if have and not spec.storage:
        gib = server.status.requested_gib or have.storage_gib
    if have and gib < min(have.storage_gib, server.status.requested_gib):
        raise kw.Failed("CannotShrink", f"it has {have.storage_gib}Gi, and cannot go to {storage}")

    standby = spec.high_availability
    return Shape(
        version=version,
        machine=name if place.spec.cluster else size.machine or "",
        storage_gib=gib,
        high_availability=defaults.high_availability if standby is None else standby,
        backup_days=spec.backup_days or defaults.backup_days,
    )
