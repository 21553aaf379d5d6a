"""The members' pods, the Jobs that stand in for them, and what all of a cluster's pods share."""

import json

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import Deployment, StatefulSet
from kubewright.k8s.batch.v1 import Job
from kubewright.k8s.core import v1 as core
from kubewright.operators.postgres import names
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.lineage import Lineage, Restore
from kubewright.operators.postgres.names import FILES, VOLUME
from kubewright.workloads import naming

USER = 999
RELOADING = "sh", f"{FILES}/reloading.sh"
SERVER = *RELOADING, "pgbackrest", "server"


def container(name: str, image: str, *command: str, **variables: str) -> core.Container:
    variables |= {"PGBACKREST_CONFIG": f"{FILES}/pgbackrest.conf", "PGHOST": names.SOCKETS}
    return core.Container(
        name=name,
        image=image,
        command=list(command),
        env=[core.EnvVar(name=key, value=value) for key, value in variables.items()],
        security_context=workloads.restricted(USER),
        termination_message_policy="FallbackToLogsOnError",
        volume_mounts=[
            core.VolumeMount(name="files", mount_path=FILES),
            core.VolumeMount(name="tmp", mount_path="/tmp"),
        ],
    )


def config(cluster: PostgresCluster, *only: str) -> core.VolumeProjection:
    source = core.ConfigMapProjection(name=naming.name(cluster, "files"))
    source.items = [core.KeyToPath(key=key, path=key) for key in only] or kw.UNSET
    return core.VolumeProjection(config_map=source)


def secret(name: str, folder: str = "") -> core.VolumeProjection:
    """With `folder`, a certificate's three files go there."""
    keys = ("tls.crt", "tls.key", "ca.crt") if folder else ()
    items = [core.KeyToPath(key=key, path=f"{folder}/{key}") for key in keys]
    return core.VolumeProjection(secret=core.SecretProjection(name=name, items=items or kw.UNSET))


def certificate(cluster: PostgresCluster, which: str) -> core.VolumeProjection:
    return secret(naming.name(cluster, f"{which}-tls"), which)


def template(
    cluster: PostgresCluster,
    component: str,
    containers: list[core.Container],
    *files: core.VolumeProjection,
) -> core.PodTemplateSpec:
    pod = core.PodSpec(
        containers=containers,
        automount_service_account_token=component == "member",
        enable_service_links=False,
        image_pull_secrets=cluster.spec.image_pull_secrets or kw.UNSET,
        # Any other policy makes the data group-writable at each start, which PostgreSQL refuses.
        security_context=core.PodSecurityContext(
            fs_group=USER, fs_group_change_policy="OnRootMismatch"
        ),
        volumes=[
            core.Volume(
                name="files",
                projected=core.ProjectedVolumeSource(sources=list(files), default_mode=0o440),
            ),
            core.Volume(name="tmp", empty_dir=core.EmptyDirVolumeSource()),
        ],
    )
    labels = naming.labels(cluster, component)
    cluster.spec.placement.place(pod, labels if component in ("member", "pooler") else None)
    if component != "member":  # rules that keep members apart are not meant for the others
        pod.affinity = core.Affinity(node_affinity=pod.affinity.node_affinity or kw.UNSET)
    return core.PodTemplateSpec(metadata=kw.ObjectMeta(labels=labels), spec=pod)


def mount_claim(pod: core.PodSpec, claim: str, path: str, read_only: bool = False) -> None:
    source = core.PersistentVolumeClaimVolumeSource(claim_name=claim)
    pod.volumes.append(core.Volume(name="data", persistent_volume_claim=source))
    mount = core.VolumeMount(name="data", mount_path=path, read_only=read_only or kw.UNSET)
    pod.containers[0].volume_mounts.append(mount)


def deployment(cluster: PostgresCluster, pod: core.PodTemplateSpec, replicas: int) -> Deployment:
    made = Deployment(metadata=naming.metadata(cluster, pod.metadata.labels[names.COMPONENT]))
    made.spec.replicas, made.spec.template = replicas, pod
    made.spec.selector.match_labels = pod.metadata.labels
    return made


def _patroni(cluster: PostgresCluster, image: str, epoch: int) -> core.Container:
    start = "python3", f"{FILES}/member.py", "start", str(epoch)
    made = container("postgres", image, *RELOADING, *start, PGUSER="postgres")
    for variable, path in (("PATRONI_NAME", "metadata.name"), ("POD_IP", "status.podIP")):
        source = core.EnvVarSource(field_ref=core.ObjectFieldSelector(field_path=path))
        made.env.append(core.EnvVar(name=variable, value_from=source))
    made.ports = [
        core.ContainerPort(name="postgres", container_port=names.POSTGRES),
        core.ContainerPort(name="patroni", container_port=names.PATRONI),
    ]

    def probe(path: str, period: int, failures: int) -> core.Probe:
        get = core.HTTPGetAction(path=path, port=names.PATRONI, scheme="HTTPS")
        return core.Probe(
            http_get=get, period_seconds=period, failure_threshold=failures, timeout_seconds=3
        )

    made.readiness_probe = probe("/readiness?lag=64MB", 2, 3)
    made.liveness_probe = probe("/liveness", 10, 6)
    made.resources = workloads.sized(cluster.spec.resources, "100m", "256Mi")
    made.volume_mounts.append(core.VolumeMount(name="shm", mount_path="/dev/shm"))
    return made


def members_for(cluster: PostgresCluster, lineage: Lineage, count: int) -> StatefulSet:
    image, labels = lineage.image or cluster.spec.image, naming.labels(cluster, "member")
    containers = [_patroni(cluster, image, lineage.epoch), container("pgbackrest", image, *SERVER)]
    for each in containers:
        each.volume_mounts.append(core.VolumeMount(name="data", mount_path=VOLUME))
    if cluster.spec.metrics:
        address = f"host={names.SOCKETS} user={names.MONITOR} dbname=postgres sslmode=disable"
        program = "prometheus-postgres-exporter"
        containers.append(container("metrics", image, program, DATA_SOURCE_NAME=address))
        containers[-1].ports = [core.ContainerPort(name="metrics", container_port=names.METRICS)]
    for sidecar in containers[1:]:
        sidecar.resources = workloads.sized(None, "10m", "32Mi")
    files = config(cluster), certificate(cluster, "member"), certificate(cluster, "server")
    pod = template(cluster, "member", containers, *files)
    pod.metadata.labels[names.SCOPE] = naming.name(cluster, "patroni")
    pod.metadata.annotations["kubectl.kubernetes.io/default-container"] = "postgres"
    pod.spec.service_account_name = naming.name(cluster, "member")
    pod.spec.termination_grace_period_seconds = 120
    memory = core.EmptyDirVolumeSource(medium="Memory")
    pod.spec.volumes.append(core.Volume(name="shm", empty_dir=memory))
    made = StatefulSet(metadata=naming.metadata(cluster))
    made.spec.replicas, made.spec.template = count, pod
    made.spec.service_name, made.spec.selector.match_labels = naming.name(cluster, "pods"), labels
    made.spec.volume_claim_templates = [cluster.spec.storage.claim("data")]
    return made


def _job(cluster: PostgresCluster, main: core.Container, retries: int, key: object) -> Job:
    files = config(cluster), certificate(cluster, "member"), certificate(cluster, "server")
    made = Job(metadata=naming.metadata(cluster, f"{main.name}-{workloads.digest(key)[:8]}"))
    made.spec.template = template(cluster, main.name, [main], *files)
    made.spec.template.spec.restart_policy = "Never"
    made.spec.backoff_limit, made.spec.pod_replacement_policy = retries, "Failed"
    return made


def image_check(cluster: PostgresCluster, major: int) -> Job:
    image = cluster.spec.image
    main = container("check", image, "python3", f"{FILES}/member.py", "check", str(major))
    main.resources = workloads.sized(None, "10m", "32Mi")
    return _job(cluster, main, 0, image)


def restore_job(cluster: PostgresCluster, lineage: Lineage, restore: Restore, claim: str) -> Job:
    host = naming.host(cluster, "repository" if restore.uid else "source")
    order = restore.plan.to_dict() | {"epoch": restore.epoch, "host": host}
    command = "python3", f"{FILES}/member.py", "restore", json.dumps(order)
    main = container("restore", lineage.image or cluster.spec.image, *command)
    main.resources = workloads.sized(cluster.spec.resources, "100m", "256Mi")
    made = _job(cluster, main, 1, (restore.name, main.image))
    mount_claim(made.spec.template.spec, claim, VOLUME)
    return made
