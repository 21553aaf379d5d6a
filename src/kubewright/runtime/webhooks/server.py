"""The HTTPS server that the API server calls. Every replica runs it, leader or not."""

import asyncio
import contextlib
import logging
import ssl
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from kubewright.client import tls
from kubewright.client.client import Client
from kubewright.client.errors import AlreadyExists, Conflict
from kubewright.model.codec import encode
from kubewright.model.errors import Error
from kubewright.runtime.operator import Operator
from kubewright.runtime.serving import listening
from kubewright.runtime.stats import Histogram
from kubewright.runtime.sync import in_thread
from kubewright.runtime.webhooks import admission, certificates, conversion
from kubewright.runtime.webhooks.certificates import CONVERT

log = logging.getLogger("kubewright.webhooks")

MAX_BODY = 64 << 20
"""A conversion can carry a whole page of a list."""


@dataclass
class Stats:
    codes: Counter[str] = field(default_factory=lambda: Counter({"200": 0}))
    latency: Histogram = field(default_factory=Histogram)
    in_flight: int = 0


class WebhookServer:
    def __init__(self, operator: Operator, client: Client, cert_dir: Path | None) -> None:
        self._operator, self._poll = operator, client._transport.deadlines.certificate_poll
        self._source = (
            certificates.Folder(cert_dir)
            if cert_dir
            else certificates.SelfManaged(operator, client)
        )
        self._hooks = {hook.path: hook for hook in operator.webhooks}
        self.stats = {
            path: Stats() for path in [*self._hooks, *[CONVERT][: len(operator.conversions)]]
        }
        self._identity = b""
        self._context: ssl.SSLContext | None = None
        self._trouble = "no certificate yet"

    def problems(self) -> list[str]:
        return [f"webhooks: {self._trouble}"] if self._trouble and not self._context else []

    @contextlib.asynccontextmanager
    async def serving(self, address: tuple[str | None, int]) -> AsyncIterator[None]:
        front = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        front.sni_callback = self._choose_certificate  # OpenSSL calls it with or without a name
        app = web.Application(client_max_size=MAX_BODY)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
        await runner.setup()
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(runner.cleanup)
            with listening(address[1], "--webhook-bind-address"):
                await web.TCPSite(runner, *address, ssl_context=front).start()
            await self._reload()
            tending = asyncio.create_task(self._tend())
            try:
                yield
            finally:
                tending.cancel()

    def _choose_certificate(self, connection: Any, name: str | None, front: Any) -> None:
        if self._context:
            connection.context = self._context

    async def _tend(self) -> None:
        while True:
            await asyncio.sleep(self._poll if self._context else min(self._poll, 1))
            await self._reload()

    async def _reload(self) -> None:
        """Whatever goes wrong, the last good certificate stays in use."""
        trouble = ""
        try:
            identity = await self._source.current()
            if identity and identity != self._identity:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                tls.load_identity(context, identity)
                self._identity, self._context = identity, context
                log.info("Serving webhooks with a new certificate")
        except (AlreadyExists, Conflict):  # another replica made that step
            return
        except Exception as error:
            trouble = str(error) if isinstance(error, Error) else repr(error)
            if trouble != self._trouble:
                log.warning("Cannot refresh the webhook certificate: %s", trouble)
        self._trouble = trouble

    async def _handle(self, request: web.Request) -> web.Response:
        if request.method != "POST" or request.path not in self.stats:
            raise web.HTTPNotFound
        stats, began, code = self.stats[request.path], time.monotonic(), 500
        stats.in_flight += 1
        try:
            body, code = encode(await self._answer(request.path, await request.read())), 200
            return web.Response(body=body, content_type="application/json")
        except web.HTTPException as refusal:
            code = refusal.status
            raise
        finally:
            stats.in_flight -= 1
            stats.codes[str(code)] += 1
            stats.latency.observe(time.monotonic() - began)

    async def _answer(self, path: str, body: bytes) -> dict[str, Any]:
        try:
            review = msgspec.json.decode(body)
            request, uid = review["request"], review["request"]["uid"]
            if path == CONVERT:
                response = await in_thread(conversion.review, self._operator.conversions, request)
            else:
                response = await admission.admit(self._hooks[path], request)
            envelope = {"apiVersion": review["apiVersion"], "kind": review["kind"]}
        except (msgspec.DecodeError, RecursionError, LookupError, TypeError, AttributeError):
            raise web.HTTPBadRequest(text="expected a review from an API server\n") from None
        return envelope | {"response": {"uid": uid, **response}}
