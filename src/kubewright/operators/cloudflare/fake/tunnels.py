import base64
import json
import re
import secrets
import uuid
from typing import Any
from urllib.parse import urlsplit

from kubewright.operators.cloudflare.api import Json
from kubewright.operators.cloudflare.fake.base import Call, Refusal, no_route, only, page_of

_SECONDS = "connectTimeout", "tlsTimeout", "tcpKeepAlive", "keepAliveTimeout"
_ORIGIN = (
    "access caPool keepAliveConnections noTLSVerify originServerName matchSNItoHost httpHostHeader "
    "http2Origin disableChunkedEncoding noHappyEyeballs proxyType"
)


class Tunnels:
    def __init__(self, account: str) -> None:
        self.account = account
        self.all: dict[str, Json] = {}
        self.secrets: dict[str, str] = {}
        self.configs: dict[str, Json] = {}
        self.self_connecting = False
        """Whether a connector appears as soon as a token has been fetched."""
        self._handed_out: set[str] = set()

    @property
    def living(self) -> list[Json]:
        return [tunnel for tunnel in self.all.values() if not tunnel["deleted_at"]]

    def create(self, name: str, config_src: str = "local", tunnel_secret: str = "") -> Json:
        if any(tunnel["name"] == name for tunnel in self.living):
            raise Refusal(409, 1013, "a tunnel of this name exists")
        id = str(uuid.uuid4())
        self.all[id] = {"id": id, "account_tag": self.account, "name": name, "deleted_at": None}
        self.all[id] |= {"config_src": config_src, "status": "inactive", "connections": []}
        self.configs[id] = {"tunnel_id": id, "version": 0, "config": None, "source": config_src}
        self._set_secret(id, tunnel_secret or base64.b64encode(secrets.token_bytes(32)).decode())
        return self.all[id]

    def connect(self, token: str, address: str = "192.0.2.1") -> str:
        """As a cloudflared with this token would. Returns the connector's id."""
        claims, client = json.loads(base64.b64decode(token)), str(uuid.uuid4())
        if self.secrets[claims["t"]] != claims["s"]:
            raise Refusal(401, 10000, "the token is not the tunnel's")
        about = {"client_id": client, "origin_ip": address, "is_pending_reconnect": False}
        tunnel = self.all[claims["t"]]
        tunnel["connections"] += [about | {"colo_name": colo} for colo in ("ams01", "fra02")]
        tunnel["status"] = "healthy"
        return client

    def handle(self, call: Call) -> Any:
        if not call.steps:
            return self._collection(call)
        id, *rest = call.steps
        if (tunnel := self.all.get(id)) is None or (tunnel["deleted_at"] and rest):
            raise Refusal(404, 1003, "no such tunnel")
        match call.method, *rest:
            case ("GET",):
                return tunnel
            case ("PATCH",):
                only(call.body, "name", "tunnel_secret")
                tunnel["name"] = call.body.get("name", tunnel["name"])
                self._set_secret(id, call.body.get("tunnel_secret", self.secrets[id]))
                return tunnel
            case ("DELETE",):
                if tunnel["connections"]:
                    raise Refusal(400, 1022, "the tunnel has active connections")
                tunnel["deleted_at"] = "2026-01-01T00:00:00Z"
                return tunnel
            case "GET", "token":
                claims = {"a": self.account, "t": id, "s": self.secrets[id]}
                token = base64.b64encode(json.dumps(claims).encode()).decode()
                if self.self_connecting and token not in self._handed_out:
                    self.connect(token)
                self._handed_out.add(token)
                return token
            case "GET", "configurations":
                return self.configs[id]
            case "PUT", "configurations":
                only(call.body, required=["config"])
                self.configs[id]["config"] = _checked(call.body["config"])
                self.configs[id]["version"] += 1
                return self.configs[id]
            case "GET", "connections":
                clients = dict.fromkeys(c["client_id"] for c in tunnel["connections"])
                held = tunnel["connections"]
                return [
                    {"id": i, "conns": [c for c in held if c["client_id"] == i]} for i in clients
                ]
            case "DELETE", "connections":
                only(call.query, "client_id")
                held, client = tunnel["connections"], call.query.get("client_id")
                tunnel["connections"] = [c for c in held if client not in (None, c["client_id"])]
                tunnel["status"] = "healthy" if tunnel["connections"] else "down"
                return None
        raise no_route()

    def _collection(self, call: Call) -> Any:
        if call.method == "POST":
            only(call.body, "config_src", "tunnel_secret", required=["name"])
            return self.create(**call.body)
        found = self.living if call.query.get("is_deleted") == "false" else list(self.all.values())
        for filter, key in (("name", "name"), ("uuid", "id")):
            found = [t for t in found if call.query.get(filter, t[key]) == t[key]]
        return page_of(found, call, 20, 1000, "name", "uuid", "is_deleted")

    def _set_secret(self, id: str, secret: str) -> None:
        if len(base64.b64decode(secret)) < 32:
            raise Refusal(400, 1004, "the secret needs 32 bytes")
        self.secrets[id] = secret


def _checked(config: Json) -> Json:
    """By cloudflared's rules."""
    only(config, "originRequest", required=["ingress"])
    rules = config["ingress"]
    catch_alls = [r.get("hostname", "") in ("", "*") and not r.get("path") for r in rules]
    problems = [] if catch_alls == [False] * (len(rules) - 1) + [True] else ["the catch-all"]
    for rule in rules:
        only(rule, "hostname", "path", "originRequest", required=["service"])
        origin, url = rule.get("originRequest", {}), urlsplit(rule["service"])
        only(origin, *_SECONDS, *_ORIGIN.split())
        only(origin.get("access", {}), "required", "teamName", "audTag")
        problems += ["a timeout" for key in _SECONDS if not isinstance(origin.get(key, 0), int)]
        if re.search(r".\*|:", rule.get("hostname", "")):
            problems.append("a hostname")
        fixed = re.fullmatch(r"http_status:[1-9]\d\d", rule["service"])
        if not fixed and not (url.scheme and url.hostname and not url.path):
            problems.append("a service")
    if problems:
        raise Refusal(400, 1056, f"invalid ingress configuration: {problems[0]}")
    filled = [{"originRequest": {}} | rule for rule in rules]
    return config | {"ingress": filled, "warp-routing": {"enabled": False}}
