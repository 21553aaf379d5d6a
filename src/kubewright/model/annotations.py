"""What goes inside `Annotated[...]` to shape a CRD. The API server enforces it."""

import types
import typing
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any


@dataclass(frozen=True, kw_only=True)
class Schema:
    """Limits on a field."""

    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None
    multiple_of: float | None = None
    min_length: int | None = None
    """Of a string, a list or a map."""
    max_length: int | None = None
    pattern: str | None = None
    """An RE2 expression, which matches anywhere in the string unless anchored."""
    format: str | None = None
    """An OpenAPI format that the server knows, such as `hostname` or `cidr`."""
    immutable: bool = False
    """The field cannot be changed, added or removed once its object exists."""
    keys: Sequence[str] = ()
    """Makes a list of models a map: items are unique in, and merged by, these attributes."""
    unique: bool = False
    """Makes a list of scalars a set."""
    description: str | None = None
    """Replaces the docstring under the field."""


@dataclass(frozen=True)
class Rule:
    """A CEL expression over `self` (and `oldSelf`), in wire names, that must be true."""

    rule: str
    message: str = ""

    @classmethod
    def one_of(cls, *fields: str, optional: bool = False) -> "Rule":
        """Exactly one of these fields must be set; or with `optional`, at most one."""
        count = f"[{', '.join(f'has(self.{name})' for name in fields)}].filter(x, x).size()"
        test, words = ("<= 1", "at most") if optional else ("== 1", "exactly")
        return cls(f"{count} {test}", f"set {words} one of {', '.join(fields)}")


@dataclass(frozen=True)
class Column:
    """Shows a field in `kubectl get`; with `wide`, only under `-o wide`."""

    name: str
    _: KW_ONLY
    wide: bool = False


@dataclass(frozen=True)
class Scale:
    """The scale subresource, for `kubectl scale` and autoscalers, as dotted attribute paths."""

    spec: str
    status: str
    selector: str | None = None


def unwrap(hint: Any) -> tuple[list[Any], list[Any]]:
    """Flatten an annotation into its alternatives and its `Annotated` extras."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        options, extras = unwrap(args[0])
        return options, [*extras, *args[1:]]
    if origin in (typing.Union, types.UnionType):
        parts = [unwrap(arg) for arg in args]
        return [o for p in parts for o in p[0]], [e for p in parts for e in p[1]]
    if isinstance(hint, typing.NewType):
        return unwrap(hint.__supertype__)
    if type(hint).__name__ == "TypeAliasType":
        return unwrap(hint.__value__)
    return [types.NoneType if hint is None else hint], []


def admits_none(hint: Any) -> bool:
    return any(option in (types.NoneType, Any) for option in unwrap(hint)[0])
