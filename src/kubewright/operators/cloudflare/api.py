"""The few calls of Cloudflare's API that are needed. Its own SDK would double this process."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator, Hashable
from datetime import timedelta
from typing import Any

import aiohttp
import msgspec

import kubewright as kw

Json = dict[str, Any]

URL = "https://api.cloudflare.com/client/v4"
RESERVE = 50
"""So many of the token's calls in each window are left to people, who share its limit."""


class Refused(kw.Failed):
    """Cloudflare will not do this, however often it is asked."""

    def __init__(self, status: int, errors: list[Json]) -> None:
        said = "; ".join(f"{e.get('message')} ({e.get('code')})" for e in errors)
        self.status, self.codes = status, {error.get("code") for error in errors}
        denied = status in (401, 403) or bool(self.codes & {6003, 10000})
        mend = "; check the API token and its permissions" if denied else ""
        message = f"Cloudflare answered: {said or f'HTTP {status}'}{mend}"
        super().__init__("Unauthorized" if denied else "Refused", message)


class _Reply(msgspec.Struct):
    success: bool = False
    errors: list[Json] | None = None
    result: Any = None
    result_info: Json | None = None


class Cloudflare:
    """One for each token, so that all its users share one rate limit."""

    def __init__(self, session: aiohttp.ClientSession, url: str, pause: float) -> None:
        self._session, self._url, self._pause = session, url, pause
        self._blocked_until = 0.0
        self._bursts: dict[Hashable, tuple[float, float]] = {}
        self.listing = asyncio.Lock()
        """Held while a list is fetched that other passes would want too."""
        self.memo: dict[Hashable, tuple[float, object, Any]] = {}
        """For `recall` and `remember`."""

    async def gather(self, topic: Hashable) -> None:
        """Pause so that changes pile up. In a burst each pause is twice the last, up to 16 s."""
        pause, ended = self._bursts.get(topic, (0, 0))
        busy = time.monotonic() - ended < 10 * self._pause
        pause = min(2 * pause, 32 * self._pause) if busy else self._pause
        await asyncio.sleep(pause)
        self._bursts[topic] = pause, time.monotonic()

    async def get(self, path: str) -> Any:
        return (await self._call("GET", path)).result

    async def list(self, path: str, per_page: int, **filters: str) -> list[Json]:
        """Whole, or not at all: a list that shifts between its pages raises."""
        items: dict[str, Json] = {}
        for page in range(1, 1000):
            reply = await self._call("GET", path, None, page=page, per_page=per_page, **filters)
            if not isinstance(reply.result, list):
                break
            items |= {item["id"]: item for item in reply.result}
            info = reply.result_info or {}
            if len(items) == info.get("total_count"):
                return list(items.values())
            if len(reply.result) < info.get("per_page", per_page):
                if "total_count" in info:
                    break
                return list(items.values())
        raise kw.Error(f"Cloudflare's list of {path.rpartition('/')[2]} came back incomplete")

    async def send(self, method: str, path: str, body: Json | None = None, **query: str) -> Any:
        return (await self._call(method, path, body, **query)).result

    async def _call(self, method: str, path: str, body: Json | None = None, **query: Any) -> _Reply:
        self._check_limit()
        try:
            async with self._session.request(
                method, self._url + path, params=query, json=body, allow_redirects=False
            ) as response:
                raw = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise kw.Unreachable(f"Cloudflare did not answer: {type(error).__name__}") from None
        self._note_limit(response)
        if response.status == 429:
            self._check_limit()
        try:
            reply = msgspec.json.decode(raw, type=_Reply)
        except msgspec.DecodeError:  # not the API's own word, so it says nothing of any object
            raise kw.Unreachable(f"Cloudflare answered HTTP {response.status}") from None
        if 400 <= response.status < 500 and response.status not in (408, 429):
            raise Refused(response.status, reply.errors or [])
        if not reply.success or response.status >= 300:
            raise kw.Unreachable(f"Cloudflare answered HTTP {response.status}")
        return reply

    def _note_limit(self, response: aiohttp.ClientResponse) -> None:
        told = dict(re.findall(r"\b([rt])=(\d+)", response.headers.get("Ratelimit", "")))
        if response.status == 429:
            after = response.headers.get("Retry-After", "")
            self._blocked_until = time.monotonic() + (int(after) if after.isdecimal() else 300)
        elif int(told.get("r", RESERVE)) < RESERVE:
            self._blocked_until = time.monotonic() + int(told.get("t", 60))

    def _check_limit(self) -> None:
        if (left := self._blocked_until - time.monotonic()) > 0:
            message = "Cloudflare's rate limit for this API token is used up; calls are paused"
            raise kw.Wait("RateLimited", message, timedelta(seconds=left + 0.1))


@contextlib.asynccontextmanager
async def connect(token: str, url: str, pause: float = 0.5) -> AsyncIterator[Cloudflare]:
    if not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise kw.Failed("Unauthorized", "the API token has spaces or odd characters in it")
    headers, timeout = {"Authorization": f"Bearer {token}"}, aiohttp.ClientTimeout(total=60)
    async with aiohttp.ClientSession(headers=headers, timeout=timeout, trust_env=True) as session:
        yield Cloudflare(session, url.rstrip("/"), pause)


@kw.provider
async def cloudflare(token: str) -> AsyncIterator[Cloudflare]:
    async with connect(token, os.environ.get("CLOUDFLARE_BASE_URL", URL)) as api:
        yield api


def recall(api: Cloudflare, topic: Hashable, inputs: object = None) -> Any:
    """What was worked out from equal inputs a short while ago. Most passes then make no call."""
    until, theirs, result = api.memo.get(topic, (0, None, None))
    return result if time.monotonic() < until and theirs == inputs else None


def remember(api: Cloudflare, topic: Hashable, inputs: object, result: Any, seconds: float) -> None:
    now = time.monotonic()
    api.memo = {key: kept for key, kept in api.memo.items() if kept[0] > now}
    api.memo[topic] = now + seconds, inputs, result
