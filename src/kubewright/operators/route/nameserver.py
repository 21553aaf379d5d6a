"""Dynamic DNS updates (RFC 2136), signed with TSIG, over TCP.

A TXT record at `_kubewright.HOST` names the owner of a host. Each update has the prerequisite that
this record is ours, or that the name is free, so the server checks and acts in one step. A plain
query could not tell whether a name is free, since a wildcard may answer it.
"""

import asyncio
import socket
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta

import kubewright as kw
from kubewright.operators.route.circuit_breaker import CircuitBreaker, CircuitOpen
from kubewright.operators.route.kinds import Rfc2136

try:
    import dns.asyncquery
    import dns.exception
    import dns.message
    import dns.rcode
    import dns.tsig
    import dns.update
except ImportError:
    raise kw.Error("the route operator needs its extra; install kubewright[route]") from None

RecordValues = dict[str, list[str]]
"""The values of a host's records, by their type."""

ADDRESS_TYPES = "A", "AAAA", "CNAME"
TIMEOUT = 15  # In seconds.
RETRY_INTERVAL = timedelta(seconds=30)
_PREREQUISITE_FAILED = dns.rcode.NXDOMAIN, dns.rcode.YXDOMAIN, dns.rcode.NXRRSET, dns.rcode.YXRRSET


@dataclass
class _Updates:
    """Builds the update messages that give one host these records, on behalf of one owner."""

    zone: str
    host: str
    owner: str
    values: RecordValues
    ttl: int

    @property
    def name(self) -> str:
        return f"{self.host}."

    @property
    def owner_name(self) -> str:
        if self.host.startswith("*."):  # Many servers take an asterisk only as the first label.
            return f"_kubewright-wildcard{self.host[1:]}."
        return f"_kubewright.{self.host}."

    def check(self) -> dns.update.UpdateMessage:
        """Return an update that changes nothing, and succeeds if the host is ours and as wanted."""
        update = self._if_ours()
        for record_type in ADDRESS_TYPES:
            if record_type in self.values:
                update.present(self.name, record_type, *self._absolute_values(record_type))
            else:
                update.absent(self.name, record_type)
        return update

    def replace(self) -> dns.update.UpdateMessage:
        """Return an update that replaces our records, or with no `values` deletes them."""
        update = self._if_ours()
        for record_type in ADDRESS_TYPES:
            update.delete(self.name, record_type)
        if not self.values:
            update.delete(self.owner_name, "TXT")
        self._add_values(update)
        return update

    def create(self) -> dns.update.UpdateMessage:
        """Return an update that creates the records and names their owner, if the host is free."""
        update = dns.update.UpdateMessage(self.zone)
        for record_type in ADDRESS_TYPES:
            update.absent(self.name, record_type)
        update.absent(self.owner_name, "TXT")
        if "CNAME" in self.values:
            update.absent(self.name)
        update.add(self.owner_name, self.ttl, "TXT", f'"{self.owner}"')
        self._add_values(update)
        return update

    def _if_ours(self) -> dns.update.UpdateMessage:
        update = dns.update.UpdateMessage(self.zone)
        update.present(self.owner_name, "TXT", f'"{self.owner}"')
        return update

    def _add_values(self, update: dns.update.UpdateMessage) -> None:
        for record_type in self.values:
            update.add(self.name, self.ttl, record_type, *self._absolute_values(record_type))

    def _absolute_values(self, record_type: str) -> list[str]:
        values = self.values[record_type]
        return [f"{value}." for value in values] if record_type == "CNAME" else values


class Nameserver:
    """A client for one DNS server, with the TSIG key that signs its requests."""

    def __init__(self, server: Rfc2136, key: dns.tsig.Key) -> None:
        self._server = server
        self._key = key
        self._breakers: defaultdict[str, CircuitBreaker] = defaultdict(CircuitBreaker)
        """One for each zone, since a server may forward the updates of some zones to another."""

    async def set(self, zone: str, host: str, owner: str, values: RecordValues, ttl: int) -> bool:
        """Make these the host's only address records, or with none delete them.

        It returns False, and changes nothing, if the host is not ours.
        """
        try:
            async with self._breakers[zone].request():
                return await self._set(_Updates(zone, host, owner, values, ttl))
        except (CircuitOpen, TimeoutError):
            raise self._unreachable() from None

    async def _set(self, updates: _Updates) -> bool:
        if not updates.values:
            return await self._send_update(updates.replace())
        has_values = await self._send_update(updates.check())
        if has_values and await self._ttl(updates.name, next(iter(updates.values))) == updates.ttl:
            return True
        was_ours = await self._send_update(updates.replace())
        if not was_ours and not await self._send_update(updates.create()):
            return False
        # A server drops a CNAME that would stand beside other records, and yet reports success.
        return await self._send_update(updates.check())

    async def _ttl(self, name: str, record_type: str) -> int | None:
        reply = await self._send(dns.message.make_query(name, record_type))
        return reply.answer[0].ttl if reply.answer else None

    async def _send_update(self, update: dns.update.UpdateMessage) -> bool:
        """Send an update, and tell whether its prerequisites were met."""
        code = (await self._send(update)).rcode()
        if code == dns.rcode.SERVFAIL:
            raise kw.Wait("DNSUnreachable", "the DNS server answers SERVFAIL", RETRY_INTERVAL)
        if code != dns.rcode.NOERROR and code not in _PREREQUISITE_FAILED:
            answer = dns.rcode.to_text(code)
            message = f"the DNS server answers {answer}; check the zone and the key"
            raise kw.Failed("DNSRefused", message)
        return code == dns.rcode.NOERROR

    async def _send(self, request: dns.message.Message) -> dns.message.Message:
        request.use_tsig(self._key)
        try:
            address = await self._resolve_server()
            reply = await dns.asyncquery.tcp(request, address, TIMEOUT, self._server.port)
        except dns.exception.Timeout:
            raise TimeoutError from None
        except (OSError, EOFError):
            raise self._unreachable() from None
        except dns.exception.DNSException as error:
            raise kw.Failed("DNSRefused", f"the TSIG key does not work: {error}") from None
        if not reply.had_tsig and reply.rcode() in (dns.rcode.NOERROR, *_PREREQUISITE_FAILED):
            raise kw.Failed("DNSRefused", "the DNS server's answer is not signed")
        return reply

    def _unreachable(self) -> kw.Wait:
        message = f"the DNS server {self._server.server} does not answer"
        return kw.Wait("DNSUnreachable", message, RETRY_INTERVAL)

    async def _resolve_server(self) -> str:
        loop = asyncio.get_running_loop()
        server = self._server
        found = await loop.getaddrinfo(server.server, server.port, type=socket.SOCK_STREAM)
        *_, socket_address = found[0]
        return str(socket_address[0])


@kw.provider
async def nameserver(server: Rfc2136, secret: str) -> AsyncIterator[Nameserver]:
    """Open a client for a DNS server. `secret` is the TSIG key, in base64."""
    try:
        key = dns.tsig.Key(server.key_name, secret, server.algorithm)
    except ValueError:
        raise kw.Failed("InvalidSecret", "the TSIG key is not in base64") from None
    yield Nameserver(server, key)
