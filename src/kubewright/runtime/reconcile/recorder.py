"""Kubernetes Events. They are best effort, grouped into series, and never delay a reconcile."""

import asyncio
import contextlib
import logging
import os
import socket
import time
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC
from typing import Literal, NamedTuple, TypeVar

from kubewright.client.rest.endpoint import MERGE_PATCH, Endpoint
from kubewright.client.rest.transport import Transport
from kubewright.model.codec import Json
from kubewright.model.errors import Error
from kubewright.model.resource import Api
from kubewright.model.scalars import MicroTime
from kubewright.runtime.base.apis import EVENT
from kubewright.runtime.base.key import ObjectKey

K = TypeVar("K")
V = TypeVar("V")
EventType = Literal["Normal", "Warning"]

log = logging.getLogger("kubewright.events")

MAX_QUEUED = 1000
MAX_REMEMBERED = 4096
SERIES_TIMEOUT = 360
"""An Event that has not been repeated for this many seconds starts a new series."""
BURST = 25
"""An object may get this many Events at once, and then one for each `REFILL_INTERVAL` seconds."""
REFILL_INTERVAL = 300


class Subject(NamedTuple):
    """The object that an Event is about."""

    api: Api
    key: ObjectKey
    uid: str


class _Request(NamedTuple):
    """A new Event, or with a name, a patch to an earlier one."""

    namespace: str
    name: str | None
    body: Json


class _TokenBucket(NamedTuple):
    """How many Events an object had left at some time."""

    tokens: float
    updated_at: float


@dataclass
class _Series:
    """An Event that has been sent, and its repeats."""

    namespace: str
    name: str
    seen_at: float
    sent_at: float
    count: int = 1


class EventRecorder:
    """Queues the Events of one operator, and sends them from a task of its own."""

    def __init__(self, transport: Transport, operator: str) -> None:
        self._endpoint = Endpoint(transport, EVENT)
        self._operator = operator
        self._queue: asyncio.Queue[_Request] = asyncio.Queue(MAX_QUEUED)
        self._series: OrderedDict[tuple[str, str, str], _Series] = OrderedDict()
        self._buckets: OrderedDict[str, _TokenBucket] = OrderedDict()
        self._last_error = ""

    def emit(self, subject: Subject, type: EventType, reason: str, message: str) -> None:
        """Queue an Event. The message must already be redacted."""
        if subject.api.kind == "Event" and subject.api.group in ("", EVENT.group):
            return  # An Event about an Event would be reconciled in its turn.
        now = time.monotonic()
        series_key = subject.uid, type, reason
        series = self._series.get(series_key)
        if series and now - series.seen_at < SERIES_TIMEOUT:
            self._repeat(series, now)
        elif self._take_token(subject.uid, now):
            body = self._new_event(subject, type, reason, message)
            namespace = subject.key.namespace or "default"
            _remember(
                self._series, series_key, _Series(namespace, body["metadata"]["name"], now, now)
            )
            self._put(_Request(namespace, None, body))

    async def run(self) -> None:
        """Send queued Events until cancelled."""
        while True:
            namespace, name, body = await self._queue.get()
            try:
                if name is None:
                    await self._endpoint.call("POST", namespace, body=body)
                else:
                    await self._endpoint.call(
                        "PATCH", namespace, name, body=body, content_type=MERGE_PATCH
                    )
            except Error as error:
                is_repeat = self._last_error == type(error).__name__
                self._last_error = type(error).__name__
                level = logging.DEBUG if is_repeat else logging.INFO
                log.log(level, "An Event was dropped: %s", error)
            finally:
                self._queue.task_done()

    async def flush(self) -> None:
        """Wait until the queue is empty."""
        await self._queue.join()

    def _new_event(self, subject: Subject, type: EventType, reason: str, message: str) -> Json:
        namespace, name = subject.key
        stem = "".join(c if c.isascii() and c.isalnum() else "-" for c in name.lower())
        stem = stem[:200].strip("-") or "event"
        return {
            "metadata": {"name": f"{stem}.{os.urandom(8).hex()}"},
            "eventTime": MicroTime.now(UTC),
            "regarding": {
                "apiVersion": subject.api.api_version,
                "kind": subject.api.kind,
                "uid": subject.uid,
                "namespace": namespace,
                "name": name,
            },
            "type": type,
            "reason": reason[:128],
            "note": message.encode()[:1024].decode(errors="ignore"),
            "action": "Reconcile",
            "reportingController": f"kubewright.dev/{self._operator}",
            "reportingInstance": socket.gethostname()[:128],
        }

    def _repeat(self, series: _Series, now: float) -> None:
        series.count += 1
        series.seen_at = now
        if series.count == 2 or now - series.sent_at > SERIES_TIMEOUT:
            series.sent_at = now
            repeats = {"count": series.count, "lastObservedTime": MicroTime.now(UTC)}
            self._put(_Request(series.namespace, series.name, {"series": repeats}))

    def _put(self, request: _Request) -> None:
        with contextlib.suppress(asyncio.QueueFull):
            self._queue.put_nowait(request)

    def _take_token(self, uid: str, now: float) -> bool:
        bucket = self._buckets.get(uid, _TokenBucket(BURST, now))
        tokens = min(BURST, bucket.tokens + (now - bucket.updated_at) / REFILL_INTERVAL)
        has_token = tokens >= 1
        _remember(self._buckets, uid, _TokenBucket(tokens - 1 if has_token else tokens, now))
        return has_token


def _remember(recent: OrderedDict[K, V], key: K, value: V) -> None:
    """Store a value, and drop the least recently stored one if there are too many."""
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > MAX_REMEMBERED:
        recent.popitem(last=False)
