"""From `apiVersion` and `kind` to a class."""

import importlib
from collections.abc import Mapping
from typing import Any, TypeVar, overload

from kubewright.k8s.index import MODULES
from kubewright.model.base import Model
from kubewright.model.codec import convert
from kubewright.model.errors import DecodeError
from kubewright.model.resource import Resource, known

M = TypeVar("M", bound=Model)


def class_for(api_version: str, kind: str) -> type[Resource] | None:
    """A built-in kind, else the latest `Resource` class defined for this one."""
    if api_version in MODULES:
        module = importlib.import_module(f"kubewright.k8s.{MODULES[api_version]}")
        cls: type[Resource] | None = vars(module).get(kind)
        api = getattr(cls, "__api__", None)
        if api and api.api_version == api_version:
            return cls
    return known.get((api_version, kind))


@overload
def from_dict(data: Mapping[str, Any]) -> Resource: ...
@overload
def from_dict(data: Mapping[str, Any], cls: type[M]) -> M: ...
def from_dict(data: Mapping[str, Any], cls: type[Model] | None = None) -> Model:
    """The typed form of an object. Fields that the class does not know are kept for `to_dict`.

    Without `cls`, it is chosen by `apiVersion` and `kind`, among the built-in kinds and the
    `kw.Resource` classes that have been imported.
    """
    if not isinstance(data, Mapping):
        raise DecodeError(f"expected an object, not {type(data).__name__}")
    api_version, kind = data.get("apiVersion"), data.get("kind")
    if cls is None:
        if not isinstance(api_version, str) or not isinstance(kind, str):
            raise DecodeError("the object has no apiVersion and kind; add them, or pass a class")
        if (cls := class_for(api_version, kind)) is None:
            raise DecodeError(f"no class for {kind} in {api_version}; import one, or pass it")
    elif api := getattr(cls, "__api__", None):
        stated = api_version or api.api_version, kind or api.kind
        if stated != (api.api_version, api.kind):
            raise DecodeError(f"expected {api.api_version} {api.kind}, not {api_version} {kind}")
    try:
        return convert(data, cls)
    except DecodeError as error:
        raise DecodeError(f"not a valid {cls.__name__}: {error}") from None


@overload
def from_yaml(text: str | bytes) -> list[Resource]: ...
@overload
def from_yaml(text: str | bytes, cls: type[M]) -> list[M]: ...
def from_yaml(text: str | bytes, cls: Any = None) -> list[Any]:
    """The typed form of each document in YAML, which is read as kubectl reads it."""
    from kubewright.model import yaml

    return [from_dict(document, cls) for document in yaml.load(text)]
