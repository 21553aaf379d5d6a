"""What a developer writes."""

from typing import Annotated

import kubewright as kw
from kubewright import workloads
from kubewright.operators.services.class_kinds import (
    GROUP,
    BackupDays,
    Extensions,
    SslMode,
    Version,
)

Topics = Annotated[
    list[Annotated[str, kw.Schema(min_length=1, max_length=500)]],
    kw.Schema(max_length=100, unique=True),
]


class Request(kw.Model):
    class_name: kw.ObjectName | None = None
    """A ServiceClass. Without it, the one that is the default at first."""
    secret_name: kw.ObjectName | None = None
    """Of its connection Secret; by default NAME-server, -database, -bucket or -mqtt."""


class Adoption(kw.Model):
    """One that exists. It is taken over once an admin has tagged it as the Ready condition says."""

    name: Annotated[str, kw.Schema(max_length=63, pattern=r"^[a-z0-9][-._a-z0-9]+[a-z0-9]$")]
    """As the backend knows it."""


class Claim(kw.Status):
    """Where it is. That is stored before anything is made, and never changes."""

    class_name: Annotated[str, kw.Column("Class")] = ""
    backend: Annotated[str, kw.Column("Backend")] = ""
    location: Annotated[str, kw.Column("Location", wide=True)] = ""
    name: Annotated[str, kw.Column("External name", wide=True)] = ""
    """As the backend knows it."""
    mark: str = ""
    """The value of its kubewright-owner tag."""
    provisioned: bool = False
    """It has been in service. If it goes missing now, no empty one takes its place."""
    credential_hash: str = ""
    """Tells whether the backend has the current password or key."""
    binding: workloads.Binding = kw.field(default_factory=workloads.Binding)


class ServerSpec(Request):
    """A server. What is left out is the class's default."""

    version: Version | None = None
    """The major one. It cannot change."""
    size: kw.Label | None = None
    """One of the class's. A change restarts the server."""
    storage: kw.Quantity | None = None
    """Rounded up to what the backend has. It can only grow."""
    high_availability: bool | None = None
    """A standby that takes over."""
    backup_days: BackupDays | None = None
    """How far back it can be restored."""
    password_rotation: workloads.Rotation = ""
    """Each new value, such as today's date, replaces the administrator's password."""
    adopt: Annotated[Adoption | None, kw.Schema(immutable=True)] = None
    deletion_policy: workloads.DeletionPolicy = "Retain"
    """For the server and its data."""
    final_backup: bool = True
    """Taken before it is deleted."""


class Address(kw.Model):
    """How a server's administrator reaches it."""

    host: Annotated[str, kw.Column("Host", wide=True)] = ""
    port: int = 5432
    username: str = ""
    sslmode: SslMode = "verify-full"
    ca_pem: str = ""
    """Empty for a public authority."""


class ServerStatus(Claim):
    """The server as it is."""

    address: Address = kw.field(default_factory=Address)
    version: Annotated[int, kw.Column("Version")] = 0
    storage_gib: Annotated[int, kw.Column("GiB")] = 0
    requested_gib: int = 0
    """The last request that was met. Less than this would be shrinking."""
    operation: str = ""
    """What the backend is busy with, for us."""
    password_pending: bool = False
    """The backend may not accept the new password yet."""


class PostgreSQLServer(kw.Resource, group=GROUP, version="v1", short_names=["pgserver"]):
    """A PostgreSQL server, and a Secret for its administrator."""

    spec: ServerSpec = kw.field(default_factory=ServerSpec)
    status: ServerStatus = kw.field(default_factory=ServerStatus)


class DatabaseSpec(
    Request,
    rules=[kw.Rule.one_of("server", "className", optional=True)],
):
    """A database."""

    server: Annotated[kw.ObjectName | None, kw.Schema(immutable=True), kw.Column("Server")] = None
    """A PostgreSQLServer in this namespace. Without it, the class's own server is used."""
    extensions: Extensions = kw.field(default_factory=list)
    """Of those that the class allows. They are never dropped."""
    password_rotation: workloads.Rotation = ""
    """Each new value, such as today's date, replaces the password."""
    deletion_policy: workloads.DeletionPolicy = "Retain"
    """For the database, its data and its role."""


class PostgreSQLDatabase(kw.Resource, group=GROUP, version="v1", short_names=["pgdb"]):
    """A database with a role of its own, and a Secret to connect with."""

    spec: DatabaseSpec = kw.field(default_factory=DatabaseSpec)
    status: Claim = kw.field(default_factory=Claim)


class LifecycleRule(kw.Model):
    """What becomes of objects with age."""

    prefix: Annotated[str, kw.Schema(max_length=900, pattern=r"^[^\x00-\x1f\x7f]*$")] = ""
    """Of their names."""
    expire_after_days: Annotated[int | None, kw.Schema(ge=1, le=36500)] = None
    """Delete them, so long after they were written."""
    expire_old_versions_after_days: Annotated[int | None, kw.Schema(ge=1, le=36500)] = None
    """Delete a version, so long after it was replaced."""
    cool_after_days: Annotated[int | None, kw.Schema(ge=30, le=36500)] = None
    """Move them to storage that is cheaper to keep and dearer to read."""


class BucketSpec(Request):
    """A bucket."""

    versioning: bool = False
    """Keep what is overwritten or deleted. Turning it off keeps the versions so far."""
    lifecycle: Annotated[list[LifecycleRule], kw.Schema(max_length=30)] = kw.field(
        default_factory=list
    )
    """It replaces any rules that were made by hand."""
    public_read: bool = False
    """Anyone may read an object whose name they know."""
    key_rotation: workloads.Rotation = ""
    """Each new value, such as today's date, replaces the key."""
    adopt: Annotated[Adoption | None, kw.Schema(immutable=True)] = None
    deletion_policy: workloads.DeletionPolicy = "Retain"
    """For the bucket and its key. One that holds objects is never deleted."""


class Bucket(kw.Resource, group=GROUP, version="v1"):
    """A private bucket, and a Secret with a key for it alone."""

    spec: BucketSpec = kw.field(default_factory=BucketSpec)
    status: Claim = kw.field(default_factory=Claim)


class AccessSpec(Request):
    """A client. Its topics are under the namespace's prefix, and may have wildcards."""

    publish: Topics = kw.field(default_factory=list)
    """Such as sensors/+/temperature."""
    subscribe: Topics = kw.field(default_factory=list)
    """Such as commands/#."""
    password_rotation: workloads.Rotation = ""
    """Each new value, such as today's date, replaces the password."""
    deletion_policy: workloads.DeletionPolicy = "Delete"
    """For the client and its grants."""


class MQTTAccess(kw.Resource, group=GROUP, version="v1"):
    """An MQTT client with its grants, and a Secret to connect with."""

    spec: AccessSpec = kw.field(default_factory=AccessSpec)
    status: Claim = kw.field(default_factory=Claim)


Service = PostgreSQLServer | PostgreSQLDatabase | Bucket | MQTTAccess
