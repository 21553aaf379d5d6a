"""The reflector, which lists a kind and then watches it for ever.

It yields a `Change` for each object and each watch event. It reports a failure as a `Change` too,
and then tries again with backoff. It resumes a watch where it ended if it can, and relists if not.
"""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import NamedTuple

from kubewright.client.errors import ApiError, Expired, NotServed, Unreachable, api_error
from kubewright.client.rest.endpoint import ALL_NAMESPACES, Endpoint, metadata_only, name_selector
from kubewright.client.rest.transport import JSON
from kubewright.client.wire import (
    Page,
    PartialObjectMeta,
    RawWatchEvent,
    metadata_of,
    parse,
    version_of,
)
from kubewright.model.errors import Error

MAX_LINE = 64 << 20
"""The longest watch event. It is far above the 3 MiB that an API server accepts by default."""
BACKOFF_RESET_SECONDS = 120
"""After this long with no failure, the backoff starts again from its shortest pause."""
_NO_STREAMING_CODES = 400, 405, 410, 422, 500
"""The statuses with which a server refuses a streaming list that it does not support."""


class Change(NamedTuple):
    """One step that a reflector reports. Its `type` is one of these.

    - LISTING: a list begins, which replaces everything that was reported before.
    - ITEM: one object of that list.
    - LISTED: the list is complete. `metadata` has its resourceVersion.
    - WATCHING: a watch is open.
    - ADDED, MODIFIED, DELETED, BOOKMARK: a watch event from the server.
    - BROKEN: a request has failed with `error`, and will be tried again.
    """

    type: str
    metadata: PartialObjectMeta = PartialObjectMeta()
    raw: bytes = b""
    error: Error | None = None


class _LastChange(NamedTuple):
    """The latest change that a watch has delivered."""

    metadata: PartialObjectMeta
    is_deletion: bool


class Reflector:
    """Lists and watches one kind. Without `bodies`, it asks only for the objects' metadata."""

    def __init__(
        self, endpoint: Endpoint, namespace: str, selectors: dict[str, str], bodies: bool = True
    ) -> None:
        self._endpoint = endpoint
        self._namespace = namespace
        self._selectors = selectors
        self._accept = JSON if bodies else metadata_only()
        self._accept_list = JSON if bodies else metadata_only("List")
        self._accept_metadata = metadata_only("List")
        self._deadlines = endpoint.transport.deadlines
        self._version = ""
        """The resourceVersion from which the next watch resumes. If it is empty, a list is due."""
        self._can_stream = True
        self._last_change: _LastChange | None = None

    async def changes(self) -> AsyncGenerator[Change, None]:
        """Yield changes until the generator is closed."""
        pause = 0.0
        last_failure = 0.0
        while True:
            streaming = not self._version and self._can_stream
            is_resumed = bool(self._version)
            try:
                if not self._version and not streaming:
                    async for change in self._list():
                        yield change
                async with contextlib.aclosing(self._watch(streaming, is_resumed)) as watch:
                    async for change in watch:
                        yield change
                continue
            except Error as error:
                code = error.code if isinstance(error, ApiError) else 0
                if streaming and not self._version and code in _NO_STREAMING_CODES:
                    self._can_stream = False
                    continue
                if isinstance(error, Expired | NotServed) or "Too large resource" in str(error):
                    self._version = ""
                is_first_failure = time.monotonic() - last_failure > BACKOFF_RESET_SECONDS
                last_failure = time.monotonic()
                if isinstance(error, Expired) and is_first_failure:
                    pause = 0
                    continue
                if isinstance(error, NotServed):
                    error = self._endpoint.not_served()
                if not isinstance(error, Expired):
                    yield Change("BROKEN", error=error)
            if self._version:
                await self._check_history()
            pause = max(0 if is_first_failure else 2 * pause, self._deadlines.watch_backoff)
            pause = min(pause, self._deadlines.watch_backoff_max)
            await asyncio.sleep(pause * random.uniform(1, 2))

    async def _list(self) -> AsyncIterator[Change]:
        # Never resourceVersion=0: that may be answered from a cache that is older than our own last
        # write, and it turns paging off.
        self._last_change = None
        yield Change("LISTING")
        version = ""
        pages = self._endpoint.pages(self._namespace, self._selectors, self._accept_list)
        async for version, items in pages:  # noqa: B007
            for raw in items:
                metadata = metadata_of(raw)
                self._note_item(metadata)
                yield Change("ITEM", metadata, raw)
        self._version = version
        yield Change("LISTED", PartialObjectMeta(resource_version=version))

    async def _watch(self, listing: bool, is_resumed: bool) -> AsyncGenerator[Change, None]:
        """Run one watch until it ends. With `listing`, it begins as a streaming list."""
        query = self._selectors | {"watch": "true", "allowWatchBookmarks": "true"}
        query["timeoutSeconds"] = str(random.randint(300, 600))
        if listing:
            query |= {"sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan"}
            self._last_change = None
            yield Change("LISTING")
        else:
            query["resourceVersion"] = self._version
        path = await self._endpoint.path(self._namespace)
        first_version = self._version
        started = time.monotonic()
        try:
            async with self._endpoint.transport.stream(path, query, self._accept) as read:
                if is_resumed:
                    await self._check_history()
                    if not self._version:
                        return
                if not listing:
                    yield Change("WATCHING")
                async for text in lines(read, self._deadlines.watch_silence):
                    line = parse(text, RawWatchEvent)
                    raw = bytes(line.object)
                    if line.type == "ERROR":
                        raise api_error(0, raw)  # With 0, the code comes from the Status.
                    metadata = metadata_of(raw)
                    if not listing:
                        self._version = metadata.resource_version
                        if line.type != "BOOKMARK":
                            self._last_change = _LastChange(metadata, line.type == "DELETED")
                        yield Change(line.type, metadata, raw)
                    elif line.type == "ADDED":
                        self._note_item(metadata)
                        yield Change("ITEM", metadata, raw)
                    elif "k8s.io/initial-events-end" in (metadata.annotations or ()):
                        listing = False
                        self._version = metadata.resource_version
                        yield Change("LISTED", metadata)
                        yield Change("WATCHING")
                    else:
                        break  # This server has ignored the request for a streaming list.
        except TimeoutError:
            pass  # It has gone silent, and will be opened again.
        if listing:
            self._can_stream = False
            return
        was_brief = time.monotonic() - started < min(1, self._deadlines.watch_silence)
        if was_brief and self._version == first_version:
            raise Unreachable("the watch was closed as soon as it opened; check any proxy between")

    def _note_item(self, metadata: PartialObjectMeta) -> None:
        """Remember the newest item of a list, for `_check_history`."""
        last = self._last_change
        version = version_of(metadata.resource_version)
        if not last or version > version_of(last.metadata.resource_version):
            self._last_change = _LastChange(metadata, is_deletion=False)

    async def _check_history(self) -> None:
        """Have the next watch start with a list, unless the server still has what we last saw.

        After etcd is restored from a backup, a watch from a later resourceVersion reports no error.
        It stays silent until the resourceVersions catch up, and misses all that happens until then.
        """
        last = self._last_change
        # Any namespace will do for an empty list, so "none" need not exist.
        namespace = self._namespace.replace(ALL_NAMESPACES, "none")
        name = "_"  # With no object to ask about, an empty list still shows the server's version.
        if last:
            namespace = last.metadata.namespace
            name = last.metadata.name
        query = {"fieldSelector": name_selector(name), "limit": "1"}
        try:
            raw = await self._endpoint.call(
                "GET", namespace, query=query, accept=self._accept_metadata
            )
            page = parse(raw, Page)
        except Error as error:
            is_outage = error.code >= 500 if isinstance(error, ApiError) else True
            if is_outage:  # etcd may have been restored during it.
                self._version = ""
            return
        is_earlier = 0 < version_of(page.metadata.resource_version) < version_of(self._version)
        now = metadata_of(bytes(page.items[0])) if page.items else None
        if is_earlier or (last and not _could_follow(last, now)):
            self._version = ""


def _could_follow(last: _LastChange, now: PartialObjectMeta | None) -> bool:
    """Tell whether an object's present state shows that its last known change is still stored."""
    if now is None or now.uid != last.metadata.uid:
        return last.is_deletion
    return version_of(now.resource_version) >= version_of(last.metadata.resource_version)


async def lines(
    read: Callable[[], Awaitable[bytes]], silence: float | None, *, whole_only: bool = True
) -> AsyncIterator[bytes]:
    """Yield the lines of a stream. It raises `TimeoutError` after `silence` seconds of no data.

    With `whole_only`, empty lines and an unfinished last line are left out.
    """
    pending = bytearray()
    while True:
        async with asyncio.timeout(silence):
            chunk = await read()
        if not chunk:
            if pending and not whole_only:
                yield bytes(pending)
            return
        *whole, rest = chunk.split(b"\n")
        if whole and pending:
            whole[0] = bytes(pending) + whole[0]
            pending.clear()
        pending += rest
        if len(pending) > MAX_LINE:
            raise Unreachable(f"the server sent a line of more than {MAX_LINE >> 20} MiB")
        for line in whole:
            if line or not whole_only:
                yield line
