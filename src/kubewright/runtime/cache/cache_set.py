"""The caches of all the kinds that one operator uses."""

import logging
from collections.abc import Iterator, Sequence

from kubewright.client.rest.rest_client import RestClient
from kubewright.model.resource import Resource, api_of
from kubewright.runtime.cache.informer import Informer
from kubewright.runtime.cache.kind_cache import KindCache, Spawn

log = logging.getLogger("kubewright.runtime")


class CacheSet:
    """One cache for each kind, shared by all of an operator's controllers.

    `manager` is the operator's field manager.
    """

    def __init__(
        self, client: RestClient, namespaces: Sequence[str], manager: str, spawn: Spawn
    ) -> None:
        self.epoch = 0
        """How many times the caches have been found unreliable and listed again."""
        self.may_relist = True
        self._client = client
        self._namespaces = namespaces
        self._manager = manager
        self._spawn = spawn
        self._caches: dict[tuple[str, str, str], KindCache] = {}

    def __iter__(self) -> Iterator[KindCache]:
        return iter(self._caches.values())

    def of(self, kind: type[Resource]) -> KindCache:
        """Return the cache of a kind. It watches nothing until it is asked to."""
        api = api_of(kind)
        name = api.group, api.version, api.kind
        if name not in self._caches:
            endpoint = self._client.endpoint(kind)
            self._caches[name] = KindCache(
                endpoint, self._namespaces, self._manager, self._spawn, self.relist
            )
        return self._caches[name]

    def informers(self) -> list[Informer]:
        """Return every informer of every kind."""
        sets = [informers for cache in self for informers in cache.informer_sets]
        return [informer for informers in sets for informer in informers]

    def relist(self, why: str) -> None:
        """Distrust every cache. Reads wait for a new list, and running reconciles cannot delete."""
        if not self.may_relist:
            return
        log.info("Listing everything again, because %s", why)
        self.epoch += 1
        for cache in self:
            cache.relist()
