"""Walks from an object to all that it owns or needs, and picks the cause that explains the rest."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from kubewright.client.client import Client
from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.client.wire import PartialObjectMeta
from kubewright.insight.why import keepers
from kubewright.insight.why.causes import Cause, Weight, cause_in, complaints
from kubewright.insight.why.references import Reference, references
from kubewright.insight.why.survey import Survey, Unreadable
from kubewright.k8s.lookup import from_dict
from kubewright.manifests.options import Json
from kubewright.model.errors import Error
from kubewright.model.readiness import conditions_of, is_ready, status_of
from kubewright.model.resource import Api, describe, untyped
from kubewright.runtime.base import well_known

MAX_OBJECTS = 300
EVENTS = 3


class Node(msgspec.Struct):
    subject: str
    relation: str = ""
    """To the node above: owns, needs, selects, holds, or is run by."""
    ready: bool = False
    conditions: list[Json] = []
    events: list[Json] = []
    cause: Cause | None = None
    children: "list[Node]" = []

    def causes(self) -> Iterator[Cause]:
        """The deepest first. A part that is ready excuses whatever lies under it."""
        for child in self.children:
            yield from () if child.ready else child.causes()
        yield from [self.cause] if self.cause else ()


class Explanation(msgspec.Struct):
    ready: bool
    cause: Cause | None
    tree: Node
    notes: list[str]


async def explain(client: Client, kind: str, name: str, namespace: str) -> Explanation:
    survey = Survey(client, await client.discover())
    api = await survey.named(kind)
    try:
        obj = await survey.get(api, namespace, name)
    except Unreadable:
        raise Error(f"you may not read {api.name} there; check --context and --namespace") from None
    if obj is None:
        what = describe(api.kind, namespace if api.namespaced else "", name)
        raise Error(f"{what} does not exist; check the name and --namespace")
    walk = _Walk(survey)
    tree = await walk.visit(api, obj, "")
    cause = max(tree.causes(), key=lambda cause: cause.weight, default=None)
    notes = [f"Only the first {MAX_OBJECTS} objects were looked at."] * walk.cut_short
    silent = not any(condition.get("type") == "Ready" for condition in tree.conditions)
    if cause is None and silent and "." in api.group and not api.group.endswith(".k8s.io"):
        notes.append("It has no Ready condition, so that means only that it reports no trouble.")
    if unread := sorted(survey.unread):
        more = f" and {len(unread) - 4} more kinds" if len(unread) > 4 else ""
        notes.append(f"Could not read {', '.join(unread[:4])}{more}.")
    return Explanation(cause is None, cause, tree, notes)


class _Walk:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.cut_short = survey, False
        self._seen: set[str] = set()
        self._owned: dict[str, dict[str, dict[str, tuple[Api, PartialObjectMeta]]]] = {}
        self._events: dict[str, dict[str, list[Json]]] = {}

    async def visit(self, api: Api, obj: Json, relation: str) -> Node:
        metadata = obj["metadata"]
        self._seen.add(metadata["uid"])
        subject = describe(api.kind, metadata.get("namespace", ""), metadata["name"])
        node = Node(subject, relation, _is_ready(api, obj), conditions_of(obj))
        events = await self._events_of(obj)
        node.events = events[-EVENTS:]
        if api.kind not in ("Node", "PersistentVolume", "StorageClass"):
            await self._add_children(node, api, obj)
        if not (node.ready and api.kind == "Pod"):
            for reference in references(obj):
                await self._add_reference(node, reference, metadata.get("namespace", ""))
        if not node.ready:
            node.cause = cause_in(obj, [event for event in events if event["type"] == "Warning"])
        await self._judge(node, api, obj, events)
        if node.cause:
            node.ready, node.cause.subject = False, subject
        return node

    async def _judge(self, node: Node, api: Api, obj: Json, events: list[Json]) -> None:
        """The causes that cannot be seen in the object alone."""
        if obj["metadata"].get("deletionTimestamp"):
            node.cause = await keepers.holder(self.survey, obj)
            for child in node.children:  # what it lacks in order to run is of no more interest
                child.ready |= child.relation == "needs" and not child.subject.startswith("Node ")
        elif (
            api.kind == "Service"
            and obj["spec"].get("type") != "ExternalName"
            and (labels := obj["spec"].get("selector"))
        ):
            selector = ",".join(f"{key}={value}" for key, value in labels.items())
            namespace = obj["metadata"]["namespace"]
            pods = await self.survey.objects("", "Pod", namespace, labelSelector=selector)
            for pod in pods:
                await self._add(node, self.survey.apis["", "Pod"], pod, "selects")
            if not any(_is_ready(self.survey.apis["", "Pod"], pod) for pod in pods):
                message = f"no {'ready ' * bool(pods)}pod has the labels {selector}"
                node.cause = Cause("NoEndpoints", message, weight=Weight.WAITING)
        elif events and events[-1]["reason"] == "WaitForFirstConsumer" and not node.ready:
            node.cause = Cause("NoConsumer", "no pod that uses it is placed", "", Weight.WAITING)
        elif api.kind == "Ingress" and not all(child.ready for child in node.children):
            node.cause = Cause("NotReady", "it lacks something that it needs", "", Weight.WAITING)
        absent, deployments = await keepers.absence(self.survey, api, obj)
        node.cause = absent or node.cause
        for deployment in deployments:
            await self._add(node, self.survey.apis["apps", "Deployment"], deployment, "is run by")
            if absent and (deeper := max(node.children[-1].causes(), key=_weight, default=None)):
                absent.message += f", since for its {deeper.subject}, {deeper.message}"
                absent.mend = deeper.mend or absent.mend
                deeper.weight = Weight.SYMPTOM

    async def _add_children(self, node: Node, api: Api, obj: Json) -> None:
        metadata, emptying = obj["metadata"], obj["metadata"].get("deletionTimestamp")
        if api.kind == "Namespace" and not api.group:
            found = await self.survey.heads(metadata["name"]) if emptying else []
        else:
            owned = await self._owned_in(metadata.get("namespace", ALL_NAMESPACES))
            found = list(owned.get(metadata["uid"], {}).values())
        for kind, head in sorted(found, key=lambda pair: (pair[0].kind, pair[1].name)):
            with contextlib.suppress(Unreadable):
                child = (
                    None if self._full() else await self.survey.get(kind, head.namespace, head.name)
                )
                retired = child and kind.kind == "ReplicaSet" and _is_retired(child)
                if child and not retired:
                    await self._add(
                        node, kind, child, "holds" if api.kind == "Namespace" else "owns"
                    )

    async def _add_reference(self, node: Node, reference: Reference, namespace: str) -> None:
        apis = self.survey.apis.values()
        fitting = (
            a for a in apis if a.kind == reference.kind and reference.group in (None, a.group)
        )
        if (api := next(fitting, None)) is None or self._full():
            return
        namespace = (reference.namespace or namespace) if api.namespaced else ""
        if api.namespaced and not namespace:
            return
        subject = describe(api.kind, namespace, reference.name)
        try:
            obj = await self.survey.get(api, namespace, reference.name)
        except Unreadable:
            return
        if obj is None:
            # A claim can be bound to a volume whose class has no object, so this only adds to it.
            weight = Weight.SYMPTOM if api.kind == "StorageClass" else Weight.ROOT
            mend = f"Create it, or correct the name in {node.subject}."
            cause = Cause(f"Missing{api.kind}", "it does not exist", mend, weight, subject)
        elif reference.key and reference.key not in obj.get("data", {}) | obj.get("binaryData", {}):
            mend = f"Add it, or correct the key in {node.subject}."
            cause = Cause(
                "MissingKey", f"it has no key {reference.key}", mend, Weight.ROOT, subject
            )
        else:
            if api.kind != "Node" or not _is_ready(api, obj):
                await self._add(node, api, obj, "needs")
            return
        if not any(child.cause == cause for child in node.children):
            node.children.append(Node(subject, "needs", cause=cause))

    async def _add(self, node: Node, api: Api, obj: Json, relation: str) -> None:
        if obj["metadata"]["uid"] not in self._seen and not self._full():
            node.children.append(await self.visit(api, obj, relation))

    def _full(self) -> bool:
        self.cut_short |= len(self._seen) >= MAX_OBJECTS
        return self.cut_short

    async def _owned_in(
        self, namespace: str
    ) -> dict[str, dict[str, tuple[Api, PartialObjectMeta]]]:
        if namespace not in self._owned:
            owned = self._owned[namespace] = defaultdict(dict)
            for api, head in [*await self.survey.heads(namespace), *await self.survey.marked()]:
                uids = [owner.uid for owner in head.owner_references or ()]
                for uid in uids or [(head.labels or {}).get(well_known.OWNER_UID, "")]:
                    owned[uid][head.uid] = api, head
        return self._owned[namespace]

    async def _events_of(self, obj: Json) -> list[Json]:
        namespace = obj["metadata"].get("namespace", "default")
        if namespace not in self._events:
            about = self._events[namespace] = defaultdict(list)
            for event in sorted(await self.survey.objects("", "Event", namespace), key=_last_seen):
                shown = {key: event.get(key, "") for key in ("type", "reason", "message")}
                about[event["involvedObject"].get("uid")].append(shown | {"at": _last_seen(event)})
        return self._events[namespace][obj["metadata"]["uid"]]


def _is_ready(api: Api, obj: Json) -> bool:
    if api.kind == "Pod" and status_of(obj).get("phase") == "Succeeded":
        return not obj["metadata"].get("deletionTimestamp")
    says_so = any(condition.get("type") == "Ready" for condition in conditions_of(obj))
    if not says_so and api.group not in ("", "apps") and any(complaints(obj)):
        return False
    return is_ready(from_dict(obj, untyped(api)))


def _is_retired(replicas: Json) -> bool:
    return not (replicas["spec"].get("replicas") or status_of(replicas).get("replicas"))


def _weight(cause: Cause) -> int:
    return cause.weight


def _last_seen(event: Json) -> str:
    moments = event.get("series") or {}, event, event["metadata"]
    keys = "lastObservedTime", "lastTimestamp", "eventTime", "creationTimestamp"
    return next(str(part[key]) for part in moments for key in keys if part.get(key))
