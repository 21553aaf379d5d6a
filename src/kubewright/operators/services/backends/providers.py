"""The providers from which a reconcile gets a backend's client, through `ctx.use`.

There is one provider for each interface, so that a test can replace all backends of one kind with
a single stand-in. A backend's module, and so its SDK, is imported when it is first used.
"""

import contextlib
import importlib
from collections.abc import AsyncIterator
from typing import Any

import kubewright as kw
from kubewright.operators.services.backends import catalog
from kubewright.operators.services.backends.blocking import in_thread
from kubewright.operators.services.backends.protocols import (
    BrokerApi,
    BucketApi,
    DatabaseApi,
    ServerApi,
)
from kubewright.operators.services.class_kinds import ClassSpec
from kubewright.operators.services.kinds import Address


@kw.provider
async def servers(
    backend_name: str, spec: ClassSpec, secrets: dict[str, str]
) -> AsyncIterator[ServerApi]:
    """Open the client that manages PostgreSQL servers in a cloud."""
    async with _open(catalog.BY_NAME[backend_name], spec, secrets) as client:
        yield client


@kw.provider
async def buckets(
    backend_name: str, spec: ClassSpec, secrets: dict[str, str]
) -> AsyncIterator[BucketApi]:
    """Open the client that manages buckets in an object store."""
    async with _open(catalog.BY_NAME[backend_name], spec, secrets) as client:
        yield client


@kw.provider
async def databases(address: Address, password: str) -> AsyncIterator[DatabaseApi]:
    """Open the client that manages the databases of one PostgreSQL server."""
    async with _open(catalog.POSTGRES, address, password) as client:
        yield client


@kw.provider
async def broker(spec: ClassSpec, secrets: dict[str, str]) -> AsyncIterator[BrokerApi]:
    """Open the client that manages the users of one MQTT broker."""
    async with _open(catalog.MOSQUITTO, spec, secrets) as client:
        yield client


@contextlib.asynccontextmanager
async def _open(backend: catalog.Backend, *arguments: object) -> AsyncIterator[Any]:
    """Import a backend's module and call its `connect` function, in a thread since both block."""

    def connect() -> Any:
        backend.check_installed()
        module = importlib.import_module(f".{backend.module}", __package__)
        return module.connect(*arguments)

    client = await in_thread(connect)
    try:
        yield client
    finally:
        await in_thread(client.resources.close)
