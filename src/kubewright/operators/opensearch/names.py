"""The labels, ports and paths that the parts of a cluster agree on."""

import kubewright as kw
from kubewright.k8s.core.v1 import PersistentVolumeClaim, Pod
from kubewright.operators.opensearch.kinds import GROUP

TLS, INPUTS = f"{GROUP}/tls", f"{GROUP}/inputs"
CLUSTER, POOL, MANAGER, SERVES = (
    f"{GROUP}/{key}" for key in ("cluster", "pool", "manager", "serves")
)
HTTP, TRANSPORT = 9200, 9300
PODS, CLAIMS = (kw.Watch(kind, labels=CLUSTER) for kind in (Pod, PersistentVolumeClaim))
