"""Reads objects of any kind for `why`, as plain JSON.

The user may lack permission for some kinds. Those are noted and skipped, so that the rest can
still be explained. Each list is fetched only once.
"""

import asyncio
import difflib
from typing import NamedTuple

import msgspec

from kubewright.client.client import Client, rest_client_of
from kubewright.client.errors import ApiError, Forbidden
from kubewright.client.rest import discovery
from kubewright.client.rest.endpoint import ALL_NAMESPACES, Endpoint, metadata_only
from kubewright.client.wire import PartialObjectMeta, metadata_of
from kubewright.model.codec import Json
from kubewright.model.errors import Error
from kubewright.model.resource import Api
from kubewright.runtime.base import well_known

# These would only clutter the tree.
_SKIPPED_KINDS = ("Event", "ComponentStatus", "Endpoints", "EndpointSlice", "ControllerRevision")


class Unreadable(Exception):
    """The user may not read an object, so it is not known whether it exists."""


class ListedObject(NamedTuple):
    """The kind and the metadata of an object whose content has not been read."""

    api: Api
    metadata: PartialObjectMeta


class _ListRequest(NamedTuple):
    """The key under which a list is cached."""

    api: Api
    namespace: str
    query: tuple[tuple[str, str], ...]
    only_metadata: bool


class ClusterReader:
    """Reads the cluster on behalf of one explanation."""

    def __init__(self, client: Client, apis: list[Api]) -> None:
        self._transport = rest_client_of(client).transport
        self._lists: dict[_ListRequest, list[bytes]] = {}
        self.unreadable_kinds: set[str] = set()
        self.apis: dict[tuple[str, str], Api] = {}
        """The preferred version of each kind that is served, by group and kind."""
        for api in apis:  # Discovery lists the preferred version first.
            self.apis.setdefault((api.group, api.kind), api)

    async def resolve_kind(self, text: str) -> Api:
        """Return the kind that kubectl would understand by a name such as `deploy`."""
        wanted = text.lower()
        by_name = self._kinds_by_name()
        if wanted not in by_name:  # A CRD can choose a singular name that differs from its kind.
            by_name |= await self._kinds_by_crd_singular()
        if wanted in by_name:
            return by_name[wanted]
        similar = difflib.get_close_matches(wanted, by_name, n=1, cutoff=0.75)
        hint = f"did you mean {similar[0]}?" if similar else "see `kubectl api-resources`"
        raise Error(f"the cluster has no kind {text!r}; {hint}")

    async def get(self, api: Api, namespace: str, name: str) -> Json | None:
        """Return an object, or None if it does not exist. Raise `Unreadable` if it is forbidden."""
        try:
            raw = await Endpoint(self._transport, api).get(namespace, name)
        except Forbidden:
            self.unreadable_kinds.add(api.name)
            raise Unreadable from None
        if raw is None:
            return None
        return _decode(api, raw)

    async def list_objects(self, group: str, kind: str, namespace: str, **query: str) -> list[Json]:
        """List a kind. The result is empty if the kind is not served, or may not be read."""
        api = self.apis.get((group, kind))
        if api is None:
            return []
        return [_decode(api, raw) for raw in await self._list(api, namespace, query)]

    async def list_all_kinds(self, namespace: str, **query: str) -> list[ListedObject]:
        """List the metadata of everything in a namespace, or in the cluster."""
        apis = [api for api in self.apis.values() if api.kind not in _SKIPPED_KINDS]
        if namespace != ALL_NAMESPACES:
            apis = [api for api in apis if api.namespaced]
        lists = await asyncio.gather(
            *(self._list(api, namespace, query, only_metadata=True) for api in apis)
        )
        return [
            ListedObject(api, metadata_of(raw))
            for api, items in zip(apis, lists, strict=True)
            for raw in items
        ]

    async def list_labelled_children(self) -> list[ListedObject]:
        """List the children of all kubewright operators, in any namespace, by their owner label."""
        already_unreadable = set(self.unreadable_kinds)
        try:
            return await self.list_all_kinds(ALL_NAMESPACES, labelSelector=well_known.OWNER_UID)
        finally:
            # Few users may list across namespaces, so a refusal here is not worth a note.
            self.unreadable_kinds = already_unreadable

    async def has_status_subresource(self, api: Api) -> bool:
        raw = await self._transport.request("GET", discovery.prefix(api.group, api.version))
        resources = msgspec.json.decode(raw)["resources"]
        return any(resource["name"] == f"{api.plural}/status" for resource in resources)

    def _kinds_by_name(self) -> dict[str, Api]:
        by_name: dict[str, Api] = {}
        for api in self.apis.values():
            for name in (api.plural, api.kind.lower(), *api.short_names):
                by_name.setdefault(name, api)
                by_name.setdefault(f"{name}.{api.group}", api)
                by_name.setdefault(f"{name}.{api.version}.{api.group}", api)
        return by_name

    async def _kinds_by_crd_singular(self) -> dict[str, Api]:
        by_name = {}
        for crd in await self.list_objects("apiextensions.k8s.io", "CustomResourceDefinition", ""):
            group = crd["spec"]["group"]
            names = crd["spec"]["names"]
            api = self.apis.get((group, names["kind"]))
            if api is not None:
                by_name[names["singular"]] = api
                by_name[f"{names['singular']}.{group}"] = api
        return by_name

    async def _list(
        self, api: Api, namespace: str, query: dict[str, str], only_metadata: bool = False
    ) -> list[bytes]:
        key = _ListRequest(api, namespace, tuple(query.items()), only_metadata)
        if key in self._lists:
            return self._lists[key]
        self._lists[key] = []
        endpoint = Endpoint(self._transport, api)
        if only_metadata:
            pages = endpoint.pages(namespace, query, metadata_only("List"))
        else:
            pages = endpoint.pages(namespace, query)
        try:
            self._lists[key] = [raw async for _, items in pages for raw in items]
        except ApiError as error:
            if not _can_never_be_listed(api, error):
                self.unreadable_kinds.add(api.name)
        return self._lists[key]


def is_custom_kind(api: Api) -> bool:
    """Tell whether a kind's API group is not one of Kubernetes' own."""
    return "." in api.group and not api.group.endswith(".k8s.io")


def _can_never_be_listed(api: Api, error: ApiError) -> bool:
    """Tell whether a list failed because the kind is gone, or is one that can only be created."""
    return error.code in (404, 405) or api.kind.endswith("Review") or api.kind == "Binding"


def _decode(api: Api, raw: bytes) -> Json:
    """Decode an object. Of a Secret's data, only the keys are kept."""
    obj: Json = msgspec.json.decode(raw)
    obj["apiVersion"] = api.api_version
    obj["kind"] = api.kind
    if api.group == "" and api.kind == "Secret":
        # This keeps each key, with None as its value.
        obj["data"] = dict.fromkeys(obj.get("data") or ())
    return obj
