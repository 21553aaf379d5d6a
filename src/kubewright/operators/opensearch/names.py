"""What a cluster's parts are called and labelled. Volumes and Secrets outlive it under these."""

import kubewright as kw
from kubewright.k8s.core.v1 import PersistentVolumeClaim, Pod
from kubewright.operators.opensearch.kinds import GROUP, OpenSearchCluster

CLUSTER, COMPONENT, POOL, MANAGER, SERVES, TLS = (
    f"{GROUP}/{key}" for key in ("cluster", "component", "pool", "manager", "serves", "tls")
)
HTTP, TRANSPORT = 9200, 9300
PODS, CLAIMS = (kw.Watch(kind, labels=CLUSTER) for kind in (Pod, PersistentVolumeClaim))


def name(cluster: OpenSearchCluster, part: str) -> str:
    return f"{cluster.metadata.name}-{part}"


def labels(cluster: OpenSearchCluster, component: str = "") -> dict[str, str]:
    return {CLUSTER: cluster.metadata.name} | ({COMPONENT: component} if component else {})


def metadata(cluster: OpenSearchCluster, part: str = "") -> kw.ObjectMeta:
    own = name(cluster, part) if part else cluster.metadata.name
    return kw.ObjectMeta(name=own, labels=labels(cluster))


def host(cluster: OpenSearchCluster, part: str = "") -> str:
    return f"{metadata(cluster, part).name}.{cluster.metadata.namespace}.svc"
