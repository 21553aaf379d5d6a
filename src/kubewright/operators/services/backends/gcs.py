"""Buckets on Google Cloud Storage. Each gets a service account, whose HMAC key works as for S3."""

from googleapiclient.errors import HttpError

import kubewright as kw
from kubewright.operators.services.backends.blocking import threaded
from kubewright.operators.services.backends.google import GoogleApis, Json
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
from kubewright.operators.services.class_kinds import ClassSpec, Google

USER, READER = "roles/storage.objectUser", "roles/storage.legacyObjectReader"


class Gcs(GoogleApis):
    def __init__(self, given: Google, secrets: dict[str, str]) -> None:
        super().__init__(given, secrets)
        storage = self.client("storage", "storage/v1/")
        self.buckets, self.keys = storage.buckets(), storage.projects().hmacKeys()
        self.accounts = self.client("iam").projects().serviceAccounts()

    @threaded
    def mark_of(self, name: str) -> str | None:
        """In this project. A stranger could make a bucket of our name, with our label."""
        own = self.listed(self.buckets, project=self.project, prefix=name)
        return next((b.get("labels", {}).get(TAG, "") for b in own if b["name"] == name), None)

    @threaded
    def create(self, id: Id) -> None:
        body = {"name": id.name, "location": self.given.region, "labels": {TAG: id.mark}}
        request = self.buckets.insert(project=self.project, body=body | _access(public=False))
        if not self.send(request, unless=409):
            raise kw.Failed("Conflict", f"{id.name} is another project's")

    async def address(self, name: str) -> Endpoint:
        endpoint = self.given.endpoint.replace("{service}", "storage")
        return Endpoint("s3", endpoint, self.given.region, name)

    @threaded
    def configure(self, name: str, settings: Settings) -> None:
        live, rules = self._get(name), [part for rule in settings.rules for part in _rules(rule)]
        versioning = live.get("versioning", {}).get("enabled", False)
        if (versioning, live.get("lifecycle", {}).get("rule", [])) != (settings.versioning, rules):
            body = {"versioning": {"enabled": settings.versioning}, "lifecycle": {"rule": rules}}
            self._patch(live, body)

    @threaded
    def set_public(self, name: str, public: bool) -> None:
        live, wanted = self._get(name), _access(public)
        prevention = live.get("iamConfiguration", {}).get("publicAccessPrevention")
        if prevention != wanted["iamConfiguration"]["publicAccessPrevention"]:
            self._patch(live, wanted)
        self._bind(name, READER, "allUsers", public)

    @threaded
    def delete_if_empty(self, name: str) -> bool:
        try:
            self.send(self.buckets.delete(bucket=name))
        except HttpError as error:
            if error.status_code != 409:
                raise
            return False
        return True

    @threaded
    def grant(self, id: Id) -> None:
        if not self._has_account(id):
            body = {"accountId": id.identity, "serviceAccount": {"displayName": id.name}}
            self.send(self.accounts.create(name=f"projects/{self.project}", body=body))
        try:
            self._bind(id.name, USER, f"serviceAccount:{self._email(id)}", True)
        except HttpError as error:
            if "does not exist" in error.reason:
                raise later("Creating", "its service account is not known everywhere yet") from None
            raise

    @threaded
    def accepts(self, id: Id, key: Key) -> bool:
        return self._keys(id).get(key.id) == "ACTIVE"

    @threaded
    def issue(self, id: Id, keep: Key) -> Key:
        self._revoke(id, keep)
        made = self.send(
            self.keys.create(projectId=self.project, serviceAccountEmail=self._email(id))
        )
        return Key(made["metadata"]["accessId"], made["secret"])

    @threaded
    def revoke(self, id: Id, keep: Key) -> None:
        self._revoke(id, keep)

    @threaded
    def dismiss(self, id: Id) -> None:
        if self._has_account(id):
            self._revoke(id, Key())
            name = f"projects/{self.project}/serviceAccounts/{self._email(id)}"
            self.send(self.accounts.delete(name=name))

    def _get(self, name: str) -> Json:
        return self.send(self.buckets.get(bucket=name))

    def _patch(self, live: Json, body: Json) -> None:
        guard = {"bucket": live["name"], "ifMetagenerationMatch": live["metageneration"]}
        self.send(self.buckets.patch(**guard, body=body))

    def _bind(self, name: str, role: str, member: str, wanted: bool) -> None:
        """The policy goes back with its etag, so that nobody else's edit is lost."""
        policy = self.send(self.buckets.getIamPolicy(bucket=name, optionsRequestedPolicyVersion=3))
        bindings = policy.get("bindings", [])
        having = [b for b in bindings if b["role"] == role and member in b["members"]]
        if bool(having) != wanted:
            for binding in having:
                binding["members"].remove(member)
            bindings += [{"role": role, "members": [member]}] * wanted
            policy["bindings"] = [binding for binding in bindings if binding["members"]]
            self.send(self.buckets.setIamPolicy(bucket=name, body=policy))

    def _email(self, id: Id) -> str:
        return f"{id.identity}@{self.project}.iam.gserviceaccount.com"

    def _has_account(self, id: Id) -> bool:
        """Asked for by name, an absent one can give a 403, and that proves nothing."""
        own = self.listed(
            self.accounts, "accounts", name=f"projects/{self.project}", pageSize="100"
        )
        return any(account["email"] == self._email(id) for account in own)

    def _keys(self, id: Id) -> dict[str, str]:
        own = self.listed(self.keys, projectId=self.project, serviceAccountEmail=self._email(id))
        return {key["accessId"]: key["state"] for key in own}

    def _revoke(self, id: Id, keep: Key) -> None:
        for other in (keys := self._keys(id)).keys() - {keep.id}:
            at = {"projectId": self.project, "accessId": other}
            if keys[other] == "ACTIVE":  # an update that changes nothing is refused
                self.send(self.keys.update(**at, body={"state": "INACTIVE"}))
            self.send(self.keys.delete(**at))


def _access(public: bool) -> Json:
    prevention = {"publicAccessPrevention": "inherited" if public else "enforced"}
    return {"iamConfiguration": {"uniformBucketLevelAccess": {"enabled": True}, **prevention}}


def _rules(rule: Rule) -> list[Json]:
    """Without isLive, an age would delete old versions too, as soon as they were replaced."""
    where = {"matchesPrefix": [rule.prefix]} if rule.prefix else {}
    delete, cool = {"type": "Delete"}, {"type": "SetStorageClass", "storageClass": "NEARLINE"}
    parts: list[tuple[int, Json, Json]] = [
        (rule.expire, delete, {"age": rule.expire, "isLive": True}),
        (rule.expire_old, delete, {"daysSinceNoncurrentTime": rule.expire_old}),
        (rule.cool, cool, {"age": rule.cool, "isLive": True}),
    ]
    return [{"action": action, "condition": when | where} for days, action, when in parts if days]


def connect(spec: ClassSpec, secrets: dict[str, str]) -> Buckets:
    assert spec.google
    return Gcs(spec.google, secrets)
