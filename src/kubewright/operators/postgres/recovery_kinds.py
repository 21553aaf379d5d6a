"""Where backups go, and the requests to take and to restore one."""

from datetime import datetime
from typing import Annotated, Literal

import kubewright as kw
from kubewright.k8s.core.v1 import ResourceRequirements
from kubewright.workloads import Storage

GROUP = "postgres.kubewright.dev"

BackupType = Literal["Full", "Differential", "Incremental"]
Cron = Annotated[str, kw.Schema(max_length=100)]
Word = Annotated[str, kw.Schema(max_length=253, pattern=r"^[A-Za-z0-9][-._A-Za-z0-9]*$")]
Endpoint = Annotated[str, kw.Schema(max_length=260, pattern=r"^[a-z0-9][-.a-z0-9]*(:[0-9]{1,5})?$")]
Path = Annotated[str, kw.Schema(max_length=500, pattern=r"^(/[-_A-Za-z0-9][-._A-Za-z0-9]*)+$")]


class S3(kw.Model):
    """A bucket that exists, reached over HTTPS."""

    bucket: Word
    """Its name."""
    endpoint: Endpoint
    """A host and perhaps a port, such as s3.eu-west-1.amazonaws.com."""
    region: Word = "us-east-1"
    """The bucket's."""
    path: Path | None = None
    """In the bucket. The default is /NAMESPACE/NAME, of the cluster."""
    path_style: bool = False
    """Put the bucket in the URL's path instead of its host, as MinIO needs."""
    access_key: kw.SecretRef
    """The key's id."""
    secret_key: kw.SecretRef
    """The key."""
    ca: kw.SecretRef | None = None
    """The endpoint's certificate authority, if it is not a public one."""


class Schedule(kw.Model):
    """When to take each type of backup, in cron's five fields and in UTC. "" is never."""

    full: Cron = "0 1 * * 0"
    """Of everything."""
    differential: Cron = "0 1 * * 1-6"
    """Of what changed since the last full one."""
    incremental: Cron = ""
    """Of what changed since the last one of any type."""


class Retention(kw.Model):
    """A backup goes once this many newer ones are complete, and with it the WAL that it needs."""

    full: Annotated[int, kw.Schema(ge=1, le=9999)] = 2
    """Full backups. Those that build on one go with it."""
    differential: Annotated[int | None, kw.Schema(ge=1, le=9999)] = None
    """Differential backups, among which a full one counts. By default all are kept."""


class Backups(
    kw.Model,
    rules=[
        kw.Rule.one_of("volume", "s3", optional=True),
        kw.Rule("self.encrypted || !has(self.passphrase)", "a passphrase needs encrypted: true"),
    ],
):
    """The repository of backups and archived WAL. It outlives the cluster."""

    volume: Storage | None = None
    """By default it is twice the size of a member's, and of the same class."""
    s3: S3 | None = None
    """Instead of a volume."""
    schedule: Schedule = kw.field(default_factory=Schedule)
    retention: Retention = kw.field(default_factory=Retention)
    encrypted: Annotated[bool, kw.Schema(immutable=True)] = True
    """With AES-256. Nothing can be restored without the passphrase, so keep a copy elsewhere."""
    passphrase: kw.SecretRef | None = None
    """By default one is generated, in the Secret NAME-repository. It can never change."""
    stale_after: kw.Duration = kw.Duration("6h")
    """How long a backup may be overdue before that is reported."""
    drop_wal_above: kw.Quantity | None = None
    """Give up unarchived WAL beyond this much. That saves the volume, and breaks restores."""
    resources: ResourceRequirements = kw.field(default_factory=ResourceRequirements)
    """Of the repository's pod, which runs the backups."""


class Target(kw.Model, rules=[kw.Rule.one_of("time", "backup", optional=True)]):
    """A point to go back to. By default it is the end of the archive."""

    time: datetime | None = None
    """Keep what was committed before this, such as 2026-03-01T09:30:00.25Z."""
    backup: Word | None = None
    """The state as a backup ended: its label, or the name of its PostgresBackup."""


class Source(
    kw.Model,
    rules=[
        kw.Rule.one_of("cluster", "s3"),
        kw.Rule("!has(self.s3) || has(self.s3.path)", "s3 needs the path"),
    ],
):
    """Backups to start from. They are only read, and only until the cluster has its data."""

    cluster: kw.Label | None = None
    """One in this namespace. It may have been deleted."""
    s3: S3 | None = None
    """Instead of a cluster."""
    passphrase: kw.SecretRef | None = None
    """Of the repository in s3, if it is encrypted."""
    stanza: Word | None = None
    """Which one, if several clusters have used the repository. By default the latest."""
    target: Target = kw.field(default_factory=Target)


class BackupSpec(kw.Model):
    """What to back up."""

    cluster: Annotated[kw.Label, kw.Column("Cluster")]
    """A PostgresCluster in this namespace."""
    type: Annotated[BackupType, kw.Column("Type")] = "Full"
    """While there is no full backup, any type gives a full one."""


class BackupStatus(kw.Status):
    """The result."""

    label: Annotated[str, kw.Column("Label")] = ""
    """Its name in the repository."""
    finished_at: datetime | None = None
    """Any later time can be restored from it."""
    size_bytes: int = 0
    """What it added to the repository."""


class PostgresBackup(kw.Resource, group=GROUP, version="v1", short_names=["pgbackup"]):
    """Takes one backup now. Deleting it leaves the backup in the repository."""

    spec: Annotated[BackupSpec, kw.Schema(immutable=True)]
    status: BackupStatus = kw.field(default_factory=BackupStatus)


class Plan(kw.Model):
    """A target, worked out against the repository."""

    stanza: str = ""
    """Whose backups are used."""
    label: Annotated[str, kw.Column("Backup")] = ""
    """The backup to start from."""
    timeline: str = ""
    """The one to follow from there."""
    system_identifier: str = ""
    """Of the data."""
    major_version: int = 0
    """Of the data."""
    target: Target = kw.field(default_factory=Target)


class RestoreSpec(kw.Model):
    """What to restore."""

    cluster: Annotated[kw.Label, kw.Column("Cluster")]
    """A PostgresCluster in this namespace. It is down meanwhile, and its data is replaced."""
    target: Target = kw.field(default_factory=Target)


class RestoreStatus(kw.Status):
    """How far it is."""

    plan: Plan | None = None
    """Set once the target has been checked."""


class PostgresRestore(kw.Resource, group=GROUP, version="v1", short_names=["pgrestore"]):
    """Restores a cluster in place. A cluster acts on each name once, and never again."""

    spec: Annotated[RestoreSpec, kw.Schema(immutable=True)]
    status: RestoreStatus = kw.field(default_factory=RestoreStatus)
