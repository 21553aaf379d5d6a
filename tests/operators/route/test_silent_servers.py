"""A DNS server that has gone silent is asked by one Route at a time."""

import asyncio
import contextlib

import pytest

import kubewright as kw
from kubewright.operators.route import circuit_breaker, nameserver
from kubewright.operators.route.circuit_breaker import CircuitBreaker
from kubewright.operators.route.kinds import Rfc2136
from kubewright.testing import eventually


@contextlib.asynccontextmanager
async def silent_server():
    """Yield a port that accepts connections and never answers, and the list of those."""
    connections = []
    server = await asyncio.start_server(lambda _, end: connections.append(end), "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1], connections
    finally:
        server.close()
        for connection in connections:
            connection.close()


async def test_after_a_timeout_only_one_of_a_zones_many_requests_is_sent(monkeypatch):
    monkeypatch.setattr(circuit_breaker, "PROBE_SECONDS", 0)
    monkeypatch.setattr(nameserver, "TIMEOUT", 1)

    def request(zone):
        return client.set(zone, f"www.{zone}", "owner", {"A": ["192.0.2.1"]}, 60)

    async with silent_server() as (port, connections):
        secret = kw.SecretRef(name="a", key="b")
        server = Rfc2136(server="127.0.0.1", port=port, zones=[], key_name="k", secret=secret)
        async with nameserver.nameserver.open(server, "c2VjcmV0") as client:
            with pytest.raises(kw.Wait, match="does not answer"):
                await request("a.test")
            requests = map(request, ["a.test"] * 20 + ["other.test"] * 3)
            errors = await asyncio.gather(*requests, return_exceptions=True)
            await eventually(lambda: len(connections) == 1 + 1 + 3)
    assert {error.message for error in errors} == {"the DNS server 127.0.0.1 does not answer"}


async def test_requests_that_come_during_a_probe_are_sent_once_it_is_answered(monkeypatch):
    monkeypatch.setattr(circuit_breaker, "PROBE_SECONDS", 60)
    breaker = CircuitBreaker()
    with pytest.raises(TimeoutError):
        async with breaker.request():
            raise TimeoutError
    log = []

    async def request():
        async with breaker.request():
            log.append("sent")
            await asyncio.sleep(0.01)
            log.append("answered")

    await asyncio.gather(request(), request(), request())
    assert log == ["sent", "answered", "sent", "sent", "answered", "answered"]
