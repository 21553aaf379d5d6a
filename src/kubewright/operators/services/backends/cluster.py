"""Servers in this cluster: each is a PostgresCluster, which outlives its parent."""

import dataclasses
import json
import math
from typing import Any

import kubewright as kw
from kubewright.k8s.core.v1 import PersistentVolumeClaim, Secret
from kubewright.operators.postgres import PostgresBackup, PostgresCluster, names
from kubewright.operators.postgres.kinds import ClusterSpec, User
from kubewright.operators.postgres.recovery_kinds import BackupSpec
from kubewright.operators.services.backends.protocols import ADMIN, TAG, Id, Server, Shape, later
from kubewright.operators.services.class_kinds import GROUP, ClassSpec
from kubewright.operators.services.kinds import Address
from kubewright.workloads import Storage, naming

OWNS: list[Any] = [PostgresCluster, PostgresBackup]
READS: list[Any] = [names.CLAIMS]
SHAPE = f"{GROUP}/shape"


class InCluster:
    """It sets only what a shape says. The rest of the PostgresCluster is its users' to edit."""

    def __init__(self, ctx: kw.Context, spec: ClassSpec, store: str) -> None:
        assert spec.cluster
        self.ctx, self.sizes, self.given, self.store = ctx, spec.sizes, spec.cluster, store

    async def find(self, name: str) -> Server | None:
        try:
            cluster = await self.ctx.get(PostgresCluster, name)
        except kw.NotServed:
            raise later("NotInstalled", "this class needs the postgres operator") from None
        if not cluster:
            return None
        if SHAPE not in cluster.metadata.annotations:
            raise kw.Failed("Conflict", f"PostgresCluster {name} was made by someone else")
        shape = Shape(**json.loads(cluster.metadata.annotations[SHAPE]))
        claims = await self.ctx.list(PersistentVolumeClaim, labels=naming.labels(cluster, "member"))
        if sizes := [claim.spec.resources.requests["storage"].value for claim in claims]:
            shape = dataclasses.replace(shape, storage_gib=math.ceil(max(sizes) / 2**30))
        moulded = kw.from_dict(cluster.to_dict(), PostgresCluster)
        is_known = shape.machine in self.sizes and str(shape.version) in self.given.images
        if is_known:
            self._mould(moulded, shape)

        address, is_set = Address(host=naming.host(cluster), username=ADMIN), False
        if published := await self.ctx.get(Secret, naming.name(cluster, f"user-{ADMIN}")):
            address.ca_pem, store = published.data["ca.crt"].decode(), await self._stored()
            is_set = published.data["password"] in store.values()
        ready = cluster.status.condition("Ready")
        return Server(
            mark=cluster.metadata.annotations.get(TAG, ""),
            shape=shape,
            address=address,
            state=f"{ready.reason}: {ready.message}"
            if ready
            else "the postgres operator is silent",
            ready=kw.is_ready(cluster) and is_set,
            leaving=bool(cluster.metadata.deletion_timestamp),
            outdated=moulded.to_dict() != cluster.to_dict() or not is_known,
        )

    async def create(self, id: Id, shape: Shape, password: str) -> str:
        storage = Storage(size=kw.Quantity(0))
        if self.given.storage_class_name:
            storage.class_name = self.given.storage_class_name
        cluster = PostgresCluster(
            metadata=kw.ObjectMeta(name=id.name, annotations={TAG: id.mark}),
            spec=ClusterSpec(image="", storage=storage, users=[await self._admin()]),
        )
        self._mould(cluster, shape)
        await self.ctx.ensure(cluster, retain=True)
        return ""

    async def change(self, id: Id, old: Shape, new: Shape) -> str:
        await self.ctx.patch(await self._own(id), lambda cluster: self._mould(cluster, new))
        return ""

    async def set_password(self, id: Id, password: str) -> str:
        admin = await self._admin()

        def edit(cluster: PostgresCluster) -> None:
            cluster.spec.users = [admin, *(u for u in cluster.spec.users if u.name != ADMIN)]

        await self.ctx.patch(await self._own(id), edit)
        return ""

    async def delete(self, id: Id, final_backup: str) -> str:
        cluster = await self._own(id)
        if final_backup:
            metadata, spec = kw.ObjectMeta(name=final_backup), BackupSpec(cluster=id.name)
            backup = await self.ctx.ensure(PostgresBackup(metadata=metadata, spec=spec))
            ready = backup.status.condition("Ready")
            said = (
                f"PostgresBackup {final_backup}: {ready.message or ready.reason}" if ready else ""
            )
            if backup.status.condition("Stalled"):
                raise kw.Failed("FinalBackupFailed", f"{said}. Delete it to try again")
            self.ctx.require(kw.is_ready(backup), "FinalBackup", said)
        await self.ctx.patch(cluster, lambda it: setattr(it.spec, "deletion_policy", "Delete"))
        await self.ctx.delete(cluster)
        return ""

    async def is_done(self, operation: str) -> bool:
        return True

    async def _own(self, id: Id) -> PostgresCluster:
        return await self.ctx.need(PostgresCluster, id.name)

    async def _stored(self) -> dict[str, bytes]:
        return store.data if (store := await self.ctx.get(Secret, self.store)) else {}

    async def _admin(self) -> User:
        [key] = await self._stored()
        password = kw.SecretRef(name=self.store, key=key)
        return User(name=ADMIN, options=["SUPERUSER"], password=password)

    def _mould(self, cluster: PostgresCluster, shape: Shape) -> None:
        if not (image := self.given.images.get(str(shape.version))):
            said = f"the class has images for {', '.join(self.given.images)}, not {shape.version}"
            raise kw.Failed("Unsupported", said)
        spec = cluster.spec
        spec.image, spec.image_pull_secrets = image, self.given.image_pull_secrets
        spec.instances = max(spec.instances, 2) if shape.high_availability else 1
        spec.resources = self.sizes[shape.machine].resources
        spec.storage.size = kw.Quantity(f"{shape.storage_gib}Gi")
        spec.backups.retention.full = math.ceil(shape.backup_days / 7) + 1  # they are weekly
        cluster.metadata.annotations[SHAPE] = json.dumps(dataclasses.asdict(shape))
