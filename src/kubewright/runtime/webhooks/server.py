"""The HTTPS server that the API server calls. Every replica runs it, leader or not."""

import asyncio
import contextlib
import time
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from kubewright.client.client import Client, rest_client_of
from kubewright.model.codec import encode
from kubewright.runtime.base import exits
from kubewright.runtime.base.stats import WebhookStats
from kubewright.runtime.base.threads import in_thread
from kubewright.runtime.context import unawaited
from kubewright.runtime.operator import Operator
from kubewright.runtime.webhooks import admission, certificates, conversion
from kubewright.runtime.webhooks.https import CertificateSource, HttpsServer
from kubewright.runtime.webhooks.registration import CONVERT

MAX_BODY = 64 << 20
"""A conversion can carry a whole page of a list."""


class WebhookServer:
    """Serves an operator's admission and conversion webhooks, and reloads its certificate."""

    def __init__(self, operator: Operator, client: Client, cert_dir: Path | None) -> None:
        self._operator = operator
        self._client = client
        source: CertificateSource
        if cert_dir:
            source = certificates.Folder(cert_dir)
        else:
            source = certificates.SelfManaged(operator, client)
        poll = rest_client_of(client).deadlines.certificate_poll
        self._server = HttpsServer("webhook", source, poll)
        self._hooks = {hook.path: hook for hook in operator.webhooks}
        self.stats = {path: WebhookStats() for path in self._hooks}
        if operator.conversions:
            self.stats[CONVERT] = WebhookStats()

    def problems(self) -> list[str]:
        return [f"webhooks: {self._server.problem}"] if self._server.problem else []

    def serving(
        self, address: tuple[str | None, int]
    ) -> contextlib.AbstractAsyncContextManager[None]:
        exits.convert_to_task_errors(asyncio.get_running_loop(), unawaited.note_task)
        return self._server.serving(address, self._handle, MAX_BODY)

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
                response = await admission.admit(self._hooks[path], request, self._client)
            envelope = {"apiVersion": review["apiVersion"], "kind": review["kind"]}
        except (msgspec.DecodeError, RecursionError, LookupError, TypeError, AttributeError):
            raise web.HTTPBadRequest(text="expected a review from an API server\n") from None
        return envelope | {"response": {"uid": uid, **response}}
