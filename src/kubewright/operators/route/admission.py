"""Which RouteClass a Route is bound to, and whether the Route may have its host.

A Route owns the host that is in its `status.host`. The owner keeps a host, and a free host goes to
the oldest Route that is allowed to have it.
"""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.networking.v1 import Ingress
from kubewright.operators.route.exposure import TARGET_ANNOTATION
from kubewright.operators.route.kinds import Route, RouteClass

hosts = workloads.UniqueNames(Route, owned=lambda route: route.status.host)
_routes_by_wanted_host = kw.Index(Route, lambda route: route.spec.host)
_ingresses_by_host = kw.Index(Ingress, lambda ingress: [rule.host for rule in ingress.spec.rules])

INDEXES = hosts.index, _routes_by_wanted_host, _ingresses_by_host
"""What the Route's reconciler must declare in `reads=` to use this module."""


async def bind_class(route: Route, ctx: kw.Context) -> RouteClass:
    """Return the Route's class. A Route that has none yet is bound to one for good."""
    its_class = await _class_of(route, ctx)

    def record(class_name: str) -> None:
        route.status.class_name = class_name

    await workloads.bind_to_class(ctx, its_class, route.status.class_name, record)
    return its_class


async def refusal(route: Route, its_class: RouteClass, ctx: kw.Context) -> kw.Failed | None:
    """Return the reason why the Route may not have the host in its spec, if there is one."""
    if refused := _refusal_by_class(route, its_class):
        return refused
    host = route.spec.host
    is_owner = route.status.host == host
    applicants = [] if is_owner else await _applicants(route, ctx)
    if rival := await hosts.rival(route, ctx, host, applicants):
        if rival.metadata.namespace == route.metadata.namespace:
            return kw.Failed("Conflict", f"{host} belongs to Route {rival.metadata.name}")
        return kw.Failed("Conflict", f"{host} belongs to a Route in another namespace")
    if not is_owner and await _has_foreign_ingress(route, its_class, ctx):
        return kw.Failed("Conflict", f"{host} belongs to an Ingress in another namespace")
    return None


def needs_sign_on(route: Route, its_class: RouteClass) -> bool:
    return its_class.spec.sign_on != "Never" and not route.spec.public


async def _class_of(route: Route, ctx: kw.Context) -> RouteClass:
    if name := route.status.class_name or route.spec.class_name:
        return await ctx.need(RouteClass, name)
    classes = await ctx.list(RouteClass, on_error=lambda _: None)
    return workloads.the_default(RouteClass, [item for item in classes if item.spec.default])


def _refusal_by_class(route: Route, its_class: RouteClass) -> kw.Failed | None:
    spec = its_class.spec
    name = f"RouteClass {its_class.metadata.name}"
    if not any(grant.covers(route.metadata.namespace, route.spec.host) for grant in spec.allow):
        return kw.Failed("NotAllowed", f"{name} does not allow {route.spec.host} here")
    if route.spec.public and spec.sign_on == "Required":
        return kw.Failed("SignOnRequired", f"{name} allows no public Route")
    if route.spec.sign_on is not None and spec.sign_on == "Never":
        return kw.Failed("NoSignOn", f"the Route asks for sign-on, and {name} has none")
    return None


async def _applicants(route: Route, ctx: kw.Context) -> list[Route]:
    """Return the other Routes that ask for the same host, and would be allowed to have it."""
    found = await ctx.list(
        Route,
        namespace=kw.ALL_NAMESPACES,
        where=_routes_by_wanted_host(route.spec.host),
        on_error=lambda _: None,
    )
    others = [other for other in found if other.metadata.uid != route.metadata.uid]
    return [other for other in others if await _is_eligible(other, ctx)]


async def _is_eligible(route: Route, ctx: kw.Context) -> bool:
    if route.metadata.deletion_timestamp:
        return False
    try:
        its_class = await _class_of(route, ctx)
    except (kw.Wait, kw.Failed, kw.Undecodable):
        return False
    if its_class.metadata.deletion_timestamp and not route.status.class_name:
        return False
    return _refusal_by_class(route, its_class) is None


async def _has_foreign_ingress(route: Route, its_class: RouteClass, ctx: kw.Context) -> bool:
    """Tell whether another namespace serves the host with an Ingress that is not a Route's."""
    exposure = its_class.spec.exposure.ingress
    if not exposure:
        return False
    where = _ingresses_by_host(route.spec.host)
    for ingress in await ctx.list(Ingress, namespace=kw.ALL_NAMESPACES, where=where):
        is_same_controller = ingress.spec.ingress_class_name in ("", exposure.class_name)
        is_from_route = TARGET_ANNOTATION in ingress.metadata.annotations
        is_elsewhere = ingress.metadata.namespace != route.metadata.namespace
        if is_same_controller and is_elsewhere and not is_from_route:
            return True
    return False
