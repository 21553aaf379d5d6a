"""The stand-ins for the DNS server and the OIDC issuer, and what `verify` should ignore."""

import os
import secrets
from collections.abc import AsyncIterator
from datetime import timedelta
from typing import NamedTuple

import kubewright as kw
from kubewright.operators.cloudflare.samples.stand_ins import Account
from kubewright.operators.route.issuer import IssuerUnreachable, Registration, issuer
from kubewright.operators.route.nameserver import RecordValues, nameserver
from kubewright.testing import StandIn

__all__ = ["Account", "Clients", "Zone"]

# A crash between the issuer's answer and its being stored loses a client, and no operator can
# prevent that. It is reported in this field, and `Clients` leaves such a client out of its state.
# A record in a zone that the class no longer names stays too, with an Event.
IGNORE = ["status.strayClients", "RouteClass.spec.dns.rfc2136.zones"]
# An Ingress that cannot be moved to a new host, or behind sign-on, is deleted and not left open.
IGNORE += ["refusal.Ingress"]


class Record(NamedTuple):
    """The address records of one host, and their owner."""

    owner: str
    values: RecordValues
    ttl: int


class Zone(StandIn, provider=nameserver):
    """A DNS server in memory."""

    def __init__(self) -> None:
        self.names: dict[str, Record] = {}

    async def set(self, zone: str, host: str, owner: str, values: RecordValues, ttl: int) -> bool:
        if host in self.names and self.names[host].owner != owner:
            return False
        if values:
            self.names[host] = Record(owner, values, ttl)
        else:
            self.names.pop(host, None)
        return True

    def failure(self) -> Exception:
        return kw.Wait("DNSUnreachable", "", timedelta(seconds=30))


class Clients(StandIn, provider=issuer):
    """An OIDC issuer's registration API, in memory."""

    def __init__(self) -> None:
        self.clients: dict[str, Registration] = {}
        self.unsaved: dict[str, Registration] = {}
        """As in the real client: the registrations that are not yet in their Route's Secret."""
        self.unconfirmed: dict[str, int] = {}
        """The clients that the operator has not read back yet, each with the id of the process that
        registered it. If that process has crashed, the client is lost."""
        self.process = 0
        """The id of the operator's process that last opened this stand-in."""

    async def open(self, url: str, ca: str | None) -> AsyncIterator["Clients"]:
        if self.process != os.getpid():  # The real client's memory does not survive a crash.
            self.process = os.getpid()
            self.unsaved = {}
        yield self

    async def endpoint(self) -> str:
        return "/register"

    async def register(self, endpoint: str, token: str, name: str, redirect: str) -> Registration:
        id = secrets.token_hex(8)
        self.clients[id] = Registration(
            client_id=id,
            client_secret=secrets.token_hex(16),
            client_name=name,
            redirect_uris=(redirect,),
            registration_client_uri=id,
            registration_access_token=id[::-1],
        )
        self.unconfirmed[id] = os.getpid()
        return self.clients[id]

    async def read(self, client: Registration) -> Registration | None:
        self.unconfirmed.pop(client.client_id, None)
        return self.clients.get(client.client_id)

    async def delete(self, client: Registration) -> bool:
        self.clients.pop(client.client_id, None)
        return True

    def state(self) -> object:
        lost = {id for id, process in self.unconfirmed.items() if process != os.getpid()}
        kept = [client for id, client in self.clients.items() if id not in lost]
        return {item.client_id: [item.client_secret, *item.redirect_uris] for item in kept}

    def failure(self) -> Exception:
        # The reply may have been lost. No process has the id 0, so these clients count as lost.
        self.unconfirmed = dict.fromkeys(self.unconfirmed, 0)
        return IssuerUnreachable("does not answer", may_have_acted=True)
