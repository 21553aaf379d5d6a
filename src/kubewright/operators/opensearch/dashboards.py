"""OpenSearch Dashboards, with its own user and certificate."""

import json

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core import v1 as core
from kubewright.operators.opensearch import names, pods, security
from kubewright.operators.opensearch.kinds import OpenSearchCluster
from kubewright.operators.opensearch.securityconfig import DASHBOARDS
from kubewright.workloads import naming

PORT, FILES = 5601, "/etc/dashboards"


async def keep(cluster: OpenSearchCluster, ctx: kw.Context, version: str) -> None:
    """`version` is the oldest that a node runs."""
    if not (wanted := cluster.spec.dashboards):
        return
    ctx.require(version, "NoManager", "the cluster has not formed yet")
    passwords = await security.passwords_of(cluster, ctx)
    own = await ctx.need(core.Secret, naming.name(cluster, "dashboards-tls"))
    nodes = await ctx.need(core.Secret, naming.name(cluster, "nodes"))
    settings = {
        "server.host": "0.0.0.0",
        "server.ssl.enabled": True,
        "server.ssl.certificate": f"{FILES}/tls.crt",
        "server.ssl.key": f"{FILES}/tls.key",
        "opensearch.hosts": [f"https://{naming.host(cluster)}:{names.HTTP}"],
        "opensearch.username": DASHBOARDS,
        "opensearch.password": passwords[DASHBOARDS],
        "opensearch.ssl.verificationMode": "full",
        "opensearch.ssl.certificateAuthorities": [f"{FILES}/ca.crt"],
        "opensearch.requestHeadersWhitelist": ["authorization", "securitytenant"],
        "opensearch_security.multitenancy.enabled": True,
        "opensearch_security.readonly_mode.roles": ["kibana_read_only"],
        "opensearch_security.cookie.secure": True,
        "opensearch_security.cookie.password": passwords[security.COOKIE],
        **dict(pods.flat(wanted.settings)),
    }
    data = {key: own.data[key] for key in ("tls.crt", "tls.key")} | {"ca.crt": nodes.data["ca.crt"]}
    data["opensearch_dashboards.yml"] = json.dumps(settings, indent=1, sort_keys=True).encode()
    metadata, labels = naming.metadata(cluster, "dashboards"), naming.labels(cluster, "dashboards")
    await ctx.apply(core.Secret(metadata=metadata, data=data))
    container = core.Container(
        name="dashboards",
        image=f"{wanted.image}:{version}",
        args=["opensearch-dashboards", f"--config={FILES}/opensearch_dashboards.yml"],
        ports=[core.ContainerPort(name="https", container_port=PORT)],
        readiness_probe=core.Probe(tcp_socket=core.TCPSocketAction(port=PORT)),
        resources=workloads.sized(wanted.resources, "100m", "512Mi"),
        security_context=workloads.restricted(pods.USER, read_only=False),
    )
    made = Deployment(metadata=metadata)
    made.spec.replicas, made.spec.selector.match_labels = wanted.replicas, labels
    made.spec.strategy.type = "Recreate"  # two versions must not share its index
    template = kw.ObjectMeta(labels=labels, annotations={names.TLS: workloads.digest(data)})
    pod = pods.pod_for(cluster, container)
    pods.mount(pod, pods.secret_volume("files", metadata.name), FILES)
    wanted.placement.place(pod, labels)
    made.spec.template = core.PodTemplateSpec(metadata=template, spec=pod)
    service = core.Service(metadata=metadata)
    service.spec.selector, service.spec.ports = labels, [core.ServicePort(name="https", port=PORT)]
    await ctx.apply(service)
    ctx.require(kw.is_ready(await ctx.apply(made)), "RollingOut", f"Deployment {metadata.name}")
