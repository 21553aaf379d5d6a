"""Builds and compares the JSON policy documents that give access to S3 buckets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from kubewright.operators.services.backends.protocols import Json

# What a bucket's own key may do. None of these actions changes the bucket's settings.
BUCKET_ACTIONS = (
    "GetBucketLocation",
    "ListBucket",
    "ListBucketMultipartUploads",
    "ListBucketVersions",
)
OBJECT_ACTIONS = (
    "AbortMultipartUpload",
    "DeleteObject",
    "DeleteObjectVersion",
    "GetObject",
    "GetObjectTagging",
    "GetObjectVersion",
    "ListMultipartUploadParts",
    "PutObject",
    "PutObjectTagging",
)


class Permission(NamedTuple):
    """One action on one resource that a statement allows or denies."""

    effect: str
    action: str | None
    resource: str | None
    is_conditional: bool


def document(statements: list[Json]) -> Json:
    """Wrap statements in a policy document."""
    return {"Version": "2012-10-17", "Statement": statements}


def user_policy(bucket_arn: str) -> Json:
    """Return the policy of the user who holds a bucket's access keys."""
    return document([_allow(BUCKET_ACTIONS, bucket_arn), _allow(OBJECT_ACTIONS, f"{bucket_arn}/*")])


def public_read_statement(bucket_arn: str) -> Json:
    """Return the statement that lets anyone read a bucket's objects, but not list them."""
    return _allow(["GetObject"], f"{bucket_arn}/*") | {"Principal": {"AWS": ["*"]}}


def is_public(statement: Json) -> bool:
    """Tell whether a statement allows something to everyone, with no condition."""
    principal = statement.get("Principal")
    if isinstance(principal, dict):
        principal = principal.get("AWS")
    is_for_everyone = "*" in as_list(principal)
    return statement["Effect"] == "Allow" and is_for_everyone and not statement.get("Condition")


def permissions(statements: list[Json]) -> set[Permission]:
    """Flatten statements for comparison, since a server may reorder or unwrap their lists."""
    return {
        Permission(statement["Effect"], action, resource, bool(statement.get("Condition")))
        for statement in statements
        for action in as_list(statement.get("Action"))
        for resource in as_list(statement.get("Resource"))
    }


def as_list(value: object) -> list[Any]:
    """Read a part of a policy that may be either a list or a single item."""
    return value if isinstance(value, list) else [value]


def _allow(actions: Sequence[str], resource: str) -> Json:
    qualified = [f"s3:{action}" for action in actions]
    return {"Effect": "Allow", "Action": qualified, "Resource": [resource]}
