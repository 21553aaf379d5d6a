"""Finds the class for an `apiVersion` and a `kind`, and turns dicts and YAML into typed objects."""

import importlib
from collections.abc import Mapping
from typing import Any, TypeVar, overload

from kubewright.k8s.index import MODULES
from kubewright.model.base import Model
from kubewright.model.codec import convert
from kubewright.model.errors import DecodeError
from kubewright.model.resource import Resource, registered_kinds

M = TypeVar("M", bound=Model)


def class_for(api_version: str, kind: str) -> type[Resource] | None:
    """Return the built-in class for a kind, or else the `Resource` class last defined for it."""
    if api_version in MODULES:
        module = importlib.import_module(f"kubewright.k8s.{MODULES[api_version]}")
        cls: type[Resource] | None = vars(module).get(kind)
        api = getattr(cls, "__api__", None)
        if api and api.api_version == api_version:
            return cls
    return registered_kinds.get((api_version, kind))


@overload
def from_dict(data: Mapping[str, Any]) -> Resource: ...
@overload
def from_dict(data: Mapping[str, Any], cls: type[M]) -> M: ...
def from_dict(data: Mapping[str, Any], cls: type[Model] | None = None) -> Model:
    """Turn an object in wire form into a typed object.

    Without `cls`, the class is chosen by `apiVersion` and `kind`, among the built-in kinds and the
    `kw.Resource` classes that have been imported. Fields that the class does not declare are kept,
    and `to_dict` returns them.
    """
    if not isinstance(data, Mapping):
        raise DecodeError(f"expected an object, not {type(data).__name__}")
    api_version = data.get("apiVersion")
    kind = data.get("kind")
    if cls is None:
        if not isinstance(api_version, str) or not isinstance(kind, str):
            raise DecodeError("the object has no apiVersion and kind; add them, or pass a class")
        cls = class_for(api_version, kind)
        if cls is None:
            raise DecodeError(f"no class for {kind} in {api_version}; import one, or pass it")
    else:
        _check_kind_matches(cls, api_version, kind)
    try:
        return convert(data, cls)
    except DecodeError as error:
        raise DecodeError(f"not a valid {cls.__name__}: {error}") from None


def _check_kind_matches(cls: type[Model], api_version: object, kind: object) -> None:
    """Raise if data contradicts its class. It may leave out its apiVersion and kind."""
    api = getattr(cls, "__api__", None)
    if api is None:  # The class is a model, and not a kind.
        return
    if (api_version and api_version != api.api_version) or (kind and kind != api.kind):
        raise DecodeError(f"expected {api.api_version} {api.kind}, not {api_version} {kind}")


@overload
def from_yaml(text: str | bytes) -> list[Resource]: ...
@overload
def from_yaml(text: str | bytes, cls: type[M]) -> list[M]: ...
def from_yaml(text: str | bytes, cls: Any = None) -> list[Any]:
    """Read YAML as kubectl does, and turn each document into a typed object as `from_dict` does."""
    from kubewright.model import yaml  # Most operators read no YAML, and need not load the parser.

    return [from_dict(document, cls) for document in yaml.load(text)]
