"""The children of a tunnel: cloudflared's pods, and the Secrets."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import (
    Deployment,
    DeploymentSpec,
    DeploymentStrategy,
    RollingUpdateDeployment,
)
from kubewright.k8s.core.v1 import (
    ConfigMapVolumeSource,
    Container,
    ContainerPort,
    EnvVar,
    HTTPGetAction,
    PodSpec,
    PodTemplateSpec,
    Probe,
    Secret,
    TopologySpreadConstraint,
    Volume,
    VolumeMount,
)
from kubewright.k8s.meta.v1 import LabelSelector
from kubewright.k8s.policy.v1 import PodDisruptionBudget
from kubewright.operators.cloudflare.kinds import GROUP, AnyTunnel, home_of

CA_FILE = "/etc/cloudflared/ca/ca.crt"
METRICS = 2000
TOKEN = f"{GROUP}/token"


def metadata_for(tunnel: AnyTunnel, role: str) -> kw.ObjectMeta:
    name = kw.child_name(Deployment, tunnel.metadata.name, tunnel.kind.lower(), role)
    return kw.ObjectMeta(name=name, namespace=home_of(tunnel))


def token_for(tunnel: AnyTunnel, role: str, token: str) -> Secret:
    return Secret(metadata=metadata_for(tunnel, role), string_data={"token": token})


def _selector(tunnel: AnyTunnel) -> LabelSelector:
    instance = kw.label_value(f"{tunnel.kind.lower()}-{tunnel.metadata.name}")
    labels = {"app.kubernetes.io/name": "cloudflared", "app.kubernetes.io/instance": instance}
    return LabelSelector(match_labels=labels)


def budget_for(tunnel: AnyTunnel) -> PodDisruptionBudget:
    metadata = metadata_for(tunnel, "connector")
    made = workloads.budget(metadata.name, _selector(tunnel).match_labels)
    made.metadata = metadata
    return made


def deployment_for(tunnel: AnyTunnel, token: str) -> Deployment:
    wanted, metadata = tunnel.spec.connectors, metadata_for(tunnel, "connector")
    container = Container(
        name="cloudflared",
        image=wanted.image,
        args=["tunnel", "--no-autoupdate", f"--metrics=0.0.0.0:{METRICS}", "run"],
        env=[
            workloads.from_secret("TUNNEL_TOKEN", metadata.name, "token"),
            EnvVar(name="TUNNEL_TRANSPORT_PROTOCOL", value=wanted.protocol),
        ],
        ports=[ContainerPort(name="metrics", container_port=METRICS)],
        # One whose uplink is down keeps trying by itself, so it is not restarted for that.
        readiness_probe=Probe(
            http_get=HTTPGetAction(path="/ready", port=METRICS), period_seconds=5
        ),
        liveness_probe=Probe(http_get=HTTPGetAction(path="/healthcheck", port=METRICS)),
        resources=workloads.sized(wanted.resources, "50m", "64Mi"),
        security_context=workloads.restricted(),
    )
    spread = TopologySpreadConstraint(
        max_skew=1,
        topology_key=wanted.topology_key,
        when_unsatisfiable="DoNotSchedule",
        node_taints_policy="Honor",
        label_selector=_selector(tunnel),
        match_label_keys=["pod-template-hash"],
    )
    pod = PodSpec(
        containers=[container],
        automount_service_account_token=False,
        enable_service_links=False,  # a Service called "tunnel" would set TUNNEL_* variables
        termination_grace_period_seconds=45,  # it drains for 30
    )
    wanted.placement.place(pod, _selector(tunnel).match_labels)
    if not wanted.placement.topology_spread_constraints:
        pod.topology_spread_constraints = [spread]
    if wanted.ca_config_map_name:
        pod.volumes = [
            Volume(name="ca", config_map=ConfigMapVolumeSource(name=wanted.ca_config_map_name))
        ]
        container.volume_mounts = [VolumeMount(name="ca", mount_path=CA_FILE.rpartition("/")[0])]
    digest = {TOKEN: workloads.digest(token)}
    template = kw.ObjectMeta(labels=_selector(tunnel).match_labels, annotations=digest)
    one_more = RollingUpdateDeployment(max_surge=1, max_unavailable=0)
    return Deployment(
        metadata=metadata,
        spec=DeploymentSpec(
            replicas=wanted.replicas,
            selector=_selector(tunnel),
            strategy=DeploymentStrategy(type="RollingUpdate", rolling_update=one_more),
            template=PodTemplateSpec(metadata=template, spec=pod),
        ),
    )
