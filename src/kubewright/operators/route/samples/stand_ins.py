"""For `kubewright verify`: a DNS server and an issuer, in memory."""

import os
import secrets
from collections.abc import AsyncIterator
from datetime import timedelta

import kubewright as kw
from kubewright.operators.cloudflare.samples.stand_ins import Account
from kubewright.operators.route.issuer import Down, Registration, issuer
from kubewright.operators.route.nameserver import Answers, nameserver
from kubewright.testing import StandIn

__all__ = ["Account", "Clients", "Zone"]

# A crash between the issuer's answer and its being stored loses a client, and no operator can
# prevent that. It is reported in this field, and `Clients` leaves such a client out of its state.
# A record in a zone that the class no longer names stays too, with an Event.
IGNORE = ["status.strayClients", "RouteClass.spec.dns.rfc2136.zones"]
# An Ingress that cannot be moved to a new host, or behind sign-on, is deleted and not left open.
IGNORE += ["refusal.Ingress"]


class Zone(StandIn, provider=nameserver):
    def __init__(self) -> None:
        self.names: dict[str, tuple[str, Answers, int]] = {}

    async def set(self, zone: str, host: str, mark: str, answers: Answers, ttl: int) -> bool:
        if self.names.get(host, (mark,))[0] != mark:
            return False
        self.names[host] = mark, answers, ttl
        if not answers:
            del self.names[host]
        return True

    def failure(self) -> Exception:
        return kw.Wait("DNSUnreachable", "", timedelta(seconds=30))


class Clients(StandIn, provider=issuer):
    def __init__(self) -> None:
        self.clients: dict[str, Registration] = {}
        self.unsaved: dict[str, Registration] = {}
        self.unclaimed: dict[str, int] = {}
        """Those that the operator has not asked about since, and the process that was answered."""
        self.process = 0

    async def open(self, url: str, ca: str | None) -> AsyncIterator["Clients"]:
        if self.process != os.getpid():
            self.process, self.unsaved = os.getpid(), {}
        yield self

    async def endpoint(self) -> str:
        return "/register"

    async def register(self, endpoint: str, token: str, name: str, redirect: str) -> Registration:
        id = secrets.token_hex(8)
        self.clients[id] = Registration(
            id, secrets.token_hex(16), name, 0, (redirect,), id, id[::-1]
        )
        self.unclaimed[id] = os.getpid()
        return self.clients[id]

    async def read(self, client: Registration) -> Registration | None:
        self.unclaimed.pop(client.client_id, None)
        return self.clients.get(client.client_id)

    async def delete(self, client: Registration) -> bool:
        self.clients.pop(client.client_id, None)
        return True

    def state(self) -> object:
        lost = {id for id, process in self.unclaimed.items() if process != os.getpid()}
        kept = [client for id, client in self.clients.items() if id not in lost]
        return {c.client_id: [c.client_secret, *c.redirect_uris] for c in kept}

    def failure(self) -> Exception:
        self.unclaimed = dict.fromkeys(self.unclaimed, 0)
        return Down("does not answer", acted=True)
