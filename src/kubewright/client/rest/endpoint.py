"""The requests for one kind, with replies as bytes. The typed client and the cache both use it."""

import functools
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from kubewright.client.errors import ApiError, NotFound, NotServed
from kubewright.client.rest import discovery
from kubewright.client.rest.transport import JSON, Query, Transport
from kubewright.client.wire import Page, parse
from kubewright.model.codec import encode
from kubewright.model.errors import Error
from kubewright.model.resource import Api
from kubewright.model.wire.redact import Redactor

ALL_NAMESPACES = "*"
"""Pass this as the `namespace` of a list or a watch to cover every namespace."""

PAGE_SIZE = 500
APPLY = "application/apply-patch+yaml"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_MERGE_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"


def metadata_only(suffix: str = "") -> str:
    """Return the Accept header that asks only for metadata. For a list, `suffix` is "List"."""
    return f"{JSON};as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1,{JSON}"


def name_selector(name: str) -> str:
    """Return the field selector for one name. RBAC objects' names may need the escaping."""
    escaped = name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
    return f"metadata.name={escaped}"


class Endpoint:
    """Builds the URLs of one kind, and sends requests to them."""

    def __init__(self, transport: Transport, api: Api) -> None:
        self.transport = transport
        self.api = api
        self.holds_secrets = api.group == "" and api.kind == "Secret"
        self._prefix = discovery.prefix(api.group, api.version)

    async def path(self, namespace: str, name: str | None = None, subresource: str = "") -> str:
        """Return the URL path of an object, or with no name that of the collection."""
        if self.api.guessed:
            self.api = await discovery.find(self.transport, self.api.api_version, self.api.kind)
        path = self._prefix
        if self.api.namespaced and (name is not None or namespace != ALL_NAMESPACES):
            path += f"/namespaces/{_segment(namespace)}"
        path += f"/{self.api.plural}"
        if name is not None:
            path += f"/{_segment(name)}"
        return f"{path}/{subresource}" if subresource else path

    async def call(
        self,
        method: str,
        namespace: str,
        name: str | None = None,
        subresource: str = "",
        *,
        query: Query | None = None,
        body: Any = None,
        **options: Any,
    ) -> bytes:
        """Send a request with `body` encoded as JSON, and return the body of the reply."""
        path = await self.path(namespace, name, subresource)
        try:
            data = None if body is None else encode(body)
        except TypeError as error:
            raise Error(f"cannot send this {self.api.kind}: {error}") from None
        try:
            return await self.transport.request(method, path, query, data, **options)
        except NotServed:
            raise self.not_served(subresource) from None
        except ApiError as error:
            if self.holds_secrets and body:  # The server's message may quote what it was sent.
                error.args = (_redactor_for(body)(str(error)),)
            raise

    async def get(self, namespace: str, name: str, **options: Any) -> bytes | None:
        try:
            return await self.call("GET", namespace, name, **options)
        except NotFound:
            return None

    async def pages(
        self, namespace: str, query: Query, accept: str = JSON
    ) -> AsyncIterator[tuple[str, list[bytes]]]:
        """Yield each page's resourceVersion and items. Together they are one consistent list."""
        query = {**query, "limit": str(PAGE_SIZE)}
        while True:
            page = parse(await self.call("GET", namespace, query=query, accept=accept), Page)
            yield page.metadata.resource_version, [bytes(item) for item in page.items or ()]
            if not page.metadata.continue_:
                return
            query = {**query, "continue": page.metadata.continue_}

    def not_served(self, subresource: str = "") -> NotServed:
        what = f"{self.api.name}/{subresource}" if subresource else self.api.name
        hint = "check that it is installed" if self.api.external else "run `kubewright install`"
        return NotServed(f"the cluster does not serve {what} {self.api.version}; {hint}", 404)


@functools.lru_cache(256)
def _segment(name: str) -> str:
    if name in ("", ".", "..", ALL_NAMESPACES) or "/" in name or "%" in name:
        raise Error(f"{name!r} cannot be the name of an object or a namespace")
    return quote(name, safe="")


def _redactor_for(body: Any) -> Redactor:
    """Return a redactor for the values in a Secret, or in a JSON patch for one."""
    redactor = Redactor()
    if isinstance(body, dict):
        redactor.learn(body)
    else:
        for step in body:
            value = step.get("value")
            redactor.learn({"data": value if isinstance(value, dict) else {"": value}})
    return redactor
