"""Buckets on a store that has IAM's calls too. Each bucket gets a user."""

import json

from kubewright.operators.services.backends.aws import unless
from kubewright.operators.services.backends.blocking import threaded
from kubewright.operators.services.backends.protocols import Buckets, Id, Key
from kubewright.operators.services.backends.store import Store
from kubewright.operators.services.class_kinds import ClassSpec

POLICY, ABSENT = "bucket", "NoSuchEntity"


class WithIam(Store):
    boundary: str | None = None

    def __init__(self, region: str, endpoint: str | None, secrets: dict[str, str]) -> None:
        super().__init__(region, endpoint, secrets)
        self.iam = self.client("iam")

    @threaded
    def grant(self, id: Id) -> None:
        iam, user, wanted = self.iam, id.identity, self.policy(id.name)
        live = unless(ABSENT, iam.get_user_policy, UserName=user, PolicyName=POLICY)
        if live.get("PolicyDocument") == wanted:
            return
        if not unless(ABSENT, iam.get_user, UserName=user):
            limit = {"PermissionsBoundary": self.boundary} if self.boundary else {}
            iam.create_user(UserName=user, Path="/kubewright/", **limit)
        iam.put_user_policy(UserName=user, PolicyName=POLICY, PolicyDocument=json.dumps(wanted))

    @threaded
    def accepts(self, id: Id, key: Key) -> bool:
        return self._keys(id).get(key.id) == "Active"

    @threaded
    def issue(self, id: Id, keep: Key) -> Key:
        self._revoke(id, keep)  # a user can have only two
        made = self.iam.create_access_key(UserName=id.identity)["AccessKey"]
        return Key(made["AccessKeyId"], made["SecretAccessKey"])

    @threaded
    def revoke(self, id: Id, keep: Key) -> None:
        self._revoke(id, keep)

    @threaded
    def dismiss(self, id: Id) -> None:
        if unless(ABSENT, self.iam.get_user, UserName=id.identity):
            self._revoke(id, Key())
            unless(ABSENT, self.iam.delete_user_policy, UserName=id.identity, PolicyName=POLICY)
            self.iam.delete_user(UserName=id.identity)

    def _keys(self, id: Id) -> dict[str, str]:
        pages = self.iam.get_paginator("list_access_keys").paginate(UserName=id.identity)
        return dict(pages.search("AccessKeyMetadata[].[AccessKeyId, Status]"))

    def _revoke(self, id: Id, keep: Key) -> None:
        for other in self._keys(id).keys() - {keep.id}:
            self.iam.delete_access_key(UserName=id.identity, AccessKeyId=other)


def connect(spec: ClassSpec, secrets: dict[str, str]) -> Buckets:
    assert spec.s3
    return WithIam(spec.s3.region, spec.s3.endpoint, secrets)
