"""A pass's writes to its children: marking them, never seizing, and writing only when needed."""

import base64
import contextlib
import logging
import random
import time
from collections.abc import Sequence
from typing import Any, Generic, NoReturn, TypeVar

import msgspec

from kubewright.client.endpoint import APPLY, MERGE_PATCH
from kubewright.client.errors import AlreadyExists, Conflict, Invalid
from kubewright.client.objects import Propagation, applicable
from kubewright.model.base import camel_case
from kubewright.model.errors import DefinitionError
from kubewright.model.resource import Resource, describe
from kubewright.runtime import drift, finalizers, marks, reads
from kubewright.runtime.entry import Entry
from kubewright.runtime.removal import is_held, is_ours, remove
from kubewright.runtime.verdicts import Failed, Stale, Wait
from kubewright.runtime.work import Work

R = TypeVar("R", bound=Resource)

log = logging.getLogger("kubewright.children")

FIGHT = 5, 300
"""So many repairs within so many seconds mean that someone else wants the same fields."""


class Child(Generic[R]):
    """One object that a pass wants, with our marks on it."""

    def __init__(self, work: Work, obj: R, call: str, retain: bool, hold: bool = False) -> None:
        if not isinstance(obj, Resource):
            raise DefinitionError(f"ctx.{call} takes a typed object; see kw.from_dict")
        self.work, self.retain, self.hold = work, retain, hold
        self.kind: type[R] = obj.__declared__
        if not work.reconciler.is_owned(self.kind):
            raise work.reconciler.undeclared(call, self.kind, f"owns=[{self.kind.__name__}]")
        self.cache = work.runtime.cache(self.kind)
        self.body = applicable(obj)
        self.body.pop("status", None)
        metadata = self.body["metadata"]
        self.generated = call == "create" and "name" not in metadata and "generateName" in metadata
        if self.generated:  # here, so that it can be looked up if the reply is lost
            suffix = "".join(random.SystemRandom().choices("bcdfghjklmnpqrstvwxz2456789", k=5))
            metadata["name"] = metadata["generateName"][:58] + suffix
        if not metadata.get("name"):
            raise DefinitionError(f"ctx.{call} needs a {self.kind.__name__} with metadata.name")
        self.key = work.key_for(self.cache, metadata.pop("namespace", None), metadata["name"])
        self.remote = work.key[0] not in ("", self.key[0])
        self.labels = {marks.OPERATOR: work.runtime.name, marks.OWNER_UID: work.uid}
        self.labels[marks.OWNER_SHARD] = str(marks.slot(work.key))
        self.notes = {marks.OWNER: work.mark} | ({marks.RETAIN: "true"} if retain else {})
        theirs = (metadata.get("annotations") or {}).items()
        stale = (marks.APPLIED, marks.RETAIN)  # an object may be built from a fetched one
        metadata["annotations"] = {k: v for k, v in theirs if k not in stale} | self.notes
        metadata["labels"] = (metadata.get("labels") or {}) | self.labels
        if hold:
            held = marks.hold_finalizer(work.runtime.name)
            metadata["finalizers"] = sorted({*metadata.get("finalizers", ()), held})
        self.owners = [o for o in metadata.pop("ownerReferences", ()) or () if o["uid"] != work.uid]
        if not (retain or self.remote or any(o.get("controller") for o in self.owners)):
            self.owners.append(_reference(work))
        if self.owners:
            metadata["ownerReferences"] = self.owners
        self.controller = next((o["uid"] for o in self.owners if o.get("controller")), "")
        if self.cache.endpoint.holds_secrets:
            self._encode_strings()
            work.redact.learn(self.body)

    def __str__(self) -> str:
        return describe(self.cache.api.kind, *self.key)

    async def apply(self, adopt: bool, initial: Sequence[str], recreate: Propagation | None) -> R:
        entry = await self._known()
        seeds = [(path, _pop(self.body, path)) for path in map(_wire_path, initial)]
        self.work.seeded += [(self.cache.api.kind, self.key, path) for path, _ in seeds]
        applied = drift.digest(self.body, self.cache.endpoint.holds_secrets)
        self.body["metadata"]["annotations"][marks.APPLIED] = applied
        if entry is None:
            try:
                # No object has this version, so the server creates the object or refuses.
                return self._keep(await self._apply({"resourceVersion": "1"}, seeds))
            except Conflict:
                entry = await self._existing()
        entry = await self._claim(entry, adopt)
        if entry.applied == applied and self._is_intact(entry):
            return self._keep(entry)
        guard = {"uid": entry.uid}
        if seeds:  # dropping a field that we alone own would reset it, so ours are sent as they are
            entry = await self._existing(entry.uid)
            seeds = [(path, drift.owned_value(path, entry.fields, entry.body)) for path, _ in seeds]
            guard["resourceVersion"] = str(entry.version)
        try:
            written = await self._apply(guard, seeds)
        except Conflict:
            await self.cache.fetch(self.key)
            raise
        except Invalid as error:
            if "metadata.uid" in error.fields:
                await self.cache.fetch(self.key)
                raise Stale from None
            if recreate and _immutable(error):
                await self._recreate(entry, recreate, seeds)
            if entry.applied != applied or seeds:
                raise
            await self._overwrite(entry)
            written = await self._apply(guard, seeds)
        if entry.applied == applied and written.version != entry.version:
            self._note_repair(entry)
        return self._keep(written)

    async def _recreate(self, entry: Entry, how: Propagation, seeds: list[Any]) -> NoReturn:
        body = self.body
        for path, value in seeds:
            body = body if value is None else _with(body, path, value)
        # The name is found to be taken only after all else has passed. What works is not given up
        # for something that the server would refuse.
        with contextlib.suppress(AlreadyExists):
            await self.cache.endpoint.call("POST", self.key[0], query={"dryRun": "All"}, body=body)
        log.info("Deleting %s to make it anew", self)
        await remove(self.work, self.cache, entry, how)
        self.work.again = True
        raise Wait("Recreating", f"{self} cannot be changed in place") from None

    async def _overwrite(self, entry: Entry) -> None:
        """Repair drift that an apply cannot, such as an edit to a Service's port number.

        That makes the item another's, and ours cannot be merged in beside it. A merge patch
        replaces whole lists. Its claim on them is then dropped, to leave only the apply's.
        """
        manager = f"{self.work.runtime.name}-repair"
        body = self.body | {"metadata": {"resourceVersion": str(entry.version)}}
        await self._write(
            "PATCH", body=body, query={"fieldManager": manager}, content_type=MERGE_PATCH
        )
        metadata = msgspec.json.decode(await self.cache.endpoint.call("GET", *self.key))["metadata"]
        others = [item for item in metadata["managedFields"] if item["manager"] != manager]
        cleaned = {"resourceVersion": metadata["resourceVersion"], "managedFields": others}
        await self._write("PATCH", body={"metadata": cleaned}, content_type=MERGE_PATCH)

    async def ensure(self, adopt: bool) -> R:
        if (entry := await self._known()) is None:
            try:
                return self._keep(await self._create())
            except AlreadyExists:
                entry = await self._existing()
        return self._keep(await self._claim(entry, adopt))

    async def create(self) -> R:
        await self._known()
        try:
            return self._keep(await self._create())
        except AlreadyExists:
            if self.generated:
                raise Stale from None
            await self._claim(await self._existing(), adopt=False)
            raise

    async def _known(self) -> Entry | None:
        """The object, as far as any watch knows. A miss proves nothing; the server will say."""
        work = self.work
        store = await reads.ready(
            work, self.cache, work.controller.children[self.cache], self.key[0]
        )
        if (self.hold or (self.remote and not self.retain)) and not work.finalizing:
            await finalizers.change(work, add=[marks.children_finalizer(work.runtime.name)])
        if entry := store.get(self.key):
            return entry
        seen = any(other.get(self.key) for other in self.cache.stores(self.key[0]))
        return await reads.lookup(work, self.cache, self.key) if seen else None

    async def _existing(self, uid: str = "") -> Entry:
        entry = await self.cache.fetch(self.key)
        if entry is None or uid not in ("", entry.uid):
            raise Stale
        return entry

    async def _claim(self, entry: Entry, adopt: bool) -> Entry:
        """Make sure that `entry` is ours and marked so, or say whose it is."""
        work = self.work
        marked = entry.owner == work.mark
        ours = is_ours(work, entry) or (marked and entry.controller == self.controller)
        if not ours and (entry.owner or entry.controller or not adopt):
            if await reads.lookup(work, self.cache, self.key) is None:  # to hear when it goes
                raise Stale
            if marked:
                raise Wait("Conflict", f"{self} belongs to an earlier object of this name")
            if entry.owner or entry.controller:
                raise Failed("Conflict", f"{self} exists, and belongs to {_holder(entry)}")
            raise Failed(
                "Conflict", f"{self} exists, and is not ours; delete or rename one of them"
            )
        if entry.deleting and not (self.hold and is_held(work, entry)):
            await reads.lookup(work, self.cache, self.key)
            raise Wait("Terminating", f"{self} is being deleted, and will then be made anew")
        watched_by = marks.OPERATOR, marks.OWNER_SHARD
        labelled = all(entry.labels.get(key) == self.labels[key] for key in watched_by)
        if (
            marked
            and labelled
            and (entry.retained, entry.controller) == (self.retain, self.controller)
        ):
            return entry
        present = msgspec.json.decode(entry.body)["metadata"].get("ownerReferences") or ()
        replaced = {work.uid, *(owner["uid"] for owner in self.owners)}
        metadata = {
            "resourceVersion": str(entry.version),
            "labels": self.labels,
            "annotations": {marks.RETAIN: None} | self.notes,
            "ownerReferences": [o for o in present if o["uid"] not in replaced] + self.owners,
        }
        return await self._write("PATCH", body={"metadata": metadata}, content_type=MERGE_PATCH)

    def _is_intact(self, entry: Entry) -> bool:
        if self.cache.endpoint.holds_secrets:
            live = msgspec.json.decode(entry.body).get("data") or {}
            if not live.items() >= (self.body.get("data") or {}).items():
                return False
        if not entry.intact and drift.is_intact(
            self.body, entry.fields, entry.body, entry.generation
        ):
            entry.intact, entry.fields = True, b""
        return entry.intact

    async def _apply(self, guard: dict[str, str], seeds: list[tuple[list[str], Any]]) -> Entry:
        body = self.body | {"metadata": self.body["metadata"] | guard}
        for path, value in seeds:
            body = body if value is None else _with(body, path, value)
        query = {"force": "true"}
        entry = await self._write("PATCH", body=body, query=query, content_type=APPLY)
        for store in self.cache.stores(
            self.key[0]
        ):  # the watch may have been quicker than the reply
            if store.bodies and (held := store.get(self.key)) and held.version == entry.version:
                held.intact, held.fields = True, b""
        return entry

    async def _create(self) -> Entry:
        return await self._write("POST", body=self.body, query={"fieldValidation": "Strict"})

    async def _write(self, method: str, **request: Any) -> Entry:
        self.work.check_open()
        self.work.controller.check_present(self.work)
        return await self.work.write(self.cache, method, self.key, **request)

    def _keep(self, entry: Entry) -> R:
        self.work.kept.add(entry.uid)
        return self.work.typed(entry, self.kind)

    def _encode_strings(self) -> None:
        """The server does not keep `stringData`, so nobody could own it or see it drift."""
        if strings := self.body.pop("stringData", None):
            encoded = {k: base64.b64encode(v.encode()).decode() for k, v in strings.items()}
            self.body["data"] = (self.body.get("data") or {}) | encoded

    def _note_repair(self, entry: Entry) -> None:
        now, memory, (count, window) = time.monotonic(), self.work.memory, FIGHT
        memory.repairs = [moment for moment in memory.repairs if moment > now - window] + [now]
        log.info("Repaired %s", self)
        if len(memory.repairs) >= count:
            memory.repairs.clear()
            message = (
                f"{self} keeps being changed by {entry.rival or 'someone else'} and changed back. "
                "Stop that, or have the operator leave the field unset or pass it in initial="
            )
            log.warning("%s", message)
            self.work.runtime.events.emit(self.work, "Warning", "FieldConflict", message)


def _reference(work: Work) -> dict[str, Any]:
    api = work.reconciler.api
    owner = {"apiVersion": api.api_version, "kind": api.kind, "name": work.key[1], "uid": work.uid}
    return owner | {"controller": True, "blockOwnerDeletion": not api.external}


def _holder(entry: Entry) -> str:
    if entry.owner.count("/") == 3:
        operator, kind, namespace, name = entry.owner.split("/")
        return f"{describe(kind.partition('.')[0], namespace, name)} of the {operator} operator"
    owners = msgspec.json.decode(entry.body)["metadata"].get("ownerReferences") or ()
    return next((f"{o['kind']} {o['name']}" for o in owners if o.get("controller")), entry.owner)


def _immutable(error: Invalid) -> bool:
    """The server has no code for it. These are the words that its validators use."""
    words = ("immutable", "are forbidden", "may not change", "may not be changed", "cannot change")
    return error.code == 422 and any(word in str(error) for word in words)


def _wire_path(path: str) -> list[str]:
    return [camel_case(step) for step in path.split(".")]


def _pop(data: Any, path: list[str]) -> Any:
    for step in path[:-1]:
        data = data.get(step) if isinstance(data, dict) else None
    if not isinstance(data, dict) or path[-1] not in data:
        raise DefinitionError(f"initial= names {'.'.join(path)}, which the object does not set")
    return data.pop(path[-1])


def _with(data: dict[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    return data | {path[0]: _with(data[path[0]], path[1:], value) if path[1:] else value}
