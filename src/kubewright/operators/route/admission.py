"""Which class a Route has, and whether it may have its host."""

from datetime import datetime

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.networking.v1 import Ingress
from kubewright.operators.route.exposure import LEADS
from kubewright.operators.route.kinds import Route, RouteClass

by_host = kw.Index(Route, lambda route: {route.spec.host, route.status.host})
ingresses = kw.Index(Ingress, lambda ingress: [rule.host for rule in ingress.spec.rules])


async def class_of(route: Route, ctx: kw.Context) -> RouteClass:
    if name := route.status.class_name or route.spec.class_name:
        found = await ctx.need(RouteClass, name)
    else:
        classes = await ctx.list(RouteClass, on_error=lambda _: None)
        found = workloads.the_default(RouteClass, [it for it in classes if it.spec.default])
    going = found.metadata.deletion_timestamp and not route.status.class_name
    ctx.require(not going, "MissingRouteClass", f"{found.metadata.name} is being deleted")
    return found


async def refusal(route: Route, its_class: RouteClass, ctx: kw.Context) -> kw.Failed | None:
    """Whoever has a host keeps it. Otherwise the oldest of those that may have it gets it."""
    if refused := _forbidden(route, its_class):
        return refused
    host = route.spec.host
    rivals = await ctx.list(
        Route, namespace=kw.ALL_NAMESPACES, where=by_host(host), on_error=lambda _: None
    )
    for rival in rivals:
        ahead = rival.metadata.uid != route.metadata.uid and _rank(rival, host) < _rank(route, host)
        if ahead and (rival.status.host == host or await _is_entitled(rival, ctx)):
            same = rival.metadata.namespace == route.metadata.namespace
            holder = f"Route {rival.metadata.name}" if same else "a Route in another namespace"
            return kw.Failed("Conflict", f"{host} belongs to {holder}")
    if (ours := its_class.spec.exposure.ingress) and route.status.host != host:
        for other in await ctx.list(Ingress, namespace=kw.ALL_NAMESPACES, where=ingresses(host)):
            same_class = other.spec.ingress_class_name in ("", ours.class_name)
            plain = LEADS not in other.metadata.annotations
            if plain and same_class and other.metadata.namespace != route.metadata.namespace:
                return kw.Failed("Conflict", f"{host} belongs to an Ingress in another namespace")
    return None


def needs_sign_on(route: Route, its_class: RouteClass) -> bool:
    return its_class.spec.sign_on != "Never" and not route.spec.public


def _forbidden(route: Route, its_class: RouteClass) -> kw.Failed | None:
    spec, name = its_class.spec, f"RouteClass {its_class.metadata.name}"
    if not any(grant.covers(route.metadata.namespace, route.spec.host) for grant in spec.allow):
        return kw.Failed("NotAllowed", f"{name} does not allow {route.spec.host} here")
    if route.spec.public and spec.sign_on == "Required":
        return kw.Failed("SignOnRequired", f"{name} allows no public Route")
    if route.spec.sign_on is not None and spec.sign_on == "Never":
        return kw.Failed("NoSignOn", f"the Route asks for sign-on, and {name} has none")
    return None


def _rank(route: Route, host: str) -> tuple[bool, datetime | None, str, str]:
    metadata = route.metadata
    return route.status.host != host, metadata.creation_timestamp, metadata.namespace, metadata.name


async def _is_entitled(rival: Route, ctx: kw.Context) -> bool:
    try:
        going = rival.metadata.deletion_timestamp
        return not going and not _forbidden(rival, await class_of(rival, ctx))
    except (kw.Wait, kw.Failed, kw.Undecodable):
        return False
