"""Several replicas at work at once, each on its share of the objects.

An object's name hashes to one of 120 slots. The operator's Lease holds a table of the replicas and
their slots. Each write is refused if the table has changed since it was read, so no slot is in two
rows. A replica takes only free slots, and gives one up only after its last reconcile there has
ended. It is evicted from the table when its heartbeat has stopped for as long as a Lease lasts.
"""

import asyncio
import contextlib
import logging
import math
import random
from collections.abc import Callable
from datetime import UTC
from typing import NamedTuple

import msgspec

from kubewright.client.errors import AlreadyExists, Conflict, Invalid, NotFound
from kubewright.client.rest.endpoint import JSON_PATCH
from kubewright.client.rest.transport import Transport
from kubewright.model.codec import Json
from kubewright.model.errors import Error
from kubewright.model.scalars import MicroTime
from kubewright.runtime.base import well_known
from kubewright.runtime.base.managed_fields import pointer
from kubewright.runtime.leaderelection.elector import LeaderElector, clock

log = logging.getLogger("kubewright.leader")

MAX_SHARDS = 32
HOLDER = "shards"
"""With this as the Lease's holder, a replica that runs without shards stands by."""
_OTHER_HOLDER = ""
"""Stands for whoever holds the Lease without being in the table."""


class Row(msgspec.Struct):
    """One replica's entry in the table."""

    shards: int
    """The number of shards that the replica was started with, or 0 once it is stopping."""
    slots: list[int] = []


class _Heartbeat(NamedTuple):
    """The latest sign of life of a replica, and when this one first saw it."""

    value: object
    seen_at: float


Table = dict[str, Row]

_decode_table = msgspec.json.Decoder(Table).decode


def checked(shards: int, operator_name: str, shardable: bool) -> int:
    """Return the value of `--shards`, or raise if the operator cannot run with it."""
    if shards and not shardable:
        raise Error(f"the {operator_name} operator cannot be sharded; leave out --shards")
    if not 0 <= shards <= MAX_SHARDS:
        raise Error(f"--shards takes a number from 1 to {MAX_SHARDS}, or 0 for none")
    return shards


class ShardElector(LeaderElector):
    """Takes and renews slots. Like a leader, it stops for good if it cannot renew in time."""

    def __init__(self, transport: Transport, namespace: str, name: str, shards: int) -> None:
        super().__init__(transport, namespace, name)
        self.held: frozenset[int] = frozenset()
        self.wanted: frozenset[int] = frozenset()
        """The slots that are held, less those that are to be given up."""
        self.on_change: Callable[[], None] = lambda: None
        self.busy_slots: Callable[[], set[int]] = set
        """Returns the slots in which anything is running, or has yet to be saved."""
        self._shards = shards
        self._fair_share = 0
        self._waiting_since = clock()
        self._heartbeat = 0
        self._heartbeats: dict[str, _Heartbeat] = {}

    def prepare_to_stop(self) -> None:
        """Give up each slot as soon as it is idle."""
        self._shards = 0

    async def release(self) -> None:
        self.won.clear()
        self._leading_until = 0
        with contextlib.suppress(Error, TimeoutError):
            async with asyncio.timeout(self._deadlines.lease_retry):
                await self._update_table(lambda table: table.pop(self.identity, None))

    async def _acquire_or_renew(self) -> bool:
        row = await self._update_table(self._rebalance)
        if row is None:
            return False
        held = frozenset(row.slots)
        if held != self.held:
            log.info("Holding %d of %d slots", len(held), well_known.SLOTS)
        self._hold(held, frozenset(row.slots[: self._fair_share]))
        return bool(held) or self.won.is_set()

    def _hold(self, held: frozenset[int], wanted: frozenset[int]) -> None:
        if held != self.held or wanted != self.wanted:
            self.held = held
            self.wanted = wanted
            self.on_change()

    def _rebalance(self, table: Table) -> Row | None:
        """Move our row towards our fair share. It returns None if we have been evicted."""
        if self.identity not in table and self.won.is_set():
            return None
        row = table.setdefault(self.identity, Row(self._shards))
        row.shards = self._shards
        shards = max(other.shards for other in table.values())
        working = [name for name, other in table.items() if other.shards][:shards]
        self._fair_share = 0
        if self.identity in working:
            self._fair_share, remainder = divmod(well_known.SLOTS, len(working))
            if working.index(self.identity) < remainder:
                self._fair_share += 1
        self._give_up_extra_slots(row)
        taken = {slot for other in table.values() for slot in other.slots}
        # Replicas that start together wait for each other, or the first would cache everything.
        is_early = clock() < self._waiting_since + self._deadlines.lease_renew / 2
        if taken or len(working) == shards or not is_early:
            free = [slot for slot in range(well_known.SLOTS) if slot not in taken]
            row.slots += free[: max(0, self._fair_share - len(row.slots))]
        return row

    def _give_up_extra_slots(self, row: Row) -> None:
        busy = self.busy_slots()
        if len(row.slots) > self._fair_share:
            # Idle slots go first, since one that waits to move serves none of its objects.
            row.slots.sort(key=lambda slot: slot not in busy)
        extra = row.slots[self._fair_share :]
        self._hold(self.held, self.wanted.difference(extra))  # No new reconcile starts there.
        idle = set(extra) - busy
        row.slots = [slot for slot in row.slots if slot not in idle]

    async def _update_table(self, edit: Callable[[Table], Row | None]) -> Row | None:
        """Store an edit, and return its result. It is retried until the caller's deadline."""
        while True:
            lease = await self._read() or {"metadata": {"name": self.name}, "spec": {}}
            table = self._live_replicas(lease)
            if table is None:
                return None
            row = edit(table)
            if row is None:
                return None
            try:
                await self._store(lease, table)
                return row
            except (AlreadyExists, Conflict, Invalid, NotFound) as error:
                if isinstance(error, NotFound) and "resourceVersion" not in lease["metadata"]:
                    raise  # The Lease's namespace is missing.
            await asyncio.sleep(random.uniform(0, self._deadlines.lease_retry / 20))

    async def _store(self, lease: Json, table: Table) -> None:
        """Write the table and our heartbeat.

        The patch tests only the table and the heartbeats of the replicas that are being evicted, so
        the heartbeats of live replicas do not conflict with each other.
        """
        self._heartbeat += 1  # It never repeats, even if our row was evicted in between.
        old = lease["metadata"].get("annotations", {})
        live_heartbeats = {_heartbeat_annotation(identity) for identity in table}
        evicted = [
            key
            for key in old
            if key.startswith(well_known.HEARTBEAT_PREFIX) and key not in live_heartbeats
        ]
        annotations = {well_known.SHARDS: msgspec.json.encode(table).decode()}
        if self.identity in table:
            annotations[_heartbeat_annotation(self.identity)] = str(self._heartbeat)
        spec = {
            "holderIdentity": HOLDER if table else "",
            "renewTime": MicroTime.now(UTC),
            "leaseDurationSeconds": math.ceil(self._deadlines.lease),
        }
        if lease["spec"].get("holderIdentity") != HOLDER or well_known.SHARDS not in old:
            kept = {key: value for key, value in old.items() if key not in evicted}
            lease["metadata"]["annotations"] = kept | annotations
            await self._write(lease | {"spec": lease["spec"] | spec})
            return
        patch: list[Json] = [{"op": "test", "path": "/spec/holderIdentity", "value": HOLDER}]
        for key in (well_known.SHARDS, *evicted):
            patch.append({"op": "test", "path": _annotation_path(key), "value": old[key]})
        for key in evicted:
            patch.append({"op": "remove", "path": _annotation_path(key)})
        for key, text in annotations.items():
            patch.append({"op": "add", "path": _annotation_path(key), "value": text})
        for key, value in spec.items():
            patch.append({"op": "add", "path": f"/spec/{key}", "value": value})
        await self._endpoint.call(
            "PATCH", self.namespace, self.name, body=patch, content_type=JSON_PATCH, urgent=True
        )

    def _live_replicas(self, lease: Json) -> Table | None:
        """Return the table without the silent replicas, or None while another holder lives."""
        spec = lease["spec"]
        holder = spec.get("holderIdentity")
        table: Table = {}
        signs_of_life: dict[str, object] = {}
        if holder == HOLDER:
            try:
                annotations = lease["metadata"].get("annotations", {})
                table = _decode_table(annotations.get(well_known.SHARDS, ""))
                signs_of_life = {
                    item: annotations.get(_heartbeat_annotation(item)) for item in table
                }
            except msgspec.DecodeError:  # Whoever was in the table stops, and must be waited for.
                signs_of_life = {_OTHER_HOLDER: spec.get("renewTime")}
        elif holder:
            signs_of_life = {_OTHER_HOLDER: (holder, spec.get("renewTime"))}
        elif self._heartbeats and "resourceVersion" not in lease["metadata"]:
            signs_of_life = {_OTHER_HOLDER: "deleted"}  # Its holders may not have noticed yet.
        duration = max(spec.get("leaseDurationSeconds", 0), self._deadlines.lease)
        alive = self._observe_heartbeats(signs_of_life, duration)
        if _OTHER_HOLDER in alive:
            self._waiting_since = clock()
            return None
        for identity in table.keys() - alive - {self.identity}:
            log.warning("Taking the slots of %s, which has gone silent", identity)
            del table[identity]
        return table

    def _observe_heartbeats(self, values: dict[str, object], duration: float) -> set[str]:
        """Return the replicas whose heartbeat has changed within `duration`, by our own clock."""
        now = clock()
        previous = self._heartbeats
        self._heartbeats = {}
        for identity, value in values.items():
            is_unchanged = identity in previous and previous[identity].value == value
            seen_at = previous[identity].seen_at if is_unchanged else now
            self._heartbeats[identity] = _Heartbeat(value, seen_at)
        return {item for item, beat in self._heartbeats.items() if now < beat.seen_at + duration}


def _heartbeat_annotation(identity: str) -> str:
    return well_known.HEARTBEAT_PREFIX + identity.rpartition("_")[2]


def _annotation_path(key: str) -> str:
    return pointer(("metadata", "annotations", key))
