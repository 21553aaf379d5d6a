"""`one_pass` runs one reconcile with no server, against objects in memory."""

import asyncio
import contextlib
import json
import tempfile
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Generic, TypeVar

from kubewright.client import default_login
from kubewright.client.client import Client
from kubewright.client.default_login import NO_CLUSTER, Login
from kubewright.insight.requests import Address, intercept
from kubewright.k8s.lookup import from_dict
from kubewright.model.errors import Error
from kubewright.model.resource import Resource
from kubewright.runtime.base import well_known
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.manager.manager import Manager
from kubewright.runtime.operator import Operator
from kubewright.testing.fake_server import FakeApiServer
from kubewright.testing.stand_in import StandIn, provider_opener

R = TypeVar("R", bound=Resource)
K = TypeVar("K", bound=Resource)


@dataclass
class PassResult(Generic[R]):
    """What one reconcile did, as `one_pass` returns it."""

    object: R
    """The parent, with the status that the reconcile gave it."""
    reason: str
    """The reason of the Ready condition, such as `Reconciled`. It is empty if none was set."""
    message: str
    """The message of the Ready condition."""
    requeue: timedelta | None
    """The delay after which the parent would be reconciled again."""
    writes: list[str]
    """The writes to other objects than the parent, in order, such as `apply Deployment web`."""
    events: list[tuple[str, str]]
    """The reason and the message of each Event."""
    objects: list[Resource] = field(repr=False)
    """All objects that exist afterwards, except the parent."""

    def get(self, kind: type[K], name: str) -> K:
        """Return one of `objects`, or raise an `AssertionError` if there is no such object."""
        for obj in self.objects:
            if (obj.kind, obj.metadata.name) == (kind.__api__.kind, name):
                return from_dict(obj.to_dict(), kind)
        raise AssertionError(
            f"there is no {kind.__api__.kind} {name}; the reconcile's writes were {self.writes}"
        )


async def one_pass(
    operator: Operator,
    obj: R,
    *,
    given: Sequence[Resource] = (),
    children: Sequence[Resource] = (),
    stand_ins: Sequence[StandIn | type[StandIn]] | None = None,
    deleting: bool = False,
) -> PassResult[R]:
    """Reconcile `obj` once, against a fake API server that checks no schema.

    Args:
        given: Other objects that exist.
        children: Objects that exist, and that `obj` owns.
        stand_ins: The default is those in `samples/stand_ins.py`.
        deleting: Run the finalizer, as if `obj` were being deleted.
    """
    api = obj.__api__
    if not any(reconciler.api.name == api.name for reconciler in operator.reconcilers):
        raise Error(f"{operator.name} has no reconciler for {api.kind}")
    server = FakeApiServer(_kinds_of(operator, [*given, *children]))
    namespace = obj.metadata.namespace or "default"
    parent = server.add(obj, namespace)
    if deleting:
        metadata = server.objects[parent]["metadata"]
        metadata["finalizers"] = list(well_known.finalizers(operator.name))
        metadata["deletionTimestamp"] = "2000-01-01T00:00:00Z"
    for other in given:
        server.add(other, namespace)
    for child in children:
        _make_child(server, server.add(child, namespace), parent, obj, operator.name)

    async with _offline_client(operator.name) as client, _hide_users_cluster():
        intercept(client, server.handle)
        open_provider = provider_opener(operator, stand_ins)
        manager = Manager(operator, client, open_provider=open_provider, passive=True)
        async with manager:
            controller = next(c for c in manager.controllers if c.spec.api.name == api.name)
            await controller.wait_for_cache_sync()
            entry = controller.scope.parents.get(ObjectKey(parent.namespace, parent.name))
            if entry is None:
                raise Error(f"the labels= of the reconciler do not match this {api.kind}")
            result, requeue_after = await controller.run_once(entry)
            # Let pending callbacks run, and then send the Events that the runtime has queued.
            await asyncio.sleep(0)
            await manager.recorder.flush()

    return PassResult(
        object=from_dict(server.objects.pop(parent), obj.__declared__),
        reason=result.reason,
        message=result.message,
        requeue=None if requeue_after is None else timedelta(seconds=requeue_after),
        writes=[write.description for write in server.writes if write.address != parent],
        events=server.events,
        objects=[from_dict(data, server.kind_at(at)) for at, data in server.objects.items()],
    )


def _kinds_of(operator: Operator, objects: Sequence[Resource]) -> list[type[Resource]]:
    """Return the kinds that the operator declares, and then those of the objects."""
    kinds: list[type[Resource]] = []
    for reconciler in operator.reconcilers:
        kinds += [reconciler.kind, *reconciler.owns]
        kinds += [read.kind for read in reconciler.reads]
    for reconciler in operator.reconcilers:
        kinds += [access.kind for access in reconciler.may]
    return kinds + [obj.__declared__ for obj in objects]


def _make_child(
    server: FakeApiServer, child: Address, parent: Address, parent_obj: Resource, operator_name: str
) -> None:
    """Give a stored object the labels, annotations and owner that `ctx.apply` would give it."""
    parent_api = parent_obj.__api__
    parent_uid = server.objects[parent]["metadata"]["uid"]
    child_kind = server.kind_at(child).__api__.kind
    metadata = server.objects[child]["metadata"]
    metadata["labels"] = metadata.get("labels", {}) | {
        well_known.OPERATOR: operator_name,
        well_known.OWNER_UID: parent_uid,
        well_known.OWNER_SHARD: str(well_known.slot((parent.namespace, parent.name))),
    }
    owner = well_known.owner(operator_name, parent_api, parent.namespace, parent.name)
    metadata["annotations"] = metadata.get("annotations", {}) | {
        well_known.OWNER: owner,
        well_known.OBJECT: well_known.address(child_kind, child.namespace, child.name),
    }
    metadata.pop("ownerReferences", None)
    # An owner reference cannot cross namespaces, and a retained child has none.
    can_be_owned = parent.namespace in ("", child.namespace)
    if can_be_owned and well_known.RETAIN not in metadata["annotations"]:
        reference = {
            "apiVersion": parent_api.api_version,
            "kind": parent_api.kind,
            "name": parent.name,
            "uid": parent_uid,
            "controller": True,
        }
        metadata["ownerReferences"] = [reference]


@contextlib.asynccontextmanager
async def _hide_users_cluster() -> AsyncIterator[None]:
    """Make a client that the author's code creates for itself fail, and kubectl too."""
    with default_login.only(NO_CLUSTER), default_login.for_tasks(Login([NO_CLUSTER])):
        yield


def _offline_client(field_manager: str) -> Client:
    """Return a client whose requests must all be intercepted, since its server does not exist."""
    kubeconfig = {
        "clusters": [{"name": "c", "cluster": {"server": "http://127.0.0.1:0"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kubeconfig")
        path.write_text(json.dumps(kubeconfig))
        return Client(path, field_manager=field_manager)
