"""An admin's cluster-wide object, such as a class: who may use it, and how long it stays."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, TypeVar

from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.model.annotations import Schema
from kubewright.model.base import Model
from kubewright.model.resource import Resource, describe
from kubewright.runtime.base.exceptions import Failed, Wait
from kubewright.runtime.context.context import Context

R = TypeVar("R", bound=Resource)


class Grant(Model):
    """Lets some namespaces use it."""

    namespaces: Annotated[list[str], Schema(min_length=1)]
    """Their names, or "*" for all."""

    def admits(self, namespace: str) -> bool:
        """Whether it is for this namespace."""
        return namespace in self.namespaces or "*" in self.namespaces


def the_default(kind: type[R], candidates: Sequence[R], context: str = "") -> R:
    """The one candidate. With none the parent waits, and with several it fails as `Ambiguous`."""
    if not candidates:
        raise Wait(f"Missing{kind.__api__.kind}", f"none is the default{context}; name one")
    if len(candidates) > 1:
        names = " and ".join(it.metadata.name for it in candidates)
        raise Failed("Ambiguous", f"{names} are each the default{context}; name one")
    return candidates[0]


async def require_unused(
    ctx: Context, kinds: Iterable[type[R]], uses: Callable[[R], object], how: str = "uses it"
) -> None:
    """For a finalizer: wait, as `InUse`, while an object in any namespace `uses` the parent.

    The server has the last word. An object that cannot be decoded does not count.
    """
    for fresh, kind in itertools.product((False, True), kinds):
        found = await ctx.list(kind, namespace=ALL_NAMESPACES, fresh=fresh, on_error=lambda _: None)
        for obj in filter(uses, found):
            what = describe(obj.kind, obj.metadata.namespace, obj.metadata.name)
            raise Wait("InUse", f"{what} {how}")
