"""Uninstalls an operator's CRDs, and migrates their objects to a new storage version.

Both jobs read only the metadata of objects, so they work even on objects that do not decode.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable
from typing import Any

from kubewright.client.client import Client, rest_client_of
from kubewright.client.errors import Conflict, NotFound, NotServed
from kubewright.client.rest.endpoint import ALL_NAMESPACES, JSON_PATCH, MERGE_PATCH, metadata_only
from kubewright.client.wire import PartialObjectMeta, metadata_of
from kubewright.k8s.lookup import from_dict
from kubewright.manifests import migration
from kubewright.manifests.cluster import UntypedCrd
from kubewright.model.errors import Error
from kubewright.model.resource import Resource, describe, untyped
from kubewright.runtime.base import well_known
from kubewright.runtime.base.apis import CRD
from kubewright.runtime.operator import Operator, Reconciler
from kubewright.runtime.reconcile import inventory
from kubewright.runtime.webhooks.registration import callers

DELETE_TIMEOUT = 60
"""How many seconds the CRDs may take to go, which includes the finalizers of their objects."""
POLL_INTERVAL = 0.1
STORAGE_SWITCH_DELAY = 1
"""How many seconds API servers are given to start writing a CRD's new storage version."""
MAX_NAMES_SHOWN = 3


async def uninstall(
    client: Client, operator: Operator, force: bool, abandon: bool = False
) -> list[str]:
    """Delete the operator's CRDs, and return their names.

    Deleting a CRD deletes its objects, so unless `force` is set, there must be none. `abandon`
    removes the operator's finalizers first, which skips its cleanup. Objects that are already
    being deleted are then no obstacle.
    """
    kinds = await _installed_kinds(client, operator)
    if not force:
        objects = await _describe_objects(client, kinds.values(), include_terminating=not abandon)
        if objects:
            raise Error(
                f"removing the CRDs would delete {objects}\nDelete those first, or pass --force."
            )
    if abandon:
        await _delete_webhook_configurations(client, operator)
        await _remove_all_finalizers(client, operator)
    for name in kinds:
        await client.delete(from_dict({"metadata": {"name": name}}, UntypedCrd))
    await _wait_until_deleted(client, kinds)
    return list(kinds)


async def migrate(client: Client, operator: Operator) -> dict[str, int]:
    """Store every object again in the storage version, and then record that no other is in use.

    It also takes the other versions out of the metadata of objects and of their children. Returns
    how many objects were stored, for each CRD that needed it.
    """
    counts: dict[str, int] = {}
    kinds = await _installed_kinds(client, operator)
    for name, kind in kinds.items():
        crd: Any = await client.get(UntypedCrd, name)
        version = kind.__api__.version
        has_old_objects = crd.to_dict()["status"]["storedVersions"] != [version]
        if has_old_objects:
            await asyncio.sleep(STORAGE_SWITCH_DELAY)
        count = await migration.rewrite_objects(client, kind, every_object=has_old_objects)
        for child_kind in await _kinds_owned_by(client, operator, name):
            count += await migration.rewrite_owner_references(client, child_kind, kind.__api__)
        if count or has_old_objects:
            counts[name] = count
        if not has_old_objects:
            continue
        # The test fails if the CRD, and so perhaps its storage version, has changed meanwhile.
        patch = [
            {"op": "test", "path": "/metadata/generation", "value": crd.metadata.generation},
            {"op": "replace", "path": "/status/storedVersions", "value": [version]},
        ]
        endpoint = rest_client_of(client).endpoint(UntypedCrd)
        await endpoint.call("PATCH", "", name, "status", body=patch, content_type=JSON_PATCH)
    return counts


async def _kinds_owned_by(
    client: Client, operator: Operator, crd_name: str
) -> list[type[Resource]]:
    reconcilers = [item for item in operator.reconcilers if item.api.name == crd_name]
    kinds = [kind for reconciler in reconcilers for kind in reconciler.owns]
    for reconciler in reconcilers:
        kinds += await _run_time_kinds_of(client, operator, reconciler)
    return list(dict.fromkeys(kinds))


async def _run_time_kinds_of(
    client: Client, operator: Operator, reconciler: Reconciler[Any]
) -> list[type[Resource]]:
    """Return the kinds that the inventories of a reconciler's parents list for this cluster."""
    if not reconciler.any_kind_groups:
        return []
    identity = reconciler.identity(operator.name)
    names: set[str] = set()
    with contextlib.suppress(NotServed):
        async for parent in _list_metadata(client, reconciler.kind):
            names.update(inventory.parse(identity, parent.annotations).get(inventory.HOME, ()))
    served = await client.discover()
    return [untyped(api) for api in served if f"{api.api_version}/{api.kind}" in names]


async def _installed_kinds(client: Client, operator: Operator) -> dict[str, type[Resource]]:
    """Return a class for the storage version of each installed CRD of the operator, by its name."""
    kinds = {}
    for versions in operator.crds():
        api = versions[0].__api__
        crd = await client.get(UntypedCrd, api.name)
        if crd:
            stored = next(v for v in crd.to_dict()["spec"]["versions"] if v["storage"])
            kinds[api.name] = await client.kind(f"{api.group}/{stored['name']}", api.kind)
    return kinds


async def _list_metadata(client: Client, kind: type[Resource]) -> AsyncIterator[PartialObjectMeta]:
    pages = rest_client_of(client).endpoint(kind).pages(ALL_NAMESPACES, {}, metadata_only("List"))
    async for _, items in pages:
        for raw in items:
            yield metadata_of(raw)


async def _delete_webhook_configurations(client: Client, operator: Operator) -> None:
    """Delete the admission webhooks, which would block writes since no operator answers them."""
    for api, name in callers(operator):
        if api is not CRD:
            await client.delete(from_dict({"metadata": {"name": name}}, untyped(api)))


async def _remove_all_finalizers(client: Client, operator: Operator) -> None:
    """Take the operator's finalizers off every parent and every child."""
    installed = await _installed_kinds(client, operator)
    kinds = [reconciler.kind for reconciler in operator.reconcilers if reconciler.api.external]
    kinds += [kind for reconciler in operator.reconcilers for kind in reconciler.owns]
    for reconciler in operator.reconcilers:
        kinds += await _run_time_kinds_of(client, operator, reconciler)
    kinds += installed.values()
    for kind in kinds:
        try:
            blocked = [
                obj async for obj in _list_metadata(client, kind) if _finalizers_of(operator, obj)
            ]
        except NotServed:
            continue
        for obj in blocked:
            await _remove_finalizers(client, kind, obj, _finalizers_of(operator, obj))


def _finalizers_of(operator: Operator, obj: PartialObjectMeta) -> set[str]:
    return {
        name for name in obj.finalizers or () if well_known.is_finalizer_of(operator.name, name)
    }


async def _remove_finalizers(
    client: Client, kind: type[Resource], obj: PartialObjectMeta, finalizers: set[str]
) -> None:
    """Take these finalizers off one object, trying again if it changes meanwhile."""
    endpoint = rest_client_of(client).endpoint(kind)
    while raw := await endpoint.get(obj.namespace, obj.name):
        latest = metadata_of(raw)
        others = [name for name in latest.finalizers or () if name not in finalizers]
        patch = {"metadata": {"resourceVersion": latest.resource_version, "finalizers": others}}
        try:
            await endpoint.call(
                "PATCH", obj.namespace, obj.name, body=patch, content_type=MERGE_PATCH
            )
        except (Conflict, NotFound):
            continue
        return


async def _wait_until_deleted(client: Client, kinds: dict[str, type[Resource]]) -> None:
    deadline = time.monotonic() + DELETE_TIMEOUT
    while True:
        remaining = [kind for name, kind in kinds.items() if await client.get(UntypedCrd, name)]
        if not remaining:
            return
        if time.monotonic() > deadline:
            objects = await _describe_objects(client, remaining, include_terminating=True)
            raise Error(
                f"finalizers still hold {objects}\n"
                "Run the operator so that it cleans up. "
                "To skip its cleanup, run `kubewright uninstall --abandon`."
            )
        await asyncio.sleep(POLL_INTERVAL)


async def _describe_objects(
    client: Client, kinds: Iterable[type[Resource]], include_terminating: bool
) -> str:
    """Name the first few objects of these kinds for a message. With none, the result is empty."""
    names = []
    for kind in kinds:
        async for obj in _list_metadata(client, kind):
            if include_terminating or not obj.deletion_timestamp:
                names.append(describe(kind.__api__.kind, obj.namespace, obj.name))
    text = ", ".join(names[:MAX_NAMES_SHOWN])
    if len(names) > MAX_NAMES_SHOWN:
        text += f" and {len(names) - MAX_NAMES_SHOWN} more"
    return text
