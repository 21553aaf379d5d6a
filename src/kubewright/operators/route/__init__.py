"""An operator that gives a Service a host name, with an ingress, TLS, DNS and OIDC sign-on."""

from kubewright.operators.route import classes, routes  # noqa: F401
from kubewright.operators.route.kinds import Route, RouteClass
from kubewright.operators.route.registry import operator

__all__ = ["Route", "RouteClass", "operator"]
