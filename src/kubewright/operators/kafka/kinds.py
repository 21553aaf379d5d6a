from typing import Annotated, Any, Literal

import kubewright as kw
from kubewright import workloads

GROUP = "kafka.kubewright.dev"

Name = Annotated[str, kw.Schema(max_length=249, pattern=r"^[-._a-zA-Z0-9]+$")]
Names = Annotated[
    list[Annotated[str, kw.Schema(max_length=249, pattern=r"^[-._a-zA-Z0-9]+\*?$")]],
    kw.Schema(max_length=100, unique=True),
]
# A namespace has no dot or underscore, so after either, one's prefix never starts another's.
Prefix = Annotated[
    str, kw.Schema(max_length=100, pattern=r"^[-._a-zA-Z0-9]*(\{namespace\}[._][-._a-zA-Z0-9]*)?$")
]
Servers = Annotated[
    list[Annotated[str, kw.Schema(pattern=r"^([-._a-zA-Z0-9]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}$")]],
    kw.Schema(min_length=1),
]
Scram = Literal["SCRAM-SHA-512", "SCRAM-SHA-256"]


class Sasl(kw.Model):
    """Whom the operator signs in as."""

    mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    """As the brokers offer."""
    username: kw.SecretRef
    password: kw.SecretRef


class Clients(kw.Model):
    """What each KafkaUser's Secret says, where applications use another listener."""

    bootstrap_servers: Servers | None = None
    """By default the operator's."""
    tls: bool | None = None
    """By default as for the operator."""
    mechanism: Scram = "SCRAM-SHA-512"
    """Of the users' passwords."""


class Grant(workloads.Grant):
    """Lets some namespaces use some names, for topics, groups and users."""

    prefixes: Annotated[list[Prefix], kw.Schema(min_length=1)] = kw.field(
        default_factory=lambda: ["{namespace}."]
    )
    """A name must start with one. The first is put before a resource's own name, by default."""
    max_partitions: Annotated[int | None, kw.Schema(ge=1)] = None
    """Of each topic."""
    max_retention_time: kw.Duration | None = None
    """Of each topic that is not only compacted."""
    max_retention_size: kw.Quantity | None = None
    """Of each partition of such a topic."""


class ConnectionSpec(
    kw.Model,
    rules=[
        kw.Rule(
            "has(self.certificate) == has(self.key)",
            "a certificate goes with its key",
        )
    ],
):
    """How to reach a Kafka cluster, and who may use it."""

    bootstrap_servers: Servers
    """Each a host and a port."""
    namespace: kw.Label
    """Holds the Secrets."""
    tls: bool = True
    """False sends everything in the clear."""
    ca: kw.SecretRef | None = None
    """The brokers' certificate authority, if it is not a public one."""
    certificate: kw.SecretRef | None = None
    """The operator's own, for brokers that ask for one."""
    key: kw.SecretRef | None = None
    """Of that certificate."""
    sasl: Sasl | None = None
    clients: Clients = kw.field(default_factory=Clients)
    default: Annotated[bool, kw.Column("Default")] = False
    """For resources that name no connection."""
    allow: list[Grant] = kw.field(default_factory=list)
    """The first that fits a namespace and a name applies. Nothing else is allowed."""


class Deletion(kw.Model):
    """Of something whose resource went while the brokers were down."""

    kind: Literal["KafkaTopic", "KafkaConsumerGroup", "KafkaUser"]
    name: str
    cluster_id: str
    topic_id: str = ""


class ConnectionStatus(kw.Status):
    """What the brokers say."""

    cluster_id: Annotated[str, kw.Column("Cluster", wide=True)] = ""
    brokers: Annotated[int, kw.Column("Brokers")] = 0
    """How many are up."""
    pending_deletions: list[Deletion] = kw.field(default_factory=list)
    """They are carried out when the brokers are back."""


class KafkaConnection(kw.Resource, group=GROUP, version="v1", scope="Cluster"):
    """A Kafka cluster, for an admin to describe."""

    spec: ConnectionSpec
    status: ConnectionStatus = kw.field(default_factory=ConnectionStatus)


class Placed(kw.Model):
    connection: Annotated[kw.ObjectName | None, kw.Schema(immutable=True)] = None
    """A KafkaConnection. Without it, the one that is the default at first."""
    name: Annotated[Name | None, kw.Schema(immutable=True)] = None
    """In Kafka, with its prefix. By default the prefix and the resource's name."""


class Claim(kw.Status):
    """What it stands for in Kafka, once that is its own."""

    connection: Annotated[str, kw.Column("Connection", wide=True)] = ""
    cluster_id: str = ""
    name: Annotated[str, kw.Column("In Kafka")] = ""


class Retention(kw.Model):
    """Records go when either limit is passed. One that is left out is the brokers' default."""

    time: Annotated[str | None, kw.Schema(pattern=r"^(forever|([0-9]{1,6}(ms|s|m|h|d|w))+)$")] = (
        None
    )
    """Such as 7d, 36h or forever."""
    size: kw.Quantity | None = None
    """Of each partition, such as 50Gi. -1 is no limit."""


class TopicSpec(Placed):
    """A topic."""

    partitions: Annotated[int | None, kw.Schema(ge=1, le=10000)] = None
    """By default the brokers' default. It can only grow, which sends keys to other partitions."""
    replicas: Annotated[int | None, kw.Schema(ge=1, le=32767)] = None
    """By default the brokers' default. It cannot be changed from here."""
    retention: Retention = kw.field(default_factory=Retention)
    cleanup: Literal["Delete", "Compact", "CompactAndDelete"] | None = None
    """Delete goes by the retention, and Compact keeps the last record of each key."""
    settings: dict[str, Any] = kw.field(default_factory=dict)
    """Others, such as min.insync.replicas. Any that is not here is the brokers' default."""
    acknowledge: list[str] = kw.field(default_factory=list)
    """Changes that cannot be undone, each as the Ready condition words it."""
    adopt: bool = False
    """Take over a topic that exists."""
    deletion_policy: workloads.DeletionPolicy = "Retain"
    """For the topic and its records."""


class TopicStatus(Claim):
    """The topic as it is."""

    topic_id: str = ""
    """No other is ever deleted."""
    partitions: Annotated[int, kw.Column("Partitions")] = 0
    replicas: Annotated[int, kw.Column("Replicas")] = 0
    agreed: dict[str, str] = kw.field(default_factory=dict)
    """What was last set, of the settings that can destroy records. "" is the brokers' default."""
    spent: list[str] = kw.field(default_factory=list)
    """Acknowledgements that have been used."""


class KafkaTopic(kw.Resource, group=GROUP, version="v1"):
    """A topic, with its retention and other settings."""

    spec: TopicSpec = kw.field(default_factory=TopicSpec)
    status: TopicStatus = kw.field(default_factory=TopicStatus)


class UserSpec(Placed):
    """A user, and what it may do. A final * in a name stands for all that start so."""

    read: Names = kw.field(default_factory=list)
    """Topics."""
    write: Names = kw.field(default_factory=list)
    """Topics."""
    groups: Names | None = None
    """Consumer groups. By default a user who reads may use any under the prefix."""
    transactional_ids: Names = kw.field(default_factory=list)
    """For a producer that uses transactions."""
    password_rotation: workloads.Rotation = ""
    """Each new value, such as today's date, replaces the password."""
    secret_name: kw.ObjectName | None = None
    """Of its connection Secret; by default NAME-kafka."""
    adopt: bool = False
    """Take over a user that exists, and replace its password."""
    deletion_policy: workloads.DeletionPolicy = "Delete"
    """For its password and its ACLs."""


class UserStatus(Claim):
    """The user as it is."""

    credential_hash: str = ""
    """Tells whether Kafka has the current one."""
    acls: list[str] = kw.field(default_factory=list)
    """Those that were made for it."""
    binding: workloads.Binding = kw.field(default_factory=workloads.Binding)


class KafkaUser(kw.Resource, group=GROUP, version="v1"):
    """A SCRAM user with its ACLs, and a Secret to connect with."""

    spec: UserSpec = kw.field(default_factory=UserSpec)
    status: UserStatus = kw.field(default_factory=UserStatus)
