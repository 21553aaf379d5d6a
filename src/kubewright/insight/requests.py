"""A place between a client and its connections, from which every request can be seen or altered."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

import msgspec

from kubewright.client.auth.credentials import Credential
from kubewright.client.client import Client, rest_of
from kubewright.client.http.types import Backend, Headers, Reply
from kubewright.client.rest.endpoint import APPLY
from kubewright.model.codec import encode
from kubewright.model.resource import Api
from kubewright.runtime.base.apis import EVENT


@dataclass(frozen=True)
class Address:
    group: str = ""
    plural: str = ""
    """Empty for discovery."""
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    @classmethod
    def of(cls, path: str) -> "Address":
        steps = [unquote(step) for step in path.strip("/").split("/")]
        group, rest = ("".join(steps[1:2]), steps[3:]) if steps[0] == "apis" else ("", steps[2:])
        inside = rest[:1] == ["namespaces"] and rest[2:] not in ([], ["status"], ["finalize"])
        namespace, rest = (rest[1], rest[2:]) if inside else ("", rest)
        plural, name, subresource, *_ = *rest, "", "", ""
        return cls(group, plural, namespace, name, subresource)

    def is_of(self, api: Api) -> bool:
        return (self.group, self.plural) == (api.group, api.plural)


@dataclass(frozen=True)
class Request:
    method: str
    """CONNECT for exec and port-forward."""
    path: str
    query: dict[str, str]
    headers: Headers
    body: Any = None

    @cached_property
    def address(self) -> Address:
        return Address.of(self.path)

    @property
    def name(self) -> str:
        return self.address.name or self.body.get("metadata", {}).get("name", "")

    @property
    def content_type(self) -> str:
        return dict(self.headers).get("Content-Type", "")

    @property
    def is_event(self) -> bool:
        return self.address.is_of(EVENT)

    @property
    def is_write(self) -> bool:
        return self.method not in ("GET", "CONNECT") and "dryRun" not in self.query

    @property
    def verb(self) -> str:
        if self.address.subresource == "eviction":
            return "evict"
        names = {"POST": "create", "PUT": "replace", "DELETE": "delete"}
        return "apply" if self.content_type == APPLY else names.get(self.method, "patch")


Forward = Callable[[Request], Awaitable[Reply]]
Handler = Callable[[Request, Forward], Awaitable[Reply]]


def intercept(client: Client, handler: Handler) -> None:
    """From now on `handler` answers each request, and may pass it on, or another in its place."""
    rest_of(client).transport.add_middleware(lambda backend: _Interceptor(backend, handler))


def reply(body: Any, code: int = 200) -> Reply:
    return Reply(code, encode(body))


def refusal(code: int, reason: str, message: str, name: str = "") -> Reply:
    status = {"kind": "Status", "code": code, "reason": reason, "message": message}
    return reply(status | {"details": {"name": name}}, code)


class _Interceptor:
    """A backend that gives each request, parsed, to a handler."""

    def __init__(self, backend: Backend, handler: Handler) -> None:
        self._backend = backend
        self._handler = handler

    async def send(
        self,
        method: str,
        target: str,
        headers: Headers,
        body: bytes | None,
        credential: Credential,
        *,
        pooled: bool,
        stream: bool = False,
    ) -> Reply:
        def forward(request: Request) -> Awaitable[Reply]:
            data = None if request.body is None else encode(request.body)
            url = f"{request.path}?{urlencode(request.query)}" if request.query else request.path
            return self._backend.send(
                request.method, url, request.headers, data, credential, pooled=pooled, stream=stream
            )

        path, _, query = target.partition("?")
        parsed = msgspec.json.decode(body) if body else None
        request = Request(method, path, dict(parse_qsl(query)), headers, parsed)
        return await self._handler(request, forward)

    async def websocket(
        self, target: str, protocols: Sequence[str], credential: Credential
    ) -> Reply:
        request = Request("CONNECT", target.partition("?")[0], {}, [])
        return await self._handler(
            request, lambda _: self._backend.websocket(target, protocols, credential)
        )
