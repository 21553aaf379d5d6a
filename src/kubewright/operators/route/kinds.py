from typing import Annotated, Literal

import kubewright as kw
from kubewright.k8s.core.v1 import ResourceRequirements
from kubewright.operators.cloudflare.hosts import Grant, Host
from kubewright.operators.cloudflare.services import ServiceRef

GROUP = "route.kubewright.dev"

Address = Annotated[str, kw.Schema(max_length=253, pattern=r"^[a-z0-9:][-.:a-z0-9]*$")]
Word = Annotated[str, kw.Schema(min_length=1, max_length=253, pattern=r'^[^,"\x00-\x1f]+$')]


class IngressExposure(kw.Model):
    """Each Route gets an Ingress."""

    class_name: kw.ObjectName
    """Its IngressClass."""
    annotations: dict[str, str] = kw.field(default_factory=dict)
    """For the ingress controller."""


class GatewayExposure(kw.Model):
    """Each Route gets an HTTPRoute on this Gateway, whose listener holds the certificate."""

    name: kw.ObjectName
    namespace: kw.Label
    section_name: kw.ObjectName | None = None
    """The HTTPS listener."""


class TunnelExposure(kw.Model):
    """Each Route gets a TunnelBinding, which brings its DNS record and certificate."""

    name: kw.ObjectName
    """A ClusterTunnel."""


class Exposure(kw.Model, rules=[kw.Rule.one_of("ingress", "gateway", "tunnel")]):
    """How requests get into the cluster."""

    ingress: IngressExposure | None = None
    gateway: GatewayExposure | None = None
    tunnel: TunnelExposure | None = None


class Rfc2136(kw.Model):
    """A DNS server that takes dynamic updates, such as BIND or Knot."""

    server: Address
    port: Annotated[int, kw.Schema(ge=1, le=65535)] = 53
    zones: Annotated[list[Host], kw.Schema(min_length=1)]
    key_name: Annotated[str, kw.Schema(max_length=63, pattern=r"^[-\w]+(\.[-\w]+)*\.?$")]
    """Of the TSIG key."""
    algorithm: Literal["hmac-sha256", "hmac-sha384", "hmac-sha512"] = "hmac-sha256"
    secret: kw.SecretRef
    """The key, in base64 as the server's configuration has it."""


class CloudflareDns(kw.Model):
    """Zones at Cloudflare."""

    api_token: kw.SecretRef
    proxied: bool = False
    """Whether requests pass through Cloudflare."""


class Dns(kw.Model, rules=[kw.Rule.one_of("rfc2136", "cloudflare")]):
    """Where each Route's record is made."""

    rfc2136: Rfc2136 | None = None
    cloudflare: CloudflareDns | None = None
    target: Address | None = None
    """An address or a name. The default is what the Ingress or the Gateway reports."""
    ttl: Annotated[int, kw.Schema(ge=60, le=86400)] = 300


class Oidc(kw.Model):
    """The issuer that people sign in with. It must allow dynamic client registration."""

    issuer: Annotated[str, kw.Schema(max_length=500, pattern=r'^https?://[^\s/?#@"]+[^\s?#"]*$')]
    """Exactly as its discovery document gives it."""
    registration_token: kw.SecretRef | None = None
    """An initial access token."""
    ca_pem: str | None = None
    """The PEM certificate of its authority, if that is a private one."""
    scopes: list[Word] = kw.field(default_factory=lambda: ["openid", "email", "profile"])
    groups_claim: Word = "groups"
    image: Word = "quay.io/oauth2-proxy/oauth2-proxy:v7.15.1"
    """Of oauth2-proxy."""
    replicas: Annotated[int, kw.Schema(ge=1, le=100)] = 1
    """Of each Route's proxy."""
    resources: ResourceRequirements = kw.field(default_factory=ResourceRequirements)
    """Of each proxy."""


class CertificateIssuer(kw.Model):
    """An issuer of cert-manager."""

    name: kw.ObjectName
    kind: Word = "ClusterIssuer"
    group: Word = "cert-manager.io"


class RouteClassSpec(
    kw.Model,
    rules=[
        kw.Rule("has(self.oidc) == (self.signOn != 'Never')", "set oidc, or else signOn: Never"),
        kw.Rule(
            "self.signOn != 'Never' || oldSelf.signOn == 'Never'",
            "taking sign-on away would open every Route; make another class",
        ),
        kw.Rule("!has(self.dns) || !has(self.exposure.tunnel)", "a tunnel makes its own records"),
        kw.Rule(
            "!has(self.certificateIssuer) || has(self.exposure.ingress)",
            "only an Ingress takes a certificate from here",
        ),
    ],
):
    """What a Route means."""

    default: Annotated[bool, kw.Column("Default")] = False
    """Whether new Routes that name no class get this one."""
    installation: Annotated[kw.Label, kw.Schema(immutable=True)]
    """Names this cluster in DNS and at the issuer. Give a rebuilt cluster the same name, and never
    give it to two that are running."""
    namespace: kw.Label
    """Holds the Secrets that are named here."""
    allow: list[Grant] = kw.field(default_factory=list)
    """Which namespaces may use which hosts. Nothing else is allowed."""
    exposure: Exposure
    dns: Dns | None = None
    certificate_issuer: CertificateIssuer | None = None
    """Without one, the ingress controller serves its default certificate."""
    sign_on: Annotated[Literal["Required", "Default", "Never"], kw.Column("Sign-on")] = "Default"
    """With Default, a Route may declare itself public."""
    oidc: Oidc | None = None


class RouteClass(kw.Resource, group=GROUP, version="v1", scope="Cluster"):
    """The admin's choice of ingress, DNS, certificates and sign-on."""

    spec: RouteClassSpec


class SignOn(kw.Model):
    """Who may pass. The default is anyone whom the issuer knows."""

    email_domains: list[Host] = kw.field(default_factory=list)
    """Their address must be in one of these."""
    groups: list[Word] = kw.field(default_factory=list)
    """And they must be in one of these."""
    isolate: bool = True
    """Adds a NetworkPolicy, so that the Service's pods take requests from the proxy, and otherwise
    only as other policies allow."""


class RouteSpec(
    kw.Model, rules=[kw.Rule("!self.public || !has(self.signOn)", "a public Route has no signOn")]
):
    """What to publish, and where."""

    host: Host
    """In lower case and Punycode."""
    service: ServiceRef
    """It must speak plain HTTP."""
    class_name: Annotated[kw.ObjectName | None, kw.Schema(immutable=True)] = None
    """A RouteClass. Without it, the one that is the default at first stays this Route's."""
    public: bool = False
    """Lets everyone in, without signing on."""
    sign_on: SignOn | None = None


class RouteStatus(kw.Status):
    """What has been made."""

    url: Annotated[str, kw.Column("URL")] = ""
    class_name: Annotated[str, kw.Column("Class", wide=True)] = ""
    host: str = ""
    """The one that it holds."""
    record: str = ""
    """The name that may have a DNS record of this Route's."""
    record_at: str = ""
    """The kind of provider that holds that record."""
    issuer: str = ""
    """Where it may have a client."""
    registering: str = ""
    """The name of a client that has been asked for, until the answer is stored."""
    stray_clients: list[str] = kw.field(default_factory=list)
    """The last few clients that may be left at an issuer, with no means to delete them."""


class Route(kw.Resource, group=GROUP, version="v1"):
    """Publishes a Service under a host name, behind sign-on."""

    spec: RouteSpec
    status: RouteStatus = kw.field(default_factory=RouteStatus)
