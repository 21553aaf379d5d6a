"""A Route is led to its proxy before anything else is tried, so no failure leaves it open."""

from datetime import timedelta

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import Secret, Service
from kubewright.k8s.networking.v1 import NetworkPolicy
from kubewright.operators.cloudflare.services import backend_of
from kubewright.operators.route import admission, clients, exposure, proxy, records
from kubewright.operators.route.exposure import Target
from kubewright.operators.route.foreign import Certificate, Gateway
from kubewright.operators.route.kinds import Oidc, Route, RouteClass, RouteClassSpec, SignOn

operator = kw.Operator("route", shardable=False)  # rival claims to a name must see each other


@operator.reconciler(
    Route,
    owns=[*exposure.KINDS, Certificate, Deployment, NetworkPolicy, Secret, Service],
    reads=[RouteClass, Gateway, Secret, Service, admission.by_host, admission.ingresses],
    may=[kw.Access(Secret, "delete")],
    every=timedelta(minutes=10),
)
async def publish(route: Route, ctx: kw.Context) -> None:
    its_class = await admission.class_of(route, ctx)
    spec, status = its_class.spec, route.status
    status.class_name = its_class.metadata.name
    if refused := await admission.refusal(route, its_class, ctx):
        await _withdraw(route, spec, ctx, refused)
        raise refused
    status.host, status.url = route.spec.host, f"https://{route.spec.host}"
    ctx.condition("Admitted", True, "Reconciled")
    await ctx.checkpoint()
    oidc = spec.oidc if admission.needs_sign_on(route, its_class) else None

    with ctx.stage("Exposed"):
        await _expose(route, spec, ctx, protected=oidc is not None)
    with ctx.stage("DNS"):
        if (status.record, status.record_at) != (route.spec.host, records.provider_of(spec)):
            await records.withdraw(route, spec, ctx)
        if spec.dns:
            await records.publish(route, spec, ctx, await exposure.addresses(ctx, spec))
    with ctx.stage("TLS"):
        await exposure.certify(ctx, route, spec)
    with ctx.stage("Client"):
        await (clients.register if oidc else clients.deregister)(route, spec, ctx)
    with ctx.stage("SignOn"):
        if oidc:
            await _guard(route, oidc, ctx)
        else:
            await ctx.prune(Deployment, NetworkPolicy, Service)
    await ctx.prune()


@publish.finalizer
async def remove(route: Route, ctx: kw.Context) -> None:
    name = route.status.class_name
    its_class = await ctx.get(RouteClass, name) if name else None
    spec = its_class.spec if its_class else None
    await exposure.close(ctx, route)
    with ctx.stage("DNS"):
        await records.withdraw(route, spec, ctx)
    with ctx.stage("TLS"):
        await exposure.uncertify(ctx, route)
    with ctx.stage("Client"):
        await clients.deregister(route, spec, ctx)


async def _expose(route: Route, spec: RouteClassSpec, ctx: kw.Context, protected: bool) -> None:
    service = proxy.name_for(route) if protected else route.spec.service.name
    try:
        if protected:
            await ctx.apply(proxy.service_for(route))
            port = proxy.PORT
        else:
            port = (await backend_of(ctx, route.spec.service, route.metadata.namespace)).port.port
    except kw.Failed:  # that name leads to something that must not be published
        await exposure.close(ctx, route)
        raise
    except Exception:
        await exposure.close(ctx, route, unless_to=service)
        raise
    try:
        await exposure.expose(ctx, route, spec, Target(service, port))
    finally:
        await exposure.close(ctx, route, unless_to=service)


async def _guard(route: Route, oidc: Oidc, ctx: kw.Context) -> None:
    """It goes by the stored client, so that a change of who may pass needs no issuer."""
    try:
        backend = await backend_of(ctx, route.spec.service, route.metadata.namespace)
    except (kw.Wait, kw.Failed):
        await ctx.prune(Deployment)
        raise
    if (route.spec.sign_on or SignOn()).isolate and backend.service.spec.selector:
        await ctx.apply(proxy.policy_for(route, backend))
    await ctx.prune(NetworkPolicy)
    secret = await clients.secret_of(route, ctx)
    registered = route.status.issuer and "client-id" in secret.data
    ctx.require(registered, "NoClient", "the proxy starts once the issuer has given a client")
    pods = await ctx.apply(proxy.deployment_for(route, oidc, backend, secret))
    ctx.require(kw.is_ready(pods), "RollingOut", f"Deployment {pods.metadata.name} is not ready")


async def _withdraw(route: Route, spec: RouteClassSpec, ctx: kw.Context, why: kw.Failed) -> None:
    """Its client and its certificate are kept, for when the refusal is mended."""
    await exposure.close(ctx, route)
    route.status.host = route.status.url = ""
    for type in ("Admitted", "Exposed", "DNS", "TLS", "Client", "SignOn"):
        ctx.condition(type, False, why.reason, why.message if type == "Admitted" else "")
    await records.withdraw(route, spec, ctx)


@operator.reconciler(RouteClass, reads=[Secret, Route])
async def check(its_class: RouteClass, ctx: kw.Context) -> None:
    dns, oidc = its_class.spec.dns, its_class.spec.oidc
    refs = [dns.rfc2136.secret] if dns and dns.rfc2136 else []
    refs += [dns.cloudflare.api_token] if dns and dns.cloudflare else []
    for ref in (*refs, *([oidc.registration_token] if oidc and oidc.registration_token else [])):
        await ctx.secret(ref, namespace=its_class.spec.namespace)


@check.finalizer
async def outlast_routes(its_class: RouteClass, ctx: kw.Context) -> None:
    """Its Routes need it to remove their records."""
    name = its_class.metadata.name
    await workloads.require_unused(ctx, [Route], lambda route: route.status.class_name == name)
