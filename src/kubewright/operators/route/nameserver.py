"""Dynamic DNS updates (RFC 2136), signed with TSIG, over TCP.

A TXT record at `_kubewright.<host>` names the owner. Each update has that, or the name's being
free, as a prerequisite, so the server decides and acts in one step. A plain query could not tell
whether a name is free, since a wildcard may answer it.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from datetime import timedelta

import kubewright as kw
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

Answers = dict[str, list[str]]
"""The values of each type of record."""

TYPES = "A", "AAAA", "CNAME"
_UNMET = dns.rcode.NXDOMAIN, dns.rcode.YXDOMAIN, dns.rcode.NXRRSET, dns.rcode.YXRRSET


class Nameserver:
    def __init__(self, server: Rfc2136, key: dns.tsig.Key) -> None:
        self._server, self._key = server, key

    async def set(self, zone: str, host: str, mark: str, answers: Answers, ttl: int) -> bool:
        """Make these the name's only addresses, or with none remove it. False if it is not ours."""
        name, owner = f"{host}.", f"_kubewright.{host}."
        values = {t: [f"{v}." if t == "CNAME" else v for v in answers[t]] for t in answers}

        def ours() -> dns.update.UpdateMessage:
            update = dns.update.UpdateMessage(zone)
            update.present(owner, "TXT", f'"{mark}"')
            return update

        async def holds() -> bool:
            check = ours()
            for type in TYPES:
                check.present(name, type, *values[type]) if type in values else check.absent(
                    name, type
                )
            return await self._is_met(check)

        if answers and await holds() and await self._ttl(name, next(iter(answers))) == ttl:
            return True
        change, claim = ours(), dns.update.UpdateMessage(zone)
        for type in TYPES:
            change.delete(name, type)
            claim.absent(name, type)
        if not answers:
            change.delete(owner, "TXT")
            return await self._is_met(change)
        claim.absent(owner, "TXT")
        if "CNAME" in answers:
            claim.absent(name)
        claim.add(owner, ttl, "TXT", f'"{mark}"')
        for update in (change, claim):
            for type in values:
                update.add(name, ttl, type, *values[type])
        # A server drops a CNAME that would stand beside other records, and reports success.
        return (await self._is_met(change) or await self._is_met(claim)) and await holds()

    async def _ttl(self, name: str, type: str) -> int | None:
        reply = await self._ask(dns.message.make_query(name, type))
        return reply.answer[0].ttl if reply.answer else None

    async def _is_met(self, update: dns.update.UpdateMessage) -> bool:
        code = (await self._ask(update)).rcode()
        if code == dns.rcode.SERVFAIL:
            raise kw.Wait(
                "DNSUnreachable", "the DNS server answers SERVFAIL", timedelta(seconds=30)
            )
        if code != dns.rcode.NOERROR and code not in _UNMET:
            said = f"the DNS server answers {dns.rcode.to_text(code)}; check the zone and the key"
            raise kw.Failed("DNSRefused", said)
        return code == dns.rcode.NOERROR

    async def _ask(self, message: dns.message.Message) -> dns.message.Message:
        message.use_tsig(self._key)
        host, port = self._server.server, self._server.port
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                host, port, type=socket.SOCK_STREAM
            )
            reply = await dns.asyncquery.tcp(message, str(found[0][4][0]), 15, port)
        except (OSError, EOFError, dns.exception.Timeout):
            said = f"the DNS server {host} does not answer"
            raise kw.Wait("DNSUnreachable", said, timedelta(seconds=30)) from None
        except dns.exception.DNSException as error:
            raise kw.Failed("DNSRefused", f"the TSIG key does not work: {error}") from None
        if not reply.had_tsig and reply.rcode() in (dns.rcode.NOERROR, *_UNMET):
            raise kw.Failed("DNSRefused", "the DNS server's answer is not signed")
        return reply


@kw.provider
async def nameserver(server: Rfc2136, secret: str) -> AsyncIterator[Nameserver]:
    try:
        key = dns.tsig.Key(server.key_name, secret, server.algorithm)
    except ValueError:
        raise kw.Failed("InvalidSecret", "the TSIG key is not in base64") from None
    yield Nameserver(server, key)
