"""Buckets on MinIO. A user there has one secret, so each bucket's two users take turns."""

import json
from collections.abc import Callable
from secrets import token_hex

import urllib3
from minio import MinioAdmin
from minio.credentials.providers import StaticProvider
from minio.error import MinioAdminException

from kubewright.operators.services.backends.aws import Json
from kubewright.operators.services.backends.blocking import TIMEOUT, by_status, threaded
from kubewright.operators.services.backends.protocols import Buckets, Id, Key, later
from kubewright.operators.services.backends.store import Store, grants
from kubewright.operators.services.class_kinds import S3, ClassSpec


class Minio(Store):
    def __init__(self, given: S3, secrets: dict[str, str]) -> None:
        super().__init__(given.region, given.endpoint, secrets)
        scheme, _, host = given.endpoint.partition("://")
        trust = {"ca_certs": self.file_of(self.ca)} if self.ca else {}
        self.admin = MinioAdmin(
            endpoint=host,
            credentials=StaticProvider(secrets["access_key"], secrets["secret_key"]),
            secure=scheme == "https",
            http_client=urllib3.PoolManager(10, None, timeout=TIMEOUT, maxsize=16, **trust),
        )

    def verdict(self, error: Exception) -> Exception | None:
        if isinstance(error, MinioAdminException):
            return by_status(int(error._code), error._body[:500])
        is_lost = isinstance(error, urllib3.exceptions.HTTPError)
        return later("Unreachable", str(error)) if is_lost else super().verdict(error)

    @threaded
    def grant(self, id: Id) -> None:
        live, wanted = _found(self.admin.policy_info, id.identity), self.policy(id.name)
        if grants(live.get("Statement", [])) != grants(wanted["Statement"]):
            self.admin.policy_add(id.identity, policy=wanted)

    @threaded
    def accepts(self, id: Id, key: Key) -> bool:
        live = _found(self.admin.user_info, key.id) if key.id in _users(id) else {}
        return (live.get("status"), live.get("policyName")) == ("enabled", id.identity)

    @threaded
    def issue(self, id: Id, keep: Key) -> Key:
        self._revoke(id, keep)
        key = Key(next(user for user in _users(id) if user != keep.id), token_hex(20))
        self.admin.user_add(key.id, key.secret)
        self.admin.policy_set(id.identity, user=key.id)
        return key

    @threaded
    def revoke(self, id: Id, keep: Key) -> None:
        self._revoke(id, keep)

    @threaded
    def dismiss(self, id: Id) -> None:
        self._revoke(id, Key())
        if _found(self.admin.policy_info, id.identity):
            self.admin.policy_remove(id.identity)

    def _revoke(self, id: Id, keep: Key) -> None:
        """The access keys that a user has made for itself go with it."""
        for user in _users(id):
            if user != keep.id and _found(self.admin.user_info, user):
                self.admin.user_remove(user)


def _users(id: Id) -> list[str]:
    return [f"{id.identity}-{turn}" for turn in "ab"]


def _found(call: Callable[[str], str], name: str) -> Json:
    try:
        return dict(json.loads(call(name)))
    except MinioAdminException as error:
        if "XMinioAdminNoSuch" not in error._body:
            raise
        return {}


def connect(spec: ClassSpec, secrets: dict[str, str]) -> Buckets:
    assert spec.s3
    return Minio(spec.s3, secrets)
