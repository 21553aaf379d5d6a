"""The only thing that may be published: a port of a Service in the same namespace."""

from typing import Annotated, NamedTuple

import kubewright as kw
from kubewright.k8s.core.v1 import Service, ServicePort


class ServiceRef(kw.Model):
    """A Service in the same namespace."""

    name: Annotated[kw.Label, kw.Column("Service")]
    """Its name."""
    port: kw.IntOrString | None = None
    """One of its ports, by number or name. It can be left out if there is only one."""


class Backend(NamedTuple):
    service: Service
    port: ServicePort

    @property
    def address(self) -> str:
        """Nothing maps the ports of a headless Service, whose name leads straight to its pods."""
        metadata, headless = self.service.metadata, self.service.spec.cluster_ip == "None"
        port = (self.port.target_port or self.port.port) if headless else self.port.port
        return f"{metadata.name}.{metadata.namespace}.svc:{port}"


async def backend_of(ctx: kw.Context, ref: ServiceRef, namespace: str) -> Backend:
    service = await ctx.need(Service, ref.name, namespace=namespace)
    if service.spec.type == "ExternalName":
        raise kw.Failed("ExternalName", f"Service {ref.name} leads outside its namespace")
    ports = [port for port in service.spec.ports if port.protocol in ("", "TCP")]
    fitting = [port for port in ports if ref.port in (None, port.port, port.name)]
    if len(fitting) != 1:
        choices = ", ".join(str(port.port) for port in ports) or "none"
        raise kw.Failed("UnknownPort", f"name one TCP port of Service {ref.name}; it has {choices}")
    if service.spec.cluster_ip == "None" and isinstance(fitting[0].target_port, str):
        raise kw.Failed("UnknownPort", f"headless Service {ref.name} needs a numeric targetPort")
    return Backend(service, fitting[0])
