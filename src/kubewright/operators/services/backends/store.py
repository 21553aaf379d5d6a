"""Buckets through the S3 API. Each store that speaks it has its own way of making keys."""

import json

from botocore.exceptions import ClientError

import kubewright as kw
from kubewright.operators.services.backends.aws import Boto, Json, code_of, mark_in, unless
from kubewright.operators.services.backends.blocking import threaded
from kubewright.operators.services.backends.protocols import TAG, Endpoint, Id, Rule, Settings

_ON_BUCKET = "GetBucketLocation", "ListBucket", "ListBucketMultipartUploads", "ListBucketVersions"
_ON_OBJECTS = (
    *("AbortMultipartUpload", "DeleteObject", "DeleteObjectVersion", "GetObject"),
    *("GetObjectTagging", "GetObjectVersion", "ListMultipartUploadParts", "PutObject"),
    "PutObjectTagging",
)


class Store(Boto):
    def __init__(self, region: str, endpoint: str | None, secrets: dict[str, str]) -> None:
        super().__init__(region, endpoint, secrets)
        self.s3 = self.client("s3")
        self.arn = f"arn:{self.s3.meta.partition}:s3:::"

    @threaded
    def mark_of(self, name: str) -> str | None:
        return mark_in(self._tags(name)) if self._is_there(name) else None

    @threaded
    def create(self, id: Id) -> None:
        if not self._is_there(id.name):
            where = {"CreateBucketConfiguration": {"LocationConstraint": self.region}}
            try:
                self.s3.create_bucket(Bucket=id.name, **{} if self.region == "us-east-1" else where)
            except ClientError as error:
                if code_of(error) == "BucketAlreadyExists":
                    raise kw.Failed("Conflict", f"{id.name} is another account's") from None
                raise
        tags = [*self._tags(id.name), {"Key": TAG, "Value": id.mark}]
        self.s3.put_bucket_tagging(Bucket=id.name, Tagging={"TagSet": tags})

    async def address(self, name: str) -> Endpoint:
        return Endpoint("s3", self.s3.meta.endpoint_url, self.region, name, self.ca)

    @threaded
    def configure(self, name: str, settings: Settings) -> None:
        s3, state = self.s3, "Enabled" if settings.versioning else "Suspended"
        if s3.get_bucket_versioning(Bucket=name).get("Status", "Suspended") != state:
            s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": state})
        live = unless(
            "NoSuchLifecycleConfiguration", s3.get_bucket_lifecycle_configuration, Bucket=name
        )
        rules = [_rule(f"rule-{index}", rule) for index, rule in enumerate(settings.rules)]
        if _bare(live.get("Rules", [])) == _bare(rules):
            return
        if rules:
            s3.put_bucket_lifecycle_configuration(
                Bucket=name, LifecycleConfiguration={"Rules": rules}
            )
        else:
            s3.delete_bucket_lifecycle(Bucket=name)

    @threaded
    def set_public(self, name: str, public: bool) -> None:
        """A statement that is for someone in particular, or that denies, is left alone."""
        self._block(name, public)
        text = unless("NoSuchBucketPolicy", self.s3.get_bucket_policy, Bucket=name).get("Policy")
        live = _listed(json.loads(text)["Statement"]) if text else []
        ours = [statement(["GetObject"], f"{self.arn}{name}/*") | {"Principal": {"AWS": ["*"]}}]
        if grants([s for s in live if _is_open(s)]) == grants(ours * public):
            return
        if wanted := [s for s in live if not _is_open(s)] + ours * public:
            self.s3.put_bucket_policy(Bucket=name, Policy=json.dumps(document(wanted)))
        else:
            self.s3.delete_bucket_policy(Bucket=name)

    @threaded
    def delete_if_empty(self, name: str) -> bool:
        return bool(unless("BucketNotEmpty", self.s3.delete_bucket, Bucket=name))

    def policy(self, name: str) -> Json:
        """For the bucket's own key, which cannot change the bucket's settings."""
        arn = f"{self.arn}{name}"
        return document([statement(_ON_BUCKET, arn), statement(_ON_OBJECTS, f"{arn}/*")])

    def _is_there(self, name: str) -> bool:
        """In this account. A stranger could make a bucket of our name, with our tag."""
        pages = self.s3.get_paginator("list_buckets").paginate(Prefix=name)
        return name in pages.search("Buckets[].Name")

    def _tags(self, name: str) -> list[Json]:
        return list(
            unless("NoSuchTagSet", self.s3.get_bucket_tagging, Bucket=name).get("TagSet", [])
        )

    def _block(self, name: str, public: bool) -> None:
        """Only Amazon's has a second lock."""


def statement(actions: "list[str] | tuple[str, ...]", resource: str) -> Json:
    return {"Effect": "Allow", "Action": [f"s3:{a}" for a in actions], "Resource": [resource]}


def document(statements: list[Json]) -> Json:
    return {"Version": "2012-10-17", "Statement": statements}


def grants(statements: list[Json]) -> set[tuple[object, ...]]:
    """A store may reorder a policy's lists, or unwrap those of one item."""
    return {
        (s["Effect"], action, resource, bool(s.get("Condition")))
        for s in statements
        for action in _listed(s.get("Action"))
        for resource in _listed(s.get("Resource"))
    }


def _listed(value: object) -> list[Json]:
    return value if isinstance(value, list) else [value]  # type: ignore[list-item]


def _is_open(given: Json) -> bool:
    who = given.get("Principal")
    is_anyone = "*" in map(str, _listed(who.get("AWS") if isinstance(who, dict) else who))
    return given["Effect"] == "Allow" and is_anyone and not given.get("Condition")


def _rule(id: str, rule: Rule) -> Json:
    body: Json = {"ID": id, "Status": "Enabled", "Filter": {"Prefix": rule.prefix}}
    if rule.expire:
        body["Expiration"] = {"Days": rule.expire}
    if rule.expire_old:
        body["NoncurrentVersionExpiration"] = {"NoncurrentDays": rule.expire_old}
    if rule.cool:
        body["Transitions"] = [{"Days": rule.cool, "StorageClass": "STANDARD_IA"}]
    return body


def _bare(value: object) -> object:
    """Without the empty parts, which one store returns and another does not."""
    if isinstance(value, dict):
        return {key: bare for key, item in value.items() if (bare := _bare(item))}
    return list(map(_bare, value)) if isinstance(value, list) else value
