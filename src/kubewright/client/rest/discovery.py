"""API discovery: asking the server which kinds it serves."""

import asyncio
from typing import Any
from urllib.parse import quote

import msgspec

from kubewright.client.errors import ApiError, NotServed
from kubewright.client.rest.transport import Transport
from kubewright.model.resource import Api


async def served_in(transport: Transport, api_version: str) -> list[Api]:
    """Return the kinds of one group and version, or none if the server does not have it."""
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
    """Return every kind in every version, with each group's preferred version first.

    A group whose own server is down is left out, as kubectl leaves it out.
    """
    groups = (await _get(transport, "/apis"))["groups"]
    versions = ["v1"]
    for group in groups:
        versions += [version["groupVersion"] for version in group["versions"]]
    requests = [served_in(transport, version) for version in versions]
    found = await asyncio.gather(*requests, return_exceptions=True)
    apis = []
    for result in found:
        if isinstance(result, list):
            apis += result
        elif not (isinstance(result, ApiError) and result.code == 503):
            raise result
    return apis


async def find(transport: Transport, api_version: str, kind: str) -> Api:
    for api in await served_in(transport, api_version):
        if api.kind == kind:
            return api
    raise NotServed(f"the cluster does not serve {kind} in {api_version}; install its CRD", 404)


def prefix(group: str, version: str) -> str:
    """Return the start of the URL path for a group and version."""
    group = quote(group, safe="")
    version = quote(version, safe="")
    return f"/apis/{group}/{version}" if group else f"/api/{version}"


async def _get(transport: Transport, path: str) -> Any:
    return msgspec.json.decode(await transport.request("GET", path))
