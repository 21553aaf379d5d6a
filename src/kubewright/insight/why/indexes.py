"""Looks up the children and Events of objects. A namespace is listed once, when first needed."""

from collections import defaultdict

from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.client.wire import PartialObjectMeta
from kubewright.insight.why.reader import ClusterReader, ListedObject
from kubewright.model.codec import Json
from kubewright.runtime.base import well_known

_ChildrenByOwner = dict[str, dict[str, ListedObject]]
"""For each owner's UID, its children by their own UIDs, so that none appears twice."""

_TIME_FIELDS = ("lastObservedTime", "lastTimestamp", "eventTime", "creationTimestamp")


class ChildIndex:
    """Finds children by their owner references or, if they have none, by their owner-uid label."""

    def __init__(self, reader: ClusterReader) -> None:
        self._reader = reader
        self._by_namespace: dict[str, _ChildrenByOwner] = {}

    async def children_of(self, obj: Json) -> list[ListedObject]:
        namespace = obj["metadata"].get("namespace", ALL_NAMESPACES)
        if namespace not in self._by_namespace:
            self._by_namespace[namespace] = await self._build(namespace)
        return list(self._by_namespace[namespace][obj["metadata"]["uid"]].values())

    async def _build(self, namespace: str) -> _ChildrenByOwner:
        candidates = await self._reader.list_all_kinds(namespace)
        candidates += await self._reader.list_labelled_children()
        children: _ChildrenByOwner = defaultdict(dict)
        for candidate in candidates:
            for owner_uid in _owner_uids(candidate.metadata):
                children[owner_uid][candidate.metadata.uid] = candidate
        return children


class EventIndex:
    """Finds the Events about an object."""

    def __init__(self, reader: ClusterReader) -> None:
        self._reader = reader
        self._by_namespace: dict[str, dict[str, list[Json]]] = {}

    async def events_of(self, obj: Json) -> list[Json]:
        """Return the `type`, `reason`, `message` and time (`at`) of each Event, oldest first."""
        # Kubernetes keeps the Events of cluster-scoped objects in the namespace `default`.
        namespace = obj["metadata"].get("namespace", "default")
        if namespace not in self._by_namespace:
            self._by_namespace[namespace] = await self._build(namespace)
        return self._by_namespace[namespace][obj["metadata"]["uid"]]

    async def _build(self, namespace: str) -> dict[str, list[Json]]:
        events = await self._reader.list_objects("", "Event", namespace)
        by_uid: dict[str, list[Json]] = defaultdict(list)
        for event in sorted(events, key=_last_seen):
            summary = {field: event.get(field, "") for field in ("type", "reason", "message")}
            summary["at"] = _last_seen(event)
            by_uid[event["involvedObject"].get("uid")].append(summary)
        return by_uid


def _owner_uids(metadata: PartialObjectMeta) -> list[str]:
    if metadata.owner_references:
        return [owner.uid for owner in metadata.owner_references]
    labels = metadata.labels or {}
    return [labels.get(well_known.OWNER_UID, "")]


def _last_seen(event: Json) -> str:
    """Return when an Event last happened. Its reporters do not agree on the field for that."""
    for part in (event.get("series") or {}, event, event["metadata"]):
        for field in _TIME_FIELDS:
            if part.get(field):
                return str(part[field])
    return ""
