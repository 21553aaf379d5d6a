"""What must last as long as the volumes do, and so longer than the parent and its status."""

import secrets
from collections.abc import Mapping
from typing import TypeVar

import msgspec

from kubewright.k8s.core.v1 import ConfigMap, Secret
from kubewright.k8s.lookup import from_dict
from kubewright.model.base import Model
from kubewright.model.errors import DecodeError
from kubewright.model.meta import ObjectMeta
from kubewright.runtime import marks
from kubewright.runtime.context import Context
from kubewright.runtime.verdicts import Failed
from kubewright.workloads.pods import digest

M = TypeVar("M", bound=Model)

KEY = "record.json"


async def read_record(ctx: Context, name: str, cls: type[M]) -> M | None:
    found = await ctx.get(ConfigMap, name)
    if found is None or marks.OWNER not in found.metadata.annotations:
        return None
    try:
        return from_dict(msgspec.json.decode(found.data.get(KEY, "")), cls)
    except (msgspec.DecodeError, DecodeError) as error:
        raise Failed("InvalidRecord", f"ConfigMap {name}: {error}") from None


async def write_record(ctx: Context, metadata: ObjectMeta, record: Model) -> None:
    text = msgspec.json.format(msgspec.json.encode(record.to_dict(), order="sorted")).decode()
    await ctx.apply(ConfigMap(metadata=metadata, data={KEY: text}), retain=True)


async def passwords(
    ctx: Context, metadata: ObjectMeta, users: Mapping[str, str], *, hold: bool = False
) -> dict[str, str]:
    """One for each user, stored before anything is told of it. A new value gives a new one."""
    old = await ctx.get(Secret, metadata.name)
    keys = {user: digest(user, rotation) for user, rotation in users.items()}
    known = old.data if old else {}
    data = {key: known.get(key) or _password().encode() for key in keys.values()}
    await ctx.apply(Secret(metadata=metadata, data=data), retain=True, hold=hold)
    return {user: data[key].decode() for user, key in keys.items()}


def _password() -> str:
    """Some systems want both cases and a digit, and no tool takes this for a flag."""
    return f"Kw0{secrets.token_urlsafe(24)}"
