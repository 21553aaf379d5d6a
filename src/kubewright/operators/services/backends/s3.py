"""Buckets on Amazon S3."""

from kubewright.operators.services.backends.aws import unless
from kubewright.operators.services.backends.compatible import WithIam
from kubewright.operators.services.backends.protocols import Buckets
from kubewright.operators.services.class_kinds import ClassSpec


class Amazon(WithIam):
    def _block(self, name: str, public: bool) -> None:
        wanted = {"BlockPublicAcls": True, "IgnorePublicAcls": True}
        wanted |= {"BlockPublicPolicy": not public, "RestrictPublicBuckets": not public}
        absent = "NoSuchPublicAccessBlockConfiguration"
        live = unless(absent, self.s3.get_public_access_block, Bucket=name)
        if live.get("PublicAccessBlockConfiguration") != wanted:
            self.s3.put_public_access_block(Bucket=name, PublicAccessBlockConfiguration=wanted)


def connect(spec: ClassSpec, secrets: dict[str, str]) -> Buckets:
    assert spec.aws
    store = Amazon(spec.aws.region, spec.aws.endpoint, secrets)
    store.boundary = spec.aws.permissions_boundary
    return store
