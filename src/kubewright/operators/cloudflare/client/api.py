"""A small client for Cloudflare's API. Cloudflare's own SDK would double the operator's memory."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Any

import aiohttp
import msgspec

import kubewright as kw
from kubewright.operators.cloudflare.client.caching import Debouncer, ResultCache

Json = dict[str, Any]

URL = "https://api.cloudflare.com/client/v4"
RESERVED_CALLS = 50
"""This many calls in each rate limit window are left for people, who share the token's limit."""
MAX_PAGES = 999
_AUTHENTICATION_ERRORS = {6003, 10000}
"""Cloudflare's own error codes for an API token that it does not accept."""


class Refused(kw.Failed):
    """Cloudflare has refused a request, and would refuse it again."""

    def __init__(self, status: int, errors: list[Json]) -> None:
        self.status = status
        self.codes = {error.get("code") for error in errors}
        details = "; ".join(f"{error.get('message')} ({error.get('code')})" for error in errors)
        message = f"Cloudflare answered: {details or f'HTTP {status}'}"
        if status in (401, 403) or self.codes & _AUTHENTICATION_ERRORS:
            super().__init__("Unauthorized", f"{message}; check the API token and its permissions")
        else:
            super().__init__("Refused", message)


class _Reply(msgspec.Struct):
    """The envelope around every reply of the API."""

    success: bool = False
    errors: list[Json] | None = None
    result: Any = None
    result_info: Json | None = None


class Cloudflare:
    """A client for one API token. All reconciles with that token share it, and its rate limit."""

    def __init__(self, session: aiohttp.ClientSession, url: str, debounce_seconds: float) -> None:
        self._session = session
        self._url = url
        self._blocked_until = 0.0
        """The monotonic time until which the rate limit pauses all calls."""
        self.cache = ResultCache()
        self.debouncer = Debouncer(debounce_seconds)
        self.list_lock = asyncio.Lock()
        """Held while fetching a list for the cache, so that no other reconcile fetches it too."""

    async def get(self, path: str) -> Any:
        reply = await self._call("GET", path)
        return reply.result

    async def list(self, path: str, per_page: int, **filters: str) -> list[Json]:
        """Return all the items of a collection. It raises if some were missed between pages."""
        items: dict[str, Json] = {}
        for page in range(1, MAX_PAGES + 1):
            reply = await self._call("GET", path, None, page=page, per_page=per_page, **filters)
            if not isinstance(reply.result, list):
                break
            items |= {item["id"]: item for item in reply.result}
            info = reply.result_info or {}
            if len(items) == info.get("total_count"):
                return list(items.values())
            is_last_page = len(reply.result) < info.get("per_page", per_page)
            if is_last_page and "total_count" in info:
                break
            if is_last_page:
                return list(items.values())
        raise kw.Error(f"Cloudflare's list of {path.rpartition('/')[2]} came back incomplete")

    async def send(self, method: str, path: str, body: Json | None = None, **query: str) -> Any:
        """Make a request that changes something, and return its result."""
        reply = await self._call(method, path, body, **query)
        return reply.result

    async def _call(self, method: str, path: str, body: Json | None = None, **query: Any) -> _Reply:
        self._check_rate_limit()
        try:
            async with self._session.request(
                method, self._url + path, params=query, json=body, allow_redirects=False
            ) as response:
                raw = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise kw.Unreachable(f"Cloudflare did not answer: {type(error).__name__}") from None
        self._record_rate_limit(response)
        if response.status == 429:
            self._check_rate_limit()
        try:
            reply = msgspec.json.decode(raw, type=_Reply)
        except msgspec.DecodeError:  # A proxy sent this, so even a 404 says nothing of the object.
            raise kw.Unreachable(f"Cloudflare answered HTTP {response.status}") from None
        if 400 <= response.status < 500 and response.status not in (408, 429):
            raise Refused(response.status, reply.errors or [])
        if not reply.success or response.status >= 300:
            raise kw.Unreachable(f"Cloudflare answered HTTP {response.status}")
        return reply

    def _record_rate_limit(self, response: aiohttp.ClientResponse) -> None:
        """Pause further calls if a reply says that the rate limit is used up, or nearly so."""
        if response.status == 429:
            retry_after = response.headers.get("Retry-After", "")
            seconds = int(retry_after) if retry_after.isdecimal() else 300
            self._blocked_until = time.monotonic() + seconds
            return
        # In the header, r is the number of calls that remain, and t the seconds until the reset.
        fields = dict(re.findall(r"\b([rt])=(\d+)", response.headers.get("Ratelimit", "")))
        if "r" in fields and int(fields["r"]) < RESERVED_CALLS:
            self._blocked_until = time.monotonic() + int(fields.get("t", 60))

    def _check_rate_limit(self) -> None:
        seconds_left = self._blocked_until - time.monotonic()
        if seconds_left > 0:
            message = "Cloudflare's rate limit for this API token is used up; calls are paused"
            raise kw.Wait("RateLimited", message, timedelta(seconds=seconds_left + 0.1))


@contextlib.asynccontextmanager
async def connect(token: str, url: str, debounce_seconds: float = 0.5) -> AsyncIterator[Cloudflare]:
    """Open a client for the API at `url`. Changes are batched for at least `debounce_seconds`."""
    token = token.strip()
    # The pattern matches printable ASCII without spaces.
    if not re.fullmatch(r"[!-~]+", token):
        raise kw.Failed("Unauthorized", "the API token has spaces or odd characters in it")
    headers = {"Authorization": f"Bearer {token}"}
    timeout = aiohttp.ClientTimeout(total=60)
    async with aiohttp.ClientSession(headers=headers, timeout=timeout, trust_env=True) as session:
        yield Cloudflare(session, url.rstrip("/"), debounce_seconds)


@kw.provider
async def cloudflare(token: str) -> AsyncIterator[Cloudflare]:
    """Open a client for an API token."""
    async with connect(token, os.environ.get("CLOUDFLARE_BASE_URL", URL)) as api:
        yield api
