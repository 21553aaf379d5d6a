"""The key by which caches and work queues know an object of a given kind."""

from typing import NamedTuple


class ObjectKey(NamedTuple):
    """An object's namespace and name. The namespace is empty for a cluster-scoped kind."""

    namespace: str
    name: str
