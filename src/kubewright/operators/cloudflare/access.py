"""The Access policies and applications of one tunnel's bindings. Ours are known by their names."""

from collections.abc import Iterator, Sequence
from typing import Any

import kubewright as kw
from kubewright.operators.cloudflare.api import Cloudflare, Json, Refused
from kubewright.operators.cloudflare.rules import CLOSED, Claim, Wish, check_in

Trouble = Refused | kw.Unreachable


class Gates:
    def __init__(self, api: Cloudflare, account: str, mark: str, in_use: bool) -> None:
        self._api, self._path = api, f"/accounts/{account}/access"
        self._prefix = f"kubewright:{mark}:"
        self._found: dict[str, list[Json]] = {"apps": [], "policies": []}
        self._kept: set[str] = set()
        self._spared: set[str] = set()
        self._trouble: Trouble | None = None
        self.answered, self.in_use = True, in_use
        """Whether Access holds something of ours, or is about to."""

    async def read(self) -> None:
        try:
            organisation = await self._api.get(f"{self._path}/organizations")
            self._team = organisation["auth_domain"].removesuffix(".cloudflareaccess.com")
            found = {
                kind: await self._api.list(f"{self._path}/{kind}", 100) for kind in self._found
            }
        except (Refused, kw.Unreachable) as trouble:
            self._trouble, self.answered = trouble, isinstance(trouble, Refused)
            return
        for kind, listed in found.items():
            self._found[kind] = [i for i in listed if i.get("name", "").startswith(self._prefix)]
        self.in_use = True

    def exists(self, wish: Wish) -> bool:
        return any(app.get("domain") == wish.place for app in self._found["apps"])

    async def protect(self, claim: Claim, live: Sequence[Json]) -> None:
        """Give each rule of the binding an application and its check, or else close the rule.

        While Access does not answer, a rule that already has a check among the `live` keeps it.
        """
        try:
            await self._protect(claim, claim.access or {})
        except (kw.Failed, kw.Unreachable) as trouble:
            self._spared.add(claim.mark)
            claim.refuse(self._told(trouble))
            for wish in claim.wishes:
                if isinstance(trouble, kw.Unreachable) and (check := check_in(live, wish)):
                    wish.origin = wish.origin | {"access": check}
                else:
                    wish.service = CLOSED

    async def withdraw(self, claims: Sequence[Claim] | None) -> None:
        """Delete what these bindings no longer want, or with `None` all."""
        known = {claim.mark: claim for claim in claims or ()}
        if self._trouble:
            if claims is None:
                raise self._trouble
            for claim in claims:
                if self.in_use and claim.leaving and claim.access is not None:
                    claim.refuse(self._told(self._trouble))
            return
        remaining = bool(self._kept or self._spared)
        for kind, items in self._found.items():
            for item in (item for item in items if item["id"] not in self._kept):
                mark = self._holder(item)
                if claims is not None and (mark not in known or mark in self._spared):
                    remaining = True
                    continue
                try:
                    await self._api.send("DELETE", f"{self._path}/{kind}/{item['id']}")
                except (Refused, kw.Unreachable) as trouble:
                    if claims is None:
                        raise
                    known[mark].refuse(self._told(trouble))
                    remaining = True
        self.in_use = remaining

    async def _protect(self, claim: Claim, access: Json) -> None:
        stem, wishes = self._prefix + claim.mark, [w for w in claim.wishes if w.service != CLOSED]
        if not (bodies := list(_policies(stem, access))):
            raise kw.Failed("NobodyAllowed", "access lists nobody, so the rules are closed")
        if self._trouble:
            raise self._trouble
        if len(wishes) < len(claim.wishes):  # a rule that is closed for now keeps its application
            self._spared.add(claim.mark)
        policies = [await self._put("policies", body) for body in bodies if wishes]
        audiences = {}
        for place in dict.fromkeys(wish.place for wish in wishes):
            application = {
                "name": f"{stem} {place}",
                "type": "self_hosted",
                "domain": place,
                "destinations": [{"type": "public", "uri": place}],
                "session_duration": access.get("sessionDuration", "24h"),
                "allowed_idps": access.get("identityProviders", []),
                "auto_redirect_to_identity": len(access.get("identityProviders", ())) == 1,
                "policies": [{"id": p["id"], "precedence": n} for n, p in enumerate(policies, 1)],
            }
            audiences[place] = (await self._put("apps", application))["aud"]
        for wish in wishes:
            check = {"required": True, "teamName": self._team, "audTag": [audiences[wish.place]]}
            wish.origin = wish.origin | {"access": check}

    async def _put(self, kind: str, body: Json) -> Json:
        """An application passes from a binding that had its place to the one that now has it."""
        key = "domain" if kind == "apps" else "name"
        item = next((item for item in self._found[kind] if item.get(key) == body[key]), None)
        if item is None:
            item = await self._api.send("POST", f"{self._path}/{kind}", body)
        elif not _holds(item, body):
            item = await self._api.send("PUT", f"{self._path}/{kind}/{item['id']}", body)
        self._kept.add(item["id"])
        return dict(item)

    def _holder(self, item: Json) -> str:
        return str(item["name"]).removeprefix(self._prefix).partition(" ")[0]

    def _told(self, trouble: kw.Failed | kw.Unreachable) -> kw.Wait | kw.Failed:
        if isinstance(trouble, kw.Unreachable):
            self.answered = False
            return kw.Wait("AccessUnreachable", str(trouble))
        return (
            kw.Wait("AccessRefused", trouble.message) if isinstance(trouble, Refused) else trouble
        )


def _policies(stem: str, access: Json) -> Iterator[Json]:
    """A service token is no identity, so it needs a policy of its own."""
    people: list[Json] = [{"email": {"email": email}} for email in access.get("emails", ())]
    people += [{"email_domain": {"domain": domain}} for domain in access.get("emailDomains", ())]
    people += [{"group": {"id": id}} for id in access.get("groups", ())]
    machines = [{"service_token": {"token_id": id}} for id in access.get("serviceTokens", ())]
    for decision, include in (("allow", people), ("non_identity", machines)):
        if include:
            rules = {"include": include, "require": [], "exclude": []}
            yield {"name": f"{stem} {decision}", "decision": decision, **rules}


def _holds(live: Any, wanted: Any) -> bool:
    """Cloudflare adds keys of its own, and leaves empty values out."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(_holds(live.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list):
        return len(live or ()) == len(wanted) and all(map(_holds, live or (), wanted))
    return bool(live == wanted or not (live or wanted))
