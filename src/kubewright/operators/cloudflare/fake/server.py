"""The fake's HTTP server, with authentication and the rate limit."""

import contextlib
import math
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

from aiohttp import web

from kubewright.operators.cloudflare.fake.access import Access
from kubewright.operators.cloudflare.fake.base import Call, Page, Refusal, no_route
from kubewright.operators.cloudflare.fake.tunnels import Tunnels
from kubewright.operators.cloudflare.fake.zones import Zones

ACCOUNT = "0123456789abcdef0123456789abcdef"
TOKEN = "replace-me-with-a-real-token"


class Request(NamedTuple):
    """An entry in the log of requests."""

    method: str
    path: str


class _Window(NamedTuple):
    """The start of a token's present rate limit window, and its calls since."""

    started: float
    calls: int


class FakeCloudflare:
    """One Cloudflare account, with its tunnels, zones and Access objects."""

    def __init__(self, zones: Sequence[str] = ("example.com", "example.org")) -> None:
        self.tunnels = Tunnels(ACCOUNT)
        self.zones = Zones(ACCOUNT, zones)
        self.access = Access()
        self.tokens = {TOKEN: {"cfd_tunnel", "zones", "access"}}
        """The parts of the API that each token may use."""
        self.calls: list[Request] = []
        self.rate_limit = 1200
        """The most calls that a token may make in `window` seconds."""
        self.window = 300.0
        self._windows: dict[str, _Window] = {}
        """The present rate limit window of each token."""

    @property
    def writes(self) -> list[Request]:
        return [call for call in self.calls if call.method != "GET"]

    def exhaust(self, token: str = TOKEN) -> None:
        """Use up a token's rate limit, as someone working in the dashboard might."""
        self._windows[token] = _Window(time.monotonic(), self.rate_limit)

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Serve the API on loopback, and yield its base URL."""
        runner = web.ServerRunner(web.Server(self._answer, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/client/v4"
        finally:
            await runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        body = await request.json() if request.can_read_body else None
        path = request.path.removeprefix("/client/v4/")
        self.calls.append(Request(request.method, path))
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
            reply["result_info"] = result.info
            result = result.items
        return web.json_response(reply | {"result": result}, headers=headers)

    def _route(self, token: str, call: Call) -> Any:
        match call.segments:
            case "zones" as part, *rest:
                account = ACCOUNT
            case "accounts", account, ("cfd_tunnel" | "access") as part, *rest:
                pass
            case _:
                raise no_route()
        if account != ACCOUNT or part not in self.tokens.get(token, ()):
            raise Refusal(403, 10000, "Authentication error")
        call.segments = rest
        if part == "zones":
            return self.zones.handle(call)
        if part == "cfd_tunnel":
            return self.tunnels.handle(call)
        return self.access.handle(call)

    def _count(self, token: str, headers: dict[str, str]) -> None:
        """Count a call against its token's rate limit, and add the headers that report it."""
        now = time.monotonic()
        started, calls = self._windows.get(token, _Window(now, 0))
        if now - started >= self.window:
            started = now
            calls = 0
        if calls == self.rate_limit:  # Going over the limit blocks the token for a whole window.
            started = now
        self._windows[token] = _Window(started, calls + 1)
        seconds_left = math.ceil(self.window - (now - started))
        calls_left = max(self.rate_limit - calls - 1, 0)
        headers["Ratelimit"] = f'"default";r={calls_left};t={seconds_left}'
        headers["Ratelimit-Policy"] = f'"default";q={self.rate_limit};w={self.window:g}'
        if calls >= self.rate_limit:
            headers["Retry-After"] = str(seconds_left)
            raise Refusal(429, 971, "too many requests")
