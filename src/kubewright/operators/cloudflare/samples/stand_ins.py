"""The stand-in that replaces Cloudflare under `kubewright verify`."""

from collections.abc import AsyncIterator

import kubewright as kw
from kubewright.operators.cloudflare.client.api import Cloudflare, cloudflare, connect
from kubewright.operators.cloudflare.fake import FakeCloudflare
from kubewright.testing import StandIn


class Account(StandIn, provider=cloudflare):
    """The operator's real client, connected to a fake account on loopback."""

    def __init__(self) -> None:
        self.fake = FakeCloudflare()
        self.fake.tunnels.simulate_connectors = True
        self.fake.rate_limit = 10**9

    async def open(self, token: str) -> AsyncIterator[Cloudflare]:
        async with self.fake.serving() as url, connect(token, url, debounce_seconds=0) as api:
            yield api

    def state(self) -> object:
        """Return what the account holds, for `verify` to compare between runs."""
        tunnels = {}
        for tunnel in self.fake.tunnels.existing:
            config = self.fake.tunnels.configs[tunnel["id"]]["config"] or {}
            tunnels[tunnel["name"]] = {"id": tunnel["id"], **config}
        zones = self.fake.zones.records.values()
        records = [record for zone in zones for record in zone.values()]
        collections = self.fake.access.items.values()
        access_items = [item for collection in collections for item in collection.values()]
        access_by_name = {item["name"]: item for item in access_items}
        return {
            "tunnels": tunnels,
            # Nothing refers to a record by its id, so a replaced record counts as the same one.
            "records": {record["name"]: record | {"id": None} for record in records},
            "access": access_by_name,
            "duplicates": len(access_items) - len(access_by_name),
        }

    def failure(self) -> Exception:
        return kw.Unreachable("Cloudflare did not answer")
