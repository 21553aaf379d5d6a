"""The cluster as the verifier uses it: prepared once, read whole, and emptied between runs."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import msgspec

from kubewright.client.client import Client, rest_of
from kubewright.client.errors import ApiError, Conflict, Forbidden, Invalid, NotFound, NotServed
from kubewright.client.rest.endpoint import ALL_NAMESPACES, APPLY, MERGE_PATCH, Endpoint
from kubewright.client.rest.objects import Propagation, delete_options
from kubewright.client.wire import Page, parse
from kubewright.k8s.lookup import from_dict
from kubewright.model.errors import Error
from kubewright.model.readiness import is_ready
from kubewright.model.resource import Api, untyped
from kubewright.runtime.operator import Operator
from kubewright.testing import node
from kubewright.testing.verifier.harness.samples import Ident, kind_of
from kubewright.testing.verifier.protocol import Json, KindName

TOUCHED = "kubewright.dev/touched"
RESTORED = "-restored"
"""It ends the name of each namespace that backups are restored into."""

_POD, _CLAIM = ("v1", "Pod"), ("v1", "PersistentVolumeClaim")
MADE_BY = {
    ("apps", "Deployment"): [("apps/v1", "ReplicaSet"), _POD],
    ("apps", "ReplicaSet"): [_POD],
    ("apps", "DaemonSet"): [_POD],
    ("apps", "StatefulSet"): [_POD, _CLAIM],
    ("batch", "Job"): [_POD],
    ("batch", "CronJob"): [("batch/v1", "Job"), _POD],
}
"""What Kubernetes' own controllers make for each kind."""


def restored_namespace(namespace: str) -> str:
    """Return the namespace that a backup of this one is restored into."""
    return namespace[: 63 - len(RESTORED)] + RESTORED


@dataclass
class Listing:
    """All objects of all the kinds that matter, at one moment."""

    revision: str
    objects: dict[Ident, Json]


class Stage:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.endpoints: dict[KindName, Endpoint] = {}
        self.unserved: list[str] = []
        self.baseline: set[str] = set()
        """The UIDs of what was there before any run."""

    async def prepare(self, operator: Operator, samples: list[Json]) -> None:
        """Find the kinds that matter, and give each sample a namespace that exists."""
        for reconciler in operator.reconcilers:
            used = [reconciler.kind, *reconciler.owns, *(read.kind for read in reconciler.reads)]
            used += [access.kind for access in reconciler.may]
            for api in (kind.__api__ for kind in used):
                try:
                    await self._include(api.api_version, api.kind)
                except NotServed:
                    self.unserved += [api.kind] * (api.kind not in self.unserved)
        for sample in samples:
            api = await self._include(sample["apiVersion"], sample["kind"])
            metadata = sample["metadata"]
            namespace = metadata.pop("namespace", None) or "default"
            metadata |= {"namespace": namespace} if api.namespaced else {}

    async def await_controllers(self) -> None:
        """They start some seconds after the API server, and the garbage collector starts last."""
        await self.await_garbage_collector()
        self.baseline = {obj["metadata"]["uid"] for obj in (await self.listing()).objects.values()}

    async def await_garbage_collector(self) -> None:
        """Return once it has collected an object whose owner does not exist."""
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "none"}
        metadata = {"name": "kubewright-probe", "namespace": "default", "ownerReferences": [owner]}
        orphan = await self.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
        endpoint, deadline = await self._endpoint(orphan), time.monotonic() + 120
        while await endpoint.get("default", "kubewright-probe"):
            if time.monotonic() > deadline:
                raise Error("the cluster's garbage collector did not start")
            await asyncio.sleep(0.05)

    async def apply(self, obj: Json, dry_run: bool = False) -> Json:
        query = {"fieldManager": "user", "force": "true"} | ({"dryRun": "All"} if dry_run else {})
        endpoint, (*_, namespace, name) = await self._endpoint(obj), Ident.of(obj)
        raw = await endpoint.call(
            "PATCH", namespace, name, query=query, body=obj, content_type=APPLY
        )
        stored: Json = msgspec.json.decode(raw)
        if "status" in obj and not dry_run:  # as the kind's own controller would report it
            with contextlib.suppress(NotServed, NotFound):
                await self._merge(endpoint, namespace, name, {"status": obj["status"]}, "status")
        return stored

    async def create(self, obj: Json) -> Json:
        """Create an object, and give it the field managers that it names, as a backup tool does."""
        endpoint = await self._endpoint(obj)
        ident = Ident.of(obj)
        query = {"fieldManager": "backup"}
        raw = await endpoint.call("POST", ident.namespace, query=query, body=obj)
        if managers := obj["metadata"].get("managedFields"):  # a create does not keep them
            with contextlib.suppress(NotFound):
                patch = {"metadata": {"managedFields": managers}}
                await self._merge(endpoint, ident.namespace, ident.name, patch)
        stored: Json = msgspec.json.decode(raw)
        return stored

    async def create_if_admitted(self, objects: Iterable[Json]) -> dict[Ident, Json]:
        """Create those objects that the server accepts, and return them as stored."""
        stored = {}
        for obj in objects:
            with contextlib.suppress(Invalid, Forbidden):  # some kinds prescribe their names
                stored[Ident.of(obj)] = await self.create(obj)
        return stored

    async def delete(
        self, ident: Ident, grace: int | None = None, propagation: Propagation = "Background"
    ) -> None:
        with contextlib.suppress(NotFound):
            options = delete_options("", propagation, grace)
            await self.endpoints[ident[:2]].call("DELETE", *ident[2:], body=options)

    async def touch(self, group: str, plural: str, namespace: str, name: str) -> None:
        """Write to an object as someone else, so that the operator's version of it is old."""
        for endpoint in self.endpoints.values():
            if (endpoint.api.group, endpoint.api.plural) == (group, plural):
                with contextlib.suppress(ApiError):
                    note = {"annotations": {TOUCHED: str(time.monotonic_ns())}}
                    await self._merge(endpoint, namespace, name, {"metadata": note})

    async def revision(self) -> str:
        """It moves with every write to the cluster."""
        path = "/api/v1/namespaces/default/podtemplates"
        return parse(
            await rest_of(self.client).transport.request("GET", path), Page
        ).metadata.resource_version

    async def lull(self, revision: str) -> None:
        """Wait for a moment without writes, which is cheaper than listing all the while."""
        for _ in range(20):
            await asyncio.sleep(0.03)
            if revision == (revision := await self.revision()):
                return

    async def listing(self) -> Listing:
        while True:
            pages = await asyncio.gather(*map(self._list, self.endpoints.values()))
            if len({revision for revision, _ in pages}) == 1:
                objects = {Ident.of(obj): obj for _, items in pages for obj in items}
                return Listing(pages[0][0], objects)
            await self.lull(max((revision for revision, _ in pages), key=int))

    def new_in(self, listing: Listing) -> dict[Ident, Json]:
        automatic = ("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")
        return {
            ident: obj
            for ident, obj in listing.objects.items()
            if obj["metadata"]["uid"] not in self.baseline
            and (ident.kind, ident.name) not in automatic
        }

    def is_moving(self, listing: Listing) -> bool:
        """Whether Kubernetes' own controllers, or the node, still have something to do."""
        uids = {obj["metadata"]["uid"] for obj in listing.objects.values()}
        for obj in self.new_in(listing).values():
            metadata = obj["metadata"]
            owners = metadata.get("ownerReferences")
            if owners and all(
                kind_of(o) in self.endpoints and o["uid"] not in uids for o in owners
            ):
                if "deletionTimestamp" not in metadata:
                    return True
            elif "deletionTimestamp" not in metadata and self._is_starting(obj):
                return True
            if "deletionTimestamp" in metadata and _is_released(metadata.get("finalizers", ())):
                return True
        return False

    async def clear(self) -> None:
        deadline = time.monotonic() + 120
        while left := self.new_in(await self.listing()):
            if time.monotonic() > deadline:
                raise Error(f"cannot clear the cluster of {next(iter(left))} between runs")
            uids = {obj["metadata"]["uid"] for obj in left.values()}
            await asyncio.gather(*(self._remove(obj, uids) for obj in left.values()))
            if any(ident[:2] in MADE_BY for ident in left):
                await self.lull("")

    async def _remove(self, obj: Json, uids: set[str]) -> None:
        metadata, ident = obj["metadata"], Ident.of(obj)
        if metadata.get("finalizers"):
            with contextlib.suppress(NotFound, Conflict):
                released = {"metadata": {"finalizers": None}}
                await self._merge(self.endpoints[ident[:2]], *ident[2:], released)
        owners = metadata.get("ownerReferences", ())
        if not any(owner["uid"] in uids and kind_of(owner) in MADE_BY for owner in owners):
            await self.delete(ident, grace=0)  # the others' controllers would only make them again

    def _is_starting(self, obj: Json) -> bool:
        kind, spec, status = kind_of(obj), obj.get("spec", {}), obj.get("status", {})
        if kind == ("", "Pod"):
            return status.get("phase") == "Pending" and not spec.get("schedulingGates")
        if kind == ("", "PersistentVolumeClaim"):
            wanted = spec["resources"]["requests"]["storage"]
            bound = status.get("capacity", {}).get("storage") == wanted
            return spec.get("storageClassName") == node.NAME and not bound
        resting = spec.get("paused") or spec.get("suspend") if kind in MADE_BY else True
        return not resting and not is_ready(from_dict(obj, _untyped(self.endpoints[kind].api)))

    async def _include(self, api_version: str, kind: str) -> Api:
        name = api_version.rpartition("/")[0], kind
        if name not in self.endpoints:
            endpoint = rest_of(self.client).endpoint(await self.client.kind(api_version, kind))
            self.endpoints[name] = endpoint
            for made in MADE_BY.get(name, ()):
                await self._include(*made)
        return self.endpoints[name].api

    async def _endpoint(self, obj: Json) -> Endpoint:
        known = self.endpoints.get(kind_of(obj))
        if known and known.api.api_version == obj["apiVersion"]:
            return known
        return rest_of(self.client).endpoint(await self.client.kind(obj["apiVersion"], obj["kind"]))

    async def _list(self, endpoint: Endpoint) -> tuple[str, list[Json]]:
        page = msgspec.json.decode(await endpoint.call("GET", ALL_NAMESPACES))
        head = {"apiVersion": endpoint.api.api_version, "kind": endpoint.api.kind}
        return page["metadata"]["resourceVersion"], [item | head for item in page["items"]]

    async def _merge(
        self, endpoint: Endpoint, namespace: str, name: str, body: Json, subresource: str = ""
    ) -> None:
        await endpoint.call(
            "PATCH", namespace, name, subresource, body=body, content_type=MERGE_PATCH
        )


_untyped = functools.cache(untyped)


def _is_released(finalizers: Collection[str]) -> bool:
    """Whether a deletion's next step is one that Kubernetes itself takes."""
    built_in = all("kubernetes.io/" in name or "/" not in name for name in finalizers)
    return built_in or "orphan" in finalizers
