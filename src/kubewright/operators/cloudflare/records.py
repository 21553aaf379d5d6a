"""DNS records at Cloudflare. Ours say so in their comment, which is private."""

from collections.abc import Iterable
from typing import NamedTuple

from kubewright.operators.cloudflare.api import Cloudflare, Json, Refused, recall, remember

BATCH = 200
"""The most changes in one call on the Free plan."""
SEARCH = 24
"""The most calls that are spent on finding what spoiled the batches of single tenants."""
ADDRESSING = "A", "AAAA", "CNAME", "NS"
"""A new address cannot share its name with a record of these types."""


class Change(NamedTuple):
    verb: str
    """deletes, patches or posts."""
    host: str
    body: Json
    tenant: str = ""


async def zones_of(api: Cloudflare, account: str = "") -> dict[str, str]:
    """The id of each zone, by its name."""
    if (zones := recall(api, ("zones", account))) is None:
        filters = {"account.id": account} if account else {}
        zones = {zone["name"]: zone["id"] for zone in await api.list("/zones", 50, **filters)}
        remember(api, ("zones", account), None, zones, 50)
    return dict(zones)


async def records_in(api: Cloudflare, zone: str, **filters: str) -> list[Json]:
    return await api.list(f"/zones/{zone}/dns_records", 5000, **filters)


def by_name(records: Iterable[Json]) -> dict[str, list[Json]]:
    found: dict[str, list[Json]] = {}
    for record in records:
        if record["type"] in ADDRESSING:
            found.setdefault(record["name"].lower(), []).append(record)
    return found


async def commit(api: Cloudflare, zone: str, changes: list[Change]) -> None:
    """All of them, or none."""
    body = {c.verb: [other.body for other in changes if other.verb == c.verb] for c in changes}
    await api.send("POST", f"/zones/{zone}/dns_records/batch", body)


async def commit_each(api: Cloudflare, zone: str, changes: list[Change]) -> dict[str, Refused]:
    """All that can be made, and the refusal of each host that is left."""
    waiting = [changes[start : start + BATCH] for start in range(0, len(changes), BATCH)]
    refusals: dict[str, Refused] = {}
    searches = SEARCH
    while waiting:
        batch = waiting.pop(0)
        try:
            await commit(api, zone, batch)
        except Refused as refusal:
            tenants = sorted({change.tenant for change in batch})
            if len(tenants) > 1 and refusal.status == 400:  # none may be blamed for another's
                middle = tenants[len(tenants) // 2]
                waiting.append([change for change in batch if change.tenant < middle])
                waiting.append([change for change in batch if change.tenant >= middle])
            elif len(batch) > 1 and refusal.status == 400 and (searches := searches - 2) >= 0:
                waiting[:0] = batch[: len(batch) // 2], batch[len(batch) // 2 :]
            else:
                refusals |= {change.host: refusal for change in batch}
    return refusals
