"""The Cloudflare Access applications and policies of one tunnel's bindings.

An application puts a sign-in in front of a host and path, and its policies say who may pass. Ours
are recognised by their names, which start with `kubewright:TUNNEL-HASH:BINDING-HASH`. Each ingress
rule also makes cloudflared check the application's token, so a request cannot bypass Access.

A binding is a TunnelBinding, and its plan lists the ingress rules that it is to get. To close a
rule is to have it answer 503. A rule that is not closed is open.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import kubewright as kw
from kubewright.operators.cloudflare.client.api import Cloudflare, Json, Refused
from kubewright.operators.cloudflare.client.tunnels import tunnel_hash
from kubewright.operators.cloudflare.kinds import AnyTunnel
from kubewright.operators.cloudflare.publishing.plan import CLOSED, BindingPlan, IngressRule
from kubewright.operators.cloudflare.publishing.rules import access_check_in

Collection = Literal["apps", "policies"]


class _Item(NamedTuple):
    """An application or a policy of ours that exists in Access."""

    collection: Collection
    data: Json


class AccessApplications:
    """The live and the wanted Access objects of a tunnel, during one synchronisation.

    Call `read` first, then `protect` for each binding, and then `delete_unwanted`.
    """

    def __init__(self, api: Cloudflare, tunnel: AnyTunnel) -> None:
        self._api = api
        self._path = f"/accounts/{tunnel.spec.account_id}/access"
        self._name_prefix = f"kubewright:{tunnel_hash(tunnel)}:"
        self._team = ""
        """The account's name in Access: the TEAM in TEAM.cloudflareaccess.com."""
        # Applications come first, since a policy cannot be deleted while one uses it.
        self._live: dict[Collection, list[Json]] = {"apps": [], "policies": []}
        self._wanted_ids: set[str] = set()
        """The ids of the applications and policies that `protect` has asked for."""
        self._owners_to_keep: set[str] = set()
        """The owner hashes of bindings that have a problem, and so lose nothing for now."""
        self._read_error: Refused | kw.Unreachable | None = None
        self.was_reachable = True
        """Whether Access has answered every call so far, even if with a refusal."""
        self.in_use = tunnel.status.uses_access
        """Whether Access holds something of ours, or is about to."""

    async def read(self) -> None:
        """List our applications and policies. An error is kept for the bindings it affects."""
        try:
            organisation = await self._api.get(f"{self._path}/organizations")
            listed = {
                entry: await self._api.list(f"{self._path}/{entry}", per_page=100)
                for entry in self._live
            }
        except (Refused, kw.Unreachable) as error:
            self._read_error = error
            self.was_reachable = isinstance(error, Refused)
            return
        self._team = organisation["auth_domain"].removesuffix(".cloudflareaccess.com")
        for collection, items in listed.items():
            ours = [item for item in items if item.get("name", "").startswith(self._name_prefix)]
            self._live[collection] = ours
        self.in_use = True

    def has_application_for(self, rule: IngressRule) -> bool:
        return any(app.get("domain") == rule.access_domain for app in self._live["apps"])

    async def protect(self, plan: BindingPlan, live_rules: Sequence[Json]) -> None:
        """Give each rule of a binding an application and a token check, or else close the rule.

        While Access is unreachable, a rule that already has a check keeps it and stays open.
        """
        try:
            await self._protect(plan, plan.access or {})
        except (kw.Failed, kw.Unreachable) as error:
            self._owners_to_keep.add(plan.owner)
            self._report(plan, error)
            for rule in plan.rules:
                check = access_check_in(live_rules, rule)
                if check and isinstance(error, kw.Unreachable):
                    rule.origin = rule.origin | {"access": check}
                else:
                    rule.service = CLOSED

    async def delete_unwanted(self, plans: Sequence[BindingPlan]) -> None:
        """Delete what these bindings no longer want. What belongs to any other binding stays."""
        if self._read_error:
            for plan in plans:
                if self.in_use and plan.is_deleting and plan.access is not None:
                    self._report(plan, self._read_error)
            return
        plans_by_owner = {plan.owner: plan for plan in plans}
        some_remain = bool(self._wanted_ids or self._owners_to_keep)
        for item in self._unwanted_items():
            owner = self._owner_of(item)
            if owner not in plans_by_owner or owner in self._owners_to_keep:
                some_remain = True
                continue
            try:
                await self._delete(item)
            except (Refused, kw.Unreachable) as error:
                self._report(plans_by_owner[owner], error)
                some_remain = True
        self.in_use = some_remain

    async def delete_all(self) -> None:
        """Delete all of the tunnel's applications and policies."""
        if self._read_error:
            raise self._read_error
        for item in self._unwanted_items():
            await self._delete(item)

    async def _protect(self, plan: BindingPlan, access: Json) -> None:
        name = self._name_prefix + plan.owner
        wanted_policies = list(_policies(name, access))
        if not wanted_policies:
            raise kw.Failed("NobodyAllowed", "access lists nobody, so the rules are closed")
        if self._read_error:
            raise self._read_error
        rules = plan.open_rules
        if len(rules) < len(plan.rules):  # A rule that is closed for now keeps its application.
            self._owners_to_keep.add(plan.owner)
        if not rules:
            return
        policies = [await self._put("policies", policy) for policy in wanted_policies]
        audiences = {}
        for domain in dict.fromkeys(rule.access_domain for rule in rules):
            application = await self._put("apps", _application(name, domain, access, policies))
            audiences[domain] = application["aud"]
        for rule in rules:
            audience = audiences[rule.access_domain]
            check = {"required": True, "teamName": self._team, "audTag": [audience]}
            rule.origin = rule.origin | {"access": check}

    async def _put(self, collection: Collection, wanted: Json) -> Json:
        """Create or update an application or a policy, and return it.

        An application is found by its domain, so a binding that takes a domain over reuses it.
        """
        key = "domain" if collection == "apps" else "name"
        live = next((item for item in self._live[collection] if item.get(key) == wanted[key]), None)
        if live is None:
            live = await self._api.send("POST", f"{self._path}/{collection}", wanted)
        elif not _satisfies(live, wanted):
            live = await self._api.send("PUT", f"{self._path}/{collection}/{live['id']}", wanted)
        self._wanted_ids.add(live["id"])
        return dict(live)

    def _unwanted_items(self) -> Iterator[_Item]:
        for collection, items in self._live.items():
            for data in items:
                if data["id"] not in self._wanted_ids:
                    yield _Item(collection, data)

    async def _delete(self, item: _Item) -> None:
        await self._api.send("DELETE", f"{self._path}/{item.collection}/{item.data['id']}")

    def _owner_of(self, item: _Item) -> str:
        return str(item.data["name"]).removeprefix(self._name_prefix).partition(" ")[0]

    def _report(self, plan: BindingPlan, error: kw.Failed | kw.Unreachable) -> None:
        if isinstance(error, kw.Unreachable):
            self.was_reachable = False
            plan.add_problem(kw.Wait("AccessUnreachable", str(error)))
        elif isinstance(error, Refused):
            plan.add_problem(kw.Wait("AccessRefused", error.message))
        else:
            plan.add_problem(error)


def _policies(name: str, access: Json) -> Iterator[Json]:
    """Yield a policy for people, and one for service tokens, which have no identity."""
    people: list[Json] = [{"email": {"email": email}} for email in access.get("emails", ())]
    people += [{"email_domain": {"domain": domain}} for domain in access.get("emailDomains", ())]
    people += [{"group": {"id": group}} for group in access.get("groups", ())]
    tokens = [{"service_token": {"token_id": token}} for token in access.get("serviceTokens", ())]
    for decision, include in (("allow", people), ("non_identity", tokens)):
        if include:
            rules = {"include": include, "require": [], "exclude": []}
            yield {"name": f"{name} {decision}", "decision": decision, **rules}


def _application(name: str, domain: str, access: Json, policies: list[Json]) -> Json:
    identity_providers = access.get("identityProviders", [])
    return {
        "name": f"{name} {domain}",
        "type": "self_hosted",
        "domain": domain,
        "destinations": [{"type": "public", "uri": domain}],
        "session_duration": access.get("sessionDuration", "24h"),
        "allowed_idps": identity_providers,
        "auto_redirect_to_identity": len(identity_providers) == 1,
        "policies": [
            {"id": policy["id"], "precedence": number} for number, policy in enumerate(policies, 1)
        ],
    }


def _satisfies(live: Any, wanted: Any) -> bool:
    """Compare JSON values, allowing for keys that Cloudflare adds and empty ones it drops."""
    if isinstance(wanted, dict):
        if not isinstance(live, dict):
            return False
        return all(_satisfies(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        live = live or []
        return len(live) == len(wanted) and all(map(_satisfies, live, wanted))
    are_both_empty = not live and not wanted
    return are_both_empty or bool(live == wanted)
