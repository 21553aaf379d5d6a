"""A reconcile's writes to its children: never seizing an object, and writing only when needed."""

import base64
import contextlib
import logging
import random
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

import msgspec

from kubewright.client.endpoint import APPLY
from kubewright.client.errors import AlreadyExists, Conflict, Invalid, NotFound
from kubewright.client.objects import Propagation, applicable
from kubewright.model.base import camel_case
from kubewright.model.errors import DefinitionError
from kubewright.model.resource import Resource, describe
from kubewright.runtime import adoption, deletion, drift, edits, marks, ownership, reads
from kubewright.runtime.drift import Drift
from kubewright.runtime.entry import Entry
from kubewright.runtime.managed_fields import Json, sorted_json
from kubewright.runtime.ownership import Relation
from kubewright.runtime.repairs import Repairs, has_same_content
from kubewright.runtime.verdicts import Failed, Stale, Wait
from kubewright.runtime.work import Work

R = TypeVar("R", bound=Resource)

log = logging.getLogger("kubewright.children")

_RUNTIME_ANNOTATIONS = (marks.APPLIED, marks.RETAIN, marks.OBJECT)
_ADOPTED_BY_NAME = (Relation.CHILD, Relation.INHERITED, Relation.ADOPTABLE)
_ADOPTED_ON_REQUEST = (Relation.UNOWNED, Relation.COPY)


class InitialField(NamedTuple):
    """A field that is set when the child is created, and left alone from then on."""

    path: list[str]
    value: Any


class _Changed(Exception):
    """The child changed between our read and our write, so it must be looked at again."""


class Child(Generic[R]):
    """One object that a reconcile asks for, with our marks on it."""

    def __init__(self, work: Work, obj: R, call: str, retain: bool, hold: bool = False) -> None:
        if not isinstance(obj, Resource):
            raise DefinitionError(f"ctx.{call} takes a typed object; see kw.from_dict")
        self.work = work
        self.retain = retain
        self.hold = hold
        self.kind: type[R] = obj.__declared__
        if not work.reconciler.is_owned(self.kind):
            raise work.reconciler.undeclared(call, self.kind, f"owns=[{self.kind.__name__}]")
        self.cache = work.runtime.cache(self.kind)
        self.body = applicable(obj)
        self.body.pop("status", None)
        metadata = self.body["metadata"]
        self.generated = call == "create" and "name" not in metadata and "generateName" in metadata
        if self.generated:  # The name is made here, so that it can be looked up if a reply is lost.
            suffix = "".join(random.SystemRandom().choices("bcdfghjklmnpqrstvwxz2456789", k=5))
            metadata["name"] = metadata["generateName"][:58] + suffix
        if not metadata.get("name"):
            raise DefinitionError(f"ctx.{call} needs a {self.kind.__name__} with metadata.name")
        self.key = work.key_for(self.cache, metadata.pop("namespace", None), metadata["name"])
        self._was_desired = work.is_desired(self.cache, self.key)
        self._has_adopted = False
        work.desire(self.cache, self.key)
        self._add_marks(metadata)
        if self.cache.endpoint.holds_secrets:
            self._encode_strings()
            work.redact.learn(self.body)

    def __str__(self) -> str:
        return describe(self.cache.api.kind, *self.key)

    async def apply(self, adopt: bool, initial: Sequence[str], recreate: Propagation | None) -> R:
        entry = await self._cached()
        self._initial = [InitialField(p, _pop(self.body, p)) for p in map(_wire_path, initial)]
        self.work.seeded += [(self.cache.api.kind, self.key, it.path) for it in self._initial]
        self._add_digest()
        if entry is None:
            try:
                self._check_fight("create")
                # No object has this version, so the server creates the object or refuses.
                entry = await self._send_apply({"resourceVersion": "1"}, self._initial)
                self._record_write("create")
                self._mark_intact(entry)
                return self.work.typed(entry, self.kind)
            except Conflict:
                entry = await self._fetch()
        self._is_read_outdated = False
        for _ in range(edits.ATTEMPTS):
            self._is_read_outdated |= self.work.has_read_other_version(self.cache, entry)
            try:
                entry = await self._adopt(entry, adopt)
                return self.work.typed(await self._converge(entry, recreate), self.kind)
            except (Conflict, NotFound, _Changed):
                entry = await self._fetch(entry.uid)
        raise Stale

    async def ensure(self, adopt: bool) -> R:
        entry = await self._cached()
        if entry is None:
            try:
                return self.work.typed(await self._create(), self.kind)
            except AlreadyExists:
                entry = await self._fetch()
        return self.work.typed(await self._adopt_latest(entry, adopt), self.kind)

    async def create(self) -> R:
        await self._cached()
        try:
            return self.work.typed(await self._create(), self.kind)
        except AlreadyExists:
            if self.generated:
                raise Stale from None
            await self._adopt_latest(await self._fetch(), adopt=False)
            raise

    def _add_marks(self, metadata: Json) -> None:
        work = self.work
        references = metadata.pop("ownerReferences", None) or ()
        other_owners = [reference for reference in references if reference["uid"] != work.uid]
        self.marks = adoption.marks_for(
            work, self.cache, self.key, self.retain, self.hold, other_owners
        )
        # The author may have built the object from one that was fetched.
        given = (metadata.get("annotations") or {}).items()
        annotations = {key: value for key, value in given if key not in _RUNTIME_ANNOTATIONS}
        metadata["annotations"] = annotations | self.marks.annotations
        metadata["labels"] = (metadata.get("labels") or {}) | self.marks.labels
        if self.hold:
            metadata["finalizers"] = sorted(
                {*metadata.get("finalizers", ()), *self.marks.finalizers}
            )
        if self.marks.owner_references:
            metadata["ownerReferences"] = self.marks.owner_references

    def _add_digest(self) -> None:
        """Hash the desired state without `marks.OBJECT`, so that older children still match."""
        annotations = self.body["metadata"]["annotations"]
        address = annotations.pop(marks.OBJECT)
        self._digest = drift.digest(self.body, self.cache.endpoint.holds_secrets)
        annotations[marks.APPLIED] = self._digest
        annotations[marks.OBJECT] = address

    def _encode_strings(self) -> None:
        """The server does not keep `stringData`, so nobody could own it or see it drift."""
        if strings := self.body.pop("stringData", None):
            encoded = {k: base64.b64encode(v.encode()).decode() for k, v in strings.items()}
            self.body["data"] = (self.body.get("data") or {}) | encoded

    async def _cached(self) -> Entry | None:
        """Return the object as far as any informer knows it. A miss proves nothing."""
        work = self.work
        view = work.controller.children[self.cache]
        store = await reads.ready(work, self.cache, view, self.key[0])
        is_remote = work.key[0] not in ("", self.key[0])
        if (self.hold or (is_remote and not self.retain)) and not work.finalizing:
            await adoption.require_children_finalizer(work)
        if entry := store.get(self.key):
            return entry
        is_seen = any(other.get(self.key) for other in self.cache.stores(self.key[0]))
        return await reads.lookup(work, self.cache, self.key) if is_seen else None

    async def _fetch(self, uid: str = "") -> Entry:
        entry = await self.cache.fetch(self.key)
        if entry is None or uid not in ("", entry.uid):
            raise Stale
        return entry

    async def _adopt_latest(self, entry: Entry, adopt: bool) -> Entry:
        for _ in range(edits.ATTEMPTS):
            try:
                return await self._adopt(entry, adopt)
            except (Conflict, NotFound):
                entry = await self._fetch(entry.uid)
        raise Stale

    async def _adopt(self, entry: Entry, adopt: bool) -> Entry:
        """Return the object with our marks on it, or raise an error that says whose it is."""
        work = self.work
        relation = ownership.relation(work, entry)
        has_given_controller = entry.controller == self.marks.controller != ""
        is_ours = relation in _ADOPTED_BY_NAME or (adopt and relation in _ADOPTED_ON_REQUEST)
        is_ours |= has_given_controller and entry.owner == work.mark and not entry.copy_of
        if not is_ours:
            await self._refuse(entry, relation)
        if entry.deleting and not (self.hold and ownership.is_held(work, entry)):
            await reads.lookup(work, self.cache, self.key)
            raise Wait("Terminating", f"{self} is being deleted, and will then be created again")
        if work.finalizing and entry.controller != work.uid:
            self._drop_parent_reference()
        if self.marks.are_on(entry):
            return entry
        work.controller.check_present(work)
        self._check_fight("mark", entry.rival)
        entry = await adoption.adopt(work, self.cache, entry, self.marks)
        self._record_write("mark")
        self._has_adopted = True
        return entry

    def _drop_parent_reference(self) -> None:
        """Leave an object orphaned. A reference to a terminating parent would get it deleted."""
        references = self.marks.owner_references  # The body holds this same list.
        references[:] = [ref for ref in references if ref["uid"] != self.work.uid]

    async def _refuse(self, entry: Entry, relation: Relation) -> NoReturn:
        # The look-up also has the parent reconciled again when the object goes.
        if await reads.lookup(self.work, self.cache, self.key) is None:
            raise Stale
        if relation is Relation.COPY:
            raise Failed(
                "Conflict",
                f"{self} exists, and is a copy of {entry.copy_of.replace('/', ' ', 1)}; "
                "delete or rename it, or pass adopt=True",
            )
        if entry.owner == self.work.mark:
            raise Wait("Conflict", f"{self} belongs to an earlier object of this name")
        if relation is Relation.UNOWNED:
            hint = "delete or rename one of them"
            raise Failed("Conflict", f"{self} exists, and is not ours; {hint}")
        raise Failed("Conflict", f"{self} exists, and belongs to {_holder(entry)}")

    async def _converge(self, entry: Entry, recreate: Propagation | None) -> Entry:
        """Bring a child that is ours to the desired state, if it is not there yet."""
        if entry.applied != self._digest or self._has_new_values(entry):
            return await self._update(entry, recreate)
        if entry.intact:
            return entry
        if not await self._has_drifted(entry):
            self._mark_intact(entry)
            return entry
        try:
            self._check_fight("repair", entry.rival)
        except Wait as postponed:  # The rest of the reconcile goes on.
            self.work.postpone(postponed)
            return entry
        written = await self._update(entry, recreate)
        if written.version != entry.version:
            self._note_repair(entry.rival)
        return written

    def _has_new_values(self, entry: Entry) -> bool:
        """Tell whether a Secret's values have changed, which its hash annotation cannot show."""
        if not self.cache.endpoint.holds_secrets or not entry.intact:
            return False
        return entry.values_digest != self._values_digest(entry)

    def _values_digest(self, entry: Entry) -> int:
        live = msgspec.json.decode(entry.body).get("data")
        return hash(sorted_json([self.body.get("data"), live]))

    async def _has_drifted(self, entry: Entry) -> bool:
        live = msgspec.json.decode(entry.body)
        found = drift.find(self.body, entry.fields, live, entry.generation)
        if self.cache.endpoint.holds_secrets:
            desired = self.body.get("data") or {}
            if not (live.get("data") or {}).items() >= desired.items():
                found = max(found, Drift.POSSIBLE)
        if found is Drift.POSSIBLE and not self._initial:
            if await self._would_change(entry, live):
                return True
        elif found is not Drift.NONE:
            return True
        return bool(await Repairs(self.work, self.cache, self.key).steps_to_empty(entry, self.body))

    async def _would_change(self, entry: Entry, live: Json) -> bool:
        """Ask the server, with its mutating webhooks, whether an apply would change the child."""
        body = self._body_with(_guard(entry), ())
        if marks.OBJECT not in live["metadata"]["annotations"]:
            body["metadata"]["annotations"] = dict(body["metadata"]["annotations"])
            del body["metadata"]["annotations"][marks.OBJECT]
        query = {"fieldManager": self.work.runtime.name, "force": "true", "dryRun": "All"}
        try:
            raw = await self.cache.endpoint.call(
                "PATCH", *self.key, query=query, body=body, content_type=APPLY
            )
        except Invalid:
            return True
        return not has_same_content(msgspec.json.decode(raw), live)

    async def _update(self, entry: Entry, recreate: Propagation | None) -> Entry:
        """Apply the desired state to exactly this version of the child."""
        if self._is_read_outdated:  # The desired state may rest on what was read, as passwords do.
            raise Stale
        self.work.controller.check_present(self.work)
        repairs = Repairs(self.work, self.cache, self.key)
        is_takeover = entry.shared and not (entry.applied and entry.fields_digest)
        initial: list[InitialField] = []
        if entry.shared or self._initial:
            entry = await self._prepare_managers(entry, repairs)
        if self._initial:
            # Dropping a field that we alone own would reset it, so ours are sent as they are.
            live = await self._read_whole(entry)
            owned = repairs.applied_fields(live)
            initial = [InitialField(p, drift.owned_value(p, owned, live)) for p, _ in self._initial]
        try:
            written = await self._send_apply(_guard(entry), initial)
        except Invalid as error:
            entry = await self._make_way(entry, error, repairs, initial, recreate)
            written = await self._send_apply(_guard(entry), initial)
        if is_takeover and written.foreign_fields:
            written = await self._finish_takeover(written, repairs)
        if emptied := await repairs.empty_again(written, self.body):
            written = await self._send_apply(_guard(emptied), initial)  # It owns them again.
        self._mark_intact(written)
        return written

    async def _finish_takeover(self, entry: Entry, repairs: Repairs) -> Entry:
        """Take the previous managers' shares now, since later they cannot be told from others'."""
        for _ in range(edits.ATTEMPTS):
            live = await self._read_whole(entry, any_version=True)
            with contextlib.suppress(Conflict):
                return await repairs.take_sole_ownership(live, is_takeover=True) or entry
        return entry

    async def _prepare_managers(self, entry: Entry, repairs: Repairs) -> Entry:
        """Make sure that a field which the coming apply drops has no other owner to keep it."""
        if entry.applied == self._digest or not entry.shared:
            return entry
        live = await self._read_whole(entry)
        if repairs.applied_fields(live):
            return await repairs.take_sole_ownership(live, is_takeover=False) or entry
        if entry.applied or self._has_adopted:
            return entry
        # A Secret's values may be the only copy, and this reconcile may itself have asked for both.
        if self.cache.endpoint.holds_secrets or self._was_desired:
            return entry
        return await repairs.convert_create_to_apply(live) or entry

    async def _make_way(
        self,
        entry: Entry,
        error: Invalid,
        repairs: Repairs,
        initial: list[InitialField],
        recreate: Propagation | None,
    ) -> Entry:
        """Remove what made an apply invalid, or raise `error` if the desired state is at fault."""
        if "metadata.uid" in error.fields:
            raise _Changed from None
        if _is_immutable(error):
            if recreate:
                await self._recreate(entry, recreate, initial)
            raise error
        if not error.fields:
            raise error
        live = await self._read_whole(entry)
        desired = self._body_with({}, initial)
        spared = [tuple(field.path) for field in self._initial]
        repaired = await repairs.remove_conflicting_fields(live, desired, spared)
        if repaired is None:
            raise error
        return repaired

    async def _recreate(
        self, entry: Entry, propagation: Propagation, initial: list[InitialField]
    ) -> NoReturn:
        work = self.work
        # The name is found to be taken only after all else has passed. A child that works is not
        # given up for one that the server would refuse.
        with contextlib.suppress(AlreadyExists):
            body = self._body_with({}, initial)
            await self.cache.endpoint.call("POST", self.key[0], query={"dryRun": "All"}, body=body)
        if work.failure is not None:
            work.retry = True
            raise Wait("Recreating", f"{self} is not deleted while other calls fail") from None
        why = "since it cannot be changed in place"
        await deletion.delete_unwanted(work, self.cache, entry, self.marks.are_on, why, propagation)
        work.again = True
        raise Wait("Recreating", f"{self} cannot be changed in place") from None

    async def _read_whole(self, entry: Entry, any_version: bool = False) -> Json:
        """Read this version of the child from the server, with the managedFields."""
        live: Json = msgspec.json.decode(await self.cache.endpoint.call("GET", *self.key))
        metadata = live["metadata"]
        is_same_version = not entry.version or metadata["resourceVersion"] == str(entry.version)
        if metadata["uid"] != entry.uid or not (any_version or is_same_version):
            raise _Changed
        return live

    def _body_with(self, guard: dict[str, str], initial: Sequence[InitialField]) -> Json:
        body = self.body | {"metadata": self.body["metadata"] | guard}
        for path, value in initial:
            if value is not None:
                body = _with(body, path, value)
        return body

    async def _send_apply(self, guard: dict[str, str], initial: Sequence[InitialField]) -> Entry:
        body = self._body_with(guard, initial)
        return await self._write("PATCH", body=body, query={"force": "true"}, content_type=APPLY)

    async def _create(self) -> Entry:
        self._check_fight("create")
        entry = await self._write("POST", body=self.body, query={"fieldValidation": "Strict"})
        self._record_write("create")
        return entry

    async def _write(self, method: str, **request: Any) -> Entry:
        self.work.check_open()
        self.work.controller.check_present(self.work)
        return await self.work.write(self.cache, method, self.key, **request)

    def _mark_intact(self, entry: Entry) -> None:
        """Note that this version holds the desired state, so that it is not compared again."""
        values_digest = self._values_digest(entry) if self.cache.endpoint.holds_secrets else 0
        # The informer has an entry of its own if the watch was quicker than the reply.
        for store in self.cache.stores(self.key[0]):
            cached = store.get(self.key)
            if store.bodies and cached and cached.version == entry.version:
                cached.mark_intact(values_digest)

    def _check_fight(self, action: str, rival: str = "") -> None:
        self.work.check_fight(self.cache, self.key, action, self.work.generation, rival)

    def _record_write(self, action: str) -> None:
        self.work.record_write(self.cache, self.key, action, self.work.generation)

    def _note_repair(self, rival: str) -> None:
        log.info("Repaired %s", self)
        self._record_write("repair")
        if self.work.controller.fights.is_frequent(
            self.work.target(self.cache, self.key, "repair")
        ):
            self.work.report_fight(self.cache, self.key, rival)


def _guard(entry: Entry) -> dict[str, str]:
    """Return the metadata that limits an apply to this version of this object."""
    if not entry.version:
        return {"uid": entry.uid}
    return {"uid": entry.uid, "resourceVersion": str(entry.version)}


def _holder(entry: Entry) -> str:
    if entry.owner.count("/") == 3:
        operator, kind, namespace, name = entry.owner.split("/")
        return f"{describe(kind.partition('.')[0], namespace, name)} of the {operator} operator"
    owners = msgspec.json.decode(entry.body)["metadata"].get("ownerReferences") or ()
    return next((f"{o['kind']} {o['name']}" for o in owners if o.get("controller")), entry.owner)


def _is_immutable(error: Invalid) -> bool:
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


def _with(data: Json, path: list[str], value: Any) -> Json:
    return data | {path[0]: _with(data[path[0]], path[1:], value) if path[1:] else value}
