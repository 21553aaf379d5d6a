"""The fake's Cloudflare Access: applications, and the policies that say who may sign in to them."""

import secrets
import uuid
from typing import Any

from kubewright.operators.cloudflare.client.api import Json
from kubewright.operators.cloudflare.fake.base import Call, Refusal, check_keys, no_route, page_of

_APP_KEYS = (
    "destinations",
    "session_duration",
    "allowed_idps",
    "auto_redirect_to_identity",
    "policies",
)
# Each type of rule in a policy's `include` list, with the one field that it must have.
_RULE_KEYS = {
    "email": "email",
    "email_domain": "domain",
    "group": "id",
    "service_token": "token_id",
}


class Access:
    """Handles the requests under /accounts/ID/access."""

    def __init__(self) -> None:
        self.items: dict[str, dict[str, Json]] = {"apps": {}, "policies": {}}

    def handle(self, call: Call) -> Any:
        match call.method, *call.segments:
            case "GET", "organizations":
                return {"auth_domain": "team.cloudflareaccess.com"}
            case "GET", ("apps" | "policies") as kind:
                # A page has 25 items by default, and at most 50.
                return page_of(list(self.items[kind].values()), call, 25, 50)
            case "POST", ("apps" | "policies") as kind:
                return self._store(kind, str(uuid.uuid4()), call.body)
            case "PUT", ("apps" | "policies") as kind, id if id in self.items[kind]:
                return self._store(kind, id, call.body)
            case "DELETE", ("apps" | "policies") as kind, id if id in self.items[kind]:
                if id in self._policies_in_use():
                    raise Refusal(409, 12132, "an application still uses this policy")
                return {"id": self.items[kind].pop(id)["id"]}
        raise no_route()

    def _policies_in_use(self) -> set[str]:
        return {policy["id"] for app in self.items["apps"].values() for policy in app["policies"]}

    def _store(self, kind: str, id: str, body: Json) -> Json:
        added = self._checked_app(id, body) if kind == "apps" else _checked_policy(body)
        filled = {key: value for key, value in body.items() if value}
        self.items[kind][id] = {"id": id} | filled | added
        return self.items[kind][id]

    def _checked_app(self, id: str, body: Json) -> Json:
        """Validate an application, and return the fields that Cloudflare adds to it."""
        check_keys(body, *_APP_KEYS, required=["name", "type", "domain"])
        apps = self.items["apps"]
        policies = body.get("policies", [])
        if any(app["domain"] == body["domain"] and app["id"] != id for app in apps.values()):
            raise Refusal(409, 11010, "an application for this domain exists")
        if body.get("auto_redirect_to_identity") and len(body.get("allowed_idps", ())) != 1:
            raise Refusal(400, 12130, "redirecting needs exactly one identity provider")
        unique = len({policy["precedence"] for policy in policies}) == len(policies)
        if not unique or any(policy["id"] not in self.items["policies"] for policy in policies):
            raise Refusal(400, 12130, "invalid policies")
        return {"aud": apps.get(id, {}).get("aud") or secrets.token_hex(32), "policies": policies}


def _checked_policy(body: Json) -> Json:
    """Validate a policy, and return the fields that Cloudflare adds to it."""
    check_keys(body, "require", "exclude", required=["name", "decision", "include"])
    if not body["include"] or body["decision"] not in ("allow", "deny", "non_identity", "bypass"):
        raise Refusal(400, 12130, "invalid policy")
    for rule in body["include"]:
        check_keys(rule, *_RULE_KEYS)
        for kind, fields in rule.items():
            check_keys(fields, required=[_RULE_KEYS[kind]])
    return {"reusable": True}
