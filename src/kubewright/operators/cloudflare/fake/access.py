import secrets
import uuid
from typing import Any

from kubewright.operators.cloudflare.api import Json
from kubewright.operators.cloudflare.fake.base import Call, Refusal, no_route, only, page_of

_APP = "destinations session_duration allowed_idps auto_redirect_to_identity policies"
_RULES = {"email": "email", "email_domain": "domain", "group": "id", "service_token": "token_id"}


class Access:
    def __init__(self) -> None:
        self.items: dict[str, dict[str, Json]] = {"apps": {}, "policies": {}}

    def handle(self, call: Call) -> Any:
        match call.method, *call.steps:
            case "GET", "organizations":
                return {"auth_domain": "team.cloudflareaccess.com"}
            case "GET", ("apps" | "policies") as kind:
                return page_of(list(self.items[kind].values()), call, 25, 50)
            case "POST", ("apps" | "policies") as kind:
                return self._store(kind, str(uuid.uuid4()), call.body)
            case "PUT", ("apps" | "policies") as kind, id if id in self.items[kind]:
                return self._store(kind, id, call.body)
            case "DELETE", ("apps" | "policies") as kind, id if id in self.items[kind]:
                if any(
                    p["id"] == id for app in self.items["apps"].values() for p in app["policies"]
                ):
                    raise Refusal(409, 12132, "an application still uses this policy")
                return {"id": self.items[kind].pop(id)["id"]}
        raise no_route()

    def _store(self, kind: str, id: str, body: Json) -> Json:
        added = self._checked_app(id, body) if kind == "apps" else _checked_policy(body)
        self.items[kind][id] = {"id": id} | {k: v for k, v in body.items() if v} | added
        return self.items[kind][id]

    def _checked_app(self, id: str, body: Json) -> Json:
        only(body, *_APP.split(), required=["name", "type", "domain"])
        apps, policies = self.items["apps"], body.get("policies", [])
        if any(app["domain"] == body["domain"] and app["id"] != id for app in apps.values()):
            raise Refusal(409, 11010, "an application for this domain exists")
        if body.get("auto_redirect_to_identity") and len(body.get("allowed_idps", ())) != 1:
            raise Refusal(400, 12130, "redirecting needs exactly one identity provider")
        unique = len({policy["precedence"] for policy in policies}) == len(policies)
        if not unique or any(policy["id"] not in self.items["policies"] for policy in policies):
            raise Refusal(400, 12130, "invalid policies")
        return {"aud": apps.get(id, {}).get("aud") or secrets.token_hex(32), "policies": policies}


def _checked_policy(body: Json) -> Json:
    only(body, "require", "exclude", required=["name", "decision", "include"])
    if not body["include"] or body["decision"] not in ("allow", "deny", "non_identity", "bypass"):
        raise Refusal(400, 12130, "invalid policy")
    for rule in body["include"]:
        only(rule, *_RULES)
        for kind, fields in rule.items():
            only(fields, required=[_RULES[kind]])
    return {"reusable": True}
