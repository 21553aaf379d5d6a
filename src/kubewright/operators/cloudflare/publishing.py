"""All of a tunnel's bindings at once. Its configuration is replaced whole, so it has one writer."""

import copy
from datetime import timedelta
from typing import NamedTuple

import kubewright as kw
from kubewright.operators.cloudflare import records, rules
from kubewright.operators.cloudflare.access import Gates
from kubewright.operators.cloudflare.api import Cloudflare, Json, Refused, recall, remember
from kubewright.operators.cloudflare.connectors import CA_FILE
from kubewright.operators.cloudflare.hosts import mark_of, wildcards_over
from kubewright.operators.cloudflare.kinds import (
    AnyTunnel,
    ClusterTunnel,
    Rule,
    TunnelBinding,
    Verdict,
)
from kubewright.operators.cloudflare.names import DOMAIN, Names
from kubewright.operators.cloudflare.remote import collection, identity, path_of
from kubewright.operators.cloudflare.rules import Claim, Wish
from kubewright.operators.cloudflare.services import backend_of

PUBLISHED, WITHDRAWN = "Published", "Withdrawn"
TRUSTED_FOR, RETRIED_AFTER = 240, 50
"""Seconds for which Cloudflare is taken to be unchanged: if all is well, and if it is not."""


def _key(kind: str, namespace: str, name: str) -> str:
    return f"{namespace if kind == 'Tunnel' else ''}/{name}"


by_tunnel = kw.Index(
    TunnelBinding, lambda b: _key(b.spec.tunnel.kind, b.metadata.namespace, b.spec.tunnel.name)
)


class Outcome(NamedTuple):
    claims: list[Claim]
    uncertified: set[str]
    zones: list[str]
    uses_access: bool
    answered: bool
    """False if a call to Access got no answer."""


async def publish(tunnel: AnyTunnel, ctx: kw.Context, api: Cloudflare) -> None:
    topic, status = (tunnel.metadata.uid, "bindings"), tunnel.status
    bindings, claims = await _claims(tunnel, ctx)
    settings = status.id, tunnel.spec.replace_rules, tunnel.spec.connectors.ca_config_map_name
    outcome: Outcome | None = recall(api, topic, (settings, claims))
    if outcome is None:
        api.memo.pop(topic, None)
        await api.gather(topic)
        bindings, claims = await _claims(tunnel, ctx)
        outcome = await _synchronise(tunnel, ctx, api, copy.deepcopy(claims))
        if outcome.answered:
            remember(api, topic, (settings, claims), outcome, _lasts(outcome))
    status.zones, status.uses_access = outcome.zones, outcome.uses_access
    ctx.requeue(timedelta(seconds=_lasts(outcome) + 1))
    for binding, claim in zip(bindings, outcome.claims, strict=True):
        await _report(ctx, tunnel, binding, claim, outcome.uncertified)


async def withdraw(tunnel: AnyTunnel, ctx: kw.Context, api: Cloudflare) -> bool:
    """Everything that bears this tunnel's mark, in the reverse order of its making.

    False if the tunnel's rules are someone else's.
    """
    mark, account, ours = identity(tunnel), tunnel.spec.account_id, True
    zones = await records.zones_of(api, account)
    names = Names(api, zones, mark, tunnel.status)
    await names.read(zones)
    await names.find_earlier(collection(tunnel))
    for zone in await names.withdraw(None) & set(tunnel.status.zones):
        said = f"the API token no longer reaches {zone}, so any records there stay"
        ctx.event("StrayRecord", said, warning=True)
    try:
        live = (await _configuration(tunnel, api))["ingress"]
        ours = _objection(tunnel, live, mark) is None
        if rules.owner_in(live) == mark:
            await _configure(tunnel, api, {"ingress": [{"service": rules.NOT_FOUND}]})
    except Refused as refusal:
        if refusal.status != 404:
            raise
    if tunnel.status.uses_access:
        await (gates := Gates(api, account, mark, in_use=True)).read()
        await gates.withdraw(None)
    return ours


async def _synchronise(
    tunnel: AnyTunnel, ctx: kw.Context, api: Cloudflare, claims: list[Claim]
) -> Outcome:
    """A gate comes before its rule and a rule before its record, and they go the other way."""
    mark, account, status = identity(tunnel), tunnel.spec.account_id, tunnel.status
    live = await _configuration(tunnel, api)
    if objection := _objection(tunnel, live["ingress"], mark):
        raise objection

    named = [claim for claim in claims if claim.dns != "None" or claim.access is not None]
    hosts = {host for claim in named for host in claim.hosts}
    zones = await records.zones_of(api, account) if hosts or status.zones else {}
    names, gates = Names(api, zones, mark, status), Gates(api, account, mark, status.uses_access)
    await names.read({*status.zones, *map(names.zone_of, hosts)})
    await names.find_earlier(collection(tunnel))
    names.reserve(claims)
    rules.admit(claims, lambda claim, host: host in claim.held or names.holder(host) == claim.mark)
    names.plan(claims)

    protected = [claim for claim in claims if claim.access is not None and claim.wishes]
    if protected or gates.in_use:
        await gates.read()
    status.zones, status.uses_access = sorted({*status.zones, *names.zones_in_use}), gates.in_use
    await ctx.checkpoint()  # where to look for what is about to be made
    for claim in protected:
        _spare_neighbours(claim, claims, names, gates)
        await gates.protect(claim, live["ingress"])

    remaining = await names.withdraw(claims)
    trust = (
        {"originRequest": {"caPool": CA_FILE}} if tunnel.spec.connectors.ca_config_map_name else {}
    )
    if (wanted := {"ingress": rules.render(claims, mark), **trust}) != live:
        await _configure(tunnel, api, wanted)
    await names.publish()
    await gates.withdraw(claims)

    deep = {h for h in hosts if (zone := names.zone_of(h)) and h.count(".") > zone.count(".") + 1}
    in_use = names.zones_in_use | (remaining & set(status.zones))
    return Outcome(claims, deep, sorted(in_use), gates.in_use, gates.answered)


def _spare_neighbours(claim: Claim, claims: list[Claim], names: Names, gates: Gates) -> None:
    """Access acts on a name wherever it leads, so a new application must cover only our own."""
    for wish in (w for w in claim.wishes if w.service != rules.CLOSED and not gates.exists(w)):
        theirs = (
            host
            for other in claims
            if wish.host.startswith("*.") and other.namespace != claim.namespace and not wish.shared
            for host in other.hosts
            if wildcards_over(host)[0] == wish.host
        )
        if covered := next(theirs, None) or names.stranger_under(wish.host):
            said = f"Access for {wish.host} would also stand before {covered}, which is not yours"
            claim.close(wish, kw.Wait("AccessConflict", said))


def _objection(tunnel: AnyTunnel, live: list[Json], mark: str) -> kw.Failed | None:
    owner = rules.owner_in(live)
    if owner not in (None, mark):
        return kw.Failed("Conflict", "another resource or cluster writes this tunnel's rules")
    serving = [rule for rule in live if rule != {"service": rules.NOT_FOUND}]
    if owner is None and serving and tunnel.spec.adopt and not tunnel.spec.replace_rules:
        mend = "write bindings for them, and then set replaceRules: true"
        return kw.Failed("ForeignRules", f"the tunnel has {len(serving)} rules of its own; {mend}")
    return None


async def _configuration(tunnel: AnyTunnel, api: Cloudflare) -> Json:
    return rules.normalised((await api.get(f"{path_of(tunnel)}/configurations")).get("config"))


async def _configure(tunnel: AnyTunnel, api: Cloudflare, config: Json) -> None:
    await api.send("PUT", f"{path_of(tunnel)}/configurations", {"config": config})


async def _claims(tunnel: AnyTunnel, ctx: kw.Context) -> tuple[list[TunnelBinding], list[Claim]]:
    """A binding that cannot be read is left out, as an absent one is: its records stay."""
    namespace = tunnel.metadata.namespace
    where = by_tunnel(_key(tunnel.kind, namespace, tunnel.metadata.name))
    listed = await ctx.list(
        TunnelBinding,
        namespace=namespace or kw.ALL_NAMESPACES,
        where=where,
        on_error=lambda _: None,
    )
    # Its own first pass, which gives it a finalizer, must come before anything is made for it.
    bindings = [b for b in listed if b.status.observed_generation]
    return bindings, [await _claim(tunnel, ctx, binding) for binding in bindings]


async def _claim(tunnel: AnyTunnel, ctx: kw.Context, binding: TunnelBinding) -> Claim:
    metadata, spec = binding.metadata, binding.spec
    claim = Claim(
        metadata.namespace,
        metadata.name,
        f"{mark_of(metadata.namespace)}-{mark_of(metadata.name)}",
        metadata.creation_timestamp or kw.now(),
        spec.dns,
        None if spec.access is None else spec.access.to_dict(),
        leaving=metadata.deletion_timestamp is not None,
        held=list(binding.status.hosts),
    )
    for rule in () if claim.leaving else spec.rules:
        shared = False
        if isinstance(tunnel, ClusterTunnel):
            grants = [g for g in tunnel.spec.allow if g.covers(claim.namespace, rule.host)]
            shared = any(grant.shared for grant in grants)
            if not grants:
                said = f"ClusterTunnel {tunnel.metadata.name} does not allow {rule.host} here"
                claim.refuse(kw.Failed("NotAllowed", said))
                continue
        exact = rule.path_type == "Exact"
        path = rule.path if exact else rule.path.rstrip("/")
        origin = {k: v for k, v in (rule.origin.to_dict() if rule.origin else {}).items() if v}
        service = await _service(ctx, claim, rule)
        claim.wishes.append(Wish(rule.host, path, exact, service, origin, shared))
    return claim


async def _service(ctx: kw.Context, claim: Claim, rule: Rule) -> str:
    try:
        backend = await backend_of(ctx, rule.service, claim.namespace)
    except (kw.Wait, kw.Failed) as problem:
        claim.refuse(problem)
        return rules.CLOSED
    return f"{rule.protocol.lower()}://{backend.address}"


async def _report(
    ctx: kw.Context, tunnel: AnyTunnel, binding: TunnelBinding, claim: Claim, deep: set[str]
) -> None:
    fine = (WITHDRAWN if claim.leaving else PUBLISHED), "", False
    reason, _, retried = min(claim.problems, key=lambda problem: problem[2], default=fine)
    verdict = Verdict(
        tunnel_uid=tunnel.metadata.uid,
        observed_generation=binding.metadata.generation,
        reason=reason,
        message="; ".join(list(dict.fromkeys(problem[1] for problem in claim.problems))[:5]),
        retried=retried,
    )
    hosts = claim.held if claim.leaving and claim.problems else claim.hosts

    def edit(binding: TunnelBinding) -> None:
        binding.status.verdict, binding.status.hosts = verdict, hosts
        binding.status.target = tunnel.status.id + DOMAIN
        binding.status.uncertified_hosts = [host for host in hosts if host in deep]

    before = binding.status.to_dict()
    edit(binding)
    if binding.status.to_dict() != before:
        await ctx.patch(binding, edit, subresource="status")


def _lasts(outcome: Outcome) -> float:
    outside = ("DNSConflict", "DNSRefused", "UnknownZone", "AccessRefused", "AccessConflict")
    blocked = any(problem[0] in outside for claim in outcome.claims for problem in claim.problems)
    return RETRIED_AFTER if blocked or not outcome.answered else TRUSTED_FOR
