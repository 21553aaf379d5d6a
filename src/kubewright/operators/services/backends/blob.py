"""Buckets on Azure Blob Storage. Keys, versioning and lifecycle belong to a storage account, so
each bucket is an account with one container. The account's two keys take turns."""

from typing import Any

from azure.mgmt.storage import StorageManagementClient
from azure.storage.blob import BlobServiceClient

import kubewright as kw
from kubewright.operators.services.backends.azure import LIMITS, Arm, Json, found
from kubewright.operators.services.backends.blocking import threaded
from kubewright.operators.services.backends.protocols import (
    TAG,
    Buckets,
    Endpoint,
    Id,
    Key,
    Rule,
    Settings,
    later,
)
from kubewright.operators.services.class_kinds import Azure, ClassSpec

CONTAINER, POLICY, MADE = "data", "default", "kubewright-container"


class Blob(Arm):
    def __init__(self, given: Azure, secrets: dict[str, str]) -> None:
        super().__init__(given, secrets)
        self.api: Any = self.client(StorageManagementClient)

    @threaded
    def mark_of(self, name: str) -> str | None:
        return account.get("tags", {}).get(TAG, "") if (account := self._get(name)) else None

    @threaded
    def create(self, id: Id) -> None:
        body: Json = {"location": self.given.region, "tags": {TAG: id.mark}, "kind": "StorageV2"}
        body["sku"] = {"name": f"Standard_{self.given.redundancy}"}
        body["properties"] = {"allowBlobPublicAccess": False, "minimumTlsVersion": "TLS1_2"}
        self.api.storage_accounts.begin_create(self.group, id.name, body, polling=False)

    @threaded
    def address(self, name: str) -> Endpoint:
        endpoint = self._ready(name)["primaryEndpoints"]["blob"].rstrip("/")
        return Endpoint("azure-blob", endpoint, self.given.region, CONTAINER)

    @threaded
    def configure(self, name: str, settings: Settings) -> None:
        service, policies = self.api.blob_services, self.api.management_policies
        live = found(service.get_service_properties, self.group, name).get("properties", {})
        if live.get("isVersioningEnabled", False) != settings.versioning:
            body = {"properties": live | {"isVersioningEnabled": settings.versioning}}
            service.set_service_properties(self.group, name, body)
        rules = [_rule(f"rule{index}", rule) for index, rule in enumerate(settings.rules)]
        live = found(policies.get, self.group, name, POLICY).get("properties", {})
        if live.get("policy", {}).get("rules", []) == rules:
            return
        if rules:
            body = {"properties": {"policy": {"rules": rules}}}
            policies.create_or_update(self.group, name, POLICY, body)
        else:
            policies.delete(self.group, name, POLICY)

    @threaded
    def set_public(self, name: str, public: bool) -> None:
        if self._ready(name).get("allowBlobPublicAccess") != public:
            body: Json = {"properties": {"allowBlobPublicAccess": public}}
            self.api.storage_accounts.update(self.group, name, body)
        live = found(self.api.blob_containers.get, self.group, name, CONTAINER)
        if public and live.get("properties", {}).get("publicAccess") != "Blob":
            body = {"properties": {"publicAccess": "Blob"}}
            self.api.blob_containers.update(self.group, name, CONTAINER, body)

    @threaded
    def delete_if_empty(self, name: str) -> bool:
        """Azure deletes a full account too. So writers are shut out before the last look."""
        if not self._is_empty(name):
            return False
        for slot in self._keys(name):
            self._renew(name, slot)
        if is_empty := self._is_empty(name):
            self.api.storage_accounts.delete(self.group, name)
        return is_empty

    @threaded
    def grant(self, id: Id) -> None:
        self._ready(id.name)
        tags = self._get(id.name).get("tags", {})
        if not found(self.api.blob_containers.get, self.group, id.name, CONTAINER):
            if MADE in tags:
                raise kw.Failed(
                    "Vanished", f"the container {CONTAINER} is gone; restore or make it"
                )
            self.api.blob_containers.create(self.group, id.name, CONTAINER, {"properties": {}})
        if MADE not in tags:
            self.api.storage_accounts.update(
                self.group, id.name, {"tags": tags | {MADE: CONTAINER}}
            )

    @threaded
    def accepts(self, id: Id, key: Key) -> bool:
        return key.secret in self._keys(id.name).values()

    @threaded
    def issue(self, id: Id, keep: Key) -> Key:
        return Key(id.name, self._renew(id.name, self._other(id.name, keep)))

    @threaded
    def revoke(self, id: Id, keep: Key) -> None:
        self._renew(id.name, self._other(id.name, keep))

    async def dismiss(self, id: Id) -> None:
        """The keys went with the account."""

    def _get(self, name: str) -> Json:
        return found(self.api.storage_accounts.get_properties, self.group, name)

    def _ready(self, name: str) -> Json:
        properties: Json = self._get(name).get("properties", {})
        if (state := properties.get("provisioningState", "Creating")) != "Succeeded":
            raise later("Creating", state)
        return properties

    def _keys(self, name: str) -> dict[str, str]:
        listed = self.api.storage_accounts.list_keys(self.group, name).as_dict()["keys"]
        return {key["keyName"]: key["value"] for key in listed}

    def _other(self, name: str, keep: Key) -> str:
        return next(slot for slot, value in self._keys(name).items() if value != keep.secret)

    def _renew(self, name: str, slot: str) -> str:
        self.api.storage_accounts.regenerate_key(self.group, name, {"keyName": slot})
        return self._keys(name)[slot]

    def _is_empty(self, name: str) -> bool:
        """The key also lets its holder make other containers, shares, queues and tables."""
        url, api = self._ready(name)["primaryEndpoints"]["blob"], self.api
        for others in (api.file_shares, api.queue, api.table):
            if any(True for _ in others.list(self.group, name)):
                return False
        login = {"account_name": name, "account_key": self._keys(name)["key1"]}
        with BlobServiceClient(url, login, **LIMITS) as blobs:
            return not any(
                True
                for container in blobs.list_containers()
                for _ in blobs.get_container_client(container.name).list_blobs(
                    include=["versions", "snapshots"], results_per_page=1
                )
            )


def _rule(name: str, rule: Rule) -> Json:
    days = {"delete": rule.expire, "tierToCool": rule.cool}
    actions = {key: {"daysAfterModificationGreaterThan": n} for key, n in days.items() if n}
    filters = {"blobTypes": ["blockBlob"], "prefixMatch": [f"{CONTAINER}/{rule.prefix}"]}
    definition = {"filters": filters, "actions": {"baseBlob": actions}}
    return {"enabled": True, "name": name, "type": "Lifecycle", "definition": definition}


def connect(spec: ClassSpec, secrets: dict[str, str]) -> Buckets:
    assert spec.azure
    return Blob(spec.azure, secrets)
