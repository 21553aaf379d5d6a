"""Converting between typed objects and the bodies of requests and replies."""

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
        self.namespace = namespace
        self.name = name
        self.cause = cause


def typed(raw: bytes, kind: type[R]) -> R:
    """Decode an object. If it does not fit its class, the error names it."""
    try:
        return decode(raw, kind)
    except DecodeError as error:
        metadata = metadata_of(raw)
        cause = str(error)
        raise Undecodable(kind.__api__.kind, metadata.namespace, metadata.name, cause) from None


def typed_all(raws: Sequence[bytes], kind: type[R], on_error: OnError | None) -> list[R]:
    """Decode objects. One that does not fit raises, unless `on_error` is given to receive it."""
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
    """Return an object's wire form without the metadata that only the server may set."""
    data = obj.to_dict()
    metadata = data.setdefault("metadata", {})
    for key in _SERVER_SET:
        metadata.pop(key, None)
    return data


def delete_options(uid: str, propagation: Propagation, grace: int | None) -> dict[str, Any]:
    """Return the DeleteOptions for a request. With a UID, no other object can be deleted."""
    options: dict[str, Any] = {"propagationPolicy": propagation}
    if uid:
        options["preconditions"] = {"uid": uid}
    if grace is not None:
        options["gracePeriodSeconds"] = grace
    return options
