from datetime import datetime
from typing import Annotated, Any, Literal

import kubewright as kw
from kubewright.k8s.core.v1 import LocalObjectReference, ResourceRequirements
from kubewright.workloads import Placement, Rotation, Storage, naming

GROUP = "opensearch.kubewright.dev"

Role = Literal["cluster_manager", "data", "ingest", "ml", "remote_cluster_client", "search", "warm"]
Short = Annotated[str, kw.Schema(max_length=20, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]
Word = Annotated[str, kw.Schema(max_length=1000, pattern=r"^[!-~]+$")]
Repository = Annotated[str, kw.Schema(max_length=253, pattern=r"^[a-z0-9][-._:/a-zA-Z0-9]*$")]
Patterns = Annotated[list[Annotated[str, kw.Schema(pattern=r"^[^\s,]+$")]], kw.Schema(min_length=1)]


class Pool(
    kw.Model,
    rules=[
        kw.Rule("has(self.storage) || !('cluster_manager' in self.roles)", "managers need storage"),
        kw.Rule("has(self.storage) == has(oldSelf.storage)", "to change that, add another pool"),
    ],
):
    """Nodes that are alike."""

    name: Short
    """One that is taken off the list is drained, and then removed."""
    replicas: Annotated[int, kw.Schema(ge=0, le=200)] = 3
    """How many nodes."""
    roles: Annotated[list[Role], kw.Schema(unique=True, max_length=7, immutable=True)] = kw.field(
        default_factory=lambda: ["cluster_manager", "data", "ingest"]
    )
    """With none, they only coordinate. To change them, add another pool."""
    storage: Storage | None = None
    """Without it a node's data goes with its pod, so it is drained before each restart."""
    resources: ResourceRequirements = kw.field(default_factory=ResourceRequirements)
    """Of each pod. The default asks for 2Gi."""
    heap: kw.Quantity | None = None
    """By default half of the memory, and at most 31Gi."""
    jvm_options: list[Word] = kw.field(default_factory=list)
    """Further ones."""
    settings: dict[str, Any] = kw.field(default_factory=dict)
    """For opensearch.yml, over the cluster's."""
    placement: Placement = kw.field(default_factory=Placement)
    max_unavailable: Annotated[int | None, kw.Schema(ge=0)] = None
    """Gives the pool a disruption budget of its own. All the others share one, of one pod."""


class KeystoreEntry(kw.Model):
    """A secure setting. A new value restarts the nodes."""

    name: Annotated[str, kw.Schema(max_length=200, pattern=r"^[A-Za-z0-9][-._A-Za-z0-9]*$")]
    """Such as s3.client.default.secret_key."""
    secret: kw.SecretRef
    """Its value."""


class Tls(kw.Model):
    """The one certificate for transport and HTTP."""

    secret_name: kw.ObjectName | None = None
    """Your own, with tls.crt, tls.key and ca.crt; for clients and servers, and for the host
    NAME.NAMESPACE.svc. By default one is generated and renewed."""
    hosts: list[Annotated[str, kw.Schema(format="hostname")]] = kw.field(default_factory=list)
    """Further names for the generated one."""


class Security(kw.Model):
    """Users and roles."""

    config_map_name: kw.ObjectName | None = None
    """Holds the security plugin's files, such as internal_users.yml and roles.yml."""
    hashes_secret_name: kw.ObjectName | None = None
    """A Secret with a bcrypt hash under the name of each user in internal_users.yml."""
    admin_password: kw.SecretRef | None = None
    """By default one is generated. Either way it is in the Secret NAME-admin."""
    password_rotation: Rotation = ""
    """Each new value, such as today's date, replaces the admin's generated password."""


class Dashboards(kw.Model):
    """OpenSearch Dashboards. It is upgraded after the nodes."""

    replicas: Annotated[int, kw.Schema(ge=0, le=100)] = 1
    """How many pods."""
    image: Repository = "opensearchproject/opensearch-dashboards"
    """Without a tag, which is the version."""
    settings: dict[str, Any] = kw.field(default_factory=dict)
    """For opensearch_dashboards.yml."""
    resources: ResourceRequirements = kw.field(default_factory=ResourceRequirements)
    """Of each pod."""
    placement: Placement = kw.field(default_factory=Placement)


class SnapshotRepository(
    kw.Model,
    rules=[kw.Rule("(self.type == 'fs') == has(self.claimName)", "fs goes with claimName")],
):
    """A place for snapshots. Taking it off the list deletes none."""

    name: Short
    """In OpenSearch."""
    type: Annotated[str, kw.Schema(max_length=63)] = "fs"
    """Any other, such as s3, needs its plugin."""
    claim_name: kw.ObjectName | None = None
    """For fs: a claim that every node can mount."""
    settings: dict[str, Any] = kw.field(default_factory=dict)
    """Of that type, such as bucket or readonly."""
    schedule: Annotated[str, kw.Schema(max_length=100)] = ""
    """When to take a snapshot, in cron's five fields and in UTC. The first is taken at once."""
    indices: Patterns = kw.field(default_factory=lambda: ["*"])
    """Those in each scheduled snapshot."""
    keep: Annotated[int, kw.Schema(ge=1, le=10000)] = 14
    """How many scheduled ones."""


class ClusterSpec(kw.Model):
    """What to run."""

    version: Annotated[str, kw.Schema(max_length=20, pattern=r"^[2-9]\.[0-9]+\.[0-9]+$")]
    """It can only go up, and reaches 3 only from 2.19."""
    image: Repository = "opensearchproject/opensearch"
    """Without a tag, which is the version. It must be laid out like the official one."""
    image_pull_secrets: list[LocalObjectReference] = kw.field(default_factory=list)
    """For it."""
    pools: Annotated[
        list[Pool],
        kw.Schema(keys=["name"], max_length=20),
        kw.Rule(
            "self.exists(p, p.replicas > 0 && 'cluster_manager' in p.roles)",
            "at least one node must have the role cluster_manager",
        ),
        kw.Rule(
            "self.exists(p, p.replicas > 0 && 'data' in p.roles && has(p.storage))",
            "at least one node with storage must have the role data",
        ),
    ]
    """The nodes."""
    settings: dict[str, Any] = kw.field(default_factory=dict)
    """For opensearch.yml."""
    plugins: list[Word] = kw.field(default_factory=list)
    """Names or URLs. Each node downloads them each time that it starts."""
    keystore: Annotated[list[KeystoreEntry], kw.Schema(keys=["name"])] = kw.field(
        default_factory=list
    )
    """On every node."""
    tls: Tls = kw.field(default_factory=Tls)
    security: Security = kw.field(default_factory=Security)
    dashboards: Dashboards | None = None
    snapshots: Annotated[list[SnapshotRepository], kw.Schema(keys=["name"], max_length=20)] = (
        kw.field(default_factory=list)
    )
    """Repositories, and their schedules."""


class LastSnapshot(kw.Model):
    """The last scheduled one in a repository."""

    repository: str = ""
    name: str = ""
    finished_at: datetime | None = None


class ClusterStatus(kw.Status):
    """How it is running."""

    health: Annotated[Literal["green", "yellow", "red", "unknown"], kw.Column("Health")] = "unknown"
    """As OpenSearch has it."""
    nodes: Annotated[int, kw.Column("Nodes")] = 0
    """How many have joined."""
    version: Annotated[str, kw.Column("Version")] = ""
    """The oldest that a node runs."""
    step: Annotated[str, kw.Column("Step")] = ""
    """The change that is under way."""
    waiting_for: Annotated[str, kw.Column("Waiting", wide=True)] = ""
    """What holds that up."""
    manager: str = ""
    """The elected one."""
    cluster_uuid: str = ""
    """OpenSearch's own id of the data."""
    snapshots: list[LastSnapshot] = kw.field(default_factory=list)


class OpenSearchCluster(
    kw.Resource,
    group=GROUP,
    version="v1",
    short_names=["os"],
    rules=[naming.rule(30)],
):
    """Pools of OpenSearch nodes, with their security, snapshots and Dashboards."""

    spec: ClusterSpec
    status: ClusterStatus = kw.field(default_factory=ClusterStatus)
