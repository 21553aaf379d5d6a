from datetime import datetime
from typing import Annotated, Any, Literal

import kubewright as kw
from kubewright.k8s.core.v1 import LocalObjectReference, ResourceRequirements
from kubewright.operators.postgres.recovery_kinds import GROUP, Backups, BackupType, Source
from kubewright.workloads import DeletionPolicy, Placement, Rotation, Storage, naming

MOST_INSTANCES = 9

SqlName = Annotated[str, kw.Schema(max_length=63, pattern=r"^[^\x00-\x1f\x7f]+$")]
SqlNames = Annotated[list[SqlName], kw.Schema(max_length=100, unique=True)]
Line = Annotated[str, kw.Schema(max_length=1000, pattern=r"^[^\x00-\x1f\x7f]*[^\x00-\x1f\x7f\\]$")]
Option = Literal["SUPERUSER", "CREATEDB", "CREATEROLE", "REPLICATION", "BYPASSRLS"]


class Database(kw.Model):
    """A database. One that is taken off the list is kept."""

    name: SqlName
    """Any text."""
    owner: SqlName | None = None
    """By default a user of the same name. One who is not among the users is added."""
    extensions: SqlNames = kw.field(default_factory=list)
    """To create in it. They are never dropped."""


class User(kw.Model):
    """A role that can log in. One that is taken off the list is kept, but can no longer."""

    name: SqlName
    """Any text."""
    databases: SqlNames = kw.field(default_factory=list)
    """Those that it may connect to, beside its own."""
    roles: SqlNames = kw.field(default_factory=list)
    """Those that it is a member of, such as pg_read_all_data."""
    options: Annotated[list[Option], kw.Schema(unique=True)] = kw.field(default_factory=list)
    """As in CREATE ROLE."""
    password: kw.SecretRef | None = None
    """By default one is generated."""
    password_rotation: Rotation = ""
    """Each new value, such as today's date, replaces the generated password."""
    secret_name: kw.ObjectName | None = None
    """Of its connection Secret; by default CLUSTER-user-NAME."""


class Tls(kw.Model):
    """The certificate that clients see. Connections without TLS are refused."""

    secret_name: kw.ObjectName | None = None
    """Your own, with tls.crt, tls.key and ca.crt. By default one is generated and renewed."""
    hosts: list[Annotated[str, kw.Schema(format="hostname")]] = kw.field(default_factory=list)
    """Further names for the generated one."""


class Exposure(kw.Model):
    """The Services of the primary and of the pooler."""

    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "ClusterIP"
    """Of each."""
    annotations: dict[str, str] = kw.field(default_factory=dict)
    """Of each."""


class Pooler(kw.Model):
    """PgBouncer, in front of the primary."""

    replicas: Annotated[int, kw.Schema(ge=1, le=100)] = 2
    """How many pods."""
    mode: Literal["session", "transaction"] = "session"
    """For how long a client keeps a server's connection."""
    pool_size: Annotated[int, kw.Schema(ge=1, le=10000)] = 20
    """Connections from each pod, for each user and database."""
    max_clients: Annotated[int, kw.Schema(ge=1, le=100000)] = 1000
    """Connections to each pod."""
    resources: ResourceRequirements = kw.field(default_factory=ResourceRequirements)
    """Of each pod."""


class Switchover(kw.Model):
    """Hands the primary's role to a replica."""

    id: Annotated[str, kw.Schema(min_length=1, max_length=63)]
    """Each new value, such as today's date, asks for one."""
    to: kw.Label | None = None
    """A member, such as db-1. By default the one that is furthest along."""


class ClusterSpec(
    kw.Model,
    rules=[
        kw.Rule("self.replication != 'Strict' || self.instances > 1", "Strict needs 2 instances")
    ],
):
    """What to run."""

    image: Annotated[str, kw.Schema(min_length=1), kw.Column("Image", wide=True)]
    """Built from the operator's Containerfile. Its major version cannot change."""
    image_pull_secrets: list[LocalObjectReference] = kw.field(default_factory=list)
    """For it."""
    instances: Annotated[int, kw.Schema(ge=1, le=MOST_INSTANCES)] = 2
    """The primary and its replicas."""
    storage: Storage
    resources: ResourceRequirements = kw.field(default_factory=ResourceRequirements)
    """Of PostgreSQL's container. shared_buffers defaults to a quarter of the memory limit."""
    placement: Placement = kw.field(default_factory=Placement)
    replication: Literal["Synchronous", "Strict", "Asynchronous"] = "Synchronous"
    """Synchronous: a commit waits for a replica, while there is one. Strict: it always does.
    Asynchronous: it never does, so a failover can lose commits."""
    failover_seconds: Annotated[int, kw.Schema(ge=20, le=600)] = 30
    """How long a primary may be silent before another takes over."""
    parameters: dict[str, Any] = kw.field(default_factory=dict)
    """As in postgresql.conf. Members are reloaded, and restarted if a parameter needs that."""
    pg_hba: list[Line] = kw.field(default_factory=list)
    """Lines that come before the one that admits passwords over TLS."""
    databases: Annotated[list[Database], kw.Schema(keys=["name"], max_length=100)] = kw.field(
        default_factory=list
    )
    """Only their owners, and users that name them, can connect."""
    users: Annotated[list[User], kw.Schema(keys=["name"], max_length=100)] = kw.field(
        default_factory=list
    )
    """Each gets a connection Secret."""
    tls: Tls = kw.field(default_factory=Tls)
    service: Exposure = kw.field(default_factory=Exposure)
    pooler: Pooler | None = None
    metrics: bool = False
    """Run postgres_exporter beside each member, on the port called metrics."""
    backups: Backups = kw.field(default_factory=Backups)
    restore_from: Source | None = None
    switchover: Switchover | None = None
    paused: bool = False
    """The operator changes nothing, and takes no backups. Failover still works."""
    shutdown: bool = False
    """Stop all pods, and keep all data."""
    deletion_policy: DeletionPolicy = "Retain"
    """For the members' volumes. Backups and their passphrase are always kept."""


class MemberStatus(kw.Model):
    """One member, as Patroni sees it."""

    name: str = ""
    role: Literal["Primary", "SynchronousReplica", "Replica", "Unknown"] = "Unknown"
    state: str = ""
    """Such as running, streaming or creating replica."""


class StoredBackup(kw.Model):
    """One backup in the repository."""

    label: str = ""
    type: BackupType = "Full"
    finished_at: datetime | None = None


class SwitchoverStatus(kw.Model):
    """The last one that was asked for."""

    id: str = ""
    leaving: str = ""
    """The member that is to step down, until it has."""


class ClusterStatus(kw.Status):
    """How it is running."""

    primary: Annotated[str, kw.Column("Primary")] = ""
    """The member that takes writes."""
    ready_instances: Annotated[int, kw.Column("Members")] = 0
    """How many members are ready."""
    lag: Annotated[kw.Quantity, kw.Column("Lag")] = kw.Quantity("0")
    """Of the replica that is furthest behind, in whole MiB."""
    last_backup_at: Annotated[datetime | None, kw.Column("Backup")] = None
    """When the last backup ended."""
    restorable_after: datetime | None = None
    """The earliest time that can be restored."""
    backups: list[StoredBackup] = kw.field(default_factory=list)
    """The last twenty."""
    members: list[MemberStatus] = kw.field(default_factory=list)
    version: Annotated[str, kw.Column("Version", wide=True)] = ""
    """Of the primary."""
    system_identifier: str = ""
    """PostgreSQL's own id of the data."""
    stanza: str = ""
    """The name of this cluster's part of the repository."""
    configuration: str = ""
    """A hash of the settings that every member has loaded."""
    switchover: SwitchoverStatus | None = None


class PostgresCluster(
    kw.Resource,
    group=GROUP,
    version="v1",
    short_names=["pg"],
    scale=kw.Scale(spec="instances", status="ready_instances"),
    rules=[naming.rule(40)],
):
    """A PostgreSQL primary with its replicas and backups."""

    spec: ClusterSpec
    status: ClusterStatus = kw.field(default_factory=ClusterStatus)
