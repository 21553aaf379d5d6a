"""The children that an earlier operator made, which lack our label and so are in no informer.

They are found by their controller references, in a list of metadata. A watch on every unlabelled
object would cost CPU for as long as the operator runs, to serve a migration that happens once.
"""

import asyncio
import time

from kubewright.client.rest.endpoint import metadata_only
from kubewright.client.wire import metadata_of
from kubewright.runtime.base import well_known
from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.cache.kind_cache import KindCache

REUSE_FACTOR = 50
"""A list is reused for at least this many times as long as it took to fetch."""


class UnlabelledChildren:
    """The objects of one kind, without our label, that have a controller of the parents' kind."""

    def __init__(self, cache: KindCache, parent_kind: str) -> None:
        self._cache = cache
        self._parent_kind = parent_kind
        self._by_parent: dict[str, set[ObjectKey]] = {}
        self._epoch: int | None = None
        self._reuse_until = 0.0
        self._lock = asyncio.Lock()

    async def of(self, parent_uid: str, epoch: int, refresh: bool) -> set[ObjectKey]:
        """Return the keys of one parent's children. The caller removes those it has dealt with.

        `epoch` counts how often all caches have been listed again. The kind is listed once for each
        epoch, and again if `refresh` asks for it and the last list is old enough.
        """
        async with self._lock:
            if epoch != self._epoch or (refresh and time.monotonic() > self._reuse_until):
                began = time.monotonic()
                self._by_parent = await self._list()
                ended = time.monotonic()
                self._reuse_until = ended + REUSE_FACTOR * (ended - began)
                self._epoch = epoch
        return self._by_parent.get(parent_uid, set())

    async def _list(self) -> dict[str, set[ObjectKey]]:
        found: dict[str, set[ObjectKey]] = {}
        query = {"labelSelector": f"!{well_known.OPERATOR}"}
        for namespace in self._cache.namespaces:
            async for _, items in self._cache.endpoint.pages(
                namespace, query, metadata_only("List")
            ):
                for metadata in map(metadata_of, items):
                    for owner in metadata.owner_references or ():
                        if owner.controller and owner.kind == self._parent_kind:
                            found.setdefault(owner.uid, set()).add(
                                ObjectKey(metadata.namespace, metadata.name)
                            )
        return found
