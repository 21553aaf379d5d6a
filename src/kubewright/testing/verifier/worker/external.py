"""Inside a life: the stand-ins, and a wrapper that sees each call on a provider's client."""

import asyncio
import contextlib
import dataclasses
import enum
import functools
import inspect
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from kubewright.insight.diff import Path
from kubewright.model.base import Model
from kubewright.model.errors import Error
from kubewright.runtime.base.providers import Provider
from kubewright.testing.stand_in import StandIn

Around = Callable[[str], contextlib.AbstractContextManager[None]]

_DATA_MODULES = "builtins", "collections", "datetime", "decimal", "pathlib", "uuid"


class Outside:
    def __init__(self, classes: Sequence[type[StandIn]], saved: bytes | None) -> None:
        self._stand_ins: dict[Provider[..., Any], StandIn] = {}
        attributes = pickle.loads(saved) if saved else {}
        for number, cls in enumerate(classes):
            stand_in = self._stand_ins[cls.provider] = cls.__new__(cls) if saved else cls()
            vars(stand_in).update(attributes[number] if saved else {})

    def replaces(self, source: Provider[..., Any]) -> bool:
        return source in self._stand_ins

    def open(
        self, source: Provider[..., Any], args: Any, kwargs: dict[str, Any]
    ) -> contextlib.AbstractAsyncContextManager[Any]:
        if not self.replaces(source):
            return source.open(*args, **kwargs)
        return contextlib.asynccontextmanager(self._stand_ins[source].open)(*args, **kwargs)

    def failure(self, source: Provider[..., Any]) -> Exception:
        return self._stand_ins.get(source, StandIn()).failure()

    def state(self, only: Provider[..., Any] | None = None) -> dict[str, Any]:
        chosen = [s for source, s in self._stand_ins.items() if only in (None, source)]
        return {stand_in.provider.name: _plain(stand_in.state()) for stand_in in chosen}

    def saved(self) -> bytes:
        try:
            return pickle.dumps([vars(stand_in) for stand_in in self._stand_ins.values()])
        except Exception as error:
            raise Error(f"a StandIn's attributes must be picklable: {error}") from None


def removed_keys(before: Any, after: Any, path: Path = ()) -> Iterator[Path]:
    """Yield the path of each key that one state has and a later one lacks."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            if key in after:
                yield from removed_keys(value, after[key], (*path, key))
            else:
                yield (*path, key)


def _plain(value: Any) -> Any:
    if isinstance(value, Model):
        return value.to_dict()
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Mapping):
        return {_key(key): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return dict.fromkeys(map(_key, value), True)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, msgspec.Struct):
        return _plain(msgspec.structs.asdict(value))
    if dataclasses.is_dataclass(value):
        return {
            field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)
        }
    return _plain(vars(value)) if " object at 0x" in str(value) else str(value)


def _key(key: object) -> str:
    return "/".join(map(str, key)) if isinstance(key, tuple) else str(key)


def watched(value: Any, name: str, around: Around) -> Any:
    """`value`, with each call on it, or on its attributes, made inside `around`."""
    if inspect.isroutine(value) or isinstance(value, functools.partial):
        return _enclosed(value, name, around)
    is_data = type(value).__module__.partition(".")[0] in _DATA_MODULES
    if is_data or isinstance(value, type | Model | enum.Enum | tuple):
        return value
    special = {key: _forwarding(key) for key in _SPECIAL if hasattr(type(value), key)}
    return type(type(value).__name__, (_Watched,), special)(value, name, around)


def _enclosed(function: Callable[..., Any], name: str, around: Around) -> Callable[..., Any]:
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with around(name):
            return _handle(await function(*map(_bare, args), **kwargs), name, around)

    def call(*args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            stack.enter_context(around(name))
            result = function(*map(_bare, args), **kwargs)
            if inspect.iscoroutine(result):
                return _finish(result, name, around, stack.pop_all())
            return _handle(result, name, around)

    return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


async def _finish(awaited: Any, name: str, around: Around, stack: Any = None) -> Any:
    with stack or contextlib.nullcontext():
        return _handle(await awaited, name, around)


def _handle(result: Any, name: str, around: Around) -> Any:
    """A connection or a table that a call returns is watched too. A record compares by value."""
    is_record = any("__eq__" in vars(cls) for cls in type(result).__mro__[:-1])
    passive = is_record or isinstance(result, BaseException | asyncio.Future | _Watched)
    return result if passive else watched(result, f"{name}()", around)


def _bare(value: Any) -> Any:
    return vars(value)["_watched"][0] if issubclass(type(value), _Watched) else value


class _Watched:
    def __init__(self, *parts: Any) -> None:
        vars(self)["_watched"] = parts

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._watched[0])

    def __getattr__(self, attribute: str) -> Any:
        target, name, around = vars(self)["_watched"]
        return watched(getattr(target, attribute), f"{name}.{attribute}", around)

    def __setattr__(self, attribute: str, value: Any) -> None:
        setattr(self._watched[0], attribute, value)


_WORDS = (
    "call enter exit aenter aexit await getitem setitem delitem contains iter next aiter anext len "
    "bool str"
)
_SPECIAL = [f"__{word}__" for word in _WORDS.split()]


def _forwarding(key: str) -> Callable[..., Any]:
    def method(self: _Watched, *args: Any, **kwargs: Any) -> Any:
        target, name, around = self._watched
        bound = getattr(target, key)
        if key == "__await__":
            return _finish(target, name, around).__await__()
        if key == "__aenter__":
            return _finish(bound(), name.removesuffix("()"), around)
        if key in ("__enter__", "__getitem__"):
            return _handle(bound(*args), name.removesuffix("()"), around)
        return (_enclosed(bound, name, around) if key == "__call__" else bound)(*args, **kwargs)

    return method
