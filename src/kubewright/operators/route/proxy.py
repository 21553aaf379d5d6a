"""oauth2-proxy, through which every request to a protected Service passes."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import Deployment, DeploymentSpec
from kubewright.k8s.core.v1 import (
    Container,
    ContainerPort,
    DownwardAPIVolumeFile,
    DownwardAPIVolumeSource,
    HTTPGetAction,
    ObjectFieldSelector,
    PodSpec,
    PodTemplateSpec,
    Probe,
    Secret,
    Service,
    ServicePort,
    ServiceSpec,
    Volume,
    VolumeMount,
)
from kubewright.k8s.meta.v1 import LabelSelector
from kubewright.k8s.networking.v1 import (
    NetworkPolicy,
    NetworkPolicyIngressRule,
    NetworkPolicyPeer,
    NetworkPolicyPort,
    NetworkPolicySpec,
)
from kubewright.operators.cloudflare.services import Backend
from kubewright.operators.route.kinds import GROUP, Oidc, Route, SignOn

PORT = 4180
CALLBACK = "/oauth2/callback"
_CA, _CLIENT, _PROXY = (f"{GROUP}/{key}" for key in ("ca", "client", "proxy"))


def name_for(route: Route) -> str:
    return kw.child_name(Service, route.metadata.name, "sign-on")


def _labels(route: Route) -> dict[str, str]:
    """None that a Service of the application's would select by chance."""
    return {_PROXY: kw.label_value(route.metadata.name)}


def service_for(route: Route) -> Service:
    port = ServicePort(name="http", port=PORT, target_port=PORT)
    spec = ServiceSpec(selector=_labels(route), ports=[port])
    return Service(metadata=kw.ObjectMeta(name=name_for(route)), spec=spec)


def policy_for(route: Route, backend: Backend) -> NetworkPolicy:
    """Policies add up, so any further allowance here would widen the namespace's own."""
    proxy = NetworkPolicyPeer(pod_selector=LabelSelector(match_labels=_labels(route)))
    port = NetworkPolicyPort(port=backend.port.target_port or backend.port.port)
    return NetworkPolicy(
        metadata=kw.ObjectMeta(name=name_for(route)),
        spec=NetworkPolicySpec(
            pod_selector=LabelSelector(match_labels=backend.service.spec.selector),
            policy_types=["Ingress"],
            ingress=[NetworkPolicyIngressRule(from_=[proxy], ports=[port])],
        ),
    )


def deployment_for(route: Route, oidc: Oidc, backend: Backend, secret: Secret) -> Deployment:
    name, allowed = name_for(route), route.spec.sign_on or SignOn()
    flags = [
        f"--http-address=0.0.0.0:{PORT}",
        "--provider=oidc",
        f"--oidc-issuer-url={route.status.issuer}",
        f"--oidc-groups-claim={oidc.groups_claim}",
        f"--scope={' '.join(oidc.scopes)}",
        "--code-challenge-method=S256",
        f"--redirect-url=https://{route.spec.host}{CALLBACK}",
        f"--upstream=http://{backend.address}",
        *(f"--email-domain={domain}" for domain in allowed.email_domains or ["*"]),
        *(f"--allowed-group={group}" for group in allowed.groups),
        "--skip-provider-button",
        "--cookie-name=__Host-sign-on",  # which a sibling host cannot set
        "--cookie-samesite=lax",
        "--ping-path=/oauth2/ping",  # the defaults would hide the application's own paths
        "--ready-path=/oauth2/ready",
        "--silence-ping-logging",
        *(["--provider-ca-file=/ca/ca.crt"] if oidc.ca_pem else []),
    ]
    keys = "client-id", "client-secret", "cookie-secret"
    container = Container(
        name="oauth2-proxy",
        image=oidc.image,
        args=[flag.replace("$", "$$") for flag in flags],  # or the kubelet would expand $(NAME)
        env=[
            workloads.from_secret(f"OAUTH2_PROXY_{k.upper().replace('-', '_')}", name, k)
            for k in keys
        ],
        ports=[ContainerPort(name="http", container_port=PORT)],
        readiness_probe=Probe(
            http_get=HTTPGetAction(path="/oauth2/ready", port=PORT), period_seconds=3
        ),
        resources=workloads.sized(oidc.resources, "10m", "32Mi"),
        security_context=workloads.restricted(),
        termination_message_policy="FallbackToLogsOnError",
    )
    digest = workloads.digest([secret.data.get(key) for key in keys])
    template = kw.ObjectMeta(labels=_labels(route), annotations={_CLIENT: digest})
    pod = PodSpec(
        containers=[container], automount_service_account_token=False, enable_service_links=False
    )
    if oidc.ca_pem:
        template.annotations[_CA] = oidc.ca_pem
        source = ObjectFieldSelector(field_path=f"metadata.annotations['{_CA}']")
        files = DownwardAPIVolumeSource(
            items=[DownwardAPIVolumeFile(path="ca.crt", field_ref=source)]
        )
        pod.volumes = [Volume(name="ca", downward_api=files)]
        container.volume_mounts = [VolumeMount(name="ca", mount_path="/ca")]
    return Deployment(
        metadata=kw.ObjectMeta(name=name),
        spec=DeploymentSpec(
            replicas=oidc.replicas,
            selector=LabelSelector(match_labels=_labels(route)),
            template=PodTemplateSpec(metadata=template, spec=pod),
        ),
    )
