"""A Route's client at the issuer.

The standard has no way to list clients, so the answer to a registration is the only handle on one.
The intent is stored first and the answer at once, and any gap between the two is reported. A client
is never updated but replaced, since an update can swap that handle for another.
"""

import secrets
import time
from datetime import timedelta

import msgspec

import kubewright as kw
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.route import proxy
from kubewright.operators.route.issuer import Down, Issuer, Registration, issuer
from kubewright.operators.route.kinds import Route, RouteClassSpec

STRAYS = 5


async def secret_of(route: Route, ctx: kw.Context) -> Secret:
    cookie = {"cookie-secret": secrets.token_urlsafe(32)}
    blank = Secret(metadata=kw.ObjectMeta(name=proxy.name_for(route)), string_data=cookie)
    return await ctx.ensure(blank, hold=True)


async def register(route: Route, spec: RouteClassSpec, ctx: kw.Context) -> None:
    assert spec.oidc
    if route.status.issuer not in ("", spec.oidc.issuer):
        await _leave_old_issuer(route, spec, ctx)
    api, secret = (
        await ctx.use(issuer, spec.oidc.issuer, spec.oidc.ca_pem),
        await secret_of(route, ctx),
    )
    redirect = f"https://{route.spec.host}{proxy.CALLBACK}"

    if client := await _recover(route, ctx, api, secret):
        route.status.issuer = spec.oidc.issuer  # a Route that was restored has no status
        if client.redirect_uris == (redirect,) and await _still_works(
            route, ctx, api, secret, client
        ):
            return
        await _discard(route, ctx, api, secret, client)

    ref = spec.oidc.registration_token
    token = await ctx.secret(ref, namespace=spec.namespace) if ref else ""
    endpoint = await api.endpoint()
    name = f"{route.spec.host} ({spec.installation}, {secrets.token_hex(4)})"
    route.status.issuer, route.status.registering = spec.oidc.issuer, name
    try:
        await ctx.checkpoint()
    except Exception:
        route.status.registering = ""
        raise
    try:
        client = await api.register(endpoint, token, name, redirect)
    except (kw.Failed, Down) as error:
        route.status.registering = name if isinstance(error, Down) and error.acted else ""
        raise
    await _store(route, ctx, api, secret, client)
    route.status.registering = ""
    await _still_works(route, ctx, api, secret, client)


async def deregister(route: Route, spec: RouteClassSpec | None, ctx: kw.Context) -> None:
    oidc = spec.oidc if spec else None
    url = route.status.issuer or (oidc.issuer if oidc else "")  # a restored Route has no status
    for secret in await ctx.list(Secret, owned=True) if url else ():
        api = await ctx.use(issuer, url, oidc.ca_pem if oidc and oidc.issuer == url else None)
        if client := await _recover(route, ctx, api, secret):
            await _discard(route, ctx, api, secret, client)
    route.status.issuer = ""


async def _still_works(
    route: Route, ctx: kw.Context, api: Issuer, secret: Secret, client: Registration
) -> bool:
    """One that has never worked is not given up, since its replacement would fare no better."""
    known = await api.read(client)
    left = known.client_secret_expires_at - time.time() if known else 0
    if known and (left > 0 or not known.client_secret_expires_at):
        await _store(route, ctx, api, secret, msgspec.structs.replace(known, proven=True))
        if left > 0:
            ctx.requeue(timedelta(seconds=min(left + 1, 86400)))
        return True
    said = "the issuer does not know the client that it gave, or its secret had expired already"
    mend = f"to get another, remove the key registration from Secret {secret.metadata.name}"
    ctx.require(client.proven, "ClientUnknown", f"{said}; {mend}")
    return False


async def _discard(
    route: Route, ctx: kw.Context, api: Issuer, secret: Secret, client: Registration
) -> None:
    if not await _is_shared(route, ctx, client) and not await api.delete(client):
        _report_stray(route, ctx, client.client_name)
    await _store(route, ctx, api, secret, None)


async def _is_shared(route: Route, ctx: kw.Context, client: Registration) -> bool:
    """Return whether a Route in another namespace has this client too, as after a restore."""
    routes = await ctx.list(Route, namespace=kw.ALL_NAMESPACES, on_error=lambda _: None)
    for other in routes:
        is_namesake = other.metadata.name == route.metadata.name
        is_itself = other.metadata.namespace == route.metadata.namespace
        if not is_namesake or is_itself or other.metadata.deletion_timestamp:
            continue
        namespace = other.metadata.namespace
        secret = await ctx.get(Secret, proxy.name_for(other), namespace=namespace, fresh=True)
        # The id alone is public, so it would let anyone keep another's client alive.
        stored = secret and (secret.data.get("client-id"), secret.data.get("client-secret"))
        if stored == (client.client_id.encode(), client.client_secret.encode()):
            return True
    return False


async def _leave_old_issuer(route: Route, spec: RouteClassSpec, ctx: kw.Context) -> None:
    """It may be gone for good, which must not hold up the move."""
    try:
        await deregister(route, spec, ctx)
    except (Down, kw.Failed):
        secret = await secret_of(route, ctx)
        if client := _stored(secret):
            _report_stray(route, ctx, client.client_name)
        await ctx.patch(secret, lambda secret: _write(secret, None))
        route.status.issuer = ""


async def _recover(
    route: Route, ctx: kw.Context, api: Issuer, secret: Secret
) -> Registration | None:
    """The client that there is, after accounting for a registration that was cut short."""
    client = api.unsaved.get(route.metadata.uid) or _stored(secret)
    if route.metadata.uid in api.unsaved:
        await _store(route, ctx, api, secret, client)
    if (asked := route.status.registering) and not (client and client.client_name == asked):
        _report_stray(route, ctx, asked)
    route.status.registering = ""
    return client


async def _store(
    route: Route, ctx: kw.Context, api: Issuer, secret: Secret, client: Registration | None
) -> None:
    if client:
        api.unsaved[route.metadata.uid] = client
    await ctx.patch(secret, lambda secret: _write(secret, client))
    api.unsaved.pop(route.metadata.uid, None)


def _write(secret: Secret, client: Registration | None) -> None:
    if client is None:
        secret.data = {"cookie-secret": secret.data.get("cookie-secret", b"")}
        return
    secret.data["client-id"] = client.client_id.encode()
    secret.data["client-secret"] = client.client_secret.encode()
    secret.data["registration"] = msgspec.json.encode(client)


def _stored(secret: Secret) -> Registration | None:
    try:
        return msgspec.json.decode(
            secret.data.get("registration", b"null"), type=Registration | None
        )
    except msgspec.DecodeError:
        said = f"Secret {secret.metadata.name} has a damaged registration; remove that key"
        raise kw.Failed("InvalidSecret", said) from None


def _report_stray(route: Route, ctx: kw.Context, name: str) -> None:
    if name not in route.status.stray_clients:
        route.status.stray_clients = [*route.status.stray_clients, name][-STRAYS:]
        where = route.status.issuer or "the issuer"
        said = f"the client {name!r} may be left at {where}; if so, delete it there"
        ctx.event("StrayClient", said, warning=True)
