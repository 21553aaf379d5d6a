"""The reconciler of a RouteClass. It checks the class's Secrets, and delays its deletion."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.route.kinds import Route, RouteClass, RouteClassSpec
from kubewright.operators.route.registry import operator


@operator.reconciler(RouteClass, reads=[Secret, Route])
async def check(its_class: RouteClass, ctx: kw.Context) -> None:
    for ref in _secret_refs(its_class.spec):
        await ctx.secret(ref, namespace=its_class.spec.namespace)


@check.finalizer
async def wait_for_routes(its_class: RouteClass, ctx: kw.Context) -> None:
    """Keep the class while a Route uses it, since the Route needs it to delete its DNS record."""
    name = its_class.metadata.name
    await workloads.require_unused(ctx, [Route], lambda route: route.status.class_name == name)


def _secret_refs(spec: RouteClassSpec) -> list[kw.SecretRef]:
    refs = []
    if spec.dns and spec.dns.rfc2136:
        refs.append(spec.dns.rfc2136.secret)
    if spec.dns and spec.dns.cloudflare:
        refs.append(spec.dns.cloudflare.api_token)
    if spec.oidc and spec.oidc.registration_token:
        refs.append(spec.oidc.registration_token)
    return refs
