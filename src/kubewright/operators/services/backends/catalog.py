"""The list of backends, and which of them a ServiceClass selects for each kind.

A ServiceClass has one section for each external system, such as `aws` or `mosquitto`. A section
can select several backends: `aws` selects `rds` for servers and `s3` for buckets. This module only
describes the backends. It imports none of them, since their SDKs are optional and slow to import.
"""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import kubewright as kw
from kubewright.operators.services.class_kinds import ClassSpec, Mosquitto, Postgres


class Section(NamedTuple):
    """What the reconcilers need from the section of a ServiceClass that configures a backend."""

    location: str
    """Where the data is, such as a region. It is stored in each status, to detect a move."""
    secret_refs: dict[str, kw.SecretRef | None]
    """The section's references to Secrets, by the names under which the backend gets the values."""


class Extra(NamedTuple):
    """An optional part of the kubewright package, which installs a backend's SDK."""

    name: str
    module: str
    """A module that can be imported only if the extra is installed."""


def _dashed_name(stem: str, suffix: str) -> str:
    """Return a name of at most 40 characters. Cloud Storage refuses names with "goog" in them."""
    short_stem = stem.replace("goog", "g")[:24].strip("-")
    return f"kw-{short_stem}-{suffix}"


def _sql_name(stem: str, suffix: str) -> str:
    return _dashed_name(stem, suffix).replace("-", "_")


def _storage_account_name(stem: str, suffix: str) -> str:
    """Return a name of at most 24 letters and digits, as Azure requires."""
    short_stem = stem.replace("-", "")[:10]
    return f"kw{short_stem}{suffix}"


@dataclass(frozen=True)
class Backend:
    """Describes the code that manages one kind of resource in one external system."""

    name: str
    """It is stored in each object's status, so it cannot change."""
    kind: str
    module: str
    """The module that implements it, relative to this package."""
    section: Callable[[ClassSpec], Section | None]
    """Reads its section of a class. The result is None if the class does not select it."""
    extra: Extra | None = None
    unsupported_options: tuple[str, ...] = ()
    """The fields of a spec, by their names in the CRD, that this backend cannot implement."""
    external_name: Callable[[str, str], str] = _dashed_name
    """Joins a readable stem and a hash into a name that the external system accepts."""
    tags_after_create: bool = False
    """Whether the tag with the owner hash is set by a second call, after the one that creates the
    resource. A crash can then leave a resource untagged."""

    def section_of(self, spec: ClassSpec) -> Section:
        """Read its section of a class that is known to select it."""
        section = self.section(spec)
        assert section is not None
        return section

    def check_installed(self) -> None:
        """Fail with `NotInstalled` unless its SDK can be imported."""
        if self.extra is None or importlib.util.find_spec(self.extra.module):
            return
        message = (
            f"the backend {self.name} needs kubewright[{self.extra.name}]; "
            f"build the operator's image with --extra {self.extra.name}"
        )
        raise kw.Failed("NotInstalled", message)


def _location(*parts: str | int | None) -> str:
    return " ".join(str(part) for part in parts if part)


def _cluster(spec: ClassSpec) -> Section | None:
    if spec.cluster is None:
        return None
    return Section(location="", secret_refs={})


def _aws(spec: ClassSpec) -> Section | None:
    aws = spec.aws
    if aws is None:
        return None
    refs = {"access_key": aws.access_key, "secret_key": aws.secret_key, "server_ca": aws.server_ca}
    return Section(_location(aws.region, aws.endpoint), refs)


def _azure(spec: ClassSpec) -> Section | None:
    azure = spec.azure
    if azure is None:
        return None
    location = _location(azure.region, azure.subscription, azure.resource_group)
    return Section(location, {"client_secret": azure.client_secret})


def _azure_with_subnet(spec: ClassSpec) -> Section | None:
    if spec.azure is None or not spec.azure.subnet:
        return None
    return _azure(spec)


def _google(spec: ClassSpec) -> Section | None:
    google = spec.google
    if google is None:
        return None
    return Section(_location(google.region, google.project), {"key": google.key})


def _google_with_network(spec: ClassSpec) -> Section | None:
    if spec.google is None or not spec.google.network:
        return None
    return _google(spec)


def _s3(spec: ClassSpec) -> Section | None:
    s3 = spec.s3
    if s3 is None:
        return None
    refs = {"access_key": s3.access_key, "secret_key": s3.secret_key, "ca": s3.ca}
    return Section(_location(s3.endpoint), refs)


def _s3_with_minio_users(spec: ClassSpec) -> Section | None:
    if spec.s3 is None or spec.s3.users != "MinIO":
        return None
    return _s3(spec)


def _existing_server(server: Postgres | Mosquitto | None) -> Section | None:
    if server is None:
        return None
    refs = {"username": server.username, "password": server.password, "ca": server.ca}
    return Section(_location(server.host, server.port), refs)


_AWS_SDK = Extra("aws", "boto3")
_AZURE_SDK = Extra("azure", "msal")
_GOOGLE_SDK = Extra("google", "googleapiclient")
_MINIO_SDK = Extra("minio", "minio")

CLUSTER = Backend(name="cluster", kind="PostgreSQLServer", module="cluster", section=_cluster)
POSTGRES = Backend(
    name="postgres",
    kind="PostgreSQLDatabase",
    module="postgres",
    section=lambda spec: _existing_server(spec.postgres),
    external_name=_sql_name,
)
MOSQUITTO = Backend(
    name="mosquitto",
    kind="MQTTAccess",
    module="mosquitto",
    section=lambda spec: _existing_server(spec.mosquitto),
)

# The order matters: for each kind, the first backend that a class selects is used.
BACKENDS = [
    CLUSTER,
    Backend(name="rds", kind="PostgreSQLServer", module="aws.rds", section=_aws, extra=_AWS_SDK),
    Backend(
        name="flexible",
        kind="PostgreSQLServer",
        module="azure.flexible",
        section=_azure_with_subnet,
        extra=_AZURE_SDK,
        unsupported_options=("finalBackup",),
    ),
    Backend(
        name="cloudsql",
        kind="PostgreSQLServer",
        module="google.cloudsql",
        section=_google_with_network,
        extra=_GOOGLE_SDK,
    ),
    POSTGRES,
    Backend(
        name="s3",
        kind="Bucket",
        module="aws.s3",
        section=_aws,
        extra=_AWS_SDK,
        tags_after_create=True,
    ),
    Backend(
        name="minio",
        kind="Bucket",
        module="aws.minio",
        section=_s3_with_minio_users,
        extra=_MINIO_SDK,
        unsupported_options=("coolAfterDays",),
        tags_after_create=True,
    ),
    Backend(
        name="compatible",
        kind="Bucket",
        module="aws.compatible",
        section=_s3,
        extra=_AWS_SDK,
        unsupported_options=("coolAfterDays",),
        tags_after_create=True,
    ),
    Backend(
        name="blob",
        kind="Bucket",
        module="azure.blob",
        section=_azure,
        extra=_AZURE_SDK,
        unsupported_options=("expireOldVersionsAfterDays",),
        external_name=_storage_account_name,
    ),
    Backend(name="gcs", kind="Bucket", module="google.gcs", section=_google, extra=_GOOGLE_SDK),
    MOSQUITTO,
]

BY_NAME = {backend.name: backend for backend in BACKENDS}


def backend_for(kind: str, spec: ClassSpec) -> Backend | None:
    """Return the backend that a class selects for a kind, or None if it does not offer the kind."""
    if kind == "PostgreSQLServer" and not spec.sizes:
        return None
    for backend in BACKENDS:
        if backend.kind == kind and backend.section(spec) is not None:
            return backend
    return None
