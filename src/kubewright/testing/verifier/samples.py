"""The objects that a run creates, and the edits that their author has spelled out."""

import base64
import contextlib
import copy
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kubewright.model import yaml
from kubewright.model.errors import Error
from kubewright.model.resource import Resource, describe
from kubewright.testing.verifier.messages import Json, KindName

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

    def __str__(self) -> str:
        return describe(self.kind, self.namespace, self.name)


def kind_of(obj: Json) -> KindName:
    return obj["apiVersion"].rpartition("/")[0], obj["kind"]


def read(sources: Iterable[Source]) -> list[Json]:
    documents = [copy.deepcopy(document) for source in sources for document in _read(source)]
    for document in documents:
        metadata = document.get("metadata")
        if not isinstance(metadata, dict) or not isinstance(metadata.get("name"), str):
            raise Error(f"a sample {document['kind']} has no metadata.name; give it one")
        for key in ("uid", "resourceVersion", "managedFields", "creationTimestamp", "generation"):
            metadata.pop(key, None)  # it may have been saved from a cluster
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
    with contextlib.suppress(AttributeError):  # the server says what is wrong with it
        given = (secret.get("stringData") or {}).items()
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in given}
        secret["data"] = (secret.get("data") or {}) | encoded
        secret.pop("stringData", None)
