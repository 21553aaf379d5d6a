import contextlib
import math
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

from aiohttp import web

from kubewright.operators.cloudflare.fake.access import Access
from kubewright.operators.cloudflare.fake.base import Call, Page, Refusal, no_route
from kubewright.operators.cloudflare.fake.tunnels import Tunnels
from kubewright.operators.cloudflare.fake.zones import Zones

ACCOUNT = "0123456789abcdef0123456789abcdef"
TOKEN = "replace-me-with-a-real-token"


class FakeCloudflare:
    """One account. `tokens` gives the parts of the API that each token may use."""

    def __init__(self, zones: Sequence[str] = ("example.com", "example.org")) -> None:
        self.tunnels, self.zones, self.access = Tunnels(ACCOUNT), Zones(ACCOUNT, zones), Access()
        self.tokens = {TOKEN: {"cfd_tunnel", "zones", "access"}}
        self.calls: list[tuple[str, str]] = []
        self.limit, self.window = 1200, 300.0
        self._spent: dict[str, tuple[float, int]] = {}

    @property
    def writes(self) -> list[tuple[str, str]]:
        return [call for call in self.calls if call[0] != "GET"]

    def exhaust(self, token: str = TOKEN) -> None:
        """As if someone in the dashboard had gone over the limit."""
        self._spent[token] = time.monotonic(), self.limit

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """On loopback. It yields the base URL."""
        runner = web.ServerRunner(web.Server(self._answer, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/client/v4"
        finally:
            await runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        body = await request.json() if request.can_read_body else None
        self.calls.append((request.method, path := request.path.removeprefix("/client/v4/")))
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        headers: dict[str, str] = {}
        reply: dict[str, Any] = {"success": True, "errors": [], "messages": [], "result": None}
        try:
            self._count(token, headers)
            result = self._route(token, Call(request.method, path.split("/"), request.query, body))
        except Refusal as refusal:
            reply |= {"success": False, "errors": refusal.errors}
            return web.json_response(reply, status=refusal.status, headers=headers)
        if isinstance(result, Page):
            reply["result_info"], result = result.info, result.items
        return web.json_response(reply | {"result": result}, headers=headers)

    def _route(self, token: str, call: Call) -> Any:
        match call.steps:
            case "zones" as part, *rest:
                account = ACCOUNT
            case "accounts", account, ("cfd_tunnel" | "access") as part, *rest:
                pass
            case _:
                raise no_route()
        if account != ACCOUNT or part not in self.tokens.get(token, ()):
            raise Refusal(403, 10000, "Authentication error")
        call.steps = rest
        parts: dict[str, Any] = {"zones": self.zones, "cfd_tunnel": self.tunnels}
        return parts.get(part, self.access).handle(call)

    def _count(self, token: str, headers: dict[str, str]) -> None:
        now = time.monotonic()
        began, count = self._spent.get(token, (now, 0))
        began, count = (now, 0) if now - began >= self.window else (began, count)
        began = now if count == self.limit else began  # going over blocks a whole window
        self._spent[token], left = (began, count + 1), math.ceil(self.window - (now - began))
        headers["Ratelimit"] = f'"default";r={max(self.limit - count - 1, 0)};t={left}'
        headers["Ratelimit-Policy"] = f'"default";q={self.limit};w={self.window:g}'
        if count >= self.limit:
            headers["Retry-After"] = str(left)
            raise Refusal(429, 971, "too many requests")
