"""The HTTPS server that the API server calls. Every replica runs it, leader or not."""

import asyncio
import contextlib
import logging
import ssl
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from kubewright.client import tls
from kubewright.client.client import Client, rest_client_of
from kubewright.client.errors import AlreadyExists, Conflict
from kubewright.model.codec import encode
from kubewright.model.errors import Error
from kubewright.runtime.base import exits
from kubewright.runtime.base.httpserver import listening
from kubewright.runtime.base.stats import WebhookStats
from kubewright.runtime.base.threads import in_thread
from kubewright.runtime.operator import Operator
from kubewright.runtime.webhooks import admission, certificates, conversion
from kubewright.runtime.webhooks.registration import CONVERT

log = logging.getLogger("kubewright.webhooks")

MAX_BODY = 64 << 20
"""A conversion can carry a whole page of a list."""


class WebhookServer:
    """Serves an operator's admission and conversion webhooks, and reloads its certificate."""

    def __init__(self, operator: Operator, client: Client, cert_dir: Path | None) -> None:
        self._operator = operator
        self._poll = rest_client_of(client).deadlines.certificate_poll
        self._source: certificates.Folder | certificates.SelfManaged
        if cert_dir:
            self._source = certificates.Folder(cert_dir)
        else:
            self._source = certificates.SelfManaged(operator, client)
        self._hooks = {hook.path: hook for hook in operator.webhooks}
        self.stats = {path: WebhookStats() for path in self._hooks}
        if operator.conversions:
            self.stats[CONVERT] = WebhookStats()
        self._identity = b""
        """The certificate and key that are being served, in PEM."""
        self._context: ssl.SSLContext | None = None
        self._problem = "no certificate yet"

    def problems(self) -> list[str]:
        return [f"webhooks: {self._problem}"] if self._problem and not self._context else []

    @contextlib.asynccontextmanager
    async def serving(self, address: tuple[str | None, int]) -> AsyncIterator[None]:
        exits.convert_to_task_errors(asyncio.get_running_loop())
        # It has no certificate. Each handshake switches to the latest context, so that a new
        # certificate needs no restart.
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
            reloading = asyncio.create_task(self._reload_periodically())
            try:
                yield
            finally:
                reloading.cancel()

    def _choose_certificate(self, connection: Any, name: str | None, front: Any) -> None:
        if self._context:
            connection.context = self._context

    async def _reload_periodically(self) -> None:
        while True:
            await asyncio.sleep(self._poll if self._context else min(self._poll, 1))
            await self._reload()

    async def _reload(self) -> None:
        """Load the current certificate. Whatever goes wrong, the last good one stays in use."""
        problem = ""
        try:
            identity = await self._source.current()
            if identity and identity != self._identity:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                tls.load_identity(context, identity)
                self._identity = identity
                self._context = context
                log.info("Serving webhooks with a new certificate")
        except (AlreadyExists, Conflict):  # another replica has just made the same write
            return
        except Exception as error:
            problem = str(error) if isinstance(error, Error) else repr(error)
            if problem != self._problem:
                log.warning("Cannot refresh the webhook certificate: %s", problem)
        self._problem = problem

    async def _handle(self, request: web.Request) -> web.Response:
        if request.method != "POST" or request.path not in self.stats:
            raise web.HTTPNotFound
        stats = self.stats[request.path]
        began = time.monotonic()
        code = 500
        stats.in_flight += 1
        try:
            body = encode(await self._answer(request.path, await request.read()))
            code = 200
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
            request = review["request"]
            uid = request["uid"]
            if path == CONVERT:
                response = await in_thread(conversion.review, self._operator.conversions, request)
            else:
                response = await admission.admit(self._hooks[path], request)
            envelope = {"apiVersion": review["apiVersion"], "kind": review["kind"]}
        except (msgspec.DecodeError, RecursionError, LookupError, TypeError, AttributeError):
            raise web.HTTPBadRequest(text="expected a review from an API server\n") from None
        return envelope | {"response": {"uid": uid, **response}}
