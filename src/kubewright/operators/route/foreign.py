"""The parts of other projects' kinds that are used. Their CRDs need not be installed."""

from typing import Any

import kubewright as kw


class Condition(kw.Model, external=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    observed_generation: int = 0


class CertificateStatus(kw.Model, external=True):
    conditions: list[Condition] = kw.field(default_factory=list)


class Certificate(
    kw.Resource, group="cert-manager.io", version="v1", plural="certificates", external=True
):
    spec: dict[str, Any] = kw.field(default_factory=dict)
    status: CertificateStatus = kw.field(default_factory=CertificateStatus)


class RouteParent(kw.Model, external=True):
    conditions: list[Condition] = kw.field(default_factory=list)


class HTTPRouteStatus(kw.Model, external=True):
    parents: list[RouteParent] = kw.field(default_factory=list)


class HTTPRoute(
    kw.Resource, group="gateway.networking.k8s.io", version="v1", plural="httproutes", external=True
):
    spec: dict[str, Any] = kw.field(default_factory=dict)
    status: HTTPRouteStatus = kw.field(default_factory=HTTPRouteStatus)


class GatewayAddress(kw.Model, external=True):
    type: str = "IPAddress"
    value: str = ""


class GatewayStatus(kw.Model, external=True):
    addresses: list[GatewayAddress] = kw.field(default_factory=list)


class Gateway(
    kw.Resource, group="gateway.networking.k8s.io", version="v1", plural="gateways", external=True
):
    status: GatewayStatus = kw.field(default_factory=GatewayStatus)
