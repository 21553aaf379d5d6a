"""JSON to typed objects and back, losing nothing on the way.

msgspec does the work. It drops the fields that a class does not know, and refuses the nulls that Go
writes for empty lists; both are rare, so both are put back afterwards by a slower walk.
"""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

from kubewright.model.base import UNSET, Model, field, set_fields, variant
from kubewright.model.errors import DecodeError
from kubewright.model.scalars import from_wire, to_wire

M = TypeVar("M", bound=Model)
T = TypeVar("T")

Json = dict[str, Any]
"""A JSON object, as it is parsed."""

MAX_DEPTH = 200
_CLIPPED = b'"\\u0000nested too deeply"'
_TOO_DEEP = f"Nested more than {MAX_DEPTH} levels deep"

encode = msgspec.json.Encoder(enc_hook=to_wire).encode
sorted_json = msgspec.json.Encoder(order="sorted").encode
"""Encodes plain JSON values with sorted keys, so that equal values give equal bytes."""


@functools.lru_cache(1024)
def _decoder(cls: type[Model]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(cls, dec_hook=from_wire)


def decode(raw: bytes, cls: type[M]) -> M:
    try:
        if _CLIPPED in raw:
            raise RecursionError
        try:
            obj: M = _decoder(cls).decode(raw)
        except msgspec.ValidationError:
            return convert(msgspec.json.decode(raw), cls)
        if encode(obj).count(b'":') != raw.count(b'":'):  # fewer keys came out than went in
            obj = _restore(obj, msgspec.json.decode(raw))
    except msgspec.DecodeError as error:
        raise DecodeError(str(error)) from None
    except RecursionError:
        raise DecodeError(_TOO_DEEP) from None
    return obj


def convert(data: Mapping[str, Any], cls: type[M]) -> M:
    """Like `decode`, from parsed JSON. The result shares nothing with `data`."""
    try:
        data = msgspec.to_builtins(data, enc_hook=to_wire, str_keys=True)
        try:
            obj = msgspec.convert(data, cls, dec_hook=from_wire, str_keys=True)
        except msgspec.ValidationError:
            obj = msgspec.convert(without_nulls(data), cls, dec_hook=from_wire, str_keys=True)
        restored: M = _restore(obj, data)
    except (msgspec.ValidationError, TypeError) as error:
        raise DecodeError(str(error)) from None
    except RecursionError:
        raise DecodeError(_TOO_DEEP) from None
    return restored


def without_nulls(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: without_nulls(value) for key, value in data.items() if value is not None}
    return [without_nulls(item) for item in data] if isinstance(data, list) else data


def _restore(value: Any, data: Any) -> Any:
    """`value`, with the unknown fields and the nulls of the `data` that it was decoded from."""
    if isinstance(value, Model):
        names = dict(zip(value.__struct_encode_fields__, value.__struct_fields__, strict=True))
        held = dict(set_fields(value))
        unknown = tuple(key for key in data if key not in names)
        if unknown:
            value = _widened(type(value), unknown)(**held)
            names = dict(zip(value.__struct_encode_fields__, value.__struct_fields__, strict=True))
        for key, item in data.items():
            name = names[key]
            setattr(value, name, _restore(held[name], item) if name in held else item)
    elif isinstance(value, list):
        return list(map(_restore, value, data))
    elif isinstance(value, dict) and all(type(key) is str for key in value):
        return {k: _restore(value[k], item) if k in value else item for k, item in data.items()}
    return value


@functools.lru_cache(256)
def _widened(cls: type[Model], keys: tuple[str, ...]) -> Any:
    if odd := next((key for key in keys if re.search(r'["\\\x00-\x1f]|^$', key)), None):
        raise DecodeError(f"Field name {odd!r} is not known to {cls.__name__}, and cannot be kept")
    body = {f"_unknown_{n}": field(default=UNSET, name=key) for n, key in enumerate(keys)}
    reduce = {"__reduce__": lambda self: (_rebuilt, (cls, keys, dict(set_fields(self))))}
    return variant(cls, {"__annotations__": dict.fromkeys(body, Any), **body, **reduce})


def _rebuilt(cls: type[Model], keys: tuple[str, ...], values: dict[str, Any]) -> Any:
    """For pickle, which cannot find a widened class by its name."""
    return _widened(cls, keys)(**values)


def shallowly(parse: Callable[[bytes], T], raw: bytes) -> T:
    """`parse(raw)`, where one absurdly nested object must not take a whole list down with it.

    The deep parts are replaced by a mark, which makes `decode` refuse that object alone.
    """
    try:
        return parse(raw)
    except RecursionError:
        kept, depth, start = [], 0, 0
        for token in re.finditer(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])', raw):
            if token[1] and (depth := depth + 1) == MAX_DEPTH + 1:
                kept += [raw[start : token.start()], _CLIPPED]
            elif token[2] and (depth := depth - 1) == MAX_DEPTH:
                start = token.end()
        return parse(b"".join([*kept, raw[start:]]))
