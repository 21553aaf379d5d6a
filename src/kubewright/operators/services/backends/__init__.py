"""Every backend, and the providers that open one. A backend's module is imported on first use."""

import contextlib
import importlib
import importlib.util
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

import kubewright as kw
from kubewright.operators.services.backends.blocking import in_thread
from kubewright.operators.services.backends.protocols import Broker, Buckets, Databases, Servers
from kubewright.operators.services.class_kinds import ClassSpec
from kubewright.operators.services.kinds import Address

_IMPORTS = {"aws": "boto3", "azure": "msal", "google": "googleapiclient", "minio": "minio"}


def _dashed(stem: str, hash: str) -> str:
    """At most 40 characters. Cloud Storage refuses its maker's name."""
    return f"kw-{stem.replace('goog', 'g')[:24].strip('-')}-{hash}"


@dataclass(frozen=True)
class Backend:
    name: str
    """Stored in each status. Its module is called so too."""
    kind: str
    part: str
    """Its field in a class."""
    where: tuple[str, ...]
    """The fields of that part that say where data is."""
    secrets: tuple[str, ...] = ()
    extra: str = ""
    when: Callable[[Any], object] = lambda part: True
    lacks: tuple[str, ...] = ()
    spell: Callable[[str, str], str] = _dashed
    tags_later: bool = False

    def location(self, spec: ClassSpec) -> str:
        part = getattr(spec, self.part)
        return " ".join(str(value) for field in self.where if (value := getattr(part, field)))

    def check_installed(self) -> None:
        if self.extra and not importlib.util.find_spec(_IMPORTS[self.extra]):
            said = f"{self.name} needs kubewright[{self.extra}]; build with --extra {self.extra}"
            raise kw.Failed("NotInstalled", said)


_SERVER, _KEYS = "PostgreSQLServer", ("access_key", "secret_key")
_AWS = "aws", ("region", "endpoint"), (*_KEYS, "server_ca"), "aws"
_AZURE = "azure", ("region", "subscription", "resource_group"), ("client_secret",), "azure"
_GOOGLE = "google", ("region", "project"), ("key",), "google"
_S3 = "s3", ("endpoint",), (*_KEYS, "ca")
_LOGIN = ("host", "port"), ("username", "password", "ca")

POSTGRES = Backend(
    "postgres",
    "PostgreSQLDatabase",
    "postgres",
    *_LOGIN,
    spell=lambda stem, hash: _dashed(stem, hash).replace("-", "_"),
)
BACKENDS = [
    Backend("cluster", _SERVER, "cluster", ()),
    Backend("rds", _SERVER, *_AWS),
    Backend("flexible", _SERVER, *_AZURE, when=lambda part: part.subnet, lacks=("finalBackup",)),
    Backend("cloudsql", _SERVER, *_GOOGLE, when=lambda part: part.network),
    POSTGRES,
    Backend("s3", "Bucket", *_AWS, tags_later=True),
    Backend(
        "minio",
        "Bucket",
        *_S3,
        "minio",
        when=lambda part: part.users == "MinIO",
        lacks=("coolAfterDays",),
        tags_later=True,
    ),
    Backend("compatible", "Bucket", *_S3, "aws", lacks=("coolAfterDays",), tags_later=True),
    Backend(
        "blob",
        "Bucket",
        *_AZURE,
        lacks=("expireOldVersionsAfterDays",),
        spell=lambda stem, hash: f"kw{stem.replace('-', '')[:10]}{hash}",
    ),
    Backend("gcs", "Bucket", *_GOOGLE),
    Backend("mosquitto", "MQTTAccess", "mosquitto", *_LOGIN),
]


def serving(kind: str, spec: ClassSpec) -> Backend | None:
    offered = (b for b in BACKENDS if b.kind == kind and (spec.sizes or kind != _SERVER))
    return next((b for b in offered if (part := getattr(spec, b.part)) and b.when(part)), None)


@contextlib.asynccontextmanager
async def _opened(name: str, *arguments: object) -> AsyncIterator[Any]:
    def connect() -> Any:
        next(backend for backend in BACKENDS if backend.name == name).check_installed()
        return importlib.import_module(f"{__name__}.{name}").connect(*arguments)

    client = await in_thread(connect)
    try:
        yield client
    finally:
        await in_thread(client.resources.close)


@kw.provider
async def servers(name: str, spec: ClassSpec, secrets: dict[str, str]) -> AsyncIterator[Servers]:
    async with _opened(name, spec, secrets) as client:
        yield client


@kw.provider
async def buckets(name: str, spec: ClassSpec, secrets: dict[str, str]) -> AsyncIterator[Buckets]:
    async with _opened(name, spec, secrets) as client:
        yield client


@kw.provider
async def databases(address: Address, password: str) -> AsyncIterator[Databases]:
    async with _opened("postgres", address, password) as client:
        yield client


@kw.provider
async def broker(spec: ClassSpec, secrets: dict[str, str]) -> AsyncIterator[Broker]:
    async with _opened("mosquitto", spec, secrets) as client:
        yield client
