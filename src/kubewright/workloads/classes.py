"""Classes: cluster-scoped objects in which an administrator says how a service is provided.

A resource binds to a class by storing the class's name in its own status. The class's finalizer
then delays its deletion for as long as some resource is bound to it.
"""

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
    """A permission for some namespaces to use a class."""

    namespaces: Annotated[list[str], Schema(min_length=1)]
    """The names of the namespaces. The name "*" stands for all of them."""

    def admits(self, namespace: str) -> bool:
        """Tell whether this grant is for a namespace."""
        return namespace in self.namespaces or "*" in self.namespaces


def the_default(kind: type[R], candidates: Sequence[R], context: str = "") -> R:
    """Return the only candidate for the default class.

    With no candidate the parent waits, and with several it fails as `Ambiguous`. `context` is added
    to the message, as in " for a Bucket".
    """
    kind_name = kind.__api__.kind
    if not candidates:
        raise Wait(f"Missing{kind_name}", f"no {kind_name} is the default{context}; name one")
    if len(candidates) > 1:
        names = " and ".join(candidate.metadata.name for candidate in candidates)
        raise Failed("Ambiguous", f"{names} are each the default{context}; name one")
    return candidates[0]


async def bind_to_class(
    ctx: Context, its_class: Resource, bound_to: str, record: Callable[[str], None]
) -> None:
    """Bind the parent to a class, unless it is bound already. Call it before creating anything.

    It stores the parent's status, and then reads the class again from the server. The class's
    finalizer lists its users from the server after its deletion has begun, so one of the two sees
    the other. If the class is being deleted, the parent stays as it was, and waits.

    Args:
        bound_to: The name of the class that the parent's status has now, or "".
        record: Puts the name of a class into the parent's status. It is called again with
            `bound_to` if the binding fails.
    """
    name = its_class.metadata.name
    if bound_to == name:
        return
    _require_usable(its_class, its_class)
    try:
        record(name)
        await ctx.checkpoint()
        latest = await ctx.need(type(its_class), name, fresh=True)
        _require_usable(its_class, latest)
    except BaseException:
        record(bound_to)
        raise


async def require_unused(
    ctx: Context, kinds: Iterable[type[R]], uses: Callable[[R], object], how: str = "uses it"
) -> None:
    """In a finalizer, wait with the reason `InUse` while any object of `kinds` `uses` the parent.

    It looks in all namespaces, first in the cache and then on the server. An object that cannot be
    decoded does not count. `how` ends the message, after the name of the object.
    """
    kinds = list(kinds)
    for fresh in (False, True):
        for kind in kinds:
            objects = await ctx.list(
                kind, namespace=ALL_NAMESPACES, fresh=fresh, on_error=lambda _: None
            )
            user = next(filter(uses, objects), None)
            if user is not None:
                what = describe(user.kind, user.metadata.namespace, user.metadata.name)
                raise Wait("InUse", f"{what} {how}")


def _require_usable(chosen: Resource, latest: Resource) -> None:
    reason = f"Missing{chosen.kind}"
    name = chosen.metadata.name
    if latest.metadata.deletion_timestamp:
        raise Wait(reason, f"{chosen.kind} {name} is being deleted")
    if latest.metadata.uid != chosen.metadata.uid:
        raise Wait(reason, f"{chosen.kind} {name} has just been replaced")
