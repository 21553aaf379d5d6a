"""The Services of a cluster."""

from kubewright.k8s.core.v1 import Service, ServicePort
from kubewright.operators.postgres import names
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.workloads import naming


def member_services(cluster: PostgresCluster) -> list[Service]:
    """Return the Services of the primary and of the replicas, and the headless one of all pods.

    Patroni keeps the role label on the pods, so these follow a failover without the operator.
    """
    primary = _postgres_service(cluster, suffix="", component="member")
    primary.spec.selector[names.ROLE] = "primary"
    _expose(cluster, primary)

    replicas = _postgres_service(cluster, suffix="replica", component="member")
    replicas.spec.selector[names.ROLE] = "replica"

    headless = _postgres_service(cluster, suffix="pods", component="member")
    headless.spec.cluster_ip = "None"
    headless.spec.publish_not_ready_addresses = True
    return [primary, replicas, headless]


def pooler_service(cluster: PostgresCluster) -> Service:
    """Return the Service of PgBouncer."""
    service = _postgres_service(cluster, suffix="pooler", component="pooler")
    _expose(cluster, service)
    return service


def repository_service(cluster: PostgresCluster, component: str) -> Service:
    """Return the Service through which members and restore Jobs reach a repository's pod."""
    service = Service(metadata=naming.metadata(cluster, component))
    service.spec.selector = naming.labels(cluster, component)
    service.spec.ports = [ServicePort(name=component, port=names.PGBACKREST)]
    return service


def _postgres_service(cluster: PostgresCluster, suffix: str, component: str) -> Service:
    service = Service(metadata=naming.metadata(cluster, suffix))
    service.spec.selector = naming.labels(cluster, component)
    service.spec.ports = [ServicePort(name="postgres", port=names.POSTGRES)]
    return service


def _expose(cluster: PostgresCluster, service: Service) -> None:
    service.spec.type = cluster.spec.service.type
    service.metadata.annotations = cluster.spec.service.annotations
