"""Manages buckets on Amazon S3."""

from kubewright.operators.services.backends.aws.client import call_ignoring
from kubewright.operators.services.backends.aws.compatible import IamBuckets
from kubewright.operators.services.backends.protocols import BucketApi
from kubewright.operators.services.class_kinds import ClassSpec


class AmazonBuckets(IamBuckets):
    """Adds Amazon's Block Public Access setting to buckets with IAM users."""

    def set_public_access_block(self, name: str, public: bool) -> None:
        """Always block public ACLs, and block public policies unless the bucket is to be public."""
        desired = {
            "BlockPublicAcls": True,
            "IgnorePublicAcls": True,
            "BlockPublicPolicy": not public,
            "RestrictPublicBuckets": not public,
        }
        current = call_ignoring(
            "NoSuchPublicAccessBlockConfiguration", self.s3.get_public_access_block, Bucket=name
        )
        if current.get("PublicAccessBlockConfiguration") != desired:
            self.s3.put_public_access_block(Bucket=name, PublicAccessBlockConfiguration=desired)


def connect(spec: ClassSpec, secrets: dict[str, str]) -> BucketApi:
    """Return the client of the `s3` backend."""
    assert spec.aws
    return AmazonBuckets(spec.aws.region, spec.aws.endpoint, secrets, spec.aws.permissions_boundary)
