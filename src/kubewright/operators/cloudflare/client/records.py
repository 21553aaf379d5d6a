"""Listing and changing DNS records at Cloudflare."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from kubewright.operators.cloudflare.client.api import Cloudflare, Json, Refused

MAX_BATCH_SIZE = 200
"""The most changes that one call takes on Cloudflare's Free plan."""
MAX_BISECTION_CALLS = 24
"""The most extra calls that are spent on finding the bad changes within a namespace's batches."""
ZONES_CACHE_SECONDS = 50
ADDRESS_TYPES = "A", "AAAA", "CNAME", "NS"
"""A new address record cannot share its name with a record of these types."""


class RecordChange(NamedTuple):
    """One item of a batch request."""

    operation: Literal["deletes", "patches", "posts"]
    host: str
    body: Json
    namespace: str = ""
    """The namespace that asks for the change."""


async def zones_of(api: Cloudflare, account: str = "") -> dict[str, str]:
    """Return the id of each zone that the token can see, by the zone's name."""
    key = f"zones/{account}"
    zones = api.cache.get(key)
    if zones is None:
        filters = {"account.id": account} if account else {}
        zones = {
            zone["name"]: zone["id"] for zone in await api.list("/zones", per_page=50, **filters)
        }
        api.cache.put(key, zones, ZONES_CACHE_SECONDS)
    return dict(zones)


async def records_in(api: Cloudflare, zone_id: str, **filters: str) -> list[Json]:
    return await api.list(f"/zones/{zone_id}/dns_records", per_page=5000, **filters)


def by_name(records: Iterable[Json]) -> dict[str, list[Json]]:
    """Group the records of the `ADDRESS_TYPES` by their name, and leave out the others."""
    grouped: dict[str, list[Json]] = {}
    for record in records:
        if record["type"] in ADDRESS_TYPES:
            grouped.setdefault(record["name"].lower(), []).append(record)
    return grouped


async def commit(api: Cloudflare, zone_id: str, changes: list[RecordChange]) -> None:
    """Make changes in one request. Cloudflare makes all of them or none."""
    body: dict[str, list[Json]] = {}
    for change in changes:
        body.setdefault(change.operation, []).append(change.body)
    await api.send("POST", f"/zones/{zone_id}/dns_records/batch", body)


async def commit_each(
    api: Cloudflare, zone_id: str, changes: list[RecordChange]
) -> dict[str, Refused]:
    """Make all the changes that can be made, and return the refusal for each host that is left.

    One invalid change spoils its whole batch, so a refused batch is split in two and tried again.
    It is split by namespace first, so that no namespace suffers for another's mistake.
    """
    starts = range(0, len(changes), MAX_BATCH_SIZE)
    batches = [changes[start : start + MAX_BATCH_SIZE] for start in starts]
    refusals: dict[str, Refused] = {}
    calls_left = MAX_BISECTION_CALLS
    while batches:
        batch = batches.pop(0)
        try:
            await commit(api, zone_id, batch)
        except Refused as refusal:
            is_invalid = refusal.status == 400
            namespaces = sorted({change.namespace for change in batch})
            if is_invalid and len(namespaces) > 1:
                middle = namespaces[len(namespaces) // 2]
                batches.append([change for change in batch if change.namespace < middle])
                batches.append([change for change in batch if change.namespace >= middle])
            elif is_invalid and len(batch) > 1 and calls_left >= 2:
                calls_left -= 2
                half = len(batch) // 2
                batches = [batch[:half], batch[half:], *batches]
            else:
                refusals |= {change.host: refusal for change in batch}
    return refusals
