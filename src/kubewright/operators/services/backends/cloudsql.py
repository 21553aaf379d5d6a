"""Servers on Google Cloud SQL."""

import kubewright as kw
from kubewright.operators.services.backends.blocking import threaded
from kubewright.operators.services.backends.google import GoogleApis, Json
from kubewright.operators.services.backends.protocols import TAG, Id, Server, Servers, Shape
from kubewright.operators.services.class_kinds import ClassSpec, Google
from kubewright.operators.services.kinds import Address

ADMIN = "postgres"


class CloudSql(GoogleApis):
    def __init__(self, given: Google, secrets: dict[str, str]) -> None:
        super().__init__(given, secrets)
        api = self.client("sqladmin")
        self.instances, self.users, self.operations = api.instances(), api.users(), api.operations()

    @threaded
    def find(self, name: str) -> Server | None:
        if not (live := self._get(name)):
            return None
        settings, state = live["settings"], live["state"]
        backups = settings.get("backupConfiguration", {})
        kept = backups.get("backupRetentionSettings", {}).get("retainedBackups", 1)
        hosts = {address["type"]: address["ipAddress"] for address in live.get("ipAddresses", [])}
        state = "STOPPED" if settings.get("activationPolicy") == "NEVER" else state
        return Server(
            mark=settings.get("userLabels", {}).get(TAG, ""),
            shape=Shape(
                int(live["databaseVersion"].split("_")[1]),
                settings["tier"],
                int(settings["dataDiskSizeGb"]),
                settings.get("availabilityType") == "REGIONAL",
                kept - 1 if backups.get("enabled") else 0,
            ),
            address=Address(
                host=hosts.get("PRIVATE") or hosts.get("PRIMARY", ""),
                username=ADMIN,
                sslmode="verify-ca",  # each server has its own authority, and no name
                ca_pem=live.get("serverCaCert", {}).get("cert", ""),
            ),
            state=state,
            ready=state in ("RUNNABLE", "ONLINE_MAINTENANCE"),
            leaving=state == "PENDING_DELETE",
            outdated=state == "RUNNABLE" and not settings.get("deletionProtectionEnabled"),
        )

    @threaded
    def create(self, id: Id, shape: Shape, password: str) -> str:
        network = {"ipv4Enabled": False, "privateNetwork": self.given.network}
        settings = _settings(shape) | {"ipConfiguration": network | {"sslMode": "ENCRYPTED_ONLY"}}
        settings |= {"userLabels": {TAG: id.mark}, "storageAutoResize": False}
        settings |= {"deletionProtectionEnabled": True, "retainBackupsOnDelete": True}
        body = {"name": id.name, "region": self.given.region, "settings": settings}
        body |= {"databaseVersion": f"POSTGRES_{shape.version}", "rootPassword": password}
        return self._begin(self.instances.insert(project=self.project, body=body))

    @threaded
    def change(self, id: Id, old: Shape, new: Shape) -> str:
        was = _settings(old)
        changes = {key: value for key, value in _settings(new).items() if value != was[key]}
        return self._patch(id, changes | {"deletionProtectionEnabled": True})

    @threaded
    def set_password(self, id: Id, password: str) -> str:
        body = {"name": ADMIN, "password": password}
        return self._begin(self.users.update(**self._at(id.name), name=ADMIN, body=body))

    @threaded
    def delete(self, id: Id, final_backup: str) -> str:
        if self._get(id.name)["settings"].get("deletionProtectionEnabled"):
            return self._patch(id, {"deletionProtectionEnabled": False})
        backup = {"finalBackupDescription": final_backup, "finalBackupTtlDays": "365"}
        backup = backup if final_backup else {}
        return self._begin(
            self.instances.delete(**self._at(id.name), enableFinalBackup=bool(backup), **backup)
        )

    @threaded
    def is_done(self, operation: str) -> bool:
        live = self.send(self.operations.get(project=self.project, operation=operation), unless=404)
        if errors := live.get("error", {}).get("errors"):
            said = "; ".join(error.get("message") or error["code"] for error in errors)
            raise kw.Failed("OperationFailed", said)
        return bool(live.get("status", "DONE") == "DONE")

    def _at(self, name: str) -> Json:
        return {"project": self.project, "instance": name}

    def _get(self, name: str) -> Json:
        return self.send(self.instances.get(**self._at(name)), unless=404)

    def _patch(self, id: Id, settings: Json) -> str:
        return self._begin(self.instances.patch(**self._at(id.name), body={"settings": settings}))

    def _begin(self, request: object) -> str:
        return str(self.send(request)["name"])


def _settings(shape: Shape) -> Json:
    """Backups are daily and counted, so one more than the days reaches that far back."""
    is_plus = shape.machine.startswith(("db-perf-optimized-", "db-c4a-"))
    return {
        "tier": shape.machine,
        "edition": "ENTERPRISE_PLUS" if is_plus else "ENTERPRISE",
        "dataDiskSizeGb": str(max(shape.storage_gib, 10)),
        "availabilityType": "REGIONAL" if shape.high_availability else "ZONAL",
        "backupConfiguration": {
            "enabled": True,
            "pointInTimeRecoveryEnabled": True,
            "transactionLogRetentionDays": 7,
            "backupRetentionSettings": {
                "retentionUnit": "COUNT",
                "retainedBackups": shape.backup_days + 1,
            },
        },
    }


def connect(spec: ClassSpec, secrets: dict[str, str]) -> Servers:
    assert spec.google
    return CloudSql(spec.google, secrets)
