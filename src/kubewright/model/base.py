"""`Model`: a msgspec struct that tells unset, null and zero apart.

A field that was never given stores UNSET, which the encoder leaves out. A property over the slot
reads UNSET back as the field's default, so that authors see plain `int`s and `str`s.
"""

import copy
import functools
import sys
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, dataclass_transform, overload

import msgspec
from msgspec import NODEFAULT
from msgspec.structs import astuple

from kubewright.model.annotations import Rule, admits_none
from kubewright.model.blank import Blank, BlankDict, BlankList, settling, stored, unless_blank
from kubewright.model.errors import DefinitionError
from kubewright.model.scalars import to_wire

T = TypeVar("T")
_MSGSPEC_FIELD = type(msgspec.field())

UNSET: Any = msgspec.UNSET
"""Fits any field, and leaves it unset: `PodSpec(node_name=spec.node or kw.UNSET)`."""


class Field(NamedTuple):
    default: Any = NODEFAULT
    factory: Callable[[], Any] | None = None
    name: str | None = None
    secret: bool = False

    @property
    def required(self) -> bool:
        return self.default is NODEFAULT and self.factory is None


@overload
def field(*, default: T, name: str | None = None, secret: bool = False) -> T: ...
@overload
def field(
    *, default_factory: Callable[[], T], name: str | None = None, secret: bool = False
) -> T: ...
@overload
def field(*, name: str | None = None, secret: bool = False) -> Any: ...
def field(
    *,
    default: Any = NODEFAULT,
    default_factory: Callable[[], Any] | None = None,
    name: str | None = None,
    secret: bool = False,
) -> Any:
    """Describe a field: its default, its `name` on the wire, or that reprs must hide it."""
    return Field(default, default_factory, name, secret)


def camel_case(name: str) -> str:
    first, *rest = name.strip("_").split("_")
    return first + "".join([word[:1].upper() + word[1:] for word in rest])


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class ModelMeta(msgspec.StructMeta):
    def __new__(
        mcs,
        name: str,
        bases: tuple[type, ...],
        namespace: dict[str, Any],
        *,
        rules: Sequence[Rule] = (),
        external: bool = False,
        **struct_options: Any,
    ) -> Any:
        declared = {}
        for attribute, annotation in annotations_in(namespace).items():
            if "ClassVar" not in str(annotation):
                declared[attribute] = spec = _field_from(name, attribute, namespace)
                default = NODEFAULT if spec.required else UNSET
                namespace[attribute] = msgspec.field(default=default, name=spec.name)
        cls: Any = super().__new__(mcs, name, bases, namespace, kw_only=True, **struct_options)
        parents: list[Any] = [base for base in reversed(bases) if isinstance(base, ModelMeta)]
        cls.__fields__ = {k: v for base in parents for k, v in base.__fields__.items()} | declared
        cls.__rules__ = (*(rule for base in parents for rule in base.__rules__), *rules)
        cls.__external__ = external
        cls.__declared__ = namespace.get("__declared__", cls)
        cls.__members__ = {k: v for base in parents for k, v in base.__members__.items()}
        for attribute, spec in declared.items():
            slot = cls.__members__.setdefault(attribute, vars(cls).get(attribute))
            setattr(cls, attribute, _accessor(slot, attribute, spec))
        return cls

    if not TYPE_CHECKING:

        def __call__(cls, /, *args, **values):
            for name, value in values.items():
                if isinstance(value, Blank):
                    values[name] = unless_blank(value)
            return super().__call__(*args, **values)


def annotations_in(namespace: dict[str, Any]) -> dict[str, Any]:
    """The annotations of a class body that is still being turned into a class."""
    if sys.version_info >= (3, 14) and "__annotations__" not in namespace:
        import annotationlib

        if annotate := annotationlib.get_annotate_from_class_namespace(namespace):
            return annotationlib.call_annotate_function(annotate, annotationlib.Format.FORWARDREF)
    return dict(namespace.get("__annotations__", {}))


def _field_from(owner: str, attribute: str, namespace: dict[str, Any]) -> Field:
    value = namespace.get(attribute, NODEFAULT)
    default, factory, name, secret = value if isinstance(value, Field) else Field(value)
    if attribute == "to_dict" or isinstance(value, _MSGSPEC_FIELD):
        raise DefinitionError(f"{owner}.{attribute}: use kw.field(...), and not the name to_dict")
    if isinstance(default, (list, dict, msgspec.Struct)):
        default, factory = NODEFAULT, functools.partial(copy.deepcopy, default)
    return Field(default, factory, name or camel_case(attribute), secret)


def _accessor(slot: Any, name: str, spec: Field) -> property:
    read, write = slot.__get__, slot.__set__

    def get(self: Model) -> Any:
        value = read(self)
        if value is UNSET or (value is None and not _nullable(type(self), name)):
            return spec.default if spec.factory is None else _vacant(self, name, spec.factory())
        return value

    return property(get, lambda self, value: write(self, unless_blank(value)))


def _nullable(cls: "type[Model]", name: str) -> bool:
    spec = cls.__fields__[name]
    return spec.default is None or spec.required or admits_none(hints(cls.__declared__)[name])


@functools.cache
def hints(cls: "type[Model]") -> dict[str, Any]:
    """Each field's annotation, with forward references resolved."""
    found = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    return {name: found[name] for name in cls.__struct_fields__}


def _vacant(owner: "Model", name: str, default: Any) -> Any:
    blank: Any
    if default == []:
        blank = BlankList()
    elif default == {}:
        blank = BlankDict()
    elif isinstance(default, Model) and not any(set_fields(default)):
        blank = _blank_class(type(default))()
    else:  # it has parts that could be edited in place, so the owner must hold it from now on
        setattr(owner, name, default)
        return default
    blank.__dict__["__home__"] = (owner, name)
    return blank


@functools.cache
def _blank_class(cls: "type[Model]") -> Any:
    assign = settling(cls.__setattr__)

    def set_field(self: Model, name: str, value: Any) -> None:
        if name not in cls.__fields__:  # unlike other models, a blank has a __dict__ to take it
            raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")
        assign(self, name, value)

    body = {
        "__setattr__": set_field,
        "__bool__": lambda self: self.__home__ is None,
        "__reduce__": lambda self: (_rebuilt, (cls, dict(set_fields(self)))),
    }
    return variant(cls, body, Blank, dict=True)


def _rebuilt(cls: "type[Model]", values: dict[str, Any]) -> "Model":
    return cls(**values)


def variant(cls: "type[Model]", body: dict[str, Any], *mixins: type, **options: Any) -> Any:
    """A hidden subclass that compares, prints and encodes as `cls` does."""
    body = {"__declared__": cls.__declared__, "__module__": cls.__module__, **body}
    return ModelMeta.__new__(type(cls), cls.__name__, (cls, *mixins), body, **options)


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class Model(msgspec.Struct, metaclass=ModelMeta):
    """A typed part of a Kubernetes object: snake_case in Python, camelCase on the wire.

    Class keywords: `rules=[kw.Rule(...)]` checks the model as a whole. `external=True` marks
    someone else's schema, whose defaults are only what an unset field reads as.
    """

    __fields__: ClassVar[dict[str, Field]]
    __rules__: ClassVar[tuple[Rule, ...]]
    __external__: ClassVar[bool]
    __declared__: ClassVar[Any]
    __members__: ClassVar[dict[str, Any]]

    if TYPE_CHECKING:

        def __init_subclass__(cls, *, rules: Sequence[Rule] = (), external: bool = False): ...

    def to_dict(self) -> dict[str, Any]:
        """The wire form, holding only the fields that were set."""
        data: dict[str, Any] = msgspec.to_builtins(self, enc_hook=to_wire, str_keys=True)
        return data

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or other.__declared__ is not self.__declared__:
            return NotImplemented
        return self.to_dict() == other.to_dict()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __delattr__(self, name: str) -> None:
        setattr(self, name, UNSET)

    def __rich_repr__(self) -> Iterator[tuple[str, Any]]:  # type: ignore[override]
        for name, value in set_fields(self):
            spec = self.__fields__[name]
            shown = name if name in self.__declared__.__fields__ else spec.name or name
            yield shown, _hidden(value) if spec.secret else value

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.__rich_repr__())
        return f"{type(self).__name__}({fields})"


def _hidden(value: Any) -> Any:
    return dict.fromkeys(value, "***") if isinstance(value, dict) else "***"


def set_fields(model: Model) -> Iterator[tuple[str, Any]]:
    for name, value in zip(model.__struct_fields__, astuple(model), strict=True):
        if value is not UNSET:
            yield name, value


def is_set(model: Model, name: str) -> bool:
    """Whether a field was given a value, even a zero or null, rather than read as its default."""
    if name not in model.__fields__:
        raise AttributeError(f"{type(model).__name__} has no field {name!r}")
    return stored(model, name) is not UNSET


def reads_alike(a: Any, b: Any) -> bool:
    """Whether two values are equal once unset fields are taken as their defaults."""
    if isinstance(a, Model) and isinstance(b, Model):
        names = {name for name, _ in (*set_fields(a), *set_fields(b))}
        return all(reads_alike(getattr(a, n, UNSET), getattr(b, n, UNSET)) for n in names)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(reads_alike, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(reads_alike(a[key], b[key]) for key in a)
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)
