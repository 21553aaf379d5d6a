"""The nodes' pods, and what surrounds them."""

import json
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import StatefulSet
from kubewright.k8s.core import v1 as core
from kubewright.k8s.meta.v1 import LabelSelectorRequirement
from kubewright.operators.opensearch import names
from kubewright.operators.opensearch.kinds import OpenSearchCluster, Pool
from kubewright.operators.opensearch.record import Record
from kubewright.operators.opensearch.tls import ADMIN, SUBJECTS
from kubewright.workloads import naming

USER, MIB, MEMORY = 1000, 1 << 20, "2Gi"
DATA, SNAPSHOTS = "/usr/share/opensearch/data", "/snapshots"
_RESERVED = re.compile(
    r"cluster\.(name|initial_.*)|node\.(name|roles|master|data|attr\.kubewright.*)|discovery\..*"
    r"|path\..*|(network|http|transport)\.(bind_|publish_)?(host|port)"
    r"|plugins\.security\.(disabled|ssl_only|nodes_dn|authcz\.admin_dn|allow_default_.*)"
    r"|plugins\.security\.ssl\.(http|transport)\.(enabled|pem.*|clientauth_mode|enforce_.*)"
)


def flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        yield from (
            flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
        )


def _settings(cluster: OpenSearchCluster, pool: Pool, tls: core.Secret) -> dict[str, Any]:
    theirs = dict([*flat(cluster.spec.settings), *flat(pool.settings)])
    for key in filter(_RESERVED.fullmatch, theirs):
        raise kw.Failed("InvalidSetting", f"{key} is set by the operator")
    security: dict[str, Any] = {
        "allow_default_init_securityindex": True,
        "authcz.admin_dn": [f"CN={ADMIN}"],
        "nodes_dn": tls.data[SUBJECTS].decode().splitlines(),
        "restapi.roles_enabled": ["all_access", "security_rest_api_access"],
        "unsupported.restapi.allow_securityconfig_modification": True,
        "ssl.http.enabled": True,
        "ssl.transport.enforce_hostname_verification": False,  # nodes are known by their subject
    }
    for layer, trusted in (("http", "operator-ca.crt"), ("transport", "ca.crt")):
        for kind, file in (("cert", "tls.crt"), ("key", "tls.key"), ("trustedcas", trusted)):
            security[f"ssl.{layer}.pem{kind}_filepath"] = f"tls/{file}"
    return {
        "cluster.name": cluster.metadata.name,
        "node.name": "${POD_NAME}",
        "node.attr.kubewright_node": "${POD_NAME}",
        "node.roles": sorted(pool.roles),
        "network.bind_host": "0.0.0.0",
        "network.publish_host": "${POD_IP}",
        "discovery.seed_hosts": [naming.host(cluster, "discovery")],
        "path.repo": [f"{SNAPSHOTS}/{r.name}" for r in cluster.spec.snapshots if r.claim_name],
        **{f"plugins.security.{key}": value for key, value in security.items()},
        **theirs,
    }


def _literal(text: str) -> str:
    """Kubernetes expands $(NAME) in commands and variables."""
    return text.replace("$", "$$")


def _container(cluster: OpenSearchCluster, pool: Pool, tls: core.Secret) -> core.Container:
    resources = workloads.sized(pool.resources, "500m", MEMORY)
    memory = (resources.requests | resources.limits).get("memory", kw.Quantity(MEMORY))
    heap = int(pool.heap or min(memory * 0.5, kw.Quantity("31Gi"))) // MIB
    if heap < 64 or ("memory" in resources.limits and heap * MIB >= int(memory)):
        raise kw.Failed(
            "InvalidSetting", f"the heap of {pool.name} must be from 64Mi to its memory"
        )
    options = [f"-Xms{heap}m", f"-Xmx{heap}m", "-Dopensearch.cgroups.hierarchy.override=/"]
    options += [f"-Dopensearch.networkaddress.cache.{k}=5" for k in ("ttl", "negative.ttl")]
    variables = {
        "SETTINGS": json.dumps(
            _settings(cluster, pool, tls), indent=1, ensure_ascii=False, sort_keys=True
        ),
        "OPENSEARCH_JAVA_OPTS": " ".join([*options, *pool.jvm_options]),
        "OPENSEARCH_TMPDIR": "/tmp",
    }
    env = [core.EnvVar(name=name, value=_literal(value)) for name, value in variables.items()]
    for variable, path in (("POD_NAME", "metadata.name"), ("POD_IP", "status.podIP")):
        source = core.EnvVarSource(field_ref=core.ObjectFieldSelector(field_path=path))
        env.append(core.EnvVar(name=variable, value_from=source))
    key = core.ConfigMapKeySelector(
        name=naming.name(cluster, "founders"), key="names", optional=True
    )
    env.append(core.EnvVar(name="FOUNDERS", value_from=core.EnvVarSource(config_map_key_ref=key)))
    script = (files("kubewright.operators.opensearch") / "start.sh").read_text()
    # It needs no password. It passes once the node knows the users, whatever the health is then.
    serving = core.HTTPGetAction(path="/_plugins/_security/health", port=names.HTTP, scheme="HTTPS")
    return core.Container(
        name="opensearch",
        image=f"{cluster.spec.image}:{cluster.spec.version}",
        command=["bash", "-c", *map(_literal, [script, "start", *cluster.spec.plugins])],
        env=env,
        ports=[core.ContainerPort(name="http", container_port=names.HTTP)],
        readiness_probe=core.Probe(
            http_get=serving, period_seconds=2, timeout_seconds=5, failure_threshold=10
        ),
        resources=resources,
        security_context=workloads.restricted(USER, read_only=False),
        termination_message_policy="FallbackToLogsOnError",
        volume_mounts=[core.VolumeMount(name="data", mount_path=DATA)],
    )


def mount(pod: core.PodSpec, volume: core.Volume, path: str) -> None:
    pod.volumes.append(volume)
    pod.containers[0].volume_mounts.append(core.VolumeMount(name=volume.name, mount_path=path))


def secret_volume(name: str, secret: str) -> core.Volume:
    return core.Volume(name=name, secret=core.SecretVolumeSource(secret_name=secret))


def pod_for(cluster: OpenSearchCluster, container: core.Container) -> core.PodSpec:
    return core.PodSpec(
        containers=[container],
        automount_service_account_token=False,
        enable_service_links=False,
        image_pull_secrets=cluster.spec.image_pull_secrets or kw.UNSET,
        security_context=core.PodSecurityContext(
            fs_group=USER, fs_group_change_policy="OnRootMismatch"
        ),
    )


def nodes_for(
    cluster: OpenSearchCluster, pool: Pool, record: Record, tls: core.Secret, keystore: str
) -> StatefulSet:
    """`keystore` is a hash of its entries."""
    made, labels = (
        StatefulSet(metadata=naming.metadata(cluster, pool.name)),
        naming.labels(cluster, "node"),
    )
    labels[names.POOL] = made.metadata.labels[names.POOL] = pool.name
    pod = pod_for(cluster, _container(cluster, pool, tls))
    pod.termination_grace_period_seconds = 120
    pool.placement.place(pod, labels)
    mount(pod, secret_volume("tls", tls.metadata.name), "/etc/opensearch/tls")
    if cluster.spec.keystore:
        mount(
            pod,
            secret_volume("keystore", naming.name(cluster, "keystore")),
            "/etc/opensearch/keystore",
        )
    for repository in cluster.spec.snapshots:
        if repository.claim_name:
            claim = core.PersistentVolumeClaimVolumeSource(claim_name=repository.claim_name)
            volume = core.Volume(name=f"snapshots-{repository.name}", persistent_volume_claim=claim)
            mount(pod, volume, f"{SNAPSHOTS}/{repository.name}")
    if pool.storage:
        made.spec.volume_claim_templates = [pool.storage.claim("data")]
    else:
        pod.volumes.append(core.Volume(name="data", empty_dir=core.EmptyDirVolumeSource()))
    traits = {
        names.MANAGER: "cluster_manager" in pool.roles,
        names.SERVES: pool.roles != ["cluster_manager"],
    }
    template = kw.ObjectMeta(labels=labels | {key: str(has).lower() for key, has in traits.items()})
    template.annotations = {
        names.TLS: workloads.digest(tls.data),
        names.INPUTS: workloads.digest(keystore, record.founders),
    }
    made.spec.template = core.PodTemplateSpec(metadata=template, spec=pod)
    made.spec.selector.match_labels, made.spec.service_name = (
        labels,
        naming.name(cluster, "discovery"),
    )
    return made


def founders_for(cluster: OpenSearchCluster, record: Record) -> core.ConfigMap:
    """Once it has formed, managers that all lost their volumes cannot form an empty one."""
    data = {"names": ",".join(record.founders) if record.is_new else ""}
    return core.ConfigMap(metadata=naming.metadata(cluster, "founders"), data=data)


def surroundings(cluster: OpenSearchCluster) -> Iterator[kw.Resource]:
    labels = naming.labels(cluster, "node")
    http, discovery = (
        core.Service(metadata=naming.metadata(cluster, p)) for p in ("", "discovery")
    )
    http.spec.selector, discovery.spec.selector = (
        labels | {trait: "true"} for trait in (names.SERVES, names.MANAGER)
    )
    http.spec.ports = [core.ServicePort(name="http", port=names.HTTP)]
    discovery.spec.ports = [core.ServicePort(name="transport", port=names.TRANSPORT)]
    discovery.spec.cluster_ip, discovery.spec.publish_not_ready_addresses = "None", True
    yield from (http, discovery)
    shared = workloads.budget(cluster.metadata.name, labels)
    apart = [pool for pool in cluster.spec.pools if pool.max_unavailable is not None]
    if apart:  # a pod that two budgets select cannot be evicted at all
        rule = LabelSelectorRequirement(
            key=names.POOL, operator="NotIn", values=[p.name for p in apart]
        )
        shared.spec.selector.match_expressions = [rule]
    yield shared
    for pool in apart:
        own = workloads.budget(naming.name(cluster, pool.name), labels | {names.POOL: pool.name})
        own.spec.max_unavailable = pool.max_unavailable or 0
        yield own
