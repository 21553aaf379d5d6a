"""A DNS server or an issuer that has gone silent is asked by one Route at a time."""

import asyncio
import contextlib

import pytest

import kubewright as kw
from kubewright.operators.route import circuit_breaker, issuer, nameserver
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


@contextlib.asynccontextmanager
async def dns_request(port):
    secret = kw.SecretRef(name="a", key="b")
    server = Rfc2136(server="127.0.0.1", port=port, zones=["a.test"], key_name="k", secret=secret)
    async with nameserver.nameserver.open(server, "c2VjcmV0") as client:
        yield lambda: client.set("a.test", "www.a.test", "owner", {"A": ["192.0.2.1"]}, 60)


@contextlib.asynccontextmanager
async def issuer_request(port):
    url = f"http://127.0.0.1:{port}"
    async with issuer.issuer.open(url, None) as client:
        yield lambda: client.register(f"{url}/register", "token", "name", "https://a.test")


@pytest.mark.parametrize("client_for", [dns_request, issuer_request])
async def test_after_a_timeout_only_one_of_many_requests_is_sent(client_for, monkeypatch):
    monkeypatch.setattr(circuit_breaker, "PROBE_SECONDS", 0)
    for module in (nameserver, issuer):
        monkeypatch.setattr(module, "TIMEOUT", 0.5)
    async with silent_server() as (port, connections), client_for(port) as request:
        with pytest.raises(kw.Wait, match="does not answer"):
            await request()
        errors = await asyncio.gather(*(request() for _ in range(20)), return_exceptions=True)
        await eventually(lambda: len(connections) == 2)
    assert all(isinstance(error, kw.Wait) for error in errors)
    assert len({error.message for error in errors}) == 1
    if client_for is issuer_request:  # A request that was not sent cannot have left a stray client.
        assert [error.may_have_acted for error in errors] == [True] + [False] * 19


async def test_requests_that_come_during_a_probe_are_sent_once_it_is_answered(monkeypatch):
    monkeypatch.setattr(circuit_breaker, "PROBE_SECONDS", 60)
    breaker = CircuitBreaker(TimeoutError)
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
