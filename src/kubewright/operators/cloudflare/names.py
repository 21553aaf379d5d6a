"""The DNS records of one tunnel's bindings."""

from collections.abc import Collection, Iterator, Sequence

import kubewright as kw
from kubewright.operators.cloudflare import records
from kubewright.operators.cloudflare.api import Cloudflare, Json, Refused
from kubewright.operators.cloudflare.hosts import longest_domain, wildcards_over
from kubewright.operators.cloudflare.kinds import TunnelStatus
from kubewright.operators.cloudflare.records import Change
from kubewright.operators.cloudflare.rules import CLOSED, Claim

DOMAIN = ".cfargotunnel.com"


class Names:
    def __init__(
        self, api: Cloudflare, zones: dict[str, str], mark: str, status: TunnelStatus
    ) -> None:
        self._api, self._zones = api, zones
        self._prefix, self.target = f"kubewright:{mark}:", status.id + DOMAIN
        self._found: dict[str, dict[str, list[Json]]] = {}
        hidden = Refused(403, [{"message": "the zone is no longer listed", "code": 403}])
        self._unreadable = dict.fromkeys(set(status.zones) - zones.keys(), hidden)
        self._wanted: dict[str, Claim] = {}
        self._earlier: set[str] = set()

    def zone_of(self, host: str) -> str:
        return longest_domain(host, (*self._zones, *self._unreadable)) or ""

    async def read(self, zones: Collection[str]) -> None:
        for zone in sorted(self._zones.keys() & zones):
            try:
                listed = await records.records_in(self._api, self._zones[zone])
                self._found[zone] = records.by_name(listed)
            except Refused as refusal:
                self._unreadable[zone] = refusal

    async def find_earlier(self, tunnels: str) -> None:
        """Our records may point to a deleted tunnel. A living one was someone's choice."""
        listed = (r for found in self._found.values() for some in found.values() for r in some)
        ours = (r["content"] for r in listed if (r.get("comment") or "").startswith(self._prefix))
        if others := {target for target in ours if target.endswith(DOMAIN)} - {self.target}:
            living = await self._api.list(tunnels, 1000, is_deleted="false")
            self._earlier = others - {tunnel["id"] + DOMAIN for tunnel in living}

    def holder(self, host: str) -> str | None:
        """The mark of the binding that a host's record was made for."""
        return next(filter(None, map(self._holder, self._at(host))), None)

    def reserve(self, claims: Sequence[Claim]) -> None:
        """A record whose binding is absent keeps its host for that binding's namespace."""
        present = {claim.mark for claim in claims}
        for claim in claims:
            for wish in [wish for wish in claim.wishes if not wish.shared]:
                nearest = (self.holder(host) for host in (wish.host, *wildcards_over(wish.host)))
                holder = next(filter(None, nearest), claim.mark)
                if holder not in present and holder.split("-")[0] != claim.mark.split("-")[0]:
                    claim.wishes.remove(wish)
                    said = f"a record keeps {wish.host} for a binding of another namespace"
                    claim.refuse(kw.Wait("DNSConflict", f"{said}; delete it if that is gone"))

    def stranger_under(self, host: str) -> str | None:
        """A name that is served by something else, and that an Access application would cover."""
        for name in self._found.get(self.zone_of(host), ()):
            covered = host in (name, *wildcards_over(name)[:1])
            if covered and any(
                r["proxied"] and r["content"] != self.target and not self._holder(r)
                for r in self._at(name)
            ):
                return name
        return None

    def plan(self, claims: Sequence[Claim]) -> None:
        """Choose a binding for each record. A host that is someone else's gets its rules closed."""
        for claim in (claim for claim in claims if claim.dns != "None"):
            for host in claim.hosts:
                if problem := self._problem(claim, host):
                    claim.refuse(problem)
                    for wish in claim.wishes if problem.reason == "DNSConflict" else ():
                        wish.service = CLOSED if wish.host == host else wish.service
                elif host not in self._wanted or self.holder(host) == claim.mark:
                    self._wanted[host] = claim

    @property
    def zones_in_use(self) -> set[str]:
        return {self.zone_of(host) for host in self._wanted}

    async def withdraw(self, claims: Sequence[Claim] | None) -> set[str]:
        """Delete what these bindings no longer want, or with `None` all, and say where some remain.

        A record whose binding is absent stays: the cluster may be half way through a restore.
        """
        known, remaining = {claim.mark: claim for claim in claims or ()}, set(self._unreadable)
        for zone, found in self._found.items():
            ours = [r for listed in found.values() for r in listed if self._holder(r)]
            spare = [
                Change("deletes", record["name"], {"id": record["id"]})
                for record in ours
                if record["name"] not in self._wanted
                and (claims is None or self._holder(record) in known)
            ]
            refusals = await records.commit_each(self._api, self._zones[zone], spare)
            remaining |= {zone} if len(ours) > len(spare) or refusals else set()
            for host, refusal in refusals.items():
                if claims is None:
                    raise refusal
                known[self.holder(host) or ""].refuse(_passing(refusal, host))
        for claim in (claim for claim in claims or () if claim.leaving):
            for host in (host for host in claim.held if self.zone_of(host) in self._unreadable):
                claim.refuse(_passing(self._unreadable[self.zone_of(host)], host))
        return remaining

    async def publish(self) -> None:
        for zone in sorted(self.zones_in_use):
            changes = list(self._changes(zone))
            refusals = await records.commit_each(self._api, self._zones[zone], changes)
            for host, refusal in refusals.items():
                self._wanted[host].refuse(_passing(refusal, host))

    def _changes(self, zone: str) -> Iterator[Change]:
        for host, claim in sorted(self._wanted.items()):
            if self.zone_of(host) == zone:
                record = {"type": "CNAME", "name": host, "content": self.target, "proxied": True}
                record |= {"ttl": 1, "comment": self._prefix + claim.mark}
                if not (present := self._at(host)):
                    yield Change("posts", host, record, claim.namespace)
                elif not present[0].items() >= record.items():
                    yield Change(
                        "patches", host, record | {"id": present[0]["id"]}, claim.namespace
                    )

    def _problem(self, claim: Claim, host: str) -> kw.Wait | None:
        if not (zone := self.zone_of(host)):
            return kw.Wait("UnknownZone", f"the API token sees no zone of this account for {host}")
        if zone in self._unreadable:
            return _passing(self._unreadable[zone], host)
        for record in self._at(host):
            adoptable = claim.dns == "Adopt" and record["content"] == self.target
            if not self._holder(record) and not adoptable:
                said = f"{host} has a record of type {record['type']} that is not ours"
                mend = "set dns: Adopt" if record["content"] == self.target else "delete it"
                return kw.Wait("DNSConflict", f"{said}; {mend}, or set dns: None")
        return None

    def _at(self, host: str) -> list[Json]:
        zone = self.zone_of(host)
        found = self._found.get(zone, {}).get(host, [])
        return [record for record in found if (record["type"], host) != ("NS", zone)]

    def _holder(self, record: Json) -> str | None:
        """It must also point to this tunnel; or, to be mended, to an earlier one of this name."""
        comment: str = record.get("comment") or ""
        points = record["content"] == self.target or record["content"] in self._earlier
        return comment[len(self._prefix) :] if comment.startswith(self._prefix) and points else None


def _passing(refusal: Refused, host: str) -> kw.Wait:
    return kw.Wait("DNSRefused", f"the record of {host}: {refusal.message}")
