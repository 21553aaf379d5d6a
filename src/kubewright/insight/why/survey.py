"""Reads of any kind, each made once. What may not be read is noted, and passed over."""

import asyncio
import contextlib
import difflib
from collections.abc import Iterator
from typing import Any

import msgspec

from kubewright.client.client import Client, rest_of
from kubewright.client.errors import ApiError, Forbidden
from kubewright.client.rest import discovery
from kubewright.client.rest.endpoint import ALL_NAMESPACES, Endpoint, metadata_only
from kubewright.client.wire import PartialObjectMeta, metadata_of
from kubewright.manifests.options import Json
from kubewright.model.errors import Error
from kubewright.model.resource import Api
from kubewright.runtime.base import well_known

_NOT_CHILDREN = "Event", "ComponentStatus", "Endpoints", "EndpointSlice", "ControllerRevision"


class Unreadable(Exception):
    """Whether the object exists is not known."""


class Survey:
    def __init__(self, client: Client, apis: list[Api]) -> None:
        self._transport = rest_of(client).transport
        self.apis: dict[tuple[str, str], Api] = {}
        for api in apis:  # the preferred version comes first
            self.apis.setdefault((api.group, api.kind), api)
        self.unread: set[str] = set()
        self._lists: dict[tuple[Any, ...], list[bytes]] = {}

    async def named(self, text: str) -> Api:
        """The kind that kubectl would take `text` for."""
        names: dict[str, Api] = {}
        for api in self.apis.values():
            for name in (api.plural, api.kind.lower(), *api.short_names):
                for form in (name, f"{name}.{api.group}", f"{name}.{api.version}.{api.group}"):
                    names.setdefault(form, api)
        if text.lower() not in names:  # a CRD can choose a singular that is not its kind
            for crd in await self.objects("apiextensions.k8s.io", "CustomResourceDefinition", ""):
                group, its = crd["spec"]["group"], crd["spec"]["names"]
                if found := self.apis.get((group, its["kind"])):
                    names |= {its["singular"]: found, f"{its['singular']}.{group}": found}
        if text.lower() in names:
            return names[text.lower()]
        near = difflib.get_close_matches(text.lower(), names, 1, 0.75)
        mend = f"did you mean {near[0]}?" if near else "see `kubectl api-resources`"
        raise Error(f"the cluster has no kind {text!r}; {mend}")

    async def get(self, api: Api, namespace: str, name: str) -> Json | None:
        """Of a Secret's data, only the keys are kept."""
        try:
            raw = await Endpoint(self._transport, api).get(namespace, name)
        except Forbidden:
            self.unread.add(api.name)
            raise Unreadable from None
        return None if raw is None else _decoded(api, raw)

    async def objects(self, group: str, kind: str, namespace: str, **query: str) -> list[Json]:
        api = self.apis.get((group, kind))
        return (
            [_decoded(api, raw) for raw in await self._list(api, namespace, query)] if api else []
        )

    async def heads(self, namespace: str, **query: str) -> list[tuple[Api, PartialObjectMeta]]:
        """The metadata of everything in a namespace, or in the cluster."""
        apis = [api for api in self.apis.values() if api.kind not in _NOT_CHILDREN]
        apis = [api for api in apis if api.namespaced or namespace == ALL_NAMESPACES]
        lists = [self._list(api, namespace, query, metadata_only("List")) for api in apis]
        found = zip(apis, await asyncio.gather(*lists), strict=True)
        return [(api, metadata_of(raw)) for api, items in found for raw in items]

    async def marked(self) -> list[tuple[Api, PartialObjectMeta]]:
        """The children of kubewright's operators, which may be in any namespace."""
        unread = set(self.unread)
        try:
            return await self.heads(ALL_NAMESPACES, labelSelector=well_known.OWNER_UID)
        finally:
            self.unread = unread  # few users may list across namespaces, and that is no news

    async def has_status(self, api: Api) -> bool:
        raw = await self._transport.request("GET", discovery.prefix(api.group, api.version))
        return any(
            r["name"] == f"{api.plural}/status" for r in msgspec.json.decode(raw)["resources"]
        )

    async def _list(
        self, api: Api, namespace: str, query: dict[str, str], *accept: str
    ) -> list[bytes]:
        key = api, namespace, *query.items(), *accept
        if key not in self._lists:
            self._lists[key] = []
            with self._noting(api):
                pages = Endpoint(self._transport, api).pages(namespace, query, *accept)
                self._lists[key] = [raw async for _, items in pages for raw in items]
        return self._lists[key]

    @contextlib.contextmanager
    def _noting(self, api: Api) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            reviews = api.kind.endswith("Review") or api.kind == "Binding"
            if error.code not in (404, 405) and not reviews:
                self.unread.add(api.name)


def _decoded(api: Api, raw: bytes) -> Json:
    obj: Json = msgspec.json.decode(raw) | {"apiVersion": api.api_version, "kind": api.kind}
    if (api.group, api.kind) == ("", "Secret"):
        obj["data"] = dict.fromkeys(obj.get("data") or ())
    return obj
