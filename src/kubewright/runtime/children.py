"""A child that a reconcile asks for: marking it, creating it, and never seizing a stranger."""

import base64
import random
from typing import Any, Generic, NoReturn, TypeVar

import msgspec

from kubewright.client.errors import AlreadyExists, Conflict, NotFound
from kubewright.client.objects import applicable
from kubewright.model.errors import DefinitionError
from kubewright.model.resource import Resource, describe
from kubewright.runtime import adoption, edits, marks, ownership, reads
from kubewright.runtime.entry import Entry
from kubewright.runtime.managed_fields import Json
from kubewright.runtime.ownership import Relation
from kubewright.runtime.verdicts import Failed, Stale, Wait
from kubewright.runtime.work import Work

R = TypeVar("R", bound=Resource)


_RUNTIME_ANNOTATIONS = (marks.APPLIED, marks.RETAIN, marks.OBJECT)
_ADOPTED_BY_NAME = (Relation.CHILD, Relation.INHERITED, Relation.ADOPTABLE)
_ADOPTED_ON_REQUEST = (Relation.UNOWNED, Relation.COPY)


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

    async def _create(self) -> Entry:
        self._check_fight("create")
        entry = await self._write("POST", body=self.body, query={"fieldValidation": "Strict"})
        self._record_write("create")
        return entry

    async def _write(self, method: str, **request: Any) -> Entry:
        self.work.check_open()
        self.work.controller.check_present(self.work)
        return await self.work.write(self.cache, method, self.key, **request)

    def _check_fight(self, action: str, rival: str = "") -> None:
        self.work.check_fight(self.cache, self.key, action, self.work.generation, rival)

    def _record_write(self, action: str) -> None:
        self.work.record_write(self.cache, self.key, action, self.work.generation)


def _holder(entry: Entry) -> str:
    if entry.owner.count("/") == 3:
        operator, kind, namespace, name = entry.owner.split("/")
        return f"{describe(kind.partition('.')[0], namespace, name)} of the {operator} operator"
    owners = msgspec.json.decode(entry.body)["metadata"].get("ownerReferences") or ()
    return next((f"{o['kind']} {o['name']}" for o in owners if o.get("controller")), entry.owner)
