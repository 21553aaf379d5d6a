"""A credential is stored, then set, and only then published to applications."""

import secrets
from collections.abc import Mapping
from typing import Annotated
from urllib.parse import quote

from kubewright.k8s.core.v1 import Secret
from kubewright.model.annotations import Column, Schema
from kubewright.model.base import Model
from kubewright.model.meta import ObjectMeta
from kubewright.runtime.context.context import Context
from kubewright.workloads.pods import digest

Rotation = Annotated[str, Schema(max_length=63)]
"""A field whose each new value, such as today's date, asks for a new credential."""


class Binding(Model):
    """The connection Secret, where the Service Binding specification looks for it."""

    name: Annotated[str, Column("Secret")] = ""
    """The Secret's name."""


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


async def forget_credentials(ctx: Context) -> None:
    """Delete all the parent's Secrets, retained ones too, once they open nothing."""
    for secret in await ctx.list(Secret, owned=True):
        await ctx.delete(secret)


def login_values(scheme: str, host: str, port: int, username: str, password: str) -> dict[str, str]:
    """The Service Binding keys for these, with a `uri` that has them all."""
    uri = f"{scheme}://{quote(username, safe='')}:{quote(password, safe='')}@{host}:{port}"
    return {"host": host, "port": str(port), "username": username, "password": password, "uri": uri}


def connection_secret(metadata: ObjectMeta, type: str, values: Mapping[str, str]) -> Secret:
    """As the Service Binding specification has it. `values` may name another `provider`."""
    data = {"type": type, "provider": "kubewright", **values}
    return Secret(metadata=metadata, type=f"servicebinding.io/{type}", string_data=data)


def _password() -> str:
    """Some systems want both cases and a digit, and no tool takes this for a flag."""
    return f"Kw0{secrets.token_urlsafe(24)}"
