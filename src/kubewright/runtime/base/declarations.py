"""What a reconciler says that it uses. Watches and RBAC come from these alone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from kubewright.model.errors import DefinitionError
from kubewright.model.resource import Resource, api_of
from kubewright.model.selector import Labels, Selector

R = TypeVar("R", bound=Resource)

VERBS = ("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection")


def same_kind(a: type[Resource], b: type[Resource]) -> bool:
    """Tell whether two classes describe one kind, as a generated one and a partial one may."""
    x = api_of(a)
    y = api_of(b)
    return x is y or (x.group, x.version, x.kind) == (y.group, y.version, y.kind)


class Watch:
    """In `reads=`: a kind, with limits on what is cached of it.

    `labels` watches only the objects that match. `metadata_only` caches only metadata, except of
    the objects that a reconcile asks for; it is the default for Secrets and ConfigMaps. `changes`
    is a function of an object: an edit that leaves its result the same wakes no parent.
    """

    def __init__(
        self,
        kind: type[Resource],
        *,
        labels: Labels | None = None,
        metadata_only: bool | None = None,
        changes: Callable[[Any], object] | None = None,
    ) -> None:
        api = api_of(kind)
        bulky = api.group == "" and api.kind in ("Secret", "ConfigMap")
        self.kind = kind
        self.selector = Selector.of(labels)
        self.changes = changes
        self.metadata_only = bulky if metadata_only is None else metadata_only


class Index(Generic[R]):
    """In `reads=`: finds objects by a key of theirs, as in `ctx.list(Kind, where=index("key"))`.

    `key` returns one key, several, or None. A change wakes only parents that asked for its keys.
    """

    def __init__(self, kind: type[R], key: Callable[[R], str | Iterable[str] | None]) -> None:
        api_of(kind)
        self.kind = kind
        self.key = key

    def __call__(self, key: str) -> "Where[R]":
        return Where(self, key)


@dataclass(frozen=True)
class Where(Generic[R]):
    """One key of an index, as `ctx.list` takes it."""

    index: Index[R]
    key: str


class Access:
    """In `may=`: a further permission, such as `Access(Pod, "create", subresource="exec")`."""

    def __init__(self, kind: type[Resource], *verbs: str, subresource: str = "") -> None:
        api_of(kind)
        special = ("bind", "escalate", "impersonate", "approve", "sign", "use")
        if not verbs or not set(verbs) <= {*VERBS, *special} or "*" in subresource:
            raise DefinitionError(
                f"Access({kind.__name__}) needs verbs from {', '.join(VERBS)}, and no wildcards"
            )
        self.kind = kind
        self.verbs = verbs
        self.subresource = subresource
