"""A fake of Azure's sign-in and Resource Manager. Each body must fit the SDK's own model."""

import base64
import json
import re
import secrets
import uuid

from azure.mgmt.postgresqlflexibleservers import models as pg
from azure.mgmt.storage import models as storage
from azure.storage.blob import BlobServiceClient

from support.clouds.base import Fake, Operation, Refusal, merge

GROUP = "/subscriptions/sub/resourceGroups/group/providers/"
SERVER = r"Microsoft.DBforPostgreSQL/flexibleServers/([-a-z0-9]{3,63})"
ACCOUNT = r"Microsoft.Storage/storageAccounts/([a-z0-9]{3,24})"
CONTAINER = ACCOUNT + r"/blobServices/default/containers/([-a-z0-9]{3,63})"
MODELS = {
    ("PUT", SERVER): pg.Server,
    ("PATCH", SERVER): pg.ServerForPatch,
    ("PATCH", SERVER + "/configurations/azure.extensions"): pg.ConfigurationForUpdate,
    ("PUT", ACCOUNT): storage.StorageAccountCreateParameters,
    ("PATCH", ACCOUNT): storage.StorageAccountUpdateParameters,
    ("POST", ACCOUNT + "/regenerateKey"): storage.StorageAccountRegenerateKeyParameters,
    ("PUT", ACCOUNT + "/blobServices/default"): storage.BlobServiceProperties,
    ("PUT", ACCOUNT + "/managementPolicies/default"): storage.ManagementPolicy,
    ("PUT", CONTAINER): storage.BlobContainer,
    ("PATCH", CONTAINER): storage.BlobContainer,
}


def check(value):
    for item in value if isinstance(value, list) else ():
        check(item)
    if hasattr(value, "_attr_to_rest_field"):
        fields = {
            field._rest_name: (name, field) for name, field in value._attr_to_rest_field.items()
        }
        for key in value:
            name, field = fields[key]
            assert field._visibility != ["read"], key
            check(getattr(value, name))


class Azure(Fake):
    def __init__(self, identity, postgres, azurite):
        super().__init__(identity)
        self.postgres, self.azurite = postgres, azurite
        self.things, self.keys, self.operations, self.busy = {}, {}, {}, {}

    def refuse(self, request, status, code, message):
        return status, {"error": {"code": code, "message": message}}, {"Retry-After": "0"}

    def handle(self, request):
        if request.path.startswith("/tenant/"):
            return 200, self._sign_in(request), {}
        assert request.headers["Authorization"] == "Bearer token"
        self.admit(request, request.method != "GET" and not request.path.endswith("listKeys"))
        if operation := self.operations.get(request.path):
            state = (
                ("Failed" if operation.error else "Succeeded")
                if operation.is_done()
                else "InProgress"
            )
            return 200, {"status": state, "error": {"message": operation.error}}, {}
        if not request.path.startswith(GROUP):
            raise Refusal(404, "ResourceGroupNotFound", "Resource group could not be found.")
        path, body = request.path.removeprefix(GROUP), json.loads(request.body or "null")
        if body is not None:
            [model] = [
                m for (v, p), m in MODELS.items() if v == request.method and re.fullmatch(p, path)
            ]
            check(model(body))
        top = re.match(f"{SERVER}|{ACCOUNT}", path)[0]
        is_busy = top in self.busy and not self.busy[top].is_done()
        if top not in self.things and (request.method, path) != ("PUT", top):
            raise Refusal(404, "ResourceNotFound", f"{top} was not found.")
        if is_busy and request.method != "GET":
            raise Refusal(409, "ServerIsBusy", "Another operation is in progress.")
        kind = self._server if top.startswith("Microsoft.DB") else self._account
        return kind(request, top, path.removeprefix(top), body)

    def _sign_in(self, request):
        if request.method == "POST":
            return {"access_token": "token", "token_type": "Bearer", "expires_in": 3600}
        home = f"{self.url}/tenant"
        endpoints = {f"{a}_endpoint": f"{home}/oauth2/v2.0/{a}" for a in ("token", "authorization")}
        return endpoints | {"issuer": f"{home}/v2.0"}

    def _begin(self, top, effect):
        path = f"/subscriptions/sub/providers/operations/{uuid.uuid4()}"
        self.busy[top] = self.operations[path] = Operation(effect, self.failing)
        self.failing = ""
        return 202, None, {"Azure-AsyncOperation": f"{self.url}{path}?api-version=1&s=a%2Bb"}

    def _server(self, request, top, rest, body):
        if rest:
            setting = self.things.setdefault(top + rest, {"properties": {"value": ""}})
            if request.method == "GET":
                return 200, setting, {}
            return self._begin(top, lambda ok: ok and merge(setting, body))
        if request.method == "GET":
            return 200, self.things[top], {}
        if request.method == "DELETE":
            self.things[top]["properties"]["state"] = "Dropping"
            return self._begin(top, lambda ok: self._remove(top))
        given, is_new = body["properties"], top not in self.things
        password = given.pop("administratorLoginPassword", None)
        live = self.things.setdefault(top, body)["properties"]
        disk = given.get("storage", live["storage"])["storageSizeGB"]
        assert disk >= live["storage"]["storageSizeGB"] and disk.bit_count() == 1 and disk >= 32
        live["state"] = "Provisioning" if is_new else "Updating"

        def finish(ok):
            live.update(state="Ready", fullyQualifiedDomainName=self.postgres.host)
            if ok and not is_new:
                merge(self.things[top], body)
            if ok and password:
                self.postgres.set_admin(live["administratorLogin"], password)
            if is_new and not ok:
                self._remove(top)

        return self._begin(top, finish)

    def _account(self, request, top, rest, body):
        name, method, path = top.rpartition("/")[2], request.method, top + rest
        if (method, rest) == ("PUT", ""):
            properties = self.things.setdefault(top, body)["properties"]
            properties["provisioningState"] = "Creating"
            self._renew(name, "key1", "key2")
            done = {"provisioningState": "Succeeded"}
            done["primaryEndpoints"] = {"blob": f"{self.azurite.url}/{name}/"}
            return self._begin(top, lambda ok: properties.update(done))
        if method == "POST":
            self._renew(name, *(body or {}).values())
            return (
                200,
                {"keys": [{"keyName": k, "value": v} for k, v in self.keys[name].items()]},
                {},
            )
        if rest.endswith(("/shares", "/queues", "/tables")):  # an empty page need not be the last
            more = (
                {} if "page" in request.query else {"nextLink": f"{self.url}{request.path}?page=2"}
            )
            return 200, {"value": [] if more else self.things.get(path, []), **more}, {}
        if method == "PUT":
            self.things[path] = body
            if "/containers/" in rest:
                self.blobs(name).create_container(rest.rpartition("/")[2])
        if path not in self.things and rest != "/blobServices/default":
            raise Refusal(404, "NotFound", f"{rest} was not found.")
        if method == "DELETE":
            self._remove(path)
            return 200, None, {}
        return 200, merge(self.things.get(path, {}), body if method == "PATCH" else {}), {}

    def blobs(self, name):
        login = {"account_name": name, "account_key": self.keys[name]["key1"]}
        return BlobServiceClient(f"{self.azurite.url}/{name}", login)

    def _renew(self, name, *slots):
        for slot in slots:
            self.keys.setdefault(name, {})[slot] = base64.b64encode(
                secrets.token_bytes(64)
            ).decode()
        self.azurite.set_accounts(self.keys)

    def _remove(self, path):
        self.things = {key: it for key, it in self.things.items() if not key.startswith(path)}
