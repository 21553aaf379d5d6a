"""The parts of the API server's replies that the runtime needs, decoded without the rest."""

from typing import TypeVar

import msgspec

from kubewright.client.errors import Unreachable
from kubewright.model.codec import parse_with_depth_limit

T = TypeVar("T")


class Owner(msgspec.Struct, gc=False):
    """An owner reference."""

    uid: str = ""
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class PartialObjectMeta(msgspec.Struct, rename="camel", gc=False):
    """An object's metadata. The server guarantees its types even where the body is nonsense."""

    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    finalizers: list[str] | None = None
    owner_references: list[Owner] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    managed_fields: msgspec.Raw = msgspec.Raw()
    continue_: str = msgspec.field(default="", name="continue")


class Object(msgspec.Struct, gc=False):
    """Any object, of which only the kind and the metadata are decoded."""

    kind: str = ""
    metadata: PartialObjectMeta = msgspec.field(default_factory=PartialObjectMeta)


class Page(msgspec.Struct, gc=False):
    """One page of a list, whose items are not decoded."""

    metadata: PartialObjectMeta
    items: list[msgspec.Raw] | None = None


class RawWatchEvent(msgspec.Struct, gc=False):
    """One line of a watch, whose object is not decoded."""

    type: str
    object: msgspec.Raw


_DECODERS = {cls: msgspec.json.Decoder(cls).decode for cls in (Object, Page, RawWatchEvent)}


def parse(raw: bytes, cls: type[T]) -> T:
    """Decode a reply as an `Object`, a `Page` or a `RawWatchEvent`."""
    try:
        result: T = parse_with_depth_limit(_DECODERS[cls], raw)  # type: ignore[index, assignment]
    except msgspec.DecodeError as error:
        raise Unreachable(
            f"the reply is not from a Kubernetes API server ({error}); check the address and proxy"
        ) from None
    return result


def metadata_of(raw: bytes) -> PartialObjectMeta:
    return parse(raw, Object).metadata


def version_of(text: str) -> int:
    """Return a resourceVersion as a number, or 0 if it is none, as from some aggregated APIs."""
    return int(text) if text.isdecimal() else 0
