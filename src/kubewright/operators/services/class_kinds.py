"""What an admin writes."""

from typing import Annotated, Literal

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import LocalObjectReference, ResourceRequirements

GROUP = "services.kubewright.dev"

Provider = Literal["AWS", "Azure", "Google", "OnPremises"]
SslMode = Literal["verify-full", "verify-ca", "require", "disable"]
Word = Annotated[str, kw.Schema(max_length=253, pattern=r"^[A-Za-z0-9][-._A-Za-z0-9]*$")]
Path = Annotated[str, kw.Schema(max_length=1000, pattern=r"^[-._:/()A-Za-z0-9]+$")]
Url = Annotated[str, kw.Schema(max_length=300, pattern=r"^https?://[-.a-z0-9]+(:[0-9]{1,5})?$")]
Port = Annotated[int, kw.Schema(ge=1, le=65535)]
Version = Annotated[int, kw.Schema(ge=13, le=99)]
BackupDays = Annotated[int, kw.Schema(ge=7, le=35)]
Extensions = Annotated[
    list[Annotated[str, kw.Schema(max_length=63, pattern=r"^[a-z][-_a-z0-9]*$")]],
    kw.Schema(max_length=100, unique=True),
]


class Aws(
    kw.Model,
    rules=[kw.Rule("has(self.accessKey) == has(self.secretKey)", "a key has two parts")],
):
    """Servers on RDS, and buckets on S3."""

    region: kw.Label
    """Such as eu-west-1."""
    access_key: kw.SecretRef | None = None
    """By default the identity of the operator's pod is used."""
    secret_key: kw.SecretRef | None = None
    """Of that key."""
    subnet_group: Word | None = None
    """For servers. By default they are in the default VPC."""
    security_groups: list[Word] = kw.field(default_factory=list)
    """For servers, by id. They must admit the cluster's pods."""
    server_ca: kw.SecretRef | None = None
    """The region's RDS certificate bundle. Without it, servers are not authenticated."""
    permissions_boundary: Path | None = None
    """The ARN of a policy, for the IAM user that each bucket gets."""
    endpoint: Url | None = None
    """For every call, instead of Amazon's."""


class Azure(
    kw.Model,
    rules=[kw.Rule("has(self.subnet) == has(self.dnsZone)", "a subnet goes with a dnsZone")],
):
    """Servers on Flexible Server, and a storage account for each bucket."""

    region: kw.Label
    """Such as westeurope."""
    subscription: Word
    """Its id."""
    resource_group: Word
    """One that exists."""
    tenant: Word
    """Its id."""
    client: Word
    """The id of the application that the operator signs in as."""
    client_secret: kw.SecretRef | None = None
    """By default the workload identity of the operator's pod is used."""
    subnet: Path | None = None
    """The id of one that is delegated to Flexible Server. Without it there are no servers."""
    dns_zone: Path | None = None
    """The id of a private one, for the servers' names."""
    redundancy: Literal["LRS", "ZRS", "GRS", "GZRS"] = "ZRS"
    """Of new buckets."""
    endpoint: Url = "https://management.azure.com"
    """For a sovereign cloud."""
    authority: Url = "https://login.microsoftonline.com"
    """For a sovereign cloud."""


class Google(kw.Model):
    """Servers on Cloud SQL, and buckets on Cloud Storage."""

    region: kw.Label
    """Such as europe-west1."""
    project: kw.Label
    """Its id."""
    key: kw.SecretRef | None = None
    """A service account's, in JSON. By default the identity of the operator's pod is used."""
    network: Path | None = None
    """As projects/P/global/networks/N, with private services access. Without it there are no
    servers."""
    endpoint: Annotated[str, kw.Schema(pattern=r"^https://([-./:a-z0-9]|\{service\})+$")] = (
        "https://{service}.googleapis.com"
    )
    """For Private Service Connect."""


class Cluster(kw.Model):
    """Servers in this cluster, run by the postgres operator."""

    images: Annotated[dict[str, str], kw.Schema(min_length=1)]
    """For each major version, such as "17". A new image is rolled out to existing servers."""
    image_pull_secrets: list[LocalObjectReference] = kw.field(default_factory=list)
    """In each server's namespace."""
    storage_class_name: kw.ObjectName | None = None
    """For new servers; by default the cluster's default."""


class Postgres(kw.Model):
    """A server that exists, for databases that name no PostgreSQLServer."""

    host: Word
    """For the operator and for applications."""
    port: Port = 5432
    """Its port."""
    username: kw.SecretRef
    """A role with CREATEDB and CREATEROLE."""
    password: kw.SecretRef
    """Of that role."""
    sslmode: SslMode = "verify-full"
    """As in libpq."""
    ca: kw.SecretRef | None = None
    """The server's certificate authority, if it is not a public one."""


class S3(kw.Model):
    """Buckets on a store that speaks S3."""

    endpoint: Url
    """For the operator and for applications."""
    region: kw.Label = "us-east-1"
    """What requests are signed for."""
    users: Literal["MinIO", "IAM"] = "MinIO"
    """The API at that endpoint that makes a key for one bucket. Ceph's gateway speaks IAM."""
    access_key: kw.SecretRef
    """An administrator's."""
    secret_key: kw.SecretRef
    """Of that key."""
    ca: kw.SecretRef | None = None
    """The endpoint's certificate authority, if it is not a public one."""


class Mosquitto(kw.Model):
    """A broker with the dynamic security plugin."""

    host: Word
    """For the operator and for applications."""
    port: Port = 8883
    """Its port."""
    tls: bool = True
    """False sends everything in the clear."""
    ca: kw.SecretRef | None = None
    """The broker's certificate authority, if it is not a public one."""
    username: kw.SecretRef
    """The plugin's administrator."""
    password: kw.SecretRef
    """Of that user."""
    prefix: Annotated[
        str, kw.Schema(max_length=200, pattern=r"^([-._a-zA-Z0-9]+/|\{namespace\}/)+$")
    ] = "{namespace}/"
    """Comes before every topic."""


class Size(kw.Model):
    """What a server can ask for by name."""

    machine: Word | None = None
    """On a cloud: such as db.t4g.small, Standard_D2ds_v5 or db-custom-2-7680."""
    resources: ResourceRequirements = kw.field(default_factory=ResourceRequirements)
    """In the cluster: of each pod."""
    max_storage: kw.Quantity = kw.Quantity("1Ti")
    """The most that a server of this size may ask for."""
    namespaces: Annotated[list[str] | None, kw.Schema(min_length=1)] = None
    """Those that may use it. By default, all that may use the class."""


class Defaults(kw.Model):
    """For what a server does not say. Existing servers follow, except in version and storage."""

    version: Version = 17
    """The major one."""
    size: kw.Label = "small"
    """One of the sizes."""
    storage: kw.Quantity = kw.Quantity("20Gi")
    """Rounded up to what the backend has."""
    high_availability: bool = True
    """A standby that takes over."""
    backup_days: BackupDays = 7
    """How far back a server can be restored."""


class ClassSpec(
    kw.Model,
    rules=[
        kw.Rule.one_of("aws", "azure", "google", "cluster", optional=True),
        kw.Rule.one_of("aws", "azure", "google", "s3", optional=True),
    ],
):
    """Where things are made, and who may ask."""

    installation: Annotated[kw.Label, kw.Schema(immutable=True)]
    """Tells this cluster's things from another's in the same account. Keep it in a rebuild."""
    namespace: kw.Label
    """Holds the Secrets."""
    allow: list[workloads.Grant] = kw.field(default_factory=list)
    """Which namespaces may use it. No other may."""
    default: Annotated[bool, kw.Column("Default")] = False
    """For resources that name no class. It comes before any defaultFor."""
    default_for: Annotated[list[Provider], kw.Schema(unique=True)] = kw.field(default_factory=list)
    """It is the default only where the Nodes are on one of these."""
    aws: Aws | None = None
    azure: Azure | None = None
    google: Google | None = None
    cluster: Cluster | None = None
    postgres: Postgres | None = None
    s3: S3 | None = None
    mosquitto: Mosquitto | None = None
    sizes: dict[str, Size] = kw.field(default_factory=dict)
    """Of servers. Without any there are no servers."""
    defaults: Defaults = kw.field(default_factory=Defaults)
    extensions: Extensions = kw.field(default_factory=list)
    """Those that a database may ask for."""
    allow_public_buckets: bool = False
    """Whether a bucket may ask for publicRead."""
    unsupported: Literal["Refuse", "Skip"] = "Refuse"
    """What becomes of an option that the backend lacks."""


class ClassStatus(kw.Status):
    """What it comes to."""

    offers: Annotated[str, kw.Column("Offers")] = ""
    """The kinds that it serves."""
    detected: Annotated[str, kw.Column("Detected", wide=True)] = ""
    """The provider that the Nodes are on."""


class ServiceClass(kw.Resource, group=GROUP, version="v1", scope="Cluster"):
    """What a database, a bucket and a broker mean here, for an admin to decide."""

    spec: ClassSpec
    status: ClassStatus = kw.field(default_factory=ClassStatus)
