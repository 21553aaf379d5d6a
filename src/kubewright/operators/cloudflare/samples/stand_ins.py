"""For `kubewright verify`: the real client, talking to the fake."""

from collections.abc import AsyncIterator

import kubewright as kw
from kubewright.operators.cloudflare.api import Cloudflare, cloudflare, connect
from kubewright.operators.cloudflare.fake import FakeCloudflare
from kubewright.testing import StandIn


class Account(StandIn, provider=cloudflare):
    def __init__(self) -> None:
        self.fake = FakeCloudflare()
        self.fake.tunnels.self_connecting, self.fake.limit = True, 10**9

    async def open(self, token: str) -> AsyncIterator[Cloudflare]:
        async with self.fake.serving() as url, connect(token, url, pause=0) as api:
            yield api

    def state(self) -> object:
        fake, tunnels = self.fake, self.fake.tunnels
        configs = {t["name"]: tunnels.configs[t["id"]]["config"] for t in tunnels.living}
        records = [record for zone in fake.zones.records.values() for record in zone.values()]
        gates = [item for kind in fake.access.items.values() for item in kind.values()]
        return {
            "tunnels": {
                t["name"]: {"id": t["id"], **(configs[t["name"]] or {})} for t in tunnels.living
            },
            "records": {record["name"]: record | {"id": None} for record in records},
            "access": {item["name"]: item for item in gates},
            "duplicates": len(gates) - len({item["name"] for item in gates}),
        }

    def failure(self) -> Exception:
        return kw.Unreachable("Cloudflare did not answer")
