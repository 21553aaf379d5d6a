from typing import Annotated, Literal

import kubewright as kw
from kubewright.k8s.core.v1 import ResourceRequirements
from kubewright.operators.cloudflare.hosts import Grant, HostOrWildcard
from kubewright.operators.cloudflare.services import ServiceRef
from kubewright.workloads import DeletionPolicy, Placement, Rotation

GROUP = "cloudflare.kubewright.dev"

Text = Annotated[str, kw.Schema(min_length=1, max_length=253)]
Uuid = Annotated[str, kw.Schema(pattern=r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")]
Seconds = Annotated[int, kw.Schema(ge=1, le=86400)]


class Adoption(kw.Model):
    """A remotely managed tunnel that exists already."""

    tunnel_id: Uuid
    """Its id."""


class Connectors(kw.Model):
    """The cloudflared pods."""

    replicas: Annotated[int, kw.Schema(ge=2, le=24)] = 2
    """How many to run. A tunnel takes 25, and a rollout needs one more than this."""
    topology_key: Text = "kubernetes.io/hostname"
    """They are spread evenly over the values of this node label, such as one for each uplink.
    Spread constraints in placement replace that."""
    image: Text = "cloudflare/cloudflared:2026.8.2"
    """Of cloudflared."""
    protocol: Literal["auto", "quic", "http2"] = "auto"
    """Between them and Cloudflare."""
    ca_config_map_name: kw.ObjectName | None = None
    """A ConfigMap whose ca.crt is trusted for HTTPS Services."""
    resources: ResourceRequirements = kw.field(default_factory=ResourceRequirements)
    """Of each pod."""
    placement: Placement = kw.field(default_factory=Placement)


class TunnelSpec(kw.Model):
    """A tunnel, and the account that it is in."""

    installation: Annotated[kw.Label, kw.Schema(immutable=True)]
    """Names this cluster in all that is made in Cloudflare. Give a rebuilt cluster the same name,
    and never give it to two that are running."""
    account_id: Annotated[str, kw.Schema(pattern=r"^[0-9a-f]{32}$", immutable=True)]
    """The Cloudflare account."""
    api_token: kw.SecretRef
    """A Cloudflare API token."""
    adopt: Annotated[Adoption | None, kw.Schema(immutable=True)] = None
    """Use this tunnel, instead of creating one."""
    replace_rules: bool = False
    """Let the rules that an adopted tunnel already has be replaced."""
    deletion_policy: DeletionPolicy | None = None
    """For the tunnel itself. The default is Retain if it was adopted, and otherwise Delete."""
    token_rotation: Rotation = ""
    """Each new value, such as today's date, replaces the connectors' token."""
    connectors: Connectors = kw.field(default_factory=Connectors)


class TunnelGrant(Grant):
    """Lets some namespaces use some host names."""

    shared: bool = False
    """Let them add paths to each other's hosts, and take names under each other's wildcards."""


class ClusterTunnelSpec(TunnelSpec):
    """A tunnel, the account that it is in, and who may use it."""

    namespace: Annotated[kw.Label, kw.Schema(immutable=True)]
    """Holds the API token's Secret, and the connectors."""
    allow: list[TunnelGrant] = kw.field(default_factory=list)
    """Which namespaces may bind which hosts. Nothing else is allowed."""


class Connector(kw.Model):
    """One cloudflared, as Cloudflare sees it."""

    id: str = ""
    origin_ip: str = ""
    """The public address of its uplink."""
    locations: list[str] = kw.field(default_factory=list)
    """The data centres that it is connected to."""


class TunnelStatus(kw.Status):
    """The tunnel in Cloudflare."""

    id: Annotated[str, kw.Column("Tunnel", wide=True)] = ""
    health: Annotated[str, kw.Column("Health")] = ""
    """inactive, healthy, degraded or down."""
    connections: Annotated[int, kw.Column("Connections")] = 0
    connectors: list[Connector] = kw.field(default_factory=list)
    token_rotation: str = ""
    """The last value of spec.tokenRotation that was carried out."""
    outdated_connectors: list[str] = kw.field(default_factory=list)
    """Those that have the token from before, until they are disconnected."""
    zones: list[str] = kw.field(default_factory=list)
    """Those that may hold its records."""
    uses_access: bool = False
    """Whether Access may hold applications or policies of its bindings."""


class Tunnel(kw.Resource, group=GROUP, version="v1", categories=["cloudflare"]):
    """A Cloudflare Tunnel for the bindings in its own namespace."""

    spec: TunnelSpec
    status: TunnelStatus = kw.field(default_factory=TunnelStatus)


class ClusterTunnel(
    kw.Resource, group=GROUP, version="v1", scope="Cluster", categories=["cloudflare"]
):
    """A Cloudflare Tunnel for the bindings of several namespaces."""

    spec: ClusterTunnelSpec
    status: TunnelStatus = kw.field(default_factory=TunnelStatus)


AnyTunnel = Tunnel | ClusterTunnel


def home_of(tunnel: AnyTunnel) -> str:
    return tunnel.spec.namespace if isinstance(tunnel, ClusterTunnel) else tunnel.metadata.namespace


class Origin(kw.Model):
    """How cloudflared connects to the Service. The names are those of its `originRequest`."""

    connect_timeout: Seconds | None = None
    tls_timeout: Seconds | None = None
    tcp_keep_alive: Seconds | None = None
    keep_alive_timeout: Seconds | None = None
    keep_alive_connections: Annotated[int, kw.Schema(ge=0, le=10000)] | None = None
    no_tls_verify: bool | None = kw.field(default=None, name="noTLSVerify")
    origin_server_name: Text | None = None
    match_sni_to_host: bool | None = kw.field(default=None, name="matchSNItoHost")
    http_host_header: Annotated[Text, kw.Schema(pattern=r"^[-.:\w]+$")] | None = None
    http2_origin: bool | None = None
    disable_chunked_encoding: bool | None = None


class Rule(
    kw.Model,
    rules=[kw.Rule("self.protocol != 'TCP' || self.path == '/'", "TCP has no paths")],
):
    """Sends some requests to a Service."""

    host: HostOrWildcard
    """In lower case and Punycode. `*.example.com` matches at any depth, but not example.com."""
    path: Annotated[str, kw.Schema(max_length=200, pattern=r"^/[^\x00-\x20\x7f*?#]*$")] = "/"
    """Plain text, and not a pattern."""
    path_type: Literal["Prefix", "Exact"] = "Prefix"
    """A prefix matches whole segments: /api matches /api/v1, and not /apiv1."""
    service: ServiceRef
    protocol: Literal["HTTP", "HTTPS", "TCP"] = "HTTP"
    """That the Service speaks."""
    origin: Origin | None = None


class Access(kw.Model):
    """Whom Cloudflare Access lets in. Anyone who matches one entry may pass."""

    emails: list[Text] = kw.field(default_factory=list)
    email_domains: list[Text] = kw.field(default_factory=list)
    groups: list[Uuid] = kw.field(default_factory=list)
    """The ids of Access groups."""
    service_tokens: list[Uuid] = kw.field(default_factory=list)
    """The ids of service tokens."""
    identity_providers: list[Uuid] = kw.field(default_factory=list)
    """The ids of those that people may sign in with. The default is all."""
    session_duration: Annotated[str, kw.Schema(pattern=r"^(\d{1,5}[hms]){1,3}$")] = "24h"


class TunnelRef(kw.Model):
    """A ClusterTunnel, or a Tunnel in the same namespace."""

    kind: Literal["ClusterTunnel", "Tunnel"] = "ClusterTunnel"
    name: Annotated[kw.ObjectName, kw.Column("Tunnel")]


class TunnelBindingSpec(kw.Model):
    """What to publish."""

    tunnel: Annotated[TunnelRef, kw.Schema(immutable=True)]
    rules: Annotated[list[Rule], kw.Schema(min_length=1, max_length=100)]
    dns: Literal["Create", "Adopt", "None"] = "Create"
    """Whether each host gets a record. Adopt also takes over one that points to this tunnel."""
    access: Access | None = None
    """Puts Cloudflare Access before every rule."""


class Verdict(kw.Model):
    """What the tunnel, which alone writes to Cloudflare, made of the binding."""

    tunnel_uid: str = ""
    observed_generation: int = 0
    reason: str = ""
    message: str = ""
    retried: bool = False
    """Whether the problem can pass without anyone's doing anything about the binding."""


class TunnelBindingStatus(kw.Status):
    """What is published."""

    hosts: Annotated[list[str], kw.Column("Hosts")] = kw.field(default_factory=list)
    """Those that it holds."""
    target: str = ""
    """What their records must point to."""
    uncertified_hosts: list[str] = kw.field(default_factory=list)
    """Those that are too deep in their zone for Cloudflare's free certificate."""
    verdict: Verdict = kw.field(default_factory=Verdict)


class TunnelBinding(kw.Resource, group=GROUP, version="v1", categories=["cloudflare"]):
    """Publishes Services through a tunnel."""

    spec: TunnelBindingSpec
    status: TunnelBindingStatus = kw.field(default_factory=TunnelBindingStatus)
