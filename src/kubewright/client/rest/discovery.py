"""What a server serves."""

import asyncio
from typing import Any
from urllib.parse import quote

import msgspec

from kubewright.client.errors import NotServed
from kubewright.client.rest.transport import Transport
from kubewright.model.resource import Api


async def served_in(transport: Transport, api_version: str) -> list[Api]:
    """The kinds of one group and version; none if the server does not have it."""
    group, _, version = api_version.rpartition("/")
    try:
        listed = await _get(transport, prefix(group, version))
    except NotServed:
        return []
    return [
        Api(
            group,
            version,
            item["kind"],
            item["name"],
            namespaced=item["namespaced"],
            external=True,
            short_names=tuple(item.get("shortNames") or ()),
            categories=tuple(item.get("categories") or ()),
        )
        for item in listed.get("resources") or ()
        if "/" not in item["name"]
    ]


async def served(transport: Transport) -> list[Api]:
    """Every kind in every version, a group's preferred version first.

    A group whose own server is down is left out, as kubectl leaves it out.
    """
    groups = (await _get(transport, "/apis"))["groups"]
    versions = ["v1", *(v["groupVersion"] for group in groups for v in group["versions"])]
    found = await asyncio.gather(
        *(served_in(transport, v) for v in versions), return_exceptions=True
    )
    apis = []
    for result in found:
        if isinstance(result, list):
            apis += result
        elif getattr(result, "code", 0) != 503:
            raise result
    return apis


async def find(transport: Transport, api_version: str, kind: str) -> Api:
    for api in await served_in(transport, api_version):
        if api.kind == kind:
            return api
    raise NotServed(f"the cluster does not serve {kind} in {api_version}; install its CRD", 404)


def prefix(group: str, version: str) -> str:
    group, version = quote(group, safe=""), quote(version, safe="")
    return f"/apis/{group}/{version}" if group else f"/api/{version}"


async def _get(transport: Transport, path: str) -> Any:
    return msgspec.json.decode(await transport.request("GET", path))
