"""Servers on Azure Database for PostgreSQL. A PUT would overwrite, so it only follows a miss."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from azure.core.rest import HttpRequest
from azure.mgmt.postgresqlflexibleservers import PostgreSQLManagementClient

import kubewright as kw
from kubewright.operators.services.backends.azure import Arm, Json, found
from kubewright.operators.services.backends.blocking import threaded
from kubewright.operators.services.backends.protocols import ADMIN, TAG, Id, Server, Servers, Shape
from kubewright.operators.services.class_kinds import Azure, ClassSpec
from kubewright.operators.services.kinds import Address

DISKS = 32, 64, 128, 256, 512, 1024, 2048, 4095, 4096, 8192, 16384, 32767
TIERS = {"B": "Burstable", "E": "MemoryOptimized"}
ALLOWED = "azure.extensions"


class Flexible(Arm):
    def __init__(self, given: Azure, secrets: dict[str, str], extensions: list[str]) -> None:
        super().__init__(given, secrets)
        self.api, self.extensions = self.client(PostgreSQLManagementClient), set(extensions)

    @threaded
    def find(self, name: str) -> Server | None:
        if not (live := found(self.api.servers.get, self.group, name)):
            return None
        it = live["properties"]
        return Server(
            mark=live.get("tags", {}).get(TAG, ""),
            shape=Shape(
                int(it["version"]),
                live["sku"]["name"],
                it["storage"]["storageSizeGB"],
                it["highAvailability"]["mode"] != "Disabled",
                it["backup"]["backupRetentionDays"],
            ),
            address=Address(
                host=it.get("fullyQualifiedDomainName", ""), username=it["administratorLogin"]
            ),
            state=it["state"],
            ready=it["state"] == "Ready",
            leaving=it["state"] == "Dropping",
            outdated=it["state"] == "Ready" and not self.extensions <= self._allowed(name),
        )

    @threaded
    def create(self, id: Id, shape: Shape, password: str) -> str:
        network = {
            "delegatedSubnetResourceId": self.given.subnet,
            "publicNetworkAccess": "Disabled",
        }
        network["privateDnsZoneArmResourceId"] = self.given.dns_zone
        properties = _properties(shape) | {"version": str(shape.version), "network": network}
        properties |= {"administratorLogin": ADMIN, "administratorLoginPassword": password}
        body = {"location": self.given.region, "tags": {TAG: id.mark}, "sku": _sku(shape)}
        return self._begin(
            self.api.servers.begin_create_or_update, id, body | {"properties": properties}
        )

    @threaded
    def change(self, id: Id, old: Shape, new: Shape) -> str:
        if old == new:
            value = ",".join(sorted(self.extensions | self._allowed(id.name)))
            setting = {"properties": {"value": value, "source": "user-override"}}
            return self._begin(self.api.configurations.begin_update, id, ALLOWED, setting)
        was = _properties(old)
        body = {"properties": {k: v for k, v in _properties(new).items() if v != was[k]}}
        body |= {"sku": _sku(new)} if new.machine != old.machine else {}
        return self._begin(self.api.servers.begin_update, id, body)

    @threaded
    def set_password(self, id: Id, password: str) -> str:
        body = {"properties": {"administratorLoginPassword": password}}
        return self._begin(self.api.servers.begin_update, id, body)

    @threaded
    def delete(self, id: Id, final_backup: str) -> str:
        return self._begin(self.api.servers.begin_delete, id)

    @threaded
    def is_done(self, operation: str) -> bool:
        response = self.api.send_request(HttpRequest("GET", f"{self.given.endpoint}/{operation}"))
        if response.status_code == 404:  # it is so old that it was forgotten
            return True
        response.raise_for_status()
        if (body := response.json())["status"] in ("Failed", "Canceled"):
            raise kw.Failed("OperationFailed", body.get("error", {}).get("message", body["status"]))
        return bool(body["status"] == "Succeeded")

    def _allowed(self, name: str) -> set[str]:
        setting = found(self.api.configurations.get, self.group, name, ALLOWED)
        return set(setting.get("properties", {}).get("value", "").lower().split(",")) - {""}

    def _begin(self, call: Callable[..., object], id: Id, *arguments: object) -> str:
        """The operation's path. It is polled by later passes, since it outlasts a process."""
        replies: list[Any] = []
        call(self.group, id.name, *arguments, polling=False, raw_response_hook=replies.append)
        url = urlsplit(replies[-1].http_response.headers.get("Azure-AsyncOperation", ""))
        return f"{url.path.lstrip('/')}?{url.query}" if url.path else ""


def _sku(shape: Shape) -> Json:
    family = shape.machine.removeprefix("Standard_")[:1]
    return {"name": shape.machine, "tier": TIERS.get(family, "GeneralPurpose")}


def _properties(shape: Shape) -> Json:
    disk = next((size for size in DISKS if size >= shape.storage_gib), shape.storage_gib)
    return {
        "storage": {"storageSizeGB": disk},
        "highAvailability": {"mode": "ZoneRedundant" if shape.high_availability else "Disabled"},
        "backup": {"backupRetentionDays": shape.backup_days},
    }


def connect(spec: ClassSpec, secrets: dict[str, str]) -> Servers:
    assert spec.azure
    return Flexible(spec.azure, secrets, spec.extensions)
