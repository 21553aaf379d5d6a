"""Types to structural schemas: the strict subset of OpenAPI that a CRD may hold."""

import enum
import types
import typing
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any, Literal
from uuid import UUID

import msgspec

from kubewright.model.annotations import Column, Rule, Schema, admits_none, unwrap
from kubewright.model.base import Field, Model, hints
from kubewright.model.errors import DefinitionError
from kubewright.model.immutability import fit_rules
from kubewright.model.meta import ObjectMeta
from kubewright.model.resource import Resource
from kubewright.model.rules import UNCHANGED, stays_present, with_rules
from kubewright.model.scalars import (
    DURATION_PATTERN,
    QUANTITY_PATTERN,
    Duration,
    MicroTime,
    Quantity,
    from_wire,
    to_wire,
)
from kubewright.model.status import Status

Json = dict[str, Any]

_OPEN = "x-kubernetes-preserve-unknown-fields"
_INT_OR_STRING = {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "x-kubernetes-int-or-string": True,
}
_SCALARS: dict[Any, Json] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer", "format": "int64"},
    float: {"type": "number"},
    bytes: {"type": "string", "format": "byte"},
    date: {"type": "string", "format": "date"},
    datetime: {"type": "string", "format": "date-time"},
    MicroTime: {"type": "string", "format": "date-time"},
    UUID: {"type": "string", "format": "uuid"},
    Duration: {"type": "string", "pattern": DURATION_PATTERN},
    Quantity: {**_INT_OR_STRING, "pattern": QUANTITY_PATTERN},
    Any: {_OPEN: True},
}
_ADVICE: dict[Any, str] = {
    timedelta: "use kw.Duration",
    set: "use Annotated[list[...], kw.Schema(unique=True)]",
    frozenset: "use Annotated[list[...], kw.Schema(unique=True)]",
    tuple: "use a list or a kw.Model",
}
_LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}
_TEMPLATE_METADATA = (
    "name",
    "generate_name",
    "namespace",
    "labels",
    "annotations",
    "finalizers",
    "creation_timestamp",
)
"""The fields of an embedded ObjectMeta. Go writes `creationTimestamp: null` in every template."""


def schema_of(cls: type[Resource], *, descriptions: bool = True) -> Json:
    """The `openAPIV3Schema` of a kind."""
    schema = _Builder(descriptions).model(cls, cls.__name__)
    properties = schema["properties"]
    properties |= {"apiVersion": {"type": "string"}, "kind": {"type": "string"}}
    properties["metadata"] = {"type": "object"}
    properties["status"].pop("default", None)
    fit_rules(schema, cls.__name__)
    return schema


def check(cls: type[Resource]) -> None:
    """Raise `DefinitionError`, naming the field, unless a CRD can express `cls`."""
    status = hints(cls)["status"]
    if not (isinstance(status, type) and issubclass(status, Status)):
        raise DefinitionError(f"{cls.__name__}.status must be a subclass of kw.Status")
    if cls.__fields__["status"].required:
        raise DefinitionError(
            f"{cls.__name__}.status needs a default: = kw.field(default_factory={status.__name__})"
        )
    for name, spec in status.__fields__.items():
        if spec.required:
            raise DefinitionError(f"{status.__name__}.{name} needs a default: status starts empty")
    schema = _Builder(descriptions=False, shallow=True).model(cls, cls.__name__)
    fit_rules(schema, cls.__name__)
    scale_paths(cls)


class _Builder:
    def __init__(self, descriptions: bool, shallow: bool = False) -> None:
        self.descriptions = descriptions
        self.shallow = shallow  # built-in types are known to be sound, and there are hundreds
        self.enclosing: list[type] = []

    def model(self, cls: type[Model], path: str) -> Json:
        if cls in self.enclosing or (self.shallow and cls.__module__.startswith("kubewright.k8s")):
            return {"type": "object", _OPEN: True}
        self.enclosing.append(cls)
        schema: Json = {"type": "object"}
        docs: dict[str, str] = {}
        if self.descriptions:
            from kubewright.model.docstrings import field_docs, unwrapped

            docs = field_docs(cls)
            if cls.__doc__:
                schema["description"] = unwrapped(cls.__doc__)
        properties, required, rules = {}, [], list(cls.__rules__)
        for name, hint in hints(cls).items():
            if cls is ObjectMeta and name not in _TEMPLATE_METADATA:
                continue
            spec, where = cls.__fields__[name], f"{path}.{name}"
            assert spec.name
            properties[spec.name] = value = self.value(hint, where, docs.get(name))
            if "enum" in value and admits_none(hint) and spec.default is not None:
                raise DefinitionError(f"{where}: an enum cannot store None; make None its default")
            if spec.required:
                required.append(spec.name)
            elif not _inherited_from_external(cls, name):
                value |= _default(spec, hint, where)
            if any(isinstance(e, Schema) and e.immutable for e in unwrap(hint)[1]):
                rules += [] if spec.required else [stays_present(spec.name)]
        self.enclosing.pop()
        schema["properties"] = properties
        if required:
            schema["required"] = required
        return with_rules(schema, rules, path)

    def value(self, hint: Any, path: str, doc: str | None = None) -> Json:
        options, extras = unwrap(hint)
        present = [option for option in options if option is not types.NoneType]
        schema = self.union(present, path) if len(present) != 1 else self.single(present[0], path)
        # The server checks even a null against an enum. Where it is not allowed, it is dropped.
        if len(present) < len(options) and "enum" not in schema:
            schema["nullable"] = True
        if doc:
            schema["description"] = doc
        for extra in extras:
            if isinstance(extra, Schema):
                self.limit(schema, extra, present[0], path)
            elif isinstance(extra, msgspec.Meta):
                raise DefinitionError(f"{path}: use kw.Schema, not msgspec.Meta")
        return with_rules(schema, [extra for extra in extras if isinstance(extra, Rule)], path)

    def union(self, options: list[Any], path: str) -> Json:
        if set(options) == {int, str}:
            return dict(_INT_OR_STRING)
        if set(options) == {int, float}:
            return {"type": "number"}
        if options and all(typing.get_origin(option) is Literal for option in options):
            return _enum([value for option in options for value in typing.get_args(option)], path)
        raise DefinitionError(
            f"{path}: a CRD cannot express this union; only `X | None` and `int | str` are "
            "possible. Give each alternative an optional field of its own"
        )

    def single(self, hint: Any, path: str) -> Json:
        origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
        if origin is Literal:
            return _enum(list(args), path)
        if origin is list:
            return {"type": "array", "items": self.value(args[0] if args else Any, f"{path}[]")}
        if origin is dict:
            key, item = args or (str, Any)
            if self.value(key, f"{path} (its keys)").get("type") != "string":
                raise DefinitionError(f"{path}: the keys of a map must be strings")
            if item is Any:
                return {"type": "object", _OPEN: True}
            return {"type": "object", "additionalProperties": self.value(item, f"{path}[]")}
        if hint in _SCALARS:
            return dict(_SCALARS[hint])
        if isinstance(hint, type) and issubclass(hint, enum.Enum):
            return _enum([member.value for member in hint], path)
        if isinstance(hint, type) and issubclass(hint, Model):
            return self.model(hint, path)
        advice = _ADVICE.get(origin, "use a kw.Model, a list, a dict or a scalar")
        name = getattr(origin, "__name__", origin)
        raise DefinitionError(f"{path}: a CRD cannot express {name}; {advice}")

    def limit(self, schema: Json, limits: Schema, hint: Any, path: str) -> None:
        kind = schema.get("type", "int-or-string" if "anyOf" in schema else "any")

        def put(option: str, fits: bool, keywords: Json) -> None:
            value = getattr(limits, option)
            if value is None or value is False or value == ():
                return
            if not fits:
                raise DefinitionError(f"{path}: {option}= does not apply to this type ({kind})")
            schema.update(keywords)

        number = kind in ("integer", "number") or (kind == "int-or-string" and hint is not Quantity)
        text, unit = kind in ("string", "int-or-string"), _LENGTHS.get(kind, "Length")
        items = schema.get("items", {})
        put("ge", number, {"minimum": limits.ge})
        put("gt", number, {"minimum": limits.gt, "exclusiveMinimum": True})
        put("le", number, {"maximum": limits.le})
        put("lt", number, {"maximum": limits.lt, "exclusiveMaximum": True})
        put("multiple_of", number, {"multipleOf": limits.multiple_of})
        put("min_length", text or kind in _LENGTHS, {f"min{unit}": limits.min_length})
        put("max_length", text or kind in _LENGTHS, {f"max{unit}": limits.max_length})
        put("pattern", text, {"pattern": limits.pattern})
        put("format", text or number, {"format": limits.format})
        scalars = kind == "array" and items.get("type") not in ("object", "array", None)
        put("unique", scalars, {"x-kubernetes-list-type": "set"})
        put("keys", items.get("type") == "object", {"x-kubernetes-list-type": "map"})
        if limits.keys:
            item = unwrap(typing.get_args(hint)[0])[0][0]
            schema["x-kubernetes-list-map-keys"] = [_key(item, items, k, path) for k in limits.keys]
        if limits.description and self.descriptions:
            schema["description"] = limits.description
        if limits.immutable:
            with_rules(schema, [UNCHANGED], path)


def _inherited_from_external(cls: type[Model], name: str) -> bool:
    spec = cls.__fields__[name]
    models = [base for base in cls.__mro__ if issubclass(base, Model)]
    return any(base.__external__ and base.__fields__.get(name) is spec for base in models)


def _default(spec: Field, hint: Any, path: str) -> Json:
    value = spec.factory() if spec.factory else spec.default
    external = isinstance(value, Model) and value.__external__ and not value.to_dict()
    if value is None or value in ([], {}) or external:
        return {}
    try:
        data = msgspec.to_builtins(value, enc_hook=to_wire)
        if spec.factory and spec.factory() != value:
            raise ValueError("a CRD holds one fixed default, but this factory's results differ")
        if not spec.factory:
            msgspec.convert(data, hint, dec_hook=from_wire)
    except (TypeError, ValueError, msgspec.ValidationError) as error:
        raise DefinitionError(f"{path}: the default does not fit: {error}") from None
    return {"default": data}


def _enum(values: list[Any], path: str) -> Json:
    values = [value.value if isinstance(value, enum.Enum) else value for value in values]
    kinds = {type(value) for value in values if value is not None}
    if kinds not in ({str}, {int}, {bool}):
        raise DefinitionError(f"{path}: the choices must be all strings or all integers")
    return {"type": _SCALARS[kinds.pop()]["type"], "enum": [v for v in values if v is not None]}


def _key(item: Any, schema: Json, name: str, path: str) -> str:
    spec = getattr(item, "__fields__", {}).get(name)
    if spec is None:
        raise DefinitionError(f"{path}: keys= names {name!r}, which the items do not have")
    key: str = spec.name
    if "properties" in schema:
        value = schema["properties"][key]
        if value.get("type") in ("object", "array") or value.get("nullable"):
            raise DefinitionError(f"{path}: the key {name!r} must be a scalar that cannot be None")
        if "default" not in value and key not in schema.setdefault("required", []):
            schema["required"].append(key)
    return key


def columns(cls: type[Model], path: str = "", seen: tuple[type, ...] = ()) -> Iterator[Json]:
    """The printer columns that the fields of `cls` ask for, in their order."""
    for name, hint in hints(cls).items():
        options, extras = unwrap(hint)
        where = f"{path}.{cls.__fields__[name].name}"
        for column in (extra for extra in extras if isinstance(extra, Column)):
            plain = {int: "integer", float: "number", bool: "boolean", datetime: "date"}
            kind = plain.get(options[0], "string") if str not in options else "string"
            wide = {"priority": 1} if column.wide else {}
            yield {"name": column.name, "type": kind, "jsonPath": where, **wide}
        for option in options:
            if isinstance(option, type) and issubclass(option, Model) and option not in seen:
                yield from () if option.__external__ else columns(option, where, (*seen, cls))


def scale_paths(cls: type[Resource]) -> Json:
    """The CRD's `subresources.scale`; empty if the kind has none."""
    scale, paths = cls.__api__.scale, {}
    for key, path, root, wanted in (
        ("specReplicasPath", scale and scale.spec, "spec", int),
        ("statusReplicasPath", scale and scale.status, "status", int),
        ("labelSelectorPath", scale and scale.selector, "status", str),
    ):
        if isinstance(path, str):
            owner: Any = cls
            paths[key] = ""
            for step in (root, *path.removeprefix(f"{root}.").split(".")):
                if step not in getattr(owner, "__fields__", ()):
                    raise DefinitionError(f"{cls.__name__}: scale= names no field {root}.{path}")
                paths[key] += f".{owner.__fields__[step].name}"
                owner = unwrap(hints(owner)[step])[0][0]
            if owner is not wanted:
                raise DefinitionError(
                    f"{cls.__name__}: scale= needs {path} to be {wanted.__name__}"
                )
    return paths
