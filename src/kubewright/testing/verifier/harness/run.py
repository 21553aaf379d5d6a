"""One run of the operator, from an empty cluster: what the user does, and all that follows."""

import asyncio
import contextlib
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from kubewright.insight.lines import Line
from kubewright.testing.cluster import LocalCluster
from kubewright.testing.verifier.harness.changes import Change
from kubewright.testing.verifier.harness.cluster import Listing, Stage
from kubewright.testing.verifier.harness.deletions import Deletion, DeletionLog
from kubewright.testing.verifier.harness.process import Gone, Life, Nursery
from kubewright.testing.verifier.harness.samples import Ident
from kubewright.testing.verifier.harness.snapshot import is_derived, snapshot, text_of
from kubewright.testing.verifier.protocol import (
    REFUSALS,
    Act,
    Birth,
    Ending,
    Json,
    KindName,
    Rest,
    Said,
)

STEP_SECONDS = 60
REPEATS = 40
"""The same write this often in one step, to the same object, is a loop."""
MAX_REFUSALS = 5
"""A refusal ends after so many attempts, since an operator need not settle while it lasts."""


class Point(NamedTuple):
    """An act's place in a run. It is the same in every run, and outlasts edits to other lines."""

    step: str
    parent: str
    what: str
    code: str
    nth: int


class Restless(Exception):
    """The operator did not settle."""

    def __init__(self, message: str, line: Line | None) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Refusal:
    """The server refuses the deletion of one object, or else every other write to it."""

    first: Act
    attempts: int = 0

    @property
    def in_force(self) -> bool:
        return self.attempts < MAX_REFUSALS

    def covers(self, act: Act) -> bool:
        if act.is_call or not self.in_force:
            return False
        return act.target == self.first.target and bool(act.deleted) == bool(self.first.deleted)


@dataclass
class Setting:
    """What all runs share."""

    stage: Stage
    nursery: Nursery
    kubeconfig: Path
    output: Path
    cluster: LocalCluster
    samples: list[Json]
    parents: list[Ident]
    namespaces: set[str]
    """The samples' namespaces that stay between runs. Each has a second one to restore into."""
    on_real: Callable[[str], None]
    """Is told of an outside system before it is called."""


@dataclass
class Record:
    states: dict[str, Json] = field(default_factory=dict)
    """The snapshot after each step."""
    objects: dict[str, dict[Ident, Json]] = field(default_factory=dict)
    stored: dict[str, dict[Ident, Json]] = field(default_factory=dict)
    """The objects after each step, with those that Kubernetes derives from them."""
    restored: dict[Ident, Json] = field(default_factory=dict)
    """The objects that the script created from a backup, as they were then."""
    deletions: list[Deletion] = field(default_factory=list)
    endings: dict[str, dict[str, Ending]] = field(default_factory=dict)
    """How the last pass over each object ended, after each step."""
    acts: list[tuple[Point, Act]] = field(default_factory=list)
    struck: dict[Point, Act] = field(default_factory=dict)
    said: set[Said] = field(default_factory=set)
    secrets: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The Secret and the key of each value."""
    seeded: set[tuple[str | int, ...]] = field(default_factory=set)
    origin: Json = field(default_factory=dict)
    """The outside systems, before the operator did anything."""
    restless: Restless | None = None
    restarted_afresh: bool = False


class Trial:
    """`fault` befalls each of `points`, once. A `patient` one waits longer for things to settle."""

    def __init__(
        self,
        setting: Setting,
        fault: str = "",
        points: Collection[Point] = (),
        patient: bool = False,
    ) -> None:
        self.setting, self.stage, self.record = setting, setting.stage, Record()
        self.lagging: KindName | None = None
        self.step, self._fault, self._points, self._patient = "create", fault, points, patient
        self.deletion_log = DeletionLog()
        self.record.deletions = self.deletion_log.deletions
        self.refused: dict[str, Refusal] = {}
        """The latest refusal for each parent, until the script clears this."""
        self._life: Life | None = None
        self._saved: bytes | None = None
        self._crashed = False
        self._done: Counter[Point] = Counter()
        self._repeats: Counter[tuple[str, str, str, str]] = Counter()
        self._endings: dict[str, Ending] = {}
        self._uids: dict[str, str] = {}
        self._reeling: set[str] = set()

    async def run(self, script: Callable[["Trial"], Awaitable[object]]) -> Record:
        self.setting.output.write_bytes(b"")
        try:
            await script(self)
        except Restless as restless:
            self.record.restless = restless
        finally:
            self.setting.cluster.node_paused.clear()
            if self._life:
                await self._life.kill()
        await self.stage.clear()
        printed = self.setting.output.read_text(errors="replace")
        self.record.said.add(Said("the log", printed, None))
        return self.record

    async def create(self, *changes: Change) -> None:
        edited = {change.ident: change.after for change in changes}
        await self.apply(edited.get(Ident.of(obj), obj) for obj in self.setting.samples)

    async def apply(self, objects: Iterable[Json]) -> None:
        if self._fault.startswith("crash"):  # or a restarted operator would never see pods start
            self.setting.cluster.node_paused.set()
        for obj in objects:
            await self.stage.apply(obj)

    async def delete(self) -> None:
        self.deletion_log.parents_deleted = True
        for ident in reversed(self.setting.parents):
            await self.remove(ident)

    async def remove(self, ident: Ident) -> None:
        """Delete an object as the user. The operator is not blamed for what goes with it."""
        self.deletion_log.note_user(ident)
        await self.stage.delete(ident)

    async def stop(self) -> None:
        if self._life:
            with contextlib.suppress(Gone):
                await self._life.order("crash")
        self._life, self._crashed = None, False

    async def restart_afresh(self) -> None:
        await self.stop()
        if line := await asyncio.to_thread(self.setting.nursery.fresh):
            self._start(line)
        self.record.restarted_afresh = line is not None

    async def order(self, name: str, *arguments: Any) -> Any:
        """Have the operator do something. It is started first, if it is not running."""
        while True:
            life = self._life or self._start(self.setting.nursery.fork())
            try:
                async with asyncio.timeout(STEP_SECONDS):
                    return await life.order(name, *arguments)
            except TimeoutError:
                raise await self._hung(life) from None
            except Gone:
                if not self._crashed:
                    raise self._restless("the operator's process ended by itself") from None
                self._life, self._crashed = None, False

    async def settle(self) -> None:
        """Wait until nobody has anything left to do, and record the state under this step."""
        began = calm = time.monotonic()
        seen: object = None
        if self._life is None or self.setting.cluster.node_paused.is_set():
            await asyncio.sleep(0.05 if self._life else 0)
            await self.order("idle")
            self.setting.cluster.node_paused.clear()
        while time.monotonic() - began < STEP_SECONDS:
            listing = await self.stage.listing()
            self.deletion_log.observe(self.step, listing.objects)
            stored = self._versions(listing)
            if stored != seen:
                seen, calm = stored, time.monotonic()
            moving, quiet = self.stage.is_moving(listing), time.monotonic() - calm
            if moving and quiet < (8 if self._patient else 3) and not self._crashed:
                await self.stage.lull(listing.revision)
                continue
            rest: Rest | None = await self.order("rest", stored)
            if rest and quiet >= 0.4 * self._patient and await self._holds(listing):
                return self._note(listing, rest)
            await asyncio.sleep(0.05 if rest else 0.002)
        raise self._restless(f"it is still busy after {STEP_SECONDS} s")

    def _start(self, line: socket.socket) -> Life:
        birth = Birth(self.setting.kubeconfig, self.setting.output, self._saved, self.lagging)
        self._life = Life(line, birth, self._hear)
        return self._life

    async def _hung(self, life: Life) -> Restless:
        parent, line = "an object", None
        with contextlib.suppress(TimeoutError, Gone):
            parent, line = await asyncio.wait_for(life.order("where"), 5) or (parent, line)
        return Restless(f"a pass over {parent} is still running after {STEP_SECONDS} s", line)

    async def _holds(self, listing: Listing) -> bool:
        return await self.stage.revision() == listing.revision

    def _versions(self, listing: Listing) -> dict[KindName, list[Any]]:
        stored: dict[KindName, list[Any]] = {kind: [] for kind in self.stage.endpoints}
        for ident, obj in listing.objects.items():
            metadata = obj["metadata"]
            self._uids[metadata["uid"]] = ident.kind
            version = int(metadata["resourceVersion"])
            stored[ident[:2]].append((metadata["uid"], version, metadata.get("labels", {})))
        return stored

    def _note(self, listing: Listing, rest: Rest) -> None:
        samples = {Ident.of(sample) for sample in self.setting.samples}
        objects = self.record.stored[self.step] = self.stage.new_in(listing)
        objects = {i: obj for i, obj in objects.items() if not is_derived(i, obj, samples)}
        for ident, obj in objects.items():
            if ident[:2] == ("", "Secret"):
                self._learn(str(ident), obj.get("data", {}))
        present = set(map(str, listing.objects))
        self.record.objects[self.step] = objects
        self.record.states[self.step] = snapshot(objects, rest.outside, self._uids)
        self.record.endings[self.step] = {p: e for p, e in self._endings.items() if p in present}

    def _learn(self, secret: str, data: Json) -> None:
        with contextlib.suppress(ValueError):
            self.record.secrets |= {text_of(value): (secret, key) for key, value in data.items()}

    def _restless(self, message: str) -> Restless:
        last = self.record.acts[-1][1].line if self.record.acts else None
        return Restless(f"{message}, in the step '{self.step}'", last)

    def _point(self, act: Act) -> Point:
        site = Point(self.step, act.parent, act.what, act.line.text if act.line else "", 0)
        return site._replace(nth=self._done[site])

    async def _hear(self, topic: str, value: Any) -> str | None:
        match topic:
            case "before":
                return await self._befall(value)
            case "after" if self._is_refused(value):
                # A refused write takes no place in the count, so its retry is the same point.
                if not self.refused[value.parent].attempts:
                    self.record.acts.append((self._point(value), value))
                self.refused[value.parent].attempts += 1
            case "after":
                self.deletion_log.note_operator(self.step, value)
                self.record.acts.append((point := self._point(value), value))
                self._done[point._replace(nth=0)] += 1
                self._count(point, value)
            case "ended":
                self._endings[value.parent] = value
                self._reeling.discard(value.parent)
                for kind, key, path in value.seeded:
                    self.record.seeded.add((kind, "/".join(key).lstrip("/"), *path))
            case "said":
                self.record.said.add(value)
            case "secret":
                self._learn(*value)
            case "real":
                self.setting.on_real(value)
            case "born" if self._saved is None:
                self.record.origin = snapshot({}, value, {})["outside"]
            case "crashed":
                self._saved, self._crashed = value, True
                if self._fault == "crash-delete":
                    await self.delete()
        return None

    def _count(self, point: Point, act: Act) -> None:
        self._repeats[key := (self.step, act.parent, str(act), point.code)] += bool(act.effective)
        if self._repeats[key] > REPEATS * (25 if act.is_call else 1) or point.nth > 50 * REPEATS:
            raise self._restless(f"it goes on and on with: {act}")

    def _is_refused(self, act: Act) -> bool:
        return act.parent in self.refused and self.refused[act.parent].covers(act)

    async def _befall(self, act: Act) -> str | None:
        if act.parent in self.refused and self.refused[act.parent].in_force:
            return self._fault if self._is_refused(act) else None
        point = self._point(act)
        if point not in self._points or point in self.record.struck:
            return None
        if act.parent in self._reeling:  # the retry that a second fault brings could hide the first
            return None
        self.record.struck[point] = act
        self._reeling |= {act.parent} if self._fault in ("failure", "lost-reply") else set()
        if self._fault == "conflict" and act.guarded:
            await self.stage.touch(*act.guarded)
        elif self._fault in REFUSALS:
            self.refused[act.parent] = Refusal(act)
        elif self._fault == "delete":
            await self.delete()
        fates = {"conflict": None, "delete": None, "crash-delete": "crash-after"}
        return fates.get(self._fault, self._fault)
