"""Builds the tree of all that an object owns or needs, with a cause for each part that is unready.

The walk is depth first. An object appears only once, under the first node that leads to it.
"""

from collections.abc import Iterator
from typing import Literal

import msgspec

from kubewright.insight.why import controllers
from kubewright.insight.why.causes import Cause, Severity, causes_in_status, diagnose, most_severe
from kubewright.insight.why.indexes import ChildIndex, EventIndex
from kubewright.insight.why.reader import ClusterReader, ListedObject, Unreadable
from kubewright.insight.why.references import Reference, references
from kubewright.k8s.lookup import from_dict
from kubewright.model.codec import Json
from kubewright.model.readiness import conditions_of, is_ready, status_of
from kubewright.model.resource import Api, describe, untyped

MAX_OBJECTS = 300
MAX_EVENTS_PER_OBJECT = 3

# Looking for their children would take a list of the whole cluster, and would explain nothing.
_LEAF_KINDS = ("Node", "PersistentVolume", "StorageClass")

Relation = Literal["", "owns", "needs", "selects", "holds", "is run by"]
"""How the node above relates to a node, as in "the Deployment owns the ReplicaSet".

A Service "selects" pods, a terminating Namespace "holds" its content, and a custom resource "is run
by" its operator's Deployment. It is empty for the root.
"""


class Node(msgspec.Struct):
    """One object in the tree."""

    subject: str
    """The object's kind, namespace and name."""
    relation: Relation = ""
    ready: bool = False
    conditions: list[Json] = []
    events: list[Json] = []
    cause: Cause | None = None
    children: "list[Node]" = []

    def causes(self) -> Iterator[Cause]:
        """Yield the causes in this subtree, deepest first, except those below a ready child."""
        for child in self.children:
            if not child.ready:
                yield from child.causes()
        if self.cause:
            yield self.cause


class TreeBuilder:
    """Walks the cluster from one object, and reads at most `MAX_OBJECTS`."""

    def __init__(self, reader: ClusterReader) -> None:
        self._reader = reader
        self._children = ChildIndex(reader)
        self._events = EventIndex(reader)
        self._visited_uids: set[str] = set()
        self.is_truncated = False

    async def visit(self, api: Api, obj: Json, relation: Relation = "") -> Node:
        """Return the node for an object, with its whole subtree."""
        metadata = obj["metadata"]
        namespace = metadata.get("namespace", "")
        self._visited_uids.add(metadata["uid"])
        events = await self._events.events_of(obj)
        node = Node(
            subject=describe(api.kind, namespace, metadata["name"]),
            relation=relation,
            ready=_is_ready(api, obj),
            conditions=conditions_of(obj),
            events=events[-MAX_EVENTS_PER_OBJECT:],
        )
        if api.kind not in _LEAF_KINDS:
            await self._add_children(node, api, obj)
        if not (node.ready and api.kind == "Pod"):
            for reference in references(obj):
                await self._add_reference(node, reference, namespace)

        if not node.ready:
            warnings = [event for event in events if event["type"] == "Warning"]
            node.cause = diagnose(obj, warnings)
        await self._check_related_objects(node, api, obj)
        await self._check_operator(node, api, obj)
        if node.cause:
            node.ready = False
            node.cause.subject = node.subject
        return node

    async def _check_related_objects(self, node: Node, api: Api, obj: Json) -> None:
        """Replace the node's cause if there is one that the object alone does not show."""
        last_event_reason = node.events[-1]["reason"] if node.events else ""
        if obj["metadata"].get("deletionTimestamp"):
            node.cause = await controllers.blocking_finalizer(self._reader, obj)
            # What a deleted object would need in order to run no longer matters. So those nodes are
            # marked ready, which hides their causes. But a dead Node does block a deletion.
            for child in node.children:
                if child.relation == "needs" and not child.subject.startswith("Node "):
                    child.ready = True
        elif _is_service_with_selector(api, obj):
            await self._check_selected_pods(node, obj)
        elif last_event_reason == "WaitForFirstConsumer" and not node.ready:
            message = "no pod that uses it has been scheduled"
            node.cause = Cause("NoConsumer", message, severity=Severity.WAITING)
        elif api.kind == "Ingress" and not all(child.ready for child in node.children):
            message = "it lacks something that it needs"
            node.cause = Cause("NotReady", message, severity=Severity.WAITING)

    async def _check_selected_pods(self, node: Node, service: Json) -> None:
        selector = ",".join(f"{key}={value}" for key, value in service["spec"]["selector"].items())
        namespace = service["metadata"]["namespace"]
        pod_api = self._reader.apis["", "Pod"]
        pods = await self._reader.list_objects("", "Pod", namespace, labelSelector=selector)
        for pod in pods:
            await self._add(node, pod_api, pod, "selects")
        if not any(_is_ready(pod_api, pod) for pod in pods):
            what = "ready pod" if pods else "pod"
            message = f"no {what} has the labels {selector}"
            node.cause = Cause("NoEndpoints", message, severity=Severity.WAITING)

    async def _check_operator(self, node: Node, api: Api, obj: Json) -> None:
        """If no operator is at work on the object, make that the cause, and say why if possible."""
        missing = await controllers.missing_operator(self._reader, api, obj)
        if missing is None:
            return
        node.cause = missing.cause
        for deployment in missing.unready_deployments:
            deployment_api = self._reader.apis["apps", "Deployment"]
            added = await self._add(node, deployment_api, deployment, "is run by")
            if added is None:  # The Deployment is in the tree already, or the tree is full.
                continue
            underlying = most_severe(added.causes())
            if underlying is not None:
                node.cause.message += f", since for its {underlying.subject}, {underlying.message}"
                node.cause.hint = underlying.hint or node.cause.hint
                # Rank it lower, so that the combined message becomes the root cause.
                underlying.severity = Severity.SYMPTOM

    async def _add_children(self, node: Node, api: Api, obj: Json) -> None:
        metadata = obj["metadata"]
        is_namespace = api.group == "" and api.kind == "Namespace"
        if not is_namespace:
            children = await self._children.children_of(obj)
        elif metadata.get("deletionTimestamp"):  # Only then does a Namespace wait for its content.
            children = await self._reader.list_all_kinds(metadata["name"])
        else:
            return
        children.sort(key=lambda listed: (listed.api.kind, listed.metadata.name))
        for listed in children:
            child = await self._read_child(listed)
            if child is not None:
                await self._add(node, listed.api, child, "holds" if is_namespace else "owns")

    async def _read_child(self, listed: ListedObject) -> Json | None:
        """Return a child in full, or None if it is not to be shown."""
        if self._is_full():
            return None
        try:
            child = await self._reader.get(
                listed.api, listed.metadata.namespace, listed.metadata.name
            )
        except Unreadable:
            return None
        if child is not None and listed.api.kind == "ReplicaSet" and _is_scaled_to_zero(child):
            return None
        return child

    async def _add_reference(self, node: Node, reference: Reference, own_namespace: str) -> None:
        api = self._api_of(reference)
        if api is None or self._is_full():
            return
        namespace = ""
        if api.namespaced:
            namespace = reference.namespace or own_namespace
            if not namespace:
                return
        try:
            obj = await self._reader.get(api, namespace, reference.name)
        except Unreadable:
            return

        subject = describe(api.kind, namespace, reference.name)
        if obj is None:
            # A PVC can be bound to a volume whose StorageClass has no object, so that may be fine.
            severity = Severity.SYMPTOM if api.kind == "StorageClass" else Severity.ROOT
            hint = f"Create it, or correct the name in {node.subject}."
            cause = Cause(f"Missing{api.kind}", "it does not exist", hint, severity, subject)
            _add_unmet_need(node, cause)
        elif reference.key and not _has_key(obj, reference.key):
            message = f"it has no key {reference.key}"
            hint = f"Add it, or correct the key in {node.subject}."
            _add_unmet_need(node, Cause("MissingKey", message, hint, Severity.ROOT, subject))
        elif api.kind != "Node" or not _is_ready(api, obj):  # A healthy Node is not worth showing.
            await self._add(node, api, obj, "needs")

    def _api_of(self, reference: Reference) -> Api | None:
        for api in self._reader.apis.values():
            if api.kind == reference.kind and reference.group in (None, api.group):
                return api
        return None

    async def _add(self, node: Node, api: Api, obj: Json, relation: Relation) -> Node | None:
        """Put an object under a node. Return None if the tree has it already, or is full."""
        if obj["metadata"]["uid"] in self._visited_uids or self._is_full():
            return None
        child = await self.visit(api, obj, relation)
        node.children.append(child)
        return child

    def _is_full(self) -> bool:
        """Tell whether the tree is full, and if so record that something was left out."""
        if len(self._visited_uids) >= MAX_OBJECTS:
            self.is_truncated = True
        return self.is_truncated


def has_ready_condition(conditions: list[Json]) -> bool:
    """Tell whether one of the conditions has the type `Ready`, whatever its status."""
    return any(condition.get("type") == "Ready" for condition in conditions)


def _is_ready(api: Api, obj: Json) -> bool:
    """Do as `kw.is_ready`, but accept a finished pod, and heed other ways of reporting trouble."""
    if api.kind == "Pod" and status_of(obj).get("phase") == "Succeeded":
        return not obj["metadata"].get("deletionTimestamp")
    has_known_status = has_ready_condition(conditions_of(obj)) or api.group in ("", "apps")
    if not has_known_status and any(causes_in_status(obj)):
        return False
    return is_ready(from_dict(obj, untyped(api)))


def _is_service_with_selector(api: Api, obj: Json) -> bool:
    if api.kind != "Service" or obj["spec"].get("type") == "ExternalName":
        return False
    return bool(obj["spec"].get("selector"))


def _is_scaled_to_zero(replica_set: Json) -> bool:
    return not replica_set["spec"].get("replicas") and not status_of(replica_set).get("replicas")


def _has_key(obj: Json, key: str) -> bool:
    return key in obj.get("data", {}) or key in obj.get("binaryData", {})


def _add_unmet_need(node: Node, cause: Cause) -> None:
    if not any(child.cause == cause for child in node.children):
        node.children.append(Node(cause.subject, "needs", cause=cause))
