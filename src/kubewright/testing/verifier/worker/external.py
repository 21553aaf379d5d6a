"""The external systems as the worker sees them: a stand-in for each provider that has one."""

import contextlib
import dataclasses
import enum
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from kubewright.model.base import Model
from kubewright.model.codec import Json
from kubewright.model.errors import Error
from kubewright.runtime.base.providers import Provider
from kubewright.testing.stand_in import StandIn


class ExternalSystems:
    """Holds the stand-ins, and carries their state from one worker of a run to the next."""

    def __init__(self, classes: Sequence[type[StandIn]], saved: bytes | None) -> None:
        """Create new stand-ins, or restore those that an earlier worker saved."""
        self._stand_ins: dict[Provider[..., Any], StandIn] = {}
        saved_attributes = pickle.loads(saved) if saved else []
        for number, cls in enumerate(classes):
            if saved:
                stand_in = cls.__new__(cls)
                vars(stand_in).update(saved_attributes[number])
            else:
                stand_in = cls()
            self._stand_ins[cls.provider] = stand_in

    def has_stand_in(self, provider: Provider[..., Any]) -> bool:
        return provider in self._stand_ins

    def open(
        self, provider: Provider[..., Any], args: Any, kwargs: dict[str, Any]
    ) -> contextlib.AbstractAsyncContextManager[Any]:
        """Open the provider's stand-in, or the real provider if it has none."""
        if not self.has_stand_in(provider):
            return provider.open(*args, **kwargs)
        open_stand_in = contextlib.asynccontextmanager(self._stand_ins[provider].open)
        return open_stand_in(*args, **kwargs)

    def failure(self, provider: Provider[..., Any]) -> Exception:
        """Return the exception that a call on this provider raises when a fault is injected."""
        return self._stand_ins.get(provider, StandIn()).failure()

    def state(self, only: Provider[..., Any] | None = None) -> Json:
        """Return the state of every stand-in, or of one, by the name of its provider."""
        return {
            stand_in.provider.name: _to_json(stand_in.state())
            for provider, stand_in in self._stand_ins.items()
            if only in (None, provider)
        }

    def save(self) -> bytes:
        """Pickle the stand-ins' attributes. Their classes may be local, and so unpicklable."""
        try:
            return pickle.dumps([vars(stand_in) for stand_in in self._stand_ins.values()])
        except Exception as error:
            raise Error(f"a StandIn's attributes must be picklable: {error}") from None


def _to_json(value: Any) -> Any:
    """Convert any value to plain JSON data, so that it can be compared between processes."""
    if isinstance(value, Model):
        return value.to_dict()
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Mapping):
        return {_to_key(key): _to_json(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return dict.fromkeys(map(_to_key, value), True)
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    if isinstance(value, msgspec.Struct):
        return _to_json(msgspec.structs.asdict(value))
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {field.name: _to_json(getattr(value, field.name)) for field in fields}
    if " object at 0x" in str(value):  # The default repr says nothing about the content.
        return _to_json(vars(value))
    return str(value)


def _to_key(key: object) -> str:
    return "/".join(map(str, key)) if isinstance(key, tuple) else str(key)
