"""References to a port of a Service, the only thing to which a host name's requests may be sent.

The `cloudflare` and `route` operators share this module. The Service must be in the same namespace
as the resource that refers to it.
"""

from typing import Annotated, NamedTuple

import kubewright as kw
from kubewright.k8s.core.v1 import Service, ServicePort


class ServiceRef(kw.Model):
    """A reference to a Service in the same namespace."""

    name: Annotated[kw.Label, kw.Column("Service")]
    """The name of the Service."""
    port: kw.IntOrString | None = None
    """The number or name of one of the Service's ports. It can be left out if there is only one."""


class Backend(NamedTuple):
    """A Service, and the port of it that a reference selects."""

    service: Service
    port: ServicePort

    @property
    def address(self) -> str:
        """The host and port at which a pod in the cluster reaches this backend."""
        port: int | str = self.port.port
        if _is_headless(self.service):  # Its name resolves to the pods, so no port is mapped.
            port = self.port.target_port or self.port.port
        metadata = self.service.metadata
        return f"{metadata.name}.{metadata.namespace}.svc:{port}"


async def backend_of(ctx: kw.Context, ref: ServiceRef, namespace: str) -> Backend:
    """Resolve a reference. It waits for a missing Service, and fails for an unusable one."""
    service = await ctx.need(Service, ref.name, namespace=namespace)
    if service.spec.type == "ExternalName":
        raise kw.Failed("ExternalName", f"Service {ref.name} leads outside its namespace")
    tcp_ports = [port for port in service.spec.ports if port.protocol in ("", "TCP")]
    matching = [port for port in tcp_ports if ref.port in (None, port.port, port.name)]
    if len(matching) != 1:
        choices = ", ".join(str(port.port) for port in tcp_ports) or "none"
        raise kw.Failed("UnknownPort", f"name one TCP port of Service {ref.name}; it has {choices}")
    port = matching[0]
    if _is_headless(service) and isinstance(port.target_port, str):
        raise kw.Failed("UnknownPort", f"headless Service {ref.name} needs a numeric targetPort")
    return Backend(service, port)


def _is_headless(service: Service) -> bool:
    return service.spec.cluster_ip == "None"
