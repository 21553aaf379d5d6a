"""Claims that grow, and never shrink."""

from collections.abc import Iterable
from typing import Annotated, Literal

from kubewright.client.errors import Forbidden
from kubewright.k8s.core.v1 import PersistentVolumeClaim
from kubewright.model.annotations import Schema
from kubewright.model.base import Model
from kubewright.model.meta import ObjectMeta
from kubewright.model.names import ObjectName
from kubewright.model.scalars import Quantity
from kubewright.runtime.base.exceptions import Failed, Wait
from kubewright.runtime.context.context import Context

DeletionPolicy = Literal["Retain", "Delete"]
"""A field that says what becomes of the data when its resource is deleted."""


class Storage(Model):
    """A volume."""

    size: Quantity
    """It can grow, if its class allows that. It cannot shrink."""
    class_name: Annotated[ObjectName | None, Schema(immutable=True)] = None
    """A StorageClass; by default the cluster's default."""

    def claim(self, name: str, labels: dict[str, str] | None = None) -> PersistentVolumeClaim:
        """One of this size and class, for a single node."""
        if self.size.value <= 0:
            raise Failed("InvalidSize", f"a volume cannot have the size {self.size}")
        claim = PersistentVolumeClaim(metadata=ObjectMeta(name=name))
        if labels:
            claim.metadata.labels = labels
        claim.spec.access_modes = ["ReadWriteOnce"]
        claim.spec.resources.requests = {"storage": self.size}
        if self.class_name:
            claim.spec.storage_class_name = self.class_name
        return claim


def requested(claim: PersistentVolumeClaim) -> Quantity:
    return claim.spec.resources.requests["storage"]


async def grow(ctx: Context, claims: Iterable[PersistentVolumeClaim], size: Quantity) -> None:
    """Return once each claim has this size. It raises `kw.Failed` if one would have to shrink."""
    claims = [claim for claim in claims if not claim.metadata.deletion_timestamp]
    for claim in claims:
        if requested(claim) > size:
            message = f"{claim.metadata.name} has {requested(claim)}, and cannot shrink to {size}"
            raise Failed("CannotShrink", message)

    def enlarge(claim: PersistentVolumeClaim) -> None:
        claim.spec.resources.requests["storage"] = max(size, requested(claim))

    bound = [claim for claim in claims if claim.status.phase == "Bound"]
    for claim in (claim for claim in bound if requested(claim) < size):
        try:
            await ctx.patch(claim, enlarge)
        except Forbidden as error:  # which is how the server says that the class cannot
            raise Failed("CannotGrow", str(error)) from None
    for claim in bound:
        if claim.status.capacity.get("storage", size) < size:
            said = "".join(f". {c.message}" for c in claim.status.conditions if c.message)
            raise Wait("Growing", f"{claim.metadata.name} is growing to {size}{said}")
