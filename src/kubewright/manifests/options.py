"""The options of an installation, which is the set of objects that run one operator."""

import re
from dataclasses import dataclass
from typing import Any

from kubewright.manifests.images import checked_image
from kubewright.model.codec import Json
from kubewright.model.errors import Error
from kubewright.model.meta import DNS_LABEL
from kubewright.model.names import label_value
from kubewright.runtime.base import well_known

# The ports of the operator's container, which are the defaults of `kubewright run`.
METRICS_PORT = 8080
PROBE_PORT = 8081
WEBHOOK_PORT = 9443


@dataclass(frozen=True, kw_only=True)
class Options:
    """Says where and how an operator is installed. Most fields come from command line flags."""

    name: str
    """The name of the ServiceAccount, the roles and the Deployment."""
    namespace: str
    """The namespace in which the operator itself runs."""
    image: str = ""
    replicas: int = 2
    shards: int = 0
    """How many replicas reconcile at once. With 0, only the leader does."""
    watch: tuple[str, ...] = ()
    """The namespaces whose objects are reconciled. If it is empty, all are."""
    cert_manager: bool = False
    """Whether cert-manager issues the webhooks' certificate, instead of the operator itself."""
    monitoring: bool = False
    """Whether to add a ServiceMonitor, alerts and a dashboard."""
    descriptions: bool = True
    """Whether the CRDs hold the descriptions of their fields."""
    webhook_url: str = ""
    """Where the API server reaches an operator that runs outside the cluster."""

    def __post_init__(self) -> None:
        for namespace in (self.namespace, *self.watch):
            if not re.fullmatch(DNS_LABEL, namespace):
                raise Error(
                    f"{namespace!r} cannot be a namespace; use lower-case letters and dashes"
                )
        if self.image:
            checked_image(self.image)
        if self.replicas < 0:
            raise Error("--replicas cannot be negative")
        if 0 < self.replicas < self.shards:
            raise Error(f"--shards {self.shards} needs as many --replicas")

    @property
    def labels(self) -> dict[str, str]:
        """The labels that select the operator's pods. Every other object has them too."""
        return {"app.kubernetes.io/name": self.name, "app.kubernetes.io/component": "operator"}

    @property
    def installation_label(self) -> dict[str, str]:
        """The label by which `deploy` and `undeploy` find what any earlier version installed."""
        return {well_known.INSTALLATION: label_value(f"{self.namespace}.{self.name}")}

    def manifest(
        self, api_version: str, kind: str, name: str, namespace: str | None, /, **body: Any
    ) -> Json:
        """Return an object in wire form, with the labels of this installation."""
        metadata: Json = {"name": name}
        if namespace:
            metadata["namespace"] = namespace
        metadata["labels"] = self.labels | self.installation_label
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
