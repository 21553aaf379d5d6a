"""The choices that shape an installation."""

import re
from dataclasses import dataclass
from typing import Any

from kubewright.model.errors import Error
from kubewright.model.names import DNS_LABEL, label_value
from kubewright.runtime.base import well_known

Json = dict[str, Any]

PROBE_PORT, METRICS_PORT, WEBHOOK_PORT = 8081, 8080, 9443

_PART = r"[a-z0-9][-._a-z0-9]*"
_IMAGE = rf"(\w[-.\w]*(:\d+)?/)?{_PART}(/{_PART})*(:\w[-.\w]*)?(@\w+:[0-9a-f]+)?"


def checked_image(image: str) -> str:
    if not re.fullmatch(_IMAGE, image, re.ASCII):
        raise Error(f"{image!r} cannot name an image; use one like registry.example.com/name:1.0")
    return image


@dataclass(frozen=True, kw_only=True)
class Options:
    name: str
    """Of the ServiceAccount, the roles and the Deployment."""
    namespace: str
    image: str = ""
    replicas: int = 2
    shards: int = 0
    watch: tuple[str, ...] = ()
    """The namespaces to work in; none means all."""
    cert_manager: bool = False
    monitoring: bool = False
    descriptions: bool = True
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
        return {"app.kubernetes.io/name": self.name, "app.kubernetes.io/component": "operator"}

    @property
    def mark(self) -> dict[str, str]:
        """On each object, so that `deploy` and `undeploy` can find what an earlier version made."""
        return {well_known.INSTALLATION: label_value(f"{self.namespace}.{self.name}")}

    def object(
        self, api_version: str, kind: str, name: str, namespace: str | None, /, **body: Any
    ) -> Json:
        metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
        head = {"apiVersion": api_version, "kind": kind}
        return head | {"metadata": metadata | {"labels": self.labels | self.mark}} | body
