"""The DNS records of one tunnel's bindings.

Each record is a proxied CNAME for the tunnel. Its comment, which only the account can see, says
whose it is: `kubewright:TUNNEL-HASH:BINDING-HASH`. A record without that comment is never changed,
unless the binding asks to adopt it.

A binding is a TunnelBinding, and its plan lists the ingress rules that it is to get. A binding is
absent if no plan has its owner hash. To close a rule is to have it answer 503. A target is the name
that a CNAME points to.
"""

from collections.abc import Collection, Iterator, Sequence

import kubewright as kw
from kubewright.operators.cloudflare.client import records
from kubewright.operators.cloudflare.client.api import Cloudflare, Json, Refused
from kubewright.operators.cloudflare.client.records import RecordChange
from kubewright.operators.cloudflare.client.tunnels import (
    TUNNEL_DOMAIN,
    collection_path,
    tunnel_hash,
)
from kubewright.operators.cloudflare.kinds import AnyTunnel
from kubewright.operators.cloudflare.publishing.plan import CLOSED, BindingPlan
from kubewright.operators.hostnames import longest_domain, wildcards_over


class DnsRecords:
    """The live and the wanted records of a tunnel, during one synchronisation.

    Call `read` first, then `plan`, and then `delete_unwanted` and `publish`.
    """

    def __init__(self, api: Cloudflare, tunnel: AnyTunnel, zone_ids: dict[str, str]) -> None:
        self._api = api
        self._zone_ids = zone_ids
        self._tunnels_path = collection_path(tunnel)
        self._comment_prefix = f"kubewright:{tunnel_hash(tunnel)}:"
        self._target = tunnel.status.id + TUNNEL_DOMAIN
        self._deleted_targets: set[str] = set()
        """The targets of this resource's earlier tunnels, to which its records may still point."""
        self._live: dict[str, dict[str, list[Json]]] = {}
        """The records that exist, by zone and then by host."""
        self._wanted: dict[str, BindingPlan] = {}
        """The hosts that should have a record, each with the binding that it is for."""
        unlisted = Refused(403, [{"message": "the zone is no longer listed", "code": 403}])
        self._unreadable = dict.fromkeys(set(tunnel.status.zones) - zone_ids.keys(), unlisted)
        """The zones whose records cannot be listed, each with the reason."""

    @property
    def zones_in_use(self) -> set[str]:
        return {self.zone_of(host) for host in self._wanted}

    def zone_of(self, host: str) -> str:
        """Return the name of the zone that a host is in, or "" if there is none."""
        return longest_domain(host, (*self._zone_ids, *self._unreadable)) or ""

    async def read(self, zones: Collection[str]) -> None:
        """List the records of these zones."""
        for zone in sorted(self._zone_ids.keys() & zones):
            try:
                listed = await records.records_in(self._api, self._zone_ids[zone])
                self._live[zone] = records.by_name(listed)
            except Refused as refusal:
                self._unreadable[zone] = refusal
        await self._find_deleted_targets()

    def owner_of(self, host: str) -> str | None:
        """Return the owner hash of the binding that a host's record was created for."""
        owners = (self._record_owner(record) for record in self._records_at(host))
        return next(filter(None, owners), None)

    def keep_for_absent_bindings(self, plans: Sequence[BindingPlan]) -> None:
        """Remove the rules for a host whose record is of another namespace's absent binding.

        The cluster may be halfway through a restore, and that binding may still be created.
        """
        present = {plan.owner for plan in plans}
        for plan in plans:
            for rule in list(plan.rules):
                owner = self._nearest_owner(rule.host)
                if rule.shared or owner is None or owner in present:
                    continue
                if _namespace_hash(owner) != _namespace_hash(plan.owner):
                    message = (
                        f"a record keeps {rule.host} for a binding of another namespace; "
                        "delete it if that is gone"
                    )
                    plan.remove_rule(rule, kw.Wait("DNSConflict", message))

    def foreign_host_under(self, host: str) -> str | None:
        """Return a name that is not ours, but that an Access application for `host` would cover."""
        for name in self._live.get(self.zone_of(host), ()):
            # In Access, a wildcard covers only the names that are directly under it.
            is_covered = host == name or host in wildcards_over(name)[:1]
            if is_covered and any(map(self._is_proxied_elsewhere, self._records_at(name))):
                return name
        return None

    def plan(self, plans: Sequence[BindingPlan]) -> None:
        """Choose a binding for each record, and close the rules of hosts that are not ours."""
        for plan in plans:
            if plan.dns != "None":
                for host in plan.hosts:
                    self._plan_host(plan, host)

    async def delete_unwanted(self, plans: Sequence[BindingPlan]) -> set[str]:
        """Delete the records that these bindings no longer want.

        A record whose binding is absent stays, since the cluster may be halfway through a restore.
        It returns the zones that may still hold records of ours.
        """
        plans_by_owner = {plan.owner: plan for plan in plans}
        remaining = set(self._unreadable)
        for zone in self._live:
            ours = self._own_records(zone)
            unwanted = [
                record
                for record in ours
                if record["name"] not in self._wanted
                and self._record_owner(record) in plans_by_owner
            ]
            refusals = await self._delete(zone, unwanted)
            if len(ours) > len(unwanted) or refusals:
                remaining.add(zone)
            for host, refusal in refusals.items():
                plans_by_owner[self.owner_of(host) or ""].add_problem(_refused(host, refusal))
        for plan in plans:
            if plan.is_deleting:
                self._report_unreadable_hosts(plan)
        return remaining

    async def delete_all(self) -> set[str]:
        """Delete all of the tunnel's records, and return the zones that could not be read."""
        for zone in self._live:
            refusals = await self._delete(zone, self._own_records(zone))
            if refusals:
                raise next(iter(refusals.values()))
        return set(self._unreadable)

    async def publish(self) -> None:
        """Create or correct the wanted records."""
        for zone in sorted(self.zones_in_use):
            changes = list(self._changes_in(zone))
            refusals = await records.commit_each(self._api, self._zone_ids[zone], changes)
            for host, refusal in refusals.items():
                self._wanted[host].add_problem(_refused(host, refusal))

    async def _find_deleted_targets(self) -> None:
        """Find the deleted tunnels that our records point to.

        Such a record is repaired. One that points to an existing tunnel was changed on purpose.
        """
        targets = {
            record["content"]
            for zone in self._live
            for record in self._records_in(zone)
            if self._has_our_comment(record) and record["content"].endswith(TUNNEL_DOMAIN)
        }
        targets.discard(self._target)
        if targets:
            existing = await self._api.list(self._tunnels_path, per_page=1000, is_deleted="false")
            self._deleted_targets = targets - {item["id"] + TUNNEL_DOMAIN for item in existing}

    def _plan_host(self, plan: BindingPlan, host: str) -> None:
        problem = self._problem_with(plan, host)
        if problem is None:
            if host not in self._wanted or self.owner_of(host) == plan.owner:
                self._wanted[host] = plan
            return
        plan.add_problem(problem)
        if problem.reason == "DNSConflict":
            for rule in plan.rules:
                if rule.host == host:
                    rule.service = CLOSED

    def _problem_with(self, plan: BindingPlan, host: str) -> kw.Wait | None:
        zone = self.zone_of(host)
        if not zone:
            return kw.Wait("UnknownZone", f"the API token sees no zone of this account for {host}")
        if zone in self._unreadable:
            return _refused(host, self._unreadable[zone])
        for record in self._records_at(host):
            points_here = record["content"] == self._target
            if self._record_owner(record) or (points_here and plan.dns == "Adopt"):
                continue
            message = f"{host} has a record of type {record['type']} that is not ours"
            hint = "set dns: Adopt" if points_here else "delete it"
            return kw.Wait("DNSConflict", f"{message}; {hint}, or set dns: None")
        return None

    def _report_unreadable_hosts(self, plan: BindingPlan) -> None:
        for host in plan.owned_hosts:
            if refusal := self._unreadable.get(self.zone_of(host)):
                plan.add_problem(_refused(host, refusal))

    def _changes_in(self, zone: str) -> Iterator[RecordChange]:
        for host in sorted(self._wanted):
            if self.zone_of(host) != zone:
                continue
            plan = self._wanted[host]
            wanted = {
                "type": "CNAME",
                "name": host,
                "content": self._target,
                "proxied": True,
                "ttl": 1,  # 1 means automatic, which a proxied record always is.
                "comment": self._comment_prefix + plan.owner,
            }
            live = self._records_at(host)
            if not live:
                yield RecordChange("posts", host, wanted, plan.namespace)
            elif not live[0].items() >= wanted.items():
                yield RecordChange("patches", host, wanted | {"id": live[0]["id"]}, plan.namespace)

    async def _delete(self, zone: str, unwanted: list[Json]) -> dict[str, Refused]:
        changes = [RecordChange("deletes", item["name"], {"id": item["id"]}) for item in unwanted]
        return await records.commit_each(self._api, self._zone_ids[zone], changes)

    def _records_in(self, zone: str) -> list[Json]:
        return [record for group in self._live[zone].values() for record in group]

    def _own_records(self, zone: str) -> list[Json]:
        return [record for record in self._records_in(zone) if self._record_owner(record)]

    def _records_at(self, host: str) -> list[Json]:
        """Return a host's records. A zone's own NS records do not conflict, and are left out."""
        zone = self.zone_of(host)
        live = self._live.get(zone, {}).get(host, [])
        return [record for record in live if record["type"] != "NS" or host != zone]

    def _nearest_owner(self, host: str) -> str | None:
        """Return the owner of a host's record, or else that of the nearest wildcard's."""
        owners = (self.owner_of(name) for name in (host, *wildcards_over(host)))
        return next(filter(None, owners), None)

    def _record_owner(self, record: Json) -> str | None:
        """Return the binding's owner hash if a record has our comment and points to our tunnel."""
        points_here = (
            record["content"] == self._target or record["content"] in self._deleted_targets
        )
        if points_here and self._has_our_comment(record):
            return str(record["comment"]).removeprefix(self._comment_prefix)
        return None

    def _has_our_comment(self, record: Json) -> bool:
        comment: str = record.get("comment") or ""
        return comment.startswith(self._comment_prefix)

    def _is_proxied_elsewhere(self, record: Json) -> bool:
        is_ours = record["content"] == self._target or self._record_owner(record)
        return bool(record["proxied"]) and not is_ours


def _namespace_hash(owner: str) -> str:
    """Return the part of a binding's owner hash that stands for its namespace."""
    return owner.partition("-")[0]


def _refused(host: str, refusal: Refused) -> kw.Wait:
    return kw.Wait("DNSRefused", f"the record of {host}: {refusal.message}")
