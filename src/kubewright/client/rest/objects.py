"""Between typed objects and the bodies of requests and replies."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from kubewright.client.wire import metadata_of
from kubewright.model.codec import decode
from kubewright.model.errors import DecodeError
from kubewright.model.resource import Resource, describe

R = TypeVar("R", bound=Resource)
Propagation = Literal["Background", "Foreground", "Orphan"]
OnError = Callable[["Undecodable"], object]

_SERVER_SET = ("managedFields", "resourceVersion", "uid", "generation", "creationTimestamp")


class Undecodable(DecodeError):
    """A stored object that does not fit its class."""

    def __init__(self, kind: str, namespace: str, name: str, cause: str) -> None:
        super().__init__(f"{describe(kind, namespace, name)} cannot be read: {cause}")
        self.namespace, self.name, self.cause = namespace, name, cause


def typed(raw: bytes, kind: type[R]) -> R:
    try:
        return decode(raw, kind)
    except DecodeError as error:
        head = metadata_of(raw)
        raise Undecodable(kind.__api__.kind, head.namespace, head.name, str(error)) from None


def typed_all(raws: Sequence[bytes], kind: type[R], on_error: OnError | None) -> list[R]:
    """A partial list never passes for a whole one, unless the caller asked to hear of each gap."""
    objects = []
    for raw in raws:
        try:
            objects.append(typed(raw, kind))
        except Undecodable as error:
            if on_error is None:
                raise
            on_error(error)
    return objects


def applicable(obj: Resource) -> dict[str, Any]:
    """The wire form, less what the server sets and an apply must not claim."""
    data = obj.to_dict()
    metadata = data.setdefault("metadata", {})
    for key in _SERVER_SET:
        metadata.pop(key, None)
    return data


def delete_options(uid: str, propagation: Propagation, grace: int | None) -> dict[str, Any]:
    options: dict[str, Any] = {"propagationPolicy": propagation}
    options |= {"preconditions": {"uid": uid}} if uid else {}
    return options | ({} if grace is None else {"gracePeriodSeconds": grace})
