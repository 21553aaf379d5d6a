"""The fake's DNS zones and their records."""

import hashlib
import uuid
from collections.abc import Sequence
from typing import Any

from kubewright.operators.cloudflare.client.api import Json
from kubewright.operators.cloudflare.fake.base import Call, Refusal, check_keys, no_route, page_of
from kubewright.operators.hostnames import is_within

_FIELDS = "type", "name", "content", "ttl", "proxied", "comment"


class Zones:
    """Handles the requests under /zones."""

    def __init__(self, account: str, names: Sequence[str]) -> None:
        self.account = account
        self.names = {hashlib.sha256(name.encode()).hexdigest()[:32]: name for name in names}
        """The name of each zone, by its id."""
        self.records: dict[str, dict[str, Json]] = {name: {} for name in names}
        """The records, by their zone's name and then by their id."""
        self.page_size = 5000
        """The most records on one page of a list."""
        self.forbidden: set[str] = set()
        """The record names that are refused as invalid."""

    def add(self, zone: str, **record: Any) -> Json:
        """Add a record, as someone other than the operator would."""
        return self._store(zone, self.records[zone], uuid.uuid4().hex, record)

    def handle(self, call: Call) -> Any:
        if not call.segments:
            ours = call.query.get("account.id", self.account) == self.account
            zones = [{"id": id, "name": name} for id, name in self.names.items() if ours]
            # A page has 20 zones by default, and at most 50.
            return page_of(zones, call, 20, 50, "account.id")
        zone = self.names.get(call.segments[0])
        if zone is None:
            raise no_route()
        match call.method, *call.segments[1:]:
            case "GET", "dns_records":
                name = call.query.get("name.exact")
                found = [r for r in self.records[zone].values() if name in (None, r["name"])]
                return page_of(found, call, 100, self.page_size, "name.exact")
            case "POST", "dns_records", "batch":
                return self._batch(zone, call.body)
        raise no_route()

    def _batch(self, zone: str, body: Json) -> Json:
        check_keys(body, "deletes", "patches", "posts")
        if sum(map(len, body.values())) > 200:
            raise Refusal(400, 1004, "a batch takes at most 200 changes")
        draft = dict(self.records[zone])  # A batch is made as a whole, or not at all.
        result: dict[str, list[Json]] = {}
        for operation in ("deletes", "patches", "posts"):
            for change in body.get(operation, ()):
                record = self._change(zone, draft, operation, change)
                result.setdefault(operation, []).append(record)
        self.records[zone] = draft
        return result

    def _change(self, zone: str, records: dict[str, Json], operation: str, change: Json) -> Json:
        fields = {key: value for key, value in change.items() if key != "id"}
        if operation == "posts":
            return self._store(zone, records, uuid.uuid4().hex, fields)
        if change.get("id") not in records:
            raise Refusal(404, 81044, "no such record")
        old = records.pop(change["id"])
        if operation == "deletes":
            return old
        kept = {key: old[key] for key in _FIELDS if key in old}
        return self._store(zone, records, change["id"], kept | fields)

    def _store(self, zone: str, records: dict[str, Json], id: str, record: Json) -> Json:
        check_keys(record, *_FIELDS, required=["type", "name", "content"])
        name = record["name"]
        type = record["type"]
        if not is_within(name, zone) or name in self.forbidden:
            raise Refusal(400, 1004, "DNS validation failed")
        if len(record.get("comment") or "") > 100:
            raise Refusal(400, 9313, "the comment is too long")
        types = {other["type"] for other in records.values() if other["name"] == name}
        addresses = {"A", "AAAA", "CNAME"}
        if (type == "CNAME" and types & addresses) or (type in addresses and "CNAME" in types):
            raise Refusal(400, 81053, "an A, AAAA or CNAME record of that name exists")
        # A TTL of 1 means automatic, which a proxied record always is.
        records[id] = {"id": id, "proxied": False, "ttl": 1, "comment": None} | record
        if record.get("proxied"):
            records[id]["ttl"] = 1
        return records[id]
