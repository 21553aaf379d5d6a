"""One pass with no server, against objects in memory. It is quick, and checks no schema."""

import asyncio
import base64
import contextlib
import copy
import itertools
import json
import tempfile
import uuid
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Generic, TypeVar

from kubewright.client import default_login
from kubewright.client.client import Client
from kubewright.client.default_login import NO_CLUSTER, Login
from kubewright.client.http.types import Reply, Stream
from kubewright.insight.requests import Address, Forward, Request, intercept, refusal, reply
from kubewright.k8s.lookup import from_dict
from kubewright.manifests.options import Json
from kubewright.model.codec import without_nulls
from kubewright.model.errors import Error
from kubewright.model.patch import patched, rebase
from kubewright.model.resource import Api, Resource
from kubewright.model.selector import Selector
from kubewright.runtime.base import well_known
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.manager.manager import Manager
from kubewright.runtime.operator import Operator
from kubewright.testing.stand_in import StandIn, provider_opener

R = TypeVar("R", bound=Resource)
K = TypeVar("K", bound=Resource)


@dataclass
class PassResult(Generic[R]):
    object: R
    """The parent, with the status that the pass gave it."""
    reason: str
    """Of the Ready condition: `Reconciled`, or why not. It is empty for a pass with no verdict."""
    message: str
    requeue: timedelta | None
    writes: list[str]
    """Such as `apply Deployment web`, in order. The parent's own are left out."""
    events: list[tuple[str, str]]
    """The reason and the message of each."""
    objects: list[Resource] = field(repr=False)
    """All that exist afterwards, except the parent."""

    def get(self, kind: type[K], name: str) -> K:
        for obj in self.objects:
            if (obj.kind, obj.metadata.name) == (kind.__api__.kind, name):
                return from_dict(obj.to_dict(), kind)
        raise AssertionError(f"there is no {kind.__api__.kind} {name}; the pass did {self.writes}")


async def one_pass(
    operator: Operator,
    obj: R,
    *,
    given: Sequence[Resource] = (),
    children: Sequence[Resource] = (),
    stand_ins: Sequence[StandIn | type[StandIn]] | None = None,
    deleting: bool = False,
) -> PassResult[R]:
    """Run the reconciler of `obj` once, or with `deleting` its finalizer.

    `given` are other objects that exist. `children` exist too, and are marked as its own.
    `stand_ins` are by default those in `samples/stand_ins.py`.
    """
    api = obj.__api__
    if not any(r.api.name == api.name for r in operator.reconcilers):
        raise Error(f"{operator.name} has no reconciler for {api.kind}")
    kinds = [k for r in operator.reconcilers for k in (r.kind, *r.owns, *(w.kind for w in r.reads))]
    kinds += [access.kind for reconciler in operator.reconcilers for access in reconciler.may]
    server = _Server([*kinds, *(other.__declared__ for other in (*given, *children))])
    home = obj.metadata.namespace or "default"
    address, parent = server.add(obj, home)
    if deleting:
        held = {"finalizers": list(well_known.finalizers(operator.name))}
        parent["metadata"] |= held | {"deletionTimestamp": "2000-01-01T00:00:00Z"}
    for other in given:
        server.add(other, home)
    for child in children:
        place, stored = server.add(child, home)
        metadata = stored["metadata"]
        ours = {well_known.OPERATOR: operator.name, well_known.OWNER_UID: parent["metadata"]["uid"]}
        ours[well_known.OWNER_SHARD] = str(well_known.slot((address.namespace, address.name)))
        owner = well_known.owner(operator.name, api, address.namespace, address.name)
        metadata["labels"] = metadata.get("labels", {}) | ours
        itself = well_known.address(child.__api__.kind, place.namespace, place.name)
        annotations = metadata.get("annotations", {}) | {
            well_known.OWNER: owner,
            well_known.OBJECT: itself,
        }
        metadata["annotations"] = annotations
        metadata.pop("ownerReferences", None)
        if address.namespace in ("", place.namespace) and well_known.RETAIN not in annotations:
            reference: Json = {
                "apiVersion": api.api_version,
                "kind": api.kind,
                "name": address.name,
            }
            reference |= {"uid": parent["metadata"]["uid"], "controller": True}
            metadata["ownerReferences"] = [reference]
    async with _client(operator.name) as client, _no_cluster():
        intercept(client, server.handle)
        runtime = Manager(
            operator, client, open_provider=provider_opener(operator, stand_ins), passive=True
        )
        async with runtime:
            controller = next(c for c in runtime.controllers if c.spec.api.name == api.name)
            await controller.wait_for_cache_sync()
            if (
                entry := controller.scope.parents.get(ObjectKey(address.namespace, address.name))
            ) is None:
                raise Error(f"the labels= of the reconciler do not match this {api.kind}")
            outcome, after = await controller.run_once(entry)
            await asyncio.sleep(0)
            await runtime.recorder.flush()
    return PassResult(
        from_dict(server.objects.pop(address), obj.__declared__),
        outcome.reason,
        outcome.message,
        None if after is None else timedelta(seconds=after),
        [text for place, text in server.writes if place != address],
        server.events,
        [from_dict(data, server.kinds[a.group, a.plural]) for a, data in server.objects.items()],
    )


@contextlib.asynccontextmanager
async def _no_cluster() -> AsyncIterator[None]:
    """A client that the author's code makes for itself fails, and so does kubectl."""
    with default_login.only(NO_CLUSTER), default_login.for_tasks(Login([NO_CLUSTER])):
        yield


def _client(name: str) -> Client:
    """Its address is never dialled."""
    config: Json = {"clusters": [{"name": "c", "cluster": {"server": "http://127.0.0.1:0"}}]}
    config |= {"contexts": [{"name": "c", "context": {"cluster": "c"}}], "current-context": "c"}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kubeconfig")).write_text(json.dumps(config))
        return Client(path, field_manager=name)


class _Server:
    def __init__(self, kinds: Sequence[type[Resource]]) -> None:
        self.kinds = {(kind.__api__.group, kind.__api__.plural): kind for kind in reversed(kinds)}
        self.objects: dict[Address, Json] = {}
        self.writes: list[tuple[Address, str]] = []
        self.events: list[tuple[str, str]] = []
        self._versions = itertools.count(2)

    def add(self, obj: Resource, home: str) -> tuple[Address, Json]:
        api = obj.__api__
        if not obj.metadata.name:
            raise Error(f"this {api.kind} has no metadata.name")
        namespace = (obj.metadata.namespace or home) if api.namespaced else ""
        address = Address(api.group, api.plural, namespace, obj.metadata.name)
        return address, self._store(address, obj.to_dict())

    async def handle(self, request: Request, forward: Forward) -> Reply:
        address = request.address
        if request.method == "CONNECT":
            raise Error("one_pass has no pod to reach; use `running` on a cluster with real nodes")
        if request.is_event:
            self.events += (
                [(request.body["reason"], request.body["note"])] if not address.name else []
            )
            return reply({})
        if not address.plural:
            return reply({"resources": [_served(kind.__api__) for kind in self.kinds.values()]})
        if "watch" in request.query:  # one that has nothing to say, once the list has been fetched
            silence = Reply(200, stream=Stream(_never, lambda: None))
            return refusal(400, "", "") if "sendInitialEvents" in request.query else silence
        if "resourceVersionMatch" in request.query:  # No object has a past here.
            return reply({"metadata": {}, "items": []})
        if request.method == "GET" and not address.name:
            selector = Selector.of(request.query.get("labelSelector"))
            items = [
                obj
                for place, obj in self.objects.items()
                if (place.group, place.plural) == (address.group, address.plural)
                and address.namespace in ("", place.namespace)
                and selector.matches(obj["metadata"].get("labels", {}))
            ]
            return reply(
                {"metadata": {"resourceVersion": str(next(self._versions))}, "items": items}
            )
        return self._act(request, replace(address, name=request.name, subresource=""))

    def _act(self, request: Request, address: Address) -> Reply:
        old, verb, body = self.objects.get(address), request.verb, request.body
        if old is None and verb not in ("create", "apply"):
            return refusal(404, "NotFound", f"{address.name} not found", address.name)
        if old and request.method == "GET":
            return reply(old)
        if old and (verb == "create" or (verb == "apply" and "uid" not in body["metadata"])):
            reason = "AlreadyExists" if verb == "create" else "Conflict"
            return refusal(409, reason, f"{address.name} already exists", address.name)
        if "dryRun" in request.query and verb == "apply":
            return reply(body)
        text = f"{verb} {self.kinds[address.group, address.plural].__api__.kind} {address.name}"
        if verb in ("delete", "evict"):
            self.writes.append((address, text))
            del self.objects[address]
            return reply({"kind": "Status"})
        new = patched(old, body) if isinstance(body, list) else without_nulls(rebase({}, body, old))
        if old and verb == "apply":  # whatever it no longer sets goes, as if it were all its own
            new = (
                {key: old[key] for key in old.keys() & {"status"}}
                | body
                | {"metadata": new["metadata"]}
            )
        if _substance(new) != _substance(old or {"metadata": {}}):
            self.writes.append((address, text))
            if old and new.get("spec") != old.get("spec"):
                new["metadata"] = new["metadata"] | {
                    "generation": old["metadata"]["generation"] + 1
                }
        return reply(self._store(address, new))

    def _store(self, address: Address, obj: Json) -> Json:
        obj = self.objects[address] = copy.deepcopy(obj)
        metadata = {"uid": str(uuid.uuid4()), "generation": 1} | obj["metadata"]
        metadata |= {"namespace": address.namespace} if address.namespace else {}
        obj["metadata"] = metadata | {"resourceVersion": str(next(self._versions))}
        if obj["kind"] == "Secret" and (strings := obj.pop("stringData", None)):
            encoded = {
                key: base64.b64encode(text.encode()).decode() for key, text in strings.items()
            }
            obj["data"] = obj.get("data", {}) | encoded
        return obj


async def _never() -> bytes:
    """Wait for ever, as a watch does while nothing changes."""
    await asyncio.Event().wait()
    return b""


def _served(api: Api) -> Json:
    return {"kind": api.kind, "name": api.plural, "namespaced": api.namespaced}


def _substance(obj: Json) -> Json:
    """Without the runtime's marks, which `children` need not have in full."""
    metadata = obj["metadata"]
    notes = {
        k: v for k, v in metadata.get("annotations", {}).items() if k != well_known.APPLIED and v
    }
    kept = {
        "annotations": notes,
        "labels": metadata.get("labels"),
        "held": metadata.get("finalizers"),
    }
    return obj | {"metadata": kept}
