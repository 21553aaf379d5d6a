"""A Route's DNS record, at whichever provider its class names."""

import ipaddress
from collections.abc import Sequence
from datetime import timedelta

import kubewright as kw
from kubewright.operators.cloudflare import records
from kubewright.operators.cloudflare.api import Cloudflare, Json, cloudflare, recall, remember
from kubewright.operators.cloudflare.hosts import longest_domain, mark_of
from kubewright.operators.route.kinds import Route, RouteClassSpec
from kubewright.operators.route.nameserver import Answers, nameserver

RETRY = timedelta(minutes=1)


def provider_of(spec: RouteClassSpec) -> str:
    return "" if spec.dns is None else "rfc2136" if spec.dns.rfc2136 else "cloudflare"


async def publish(route: Route, spec: RouteClassSpec, ctx: kw.Context, to: Sequence[str]) -> None:
    host = route.status.record = route.spec.host
    route.status.record_at = provider_of(spec)
    await ctx.checkpoint()
    match await _set(route, spec, ctx, host, _answers(to)):
        case None:
            raise kw.Failed("UnknownZone", f"the class's DNS provider has no zone for {host}")
        case False:
            raise kw.Wait("DNSConflict", f"{host} has a record that is not ours", RETRY)


async def withdraw(route: Route, spec: RouteClassSpec | None, ctx: kw.Context) -> None:
    if host := route.status.record:
        here = spec if spec and provider_of(spec) == route.status.record_at else None
        if here is None or await _set(route, here, ctx, host, {}) is None:
            said = f"the class no longer leads to the zone of {host}, so any record of it stays"
            ctx.event("StrayRecord", said, warning=True)
        route.status.record = route.status.record_at = ""


async def _set(
    route: Route, spec: RouteClassSpec, ctx: kw.Context, host: str, answers: Answers
) -> bool | None:
    """False if the name is someone else's, and None if no zone holds it."""
    assert spec.dns
    mark = f"kubewright:{mark_of(spec.installation, route.metadata.namespace, route.metadata.name)}"
    if server := spec.dns.rfc2136:
        if (zone := longest_domain(host, server.zones)) is None:
            return None
        key = await ctx.secret(server.secret, namespace=spec.namespace)
        dns = await ctx.use(nameserver, server, key)
        return await dns.set(zone, host, mark, answers, spec.dns.ttl)
    assert spec.dns.cloudflare
    token = await ctx.secret(spec.dns.cloudflare.api_token, namespace=spec.namespace)
    proxied = spec.dns.cloudflare.proxied
    common = {
        "name": host,
        "comment": mark,
        "proxied": proxied,
        "ttl": 1 if proxied else spec.dns.ttl,
    }
    wanted = [common | {"type": t, "content": v} for t, values in answers.items() for v in values]
    return await _set_at_cloudflare(await ctx.use(cloudflare, token), host, mark, wanted)


async def _set_at_cloudflare(
    api: Cloudflare, host: str, mark: str, wanted: list[Json]
) -> bool | None:
    """One listing of the zone tells all Routes that they are in order. A change looks again."""
    zones = await records.zones_of(api)
    if (name := longest_domain(host, zones)) is None:
        return None
    zone = zones[name]

    def is_wanted(present: list[Json]) -> bool:
        fitting = all(any(p.items() >= record.items() for p in present) for record in wanted)
        return fitting and len(present) == len(wanted)

    async with api.listing:
        if (listed := recall(api, ("records", zone))) is None:
            listed = records.by_name(await records.records_in(api, zone))
            remember(api, ("records", zone), None, listed, 240)
    if wanted and is_wanted(listed.get(host, [])):
        return True
    listed.pop(host, None)
    found = records.by_name(await records.records_in(api, zone, **{"name.exact": host}))
    present = [record for record in found.get(host, []) if (record["type"], host) != ("NS", name)]
    ours = [record for record in present if record.get("comment") == mark]
    if wanted and len(ours) < len(present):
        return False
    if not is_wanted(ours):
        changes = [records.Change("deletes", host, {"id": record["id"]}) for record in ours]
        await records.commit(
            api, zone, changes + [records.Change("posts", host, r) for r in wanted]
        )
    listed[host] = wanted
    return True


def _answers(addresses: Sequence[str]) -> Answers:
    """Addresses if there are any, and otherwise the first name: a CNAME must stand alone."""
    answers: Answers = {}
    for address in sorted(set(addresses)):
        try:
            parsed = ipaddress.ip_address(address)
        except ValueError:
            continue
        answers.setdefault("A" if parsed.version == 4 else "AAAA", []).append(str(parsed))
    return answers or {"CNAME": [min(addresses).rstrip(".")]}
