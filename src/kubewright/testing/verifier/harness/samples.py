"""The objects that a run creates, and the edits that their author has spelled out."""

import base64
import copy
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from kubewright.model import yaml
from kubewright.model.errors import Error
from kubewright.model.resource import Resource, describe
from kubewright.runtime.operator import Operator
from kubewright.testing.verifier.protocol import Json, KindName

Source = str | os.PathLike[str] | Resource | Json


class Ident(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Json) -> "Ident":
        metadata = obj["metadata"]
        return cls(*kind_of(obj), metadata.get("namespace", ""), metadata["name"])

    @property
    def key(self) -> str:
        """The name by which a snapshot holds the object, under its kind."""
        return f"{self.namespace}/{self.name}".lstrip("/")

    def __str__(self) -> str:
        return describe(self.kind, self.namespace, self.name)


class _Metadata(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    namespace: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Sample(msgspec.Struct):
    apiVersion: str
    kind: str
    metadata: _Metadata


class _Secret(msgspec.Struct):
    data: dict[str, str] | None = None
    stringData: dict[str, str] | None = None


def kind_of(obj: Json) -> KindName:
    return obj["apiVersion"].rpartition("/")[0], obj["kind"]


def is_parent(operator: Operator, obj: Json) -> bool:
    """Return whether the operator reconciles this object."""
    labels = obj["metadata"].get("labels") or {}
    return any(
        (r.api.group, r.api.kind) == kind_of(obj) and r.selector.matches(labels)
        for r in operator.reconcilers
    )


def read(sources: Iterable[Source]) -> list[Json]:
    documents = [copy.deepcopy(document) for source in sources for document in _read(source)]
    for document in documents:
        try:
            msgspec.convert(document, _Sample)
        except msgspec.ValidationError as error:
            raise Error(f"a sample {document.get('kind', '')} is not valid: {error}") from None
        given = document["metadata"].items()  # it may have been saved from a cluster
        document["metadata"] = {k: v for k, v in given if k in _Metadata.__struct_fields__ and v}
        if kind_of(document) == ("", "Secret"):
            _encode_strings(document)
    return documents


def _read(source: Source) -> Iterator[Json]:
    if isinstance(source, Resource):
        yield source.to_dict()
    elif isinstance(source, dict):
        yield source
    else:
        for file in yaml.files_in(Path(source)):
            yield from yaml.load_objects(file)


def _encode_strings(secret: Json) -> None:
    """An apply owns what it gives in `data`, and so can take it away again."""
    try:
        given = msgspec.convert(secret, _Secret)
    except msgspec.ValidationError as error:
        raise Error(f"the sample {Ident.of(secret)} is not valid: {error}") from None
    strings = (given.stringData or {}).items()
    encoded = {key: base64.b64encode(text.encode()).decode() for key, text in strings}
    secret["data"] = (given.data or {}) | encoded
    secret.pop("stringData", None)
