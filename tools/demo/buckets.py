"""An operator with a bug on purpose, for the README's picture of a `verify` finding.

It trusts the status to say whether the bucket exists. After a crash between the call to the cloud
and the status write, it creates a second bucket.
"""

from collections.abc import AsyncIterator

import kubewright as kw


class Cloud:
    """The client of an imaginary cloud. `verify` replaces it with the stand-in in samples/."""

    async def create(self, name: str) -> str:
        raise NotImplementedError


@kw.provider
async def cloud() -> AsyncIterator[Cloud]:
    yield Cloud()


class BucketStatus(kw.Status):
    """The id that the cloud gave the bucket."""

    id: str = ""


class Bucket(kw.Resource, group="demo.example.com", version="v1"):
    """A bucket in the imaginary cloud."""

    status: BucketStatus = kw.field(default_factory=BucketStatus)


operator = kw.Operator("buckets")


@operator.reconciler(Bucket)
async def reconcile(bucket: Bucket, ctx: kw.Context) -> None:
    api = await ctx.use(cloud)
    if not bucket.status.id:
        bucket.status.id = await api.create(bucket.metadata.name)
