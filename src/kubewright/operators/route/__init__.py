"""One resource publishes a Service: ingress, TLS, a DNS record, an OIDC client and sign-on."""

from kubewright.operators.route.kinds import Route, RouteClass
from kubewright.operators.route.reconcile import operator

__all__ = ["Route", "RouteClass", "operator"]
