"""The stand-in for the imaginary cloud."""

import uuid

from buckets import cloud

from kubewright.testing import StandIn


class FakeCloud(StandIn, provider=cloud, retains=True):
    """Keeps the names of the buckets in memory."""

    def __init__(self) -> None:
        self.buckets: list[str] = []

    async def create(self, name: str) -> str:
        self.buckets.append(name)
        return uuid.uuid4().hex
