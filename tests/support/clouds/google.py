"""A fake of Cloud SQL, Cloud Storage and IAM. Routes and bodies must fit their descriptions."""

import json
import re
import secrets

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from googleapiclient.discovery_cache import get_static_doc

from support.clouds.base import Fake, Operation, Refusal, merge

TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}


def methods(resource):
    yield from resource.get("methods", {}).values()
    for inner in resource.get("resources", {}).values():
        yield from methods(inner)


def check(value, schema, schemas):
    schema = schemas.get(schema.get("$ref"), schema)
    assert type(value) is TYPES[schema["type"]] and value in schema.get("enum", [value]), value
    for item in value if isinstance(value, list) else ():
        check(item, schema["items"], schemas)
    for key, item in value.items() if isinstance(value, dict) else ():
        check(item, schema.get("additionalProperties") or schema["properties"][key], schemas)


def absent():
    raise Refusal(404, "notFound", "It does not exist.")


class Google(Fake):
    def __init__(self, identity, postgres):
        super().__init__(identity)
        self.postgres, self.ca, self.routes = postgres, identity.ca, []
        self.instances, self.operations, self.busy, self.final_backups = {}, {}, {}, []
        self.buckets, self.policies, self.accounts, self.keys, self.full = {}, {}, {}, {}, set()
        for service in ("sqladmin", "storage", "iam"):
            document = json.loads(get_static_doc(service, "v1"))
            for method in methods(document):
                if handler := getattr(self, "_".join(method["id"].split(".")[-2:]), None):
                    path = re.sub("{.*?}", "([^/:]+)", method.get("flatPath") or method["path"])
                    path = f"/{service}/{document['servicePath']}{path}"
                    self.routes.append((path, method, document["schemas"], handler))
        pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            pem, form, serialization.NoEncryption()
        )
        self.key = json.dumps(
            {
                "client_email": "a@b.test",
                "private_key": key.decode(),
                "token_uri": f"{self.url}/token",
            }
        )

    def refuse(self, request, status, code, message):
        status, code = (403, "rateLimitExceeded") if status == 429 else (status, code)
        error = {"code": status, "message": message, "errors": [{"reason": code}]}
        return status, {"error": error}, {}

    def handle(self, request):
        if request.path == "/token":
            return 200, {"access_token": "token", "expires_in": 3600}, {}
        assert request.headers["Authorization"] == "Bearer token"
        self.admit(request, request.method != "GET")
        for path, method, schemas, handler in self.routes:
            if method["httpMethod"] == request.method and (
                found := re.fullmatch(path, request.path)
            ):
                if body := json.loads(request.body or "null"):
                    check(body, method["request"], schemas)
                return 200, handler(request.query, body, *found.groups()), {}
        raise LookupError(request.path)

    def _page(self, query, items, key="items"):
        """The first is empty, and each further one has one item."""
        at = int(query.get("pageToken", -1))
        more = {"nextPageToken": str(at + 1)} if at + 1 < len(items) else {}
        return ({key: [items[at]]} if 0 <= at < len(items) else {}) | more

    def _begin(self, name, effect):
        self.busy[name] = self.operations[id := secrets.token_hex()] = Operation(
            effect, self.failing
        )
        self.failing = ""
        return {"name": id, "status": "PENDING"}

    def _idle(self, name):
        if name in self.busy and not self.busy[name].is_done():
            raise Refusal(409, "operationInProgress", "Another operation is in progress.")
        return self.instances.get(name) or absent()

    def operations_get(self, query, body, project, id):
        if not (operation := self.operations[id]).is_done():
            return {"status": "RUNNING"}
        errors = [{"code": "INTERNAL_ERROR", "message": operation.error}]
        return {"status": "DONE"} | ({"error": {"errors": errors}} if operation.error else {})

    def instances_get(self, query, body, project, name):
        if name in self.busy:
            self.busy[name].is_done()
        return self.instances.get(name) or absent()

    def instances_insert(self, query, body, project):
        if (name := body["name"]) in self.instances:
            raise Refusal(409, "instanceAlreadyExists", "The instance already exists.")
        self.instances[name], password = body, body.pop("rootPassword")
        body["state"] = "PENDING_CREATE"

        def finish(ok):
            body.update(state="RUNNABLE", serverCaCert={"cert": self.ca})
            body["ipAddresses"] = [{"type": "PRIVATE", "ipAddress": self.postgres.host}]
            self.postgres.set_admin("postgres", password) if ok else self.instances.pop(name)

        return self._begin(name, finish)

    def instances_patch(self, query, body, project, name):
        live = self._idle(name)
        disk = int(live["settings"]["dataDiskSizeGb"])
        assert int(body["settings"].get("dataDiskSizeGb", disk)) >= disk
        return self._begin(name, lambda ok: ok and merge(live, body))

    def instances_delete(self, query, body, project, name):
        assert not self._idle(name)["settings"]["deletionProtectionEnabled"]
        self.final_backups += [name] * (query["enableFinalBackup"] == "true")
        return self._begin(name, lambda ok: self.instances.pop(name))

    def users_update(self, query, body, project, name):
        self._idle(name)
        return self._begin(
            name, lambda ok: ok and self.postgres.set_admin(query["name"], body["password"])
        )

    def buckets_list(self, query, body):
        return self._page(
            query, [b for n, b in self.buckets.items() if n.startswith(query["prefix"])]
        )

    def buckets_insert(self, query, body):
        if body["name"] in self.buckets:
            raise Refusal(409, "conflict", "The name is not available.")
        self.policies[body["name"]] = {"etag": "0"}
        return self.buckets.setdefault(body["name"], body | {"metageneration": "1"})

    def buckets_get(self, query, body, name):
        return self.buckets.get(name) or absent()

    def buckets_patch(self, query, body, name):
        assert query["ifMetagenerationMatch"] == (was := self.buckets[name]["metageneration"])
        return merge(self.buckets[name], body | {"metageneration": str(int(was) + 1)})

    def buckets_delete(self, query, body, name):
        if name in self.full:
            raise Refusal(409, "conflict", "The bucket you tried to delete is not empty.")
        del self.buckets[name], self.policies[name]

    def buckets_getIamPolicy(self, query, body, name):
        return self.policies[name]

    def buckets_setIamPolicy(self, query, body, name):
        assert body["etag"] == self.policies[name]["etag"]
        for member in (member for binding in body["bindings"] for member in binding["members"]):
            if member == "allUsers":
                assert (
                    self.buckets[name]["iamConfiguration"]["publicAccessPrevention"] != "enforced"
                )
            elif self.accounts[member.removeprefix("serviceAccount:")].pop("new", False):
                raise Refusal(400, "invalid", f"Service account {member} does not exist.")
        self.policies[name] = body | {"etag": secrets.token_hex(2)}
        return self.policies[name]

    def serviceAccounts_list(self, query, body, project):
        return self._page(query, list(self.accounts.values()), "accounts")

    def serviceAccounts_create(self, query, body, project):
        assert re.fullmatch("[a-z][-a-z0-9]{4,28}[a-z0-9]", body["accountId"])
        email = f"{body['accountId']}@{project}.iam.gserviceaccount.com"
        return self.accounts.setdefault(email, {"email": email, "new": True})

    def serviceAccounts_delete(self, query, body, project, email):
        del self.accounts[email]

    def hmacKeys_list(self, query, body, project):
        email = query["serviceAccountEmail"]
        return self._page(
            query, [k for k in self.keys.values() if k["serviceAccountEmail"] == email]
        )

    def hmacKeys_create(self, query, body, project):
        id, email = f"GOOG{secrets.token_hex(8)}", query["serviceAccountEmail"]
        self.keys[id] = {"accessId": id, "state": "ACTIVE", "serviceAccountEmail": email}
        return {"metadata": self.keys[id], "secret": secrets.token_hex(20)}

    def hmacKeys_update(self, query, body, project, id):
        assert self.keys[id]["state"] != body["state"]
        return merge(self.keys[id], body)

    def hmacKeys_delete(self, query, body, project, id):
        assert self.keys.pop(id)["state"] == "INACTIVE"
