"""Several copies at work at once, each on its share of the objects.

An object's name hashes to one of 120 slots. The operator's Lease holds a table of the copies and
their slots. Each write is refused if the table has changed since it was read, so no slot is in two
rows. A copy takes only free slots, gives one up only after its last pass there has ended, and is
struck out when it has been silent for as long as a leader could be.
"""

import asyncio
import contextlib
import logging
import math
import random
from collections.abc import Callable
from datetime import UTC
from typing import Any

import msgspec

from kubewright.client.endpoint import JSON_PATCH
from kubewright.client.errors import AlreadyExists, Conflict, Invalid, NotFound
from kubewright.client.transport import Transport
from kubewright.model.errors import Error
from kubewright.model.scalars import MicroTime
from kubewright.runtime import marks
from kubewright.runtime.leader import Election, clock
from kubewright.runtime.operator import Operator

log = logging.getLogger("kubewright.leader")

MOST = 32
HOLDER = "shards"
"""As the Lease's holder, it keeps a copy without shards standing by."""


class Row(msgspec.Struct):
    shards: int
    """As that copy was started with; or 0 once it is stopping."""
    slots: list[int] = []


_table = msgspec.json.Decoder(dict[str, Row]).decode


def _beat_of(identity: str) -> str:
    return marks.BEAT + identity.rpartition("_")[2]


def _path(annotation: str) -> str:
    return f"/metadata/annotations/{annotation.replace('/', '~1')}"


def checked(shards: int, operator: Operator) -> int:
    if shards and not operator.shardable:
        raise Error(f"the {operator.name} operator cannot be sharded; leave out --shards")
    if not 0 <= shards <= MOST:
        raise Error(f"--shards takes a number from 1 to {MOST}, or 0 for none")
    return shards


class Shards(Election):
    """A copy that holds slots is like a leader: it stops for good if it cannot renew in time."""

    def __init__(self, transport: Transport, namespace: str, name: str, shards: int) -> None:
        super().__init__(transport, namespace, name)
        self.held: frozenset[int] = frozenset()
        self.wanted: frozenset[int] = frozenset()
        """What is held, less what is to be given up."""
        self.on_change: Callable[[], None] = lambda: None
        self.busy: Callable[[], set[int]] = set
        """The slots in which anything is running, or has yet to be saved."""
        self._shards, self._since, self._beat = shards, clock(), 0
        self._beats: dict[str, tuple[object, float]] = {}

    def wind_down(self) -> None:
        """Give up each slot as soon as it is idle."""
        self._shards = 0

    async def release(self) -> None:
        self.won.clear()
        self._until = 0
        with contextlib.suppress(Error, TimeoutError):
            async with asyncio.timeout(self._deadlines.lease_retry):
                await self._rewrite(lambda table: table.pop(self.identity, None))

    async def _claim(self) -> bool:
        if not (row := await self._rewrite(self._take_turn)):
            return False
        if (held := frozenset(row.slots)) != self.held:
            log.info("Holding %d of %d slots", len(held), marks.SLOTS)
        self._hold(held, frozenset(row.slots[: self._share]))
        return bool(held) or self.won.is_set()

    def _hold(self, held: frozenset[int], wanted: frozenset[int]) -> None:
        if (held, wanted) != (self.held, self.wanted):
            self.held, self.wanted = held, wanted
            self.on_change()

    def _take_turn(self, table: dict[str, Row]) -> Row | None:
        if self.identity not in table and self.won.is_set():
            return None
        row = table.setdefault(self.identity, Row(self._shards))
        row.shards = self._shards
        shards = max(other.shards for other in table.values())
        working = [name for name, other in table.items() if other.shards][:shards]
        self._share = 0
        if self.identity in working:
            even, left_over = divmod(marks.SLOTS, len(working))
            self._share = even + (working.index(self.identity) < left_over)

        busy = self.busy()
        if len(row.slots) > self._share:  # a slot that waits to move serves none of its objects
            row.slots.sort(key=lambda slot: slot not in busy)
        extra = row.slots[self._share :]
        self._hold(self.held, self.wanted.difference(extra))  # no new pass starts there
        idle = set(extra) - busy
        row.slots = [slot for slot in row.slots if slot not in idle]
        taken = {slot for other in table.values() for slot in other.slots}
        # Copies that start together wait for each other, or the first would cache everything.
        is_early = clock() < self._since + self._deadlines.lease_renew / 2
        if taken or len(working) == shards or not is_early:
            free = [slot for slot in range(marks.SLOTS) if slot not in taken]
            row.slots += free[: max(0, self._share - len(row.slots))]
        return row

    async def _rewrite(self, edit: Callable[[dict[str, Row]], Row | None]) -> Row | None:
        """What `edit` returned, once that is stored. It is tried until its caller's deadline."""
        while True:
            lease = await self._read() or {"metadata": {"name": self.name}, "spec": {}}
            if (table := self._living(lease)) is None or (row := edit(table)) is None:
                return None
            try:
                await self._store(lease, table)
                return row
            except (AlreadyExists, Conflict, Invalid, NotFound) as error:
                if isinstance(error, NotFound) and "resourceVersion" not in lease["metadata"]:
                    raise  # its namespace is missing
            await asyncio.sleep(random.uniform(0, self._deadlines.lease_retry / 20))

    async def _store(self, lease: dict[str, Any], table: dict[str, Row]) -> None:
        """Guarded by the table and by the beats of those struck out, so beats never collide."""
        self._beat += 1  # it never repeats, even if the row was struck out in between
        old = lease["metadata"].get("annotations", {})
        listed = set(map(_beat_of, table))
        gone = [key for key in old if key.startswith(marks.BEAT) and key not in listed]
        notes = {marks.SHARDS: msgspec.json.encode(table).decode()}
        notes |= {_beat_of(self.identity): str(self._beat)} if self.identity in table else {}
        spec = {"holderIdentity": HOLDER if table else "", "renewTime": MicroTime.now(UTC)}
        spec["leaseDurationSeconds"] = math.ceil(self._deadlines.lease)
        if lease["spec"].get("holderIdentity") != HOLDER or marks.SHARDS not in old:
            lease["metadata"]["annotations"] = {
                k: v for k, v in old.items() if k not in gone
            } | notes
            await self._write(lease | {"spec": lease["spec"] | spec})
            return
        steps = [{"op": "test", "path": "/spec/holderIdentity", "value": HOLDER}]
        steps += [
            {"op": "test", "path": _path(key), "value": old[key]} for key in (marks.SHARDS, *gone)
        ]
        steps += [{"op": "remove", "path": _path(key)} for key in gone]
        steps += [{"op": "add", "path": _path(key), "value": text} for key, text in notes.items()]
        settings = [{"op": "add", "path": f"/spec/{k}", "value": v} for k, v in spec.items()]
        request: dict[str, Any] = {"body": [*steps, *settings], "content_type": JSON_PATCH}
        await self._endpoint.call("PATCH", self.namespace, self.name, urgent=True, **request)

    def _living(self, lease: dict[str, Any]) -> dict[str, Row] | None:
        """The table, less those that have gone silent; or None while a lone leader lives."""
        spec, table = lease["spec"], {}
        signs: dict[str, object] = {}
        if (holder := spec.get("holderIdentity")) == HOLDER:
            try:
                notes = lease["metadata"].get("annotations", {})
                table = _table(notes.get(marks.SHARDS, ""))
                signs = {name: notes.get(_beat_of(name)) for name in table}
            except msgspec.DecodeError:  # whoever was in it stops, and must be waited for
                signs = {"": spec.get("renewTime")}
        elif holder:
            signs = {"": (holder, spec.get("renewTime"))}
        elif self._beats and "resourceVersion" not in lease["metadata"]:
            signs = {"": "deleted"}  # and its holders may not have noticed yet
        now, patience = clock(), max(spec.get("leaseDurationSeconds", 0), self._deadlines.lease)
        self._beats = {
            name: seen if (seen := self._beats.get(name)) and seen[0] == sign else (sign, now)
            for name, sign in signs.items()
        }
        alive = {name for name, (_, since) in self._beats.items() if now < since + patience}
        if "" in alive:
            self._since = now
            return None
        for name in table.keys() - alive - {self.identity}:
            log.warning("Taking the slots of %s, which has gone silent", name)
            del table[name]
        return table
