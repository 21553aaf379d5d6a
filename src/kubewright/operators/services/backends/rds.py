"""Servers on Amazon RDS."""

import kubewright as kw
from kubewright.operators.services.backends.aws import Boto, Json, mark_in, unless
from kubewright.operators.services.backends.blocking import threaded
from kubewright.operators.services.backends.protocols import ADMIN, TAG, Id, Server, Servers, Shape
from kubewright.operators.services.class_kinds import Aws, ClassSpec
from kubewright.operators.services.kinds import Address

SERVING = "available", "backing-up", "storage-optimization"


class Rds(Boto):
    def __init__(self, given: Aws, secrets: dict[str, str]) -> None:
        super().__init__(given.region, given.endpoint, secrets)
        self.given, self.authority = given, secrets.get("server_ca", "")
        self.rds = self.client("rds")

    @threaded
    def find(self, name: str) -> Server | None:
        if not (live := self._get(name)):
            return None
        pending, state = live.get("PendingModifiedValues", {}), live["DBInstanceStatus"]
        soon, endpoint = live | pending, live.get("Endpoint", {})
        return Server(
            mark=mark_in(live.get("TagList", [])),
            shape=Shape(
                int(soon["EngineVersion"].partition(".")[0]),
                soon["DBInstanceClass"],
                soon["AllocatedStorage"],
                soon["MultiAZ"],
                soon["BackupRetentionPeriod"],
            ),
            address=Address(
                host=endpoint.get("Address", ""),
                port=endpoint.get("Port", 5432),
                username=live["MasterUsername"],
                sslmode="verify-full" if self.authority else "require",
                ca_pem=self.authority,
            ),
            state=state,
            # Other changes may have been left for the maintenance window.
            ready=state in SERVING and not pending.keys() & {"MasterUserPassword", *_FIELDS},
            leaving=state == "deleting",
            outdated=state in SERVING and bool(self._drift(live)),
        )

    @threaded
    def create(self, id: Id, shape: Shape, password: str) -> str:
        network: Json = {"DBSubnetGroupName": self.given.subnet_group}
        network["VpcSecurityGroupIds"] = self.given.security_groups
        self.rds.create_db_instance(
            DBInstanceIdentifier=id.name,
            Tags=[{"Key": TAG, "Value": id.mark}],
            Engine="postgres",
            EngineVersion=str(shape.version),
            MasterUsername=ADMIN,
            MasterUserPassword=password,
            StorageType="gp3",
            StorageEncrypted=True,
            PubliclyAccessible=False,
            DeletionProtection=True,
            CopyTagsToSnapshot=True,
            **_fields(shape),
            **{key: value for key, value in network.items() if value},
        )
        return ""

    @threaded
    def change(self, id: Id, old: Shape, new: Shape) -> str:
        live, changes = self._get(id.name), dict(_fields(new).items() - _fields(old).items())
        # A provisioned rate must be given again with a new size. A small gp3 volume has none.
        is_small = live.get("StorageType") == "gp3" and old.storage_gib < 400
        if "AllocatedStorage" in changes and live.get("Iops") and not is_small:
            changes["Iops"] = live["Iops"]
        return self._modify(id, **changes, **self._drift(live))

    @threaded
    def set_password(self, id: Id, password: str) -> str:
        return self._modify(id, MasterUserPassword=password)

    @threaded
    def delete(self, id: Id, final_backup: str) -> str:
        state = (live := self._get(id.name))["DBInstanceStatus"]
        if final_backup and state in ("failed", "incompatible-restore", "incompatible-network"):
            said = f"RDS takes no snapshot in the state {state}; set finalBackup to false"
            raise kw.Failed("FinalBackupFailed", said)
        if live.get("DeletionProtection"):
            self._modify(id, DeletionProtection=False)
        self.rds.delete_db_instance(
            DBInstanceIdentifier=id.name,
            DeleteAutomatedBackups=False,
            SkipFinalSnapshot=not final_backup,
            **{"FinalDBSnapshotIdentifier": final_backup} if final_backup else {},
        )
        return ""

    async def is_done(self, operation: str) -> bool:
        return True

    def _get(self, name: str) -> Json:
        found = unless(
            "DBInstanceNotFound", self.rds.describe_db_instances, DBInstanceIdentifier=name
        )
        return next(iter(found.get("DBInstances", [])), {})

    def _drift(self, live: Json) -> Json:
        changes: Json = {} if live.get("DeletionProtection") else {"DeletionProtection": True}
        groups = [
            group for group in live.get("VpcSecurityGroups", []) if group["Status"] != "removing"
        ]
        wanted = self.given.security_groups
        if wanted and {group["VpcSecurityGroupId"] for group in groups} != set(wanted):
            changes["VpcSecurityGroupIds"] = wanted
        return changes

    def _modify(self, id: Id, **changes: object) -> str:
        self.rds.modify_db_instance(DBInstanceIdentifier=id.name, ApplyImmediately=True, **changes)
        return ""


_FIELDS = "DBInstanceClass", "AllocatedStorage", "MultiAZ", "BackupRetentionPeriod"


def _fields(shape: Shape) -> Json:
    values = shape.machine, max(shape.storage_gib, 20), shape.high_availability, shape.backup_days
    return dict(zip(_FIELDS, values, strict=True))


def connect(spec: ClassSpec, secrets: dict[str, str]) -> Servers:
    assert spec.aws
    return Rds(spec.aws, secrets)
