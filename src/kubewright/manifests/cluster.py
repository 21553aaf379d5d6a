"""Puts manifests into a cluster, and takes CRDs out again with care for what they hold."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any

from kubewright.client.client import Client, rest_of
from kubewright.client.errors import Conflict, NotFound, NotServed
from kubewright.client.rest.endpoint import ALL_NAMESPACES, JSON_PATCH, MERGE_PATCH, metadata_only
from kubewright.client.wire import PartialObjectMeta, metadata_of
from kubewright.k8s.lookup import from_dict
from kubewright.manifests.options import Json
from kubewright.model import yaml
from kubewright.model.errors import Error
from kubewright.model.readiness import is_ready
from kubewright.model.resource import Resource, describe, untyped
from kubewright.runtime.base import well_known
from kubewright.runtime.base.apis import CRD
from kubewright.runtime.operator import Operator
from kubewright.runtime.webhooks.registration import callers

_Crd = untyped(CRD)


async def resolve(client: Client, data: Json) -> Resource:
    """Any object, with a class from discovery, so that the server alone judges its fields."""
    return from_dict(data, await client.kind(data["apiVersion"], data["kind"]))


async def apply(client: Client, objects: Iterable[Json]) -> list[Resource]:
    """Server-side, in order. A CRD is being served by the time that the next object is applied."""
    applied = []
    for data in objects:
        applied.append(live := await client.apply(await resolve(client, data), force=True))
        if live.kind == CRD.kind:
            await _await_served(client, data)
    return applied


async def installed_crds(client: Client) -> list[Json]:
    return [crd.to_dict() for crd in await client.list(_Crd)]


def crds_in(files: Iterable[Path]) -> list[Json]:
    return [data for file in files for data in yaml.load_objects(file) if data["kind"] == CRD.kind]


async def _await_served(client: Client, crd: Json) -> None:
    name, spec, deadline = crd["metadata"]["name"], crd["spec"], time.monotonic() + 60
    version = next(version["name"] for version in spec["versions"] if version["served"])
    while True:
        live = await client.get(_Crd, name)
        if live is None or live.metadata.deletion_timestamp:
            raise Error(f"the CRD {name} is being deleted; try again when it has gone")
        for condition in live.to_dict().get("status", {}).get("conditions") or ():
            if (condition["type"], condition["status"]) == ("NamesAccepted", "False"):
                raise Error(f"the CRD {name} clashes with another: {condition['message']}")
        try:
            await client.kind(f"{spec['group']}/{version}", spec["names"]["kind"])
            if is_ready(live):
                return
        except NotServed:
            pass
        if time.monotonic() > deadline:
            raise Error(f"the CRD {name} is still not served; see `kubectl describe crd {name}`")
        await asyncio.sleep(0.05)


async def heads(client: Client, kind: type[Resource]) -> AsyncIterator[PartialObjectMeta]:
    """The metadata of every object of a kind, whether or not it would decode."""
    pages = rest_of(client).endpoint(kind).pages(ALL_NAMESPACES, {}, metadata_only("List"))
    async for _, items in pages:
        for raw in items:
            yield metadata_of(raw)


async def _stored_kinds(client: Client, operator: Operator) -> dict[str, type[Resource]]:
    """The operator's CRDs that are installed, each in the version that the cluster stores."""
    found = {}
    for versions in operator.crds():
        api = versions[0].__api__
        if crd := await client.get(_Crd, api.name):
            stored = next(v for v in crd.to_dict()["spec"]["versions"] if v["storage"])
            found[api.name] = await client.kind(f"{api.group}/{stored['name']}", api.kind)
    return found


async def _release_finalizers(client: Client, operator: Operator) -> None:
    """Take the operator's finalizers off every object."""
    ours = {*well_known.finalizers(operator.name), well_known.hold_finalizer(operator.name)}
    for api, name in callers(operator):  # nobody is there to answer them
        if api is not CRD:
            await client.delete(from_dict({"metadata": {"name": name}}, untyped(api)))
    kinds = [r.kind for r in operator.reconcilers if r.api.external]
    kinds += [kind for reconciler in operator.reconcilers for kind in reconciler.owns]
    for kind in [*kinds, *(await _stored_kinds(client, operator)).values()]:
        endpoint = rest_of(client).endpoint(kind)
        try:
            held = [head async for head in heads(client, kind) if ours & set(head.finalizers or ())]
        except NotServed:
            continue
        for head in held:
            while raw := await endpoint.get(head.namespace, head.name):
                latest = metadata_of(raw)
                kept = [name for name in latest.finalizers or () if name not in ours]
                body = {
                    "metadata": {"resourceVersion": latest.resource_version, "finalizers": kept}
                }
                try:
                    await endpoint.call(
                        "PATCH", head.namespace, head.name, body=body, content_type=MERGE_PATCH
                    )
                    break
                except (Conflict, NotFound):
                    continue


async def uninstall(
    client: Client, operator: Operator, force: bool, abandon: bool = False
) -> list[str]:
    """Delete the CRDs, which deletes their objects too. So unless forced, there must be none."""
    kinds = await _stored_kinds(client, operator)
    if not force and (objects := await _remaining(client, kinds.values(), deleting=not abandon)):
        raise Error(
            f"removing the CRDs would delete {objects}\nDelete those first, or pass --force."
        )
    if abandon:
        await _release_finalizers(client, operator)
    for name in kinds:
        await client.delete(from_dict({"metadata": {"name": name}}, _Crd))
    deadline = time.monotonic() + 60
    while left := [kind for name, kind in kinds.items() if await client.get(_Crd, name)]:
        if time.monotonic() > deadline:
            raise Error(
                f"finalizers still hold {await _remaining(client, left)}\n"
                "Run the operator so that it cleans up, or pass --abandon to skip its cleanup."
            )
        await asyncio.sleep(0.1)
    return list(kinds)


async def _remaining(client: Client, kinds: Iterable[type[Resource]], deleting: bool = True) -> str:
    names = [
        describe(kind.__api__.kind, head.namespace, head.name)
        for kind in kinds
        async for head in heads(client, kind)
        if deleting or not head.deletion_timestamp
    ]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


async def migrate(client: Client, operator: Operator) -> dict[str, int]:
    """Store every object again in the storage version, and then record that no other is in use."""
    counts: dict[str, int] = {}
    for name, kind in (await _stored_kinds(client, operator)).items():
        crd: Any = await client.get(_Crd, name)
        version, endpoint = kind.__api__.version, rest_of(client).endpoint(kind)
        if crd.to_dict()["status"]["storedVersions"] == [version]:
            continue
        await asyncio.sleep(1)  # API servers take a moment to switch, if the CRD has just changed
        counts[name] = 0
        for head in [head async for head in heads(client, kind)]:
            try:  # a patch that changes nothing is still stored, if the stored version differs
                await endpoint.call(
                    "PATCH", head.namespace, head.name, body={}, content_type=MERGE_PATCH
                )
                counts[name] += 1
            except NotFound:
                pass
        steps = [
            {"op": "test", "path": "/metadata/generation", "value": crd.metadata.generation},
            {"op": "replace", "path": "/status/storedVersions", "value": [version]},
        ]
        crds = rest_of(client).endpoint(_Crd)
        await crds.call("PATCH", "", name, "status", body=steps, content_type=JSON_PATCH)
    return counts
