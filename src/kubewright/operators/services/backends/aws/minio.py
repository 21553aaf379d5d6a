"""Manages buckets on MinIO: the buckets through the S3 API, and users through its admin API.

A MinIO user has a single secret, and its name is the access key's ID. A rotation needs two keys
that work at once, so each bucket has one policy and two users that take turns.
"""

import json
from collections.abc import Callable
from secrets import token_hex

import urllib3
from minio import MinioAdmin
from minio.credentials.providers import StaticProvider
from minio.error import MinioAdminException

from kubewright.operators.services.backends.aws import policies
from kubewright.operators.services.backends.aws.s3_api import S3Buckets
from kubewright.operators.services.backends.blocking import (
    REQUEST_TIMEOUT,
    error_for_status,
    threaded,
)
from kubewright.operators.services.backends.protocols import (
    AccessKey,
    BucketApi,
    ExternalId,
    Json,
    retry_later,
)
from kubewright.operators.services.class_kinds import S3, ClassSpec

MAX_ERROR_LENGTH = 500


class MinioBuckets(S3Buckets):
    """Implements `BucketApi` for MinIO."""

    def __init__(self, section: S3, secrets: dict[str, str]) -> None:
        super().__init__(section.region, section.endpoint, secrets)
        scheme, _, host = section.endpoint.partition("://")
        pool_options: Json = {"timeout": REQUEST_TIMEOUT, "maxsize": 16}
        if self.ca:
            pool_options["ca_certs"] = self.write_temporary_file(self.ca)
        self._admin = MinioAdmin(
            endpoint=host,
            credentials=StaticProvider(secrets["access_key"], secrets["secret_key"]),
            secure=scheme == "https",
            http_client=urllib3.PoolManager(**pool_options),
        )

    def translate_error(self, error: Exception) -> Exception | None:
        if isinstance(error, MinioAdminException):
            # The SDK has no public attributes for the status and the body.
            return error_for_status(int(error._code), error._body[:MAX_ERROR_LENGTH])
        if isinstance(error, urllib3.exceptions.HTTPError):
            return retry_later("Unreachable", str(error))
        return super().translate_error(error)

    @threaded
    def ensure_user(self, id: ExternalId) -> None:
        """Make sure that the policy exists. The users are created together with their keys."""
        current = _get_or_empty(self._admin.policy_info, _policy_name(id)).get("Statement", [])
        desired = policies.user_policy(self.arn(id.name))
        if policies.permissions(current) != policies.permissions(desired["Statement"]):
            self._admin.policy_add(_policy_name(id), policy=desired)

    @threaded
    def is_key_active(self, id: ExternalId, key: AccessKey) -> bool:
        if key.id not in _user_names(id):
            return False
        user = _get_or_empty(self._admin.user_info, key.id)
        return user.get("status") == "enabled" and user.get("policyName") == _policy_name(id)

    @threaded
    def issue_key(self, id: ExternalId, keep: AccessKey) -> AccessKey:
        self._delete_users(id, keep)
        unused_name = next(name for name in _user_names(id) if name != keep.id)
        key = AccessKey(unused_name, token_hex(20))
        self._admin.user_add(key.id, key.secret)
        self._admin.policy_set(_policy_name(id), user=key.id)
        return key

    @threaded
    def revoke_keys(self, id: ExternalId, keep: AccessKey) -> None:
        self._delete_users(id, keep)

    @threaded
    def delete_user(self, id: ExternalId) -> None:
        self._delete_users(id, keep=AccessKey())
        if _get_or_empty(self._admin.policy_info, _policy_name(id)):
            self._admin.policy_remove(_policy_name(id))

    def _delete_users(self, id: ExternalId, keep: AccessKey) -> None:
        """Delete the bucket's users but that of `keep`. This also revokes keys that they made."""
        for name in _user_names(id):
            if name != keep.id and _get_or_empty(self._admin.user_info, name):
                self._admin.user_remove(name)


def _policy_name(id: ExternalId) -> str:
    return id.key_user


def _user_names(id: ExternalId) -> list[str]:
    return [f"{id.key_user}-a", f"{id.key_user}-b"]


def _get_or_empty(get: Callable[[str], str], name: str) -> Json:
    """Return a user or a policy, or an empty dict if it does not exist."""
    try:
        return dict(json.loads(get(name)))
    except MinioAdminException as error:
        if "XMinioAdminNoSuch" not in error._body:
            raise
        return {}


def connect(spec: ClassSpec, secrets: dict[str, str]) -> BucketApi:
    """Return the client of the `minio` backend."""
    assert spec.s3
    return MinioBuckets(spec.s3, secrets)
