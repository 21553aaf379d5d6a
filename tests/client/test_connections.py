"""Dead connections, throttling, TLS and proxies."""

import asyncio
import base64
import contextlib
import socket
import ssl
import struct
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import kubewright as kw
from kubewright import pki
from kubewright.client import tls
from kubewright.client.client import rest_client_of
from kubewright.client.config import Cluster
from kubewright.client.http.proxy import choose_proxy
from kubewright.client.http.server import Server
from kubewright.client.rest import transport
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.runtime.leaderelection.elector import LeaderElector
from kubewright.testing import eventually
from kubewright.testing.workspace import free_ports
from support.processes import environment
from support.world import config_map, edited, quick


@pytest.fixture
async def relayed(world, relay):
    kubeconfig = relay.kubeconfig_for("admin", ["system:masters"], namespace=world.namespace)
    async with kw.Client(kubeconfig, deadlines=quick(request=3)) as client:
        yield client


async def test_a_read_on_a_dead_pooled_connection_is_retried_on_a_new_one(relayed, relay):
    await asyncio.gather(*(relayed.version() for _ in range(3)))
    assert relay.stall().hits == 3
    assert await relayed.get(ConfigMap, "absent") is None


async def test_a_write_with_no_answer_fails_and_is_not_repeated(relayed, relay):
    await relayed.version()
    relay.stall()
    with pytest.raises(kw.Unreachable, match="no answer in time"):
        await relayed.create(config_map("c"))
    assert [seen.method for seen in relay.seen].count("POST") == 1


async def test_a_write_whose_reply_is_lost_is_not_sent_again(relayed, relay):
    live = await relayed.create(config_map("c"))
    for write in (relayed.replace, relayed.delete):
        await relayed.version()  # so that the write goes on a used connection
        lost = relay.lose_reply()
        with lost, pytest.raises(kw.Unreachable):
            await write(live)
        assert lost.hits == 1


async def test_an_idle_connection_is_not_reused(relay):
    deadlines = quick(idle_connection=0.05, request=600)
    async with kw.Client(relay.kubeconfig_for("anyone"), deadlines=deadlines) as client:
        await client.version()
        relay.stall()
        await asyncio.sleep(0.1)
        assert await client.version()


@pytest.mark.parametrize("plain", [False, True])
async def test_retry_after_is_honoured_on_every_verb(relayed, relay, plain):
    await relayed.create(config_map("old"))
    methods = "GET", "POST", "PATCH", "DELETE"
    for method in methods:
        relay.throttle(1, plain=plain, method=method, times=1)
    relay.seen.clear()
    await asyncio.gather(
        relayed.list(ConfigMap),
        relayed.create(config_map("a")),
        relayed.apply(config_map("b")),
        relayed.delete(config_map("old")),
    )
    for method in methods:
        first, second = (seen.time for seen in relay.seen if seen.method == method)
        assert second - first >= 0.99


async def test_endless_throttling_ends_in_a_typed_error(relayed, relay):
    relay.throttle(0)
    with pytest.raises(kw.TooManyRequests):
        await relayed.list(ConfigMap)


async def test_requests_in_flight_are_bounded_and_the_lease_does_not_queue(world, relay):
    kubeconfig = relay.kubeconfig_for("admin", ["system:masters"])
    async with kw.Client(kubeconfig) as client:
        with relay.hold(url="configmaps") as held:
            calls = asyncio.gather(*(client.get(ConfigMap, "c") for _ in range(100)))
            await eventually(lambda: held.hits >= transport.MAX_IN_FLIGHT)
            assert await LeaderElector(
                rest_client_of(client).transport, world.namespace, "lease"
            )._attempt(30)
            assert held.hits == transport.MAX_IN_FLIGHT
        assert await calls == [None] * 100


async def test_tls_options_of_the_kubeconfig(cluster):
    stranger = base64.b64encode(pki.new_authority("other", timedelta(1)).certificate).decode()
    ca = "certificate-authority-data"
    for changes, complaint in (
        ({ca: stranger}, "unable to get local issuer.*check the kubeconfig"),
        ({"tls-server-name": "elsewhere.test"}, "Hostname mismatch"),
        ({"tls-server-name": "localhost"}, None),
        ({ca: None, "insecure-skip-tls-verify": True}, None),
        ({"insecure-skip-tls-verify": True}, "remove one"),
        ({ca: "bm90IGEgY2VydA=="}, "not a PEM certificate"),
        ({"server": cluster.server.removeprefix("https://") + "/"}, None),
        ({"server": f"https://127.0.0.1:{free_ports(1)[0]}"}, "Connection refused"),
    ):
        async with kw.Client(edited(cluster.kubeconfig_for("anyone"), cluster=changes)) as client:
            with (
                pytest.raises(kw.Error, match=complaint) if complaint else contextlib.nullcontext()
            ):
                await client.version()


def test_an_authors_own_aiohttp_still_trusts_the_system_and_nothing_else(cluster):
    program = f"""
import asyncio, sys, kubewright as kw

async def main():
    async with kw.Client(sys.argv[1]):
        import aiohttp
    async with aiohttp.ClientSession() as session:
        print((await session.get("{cluster.server}/livez")).status)

asyncio.run(main())
"""
    command = [sys.executable, "-c", program, cluster.kubeconfig]
    trusting = environment(SSL_CERT_FILE=str(cluster.workspace.path / "ca.crt"))
    assert subprocess.check_output(command, env=trusting) == b"200\n"
    assert b"CERTIFICATE_VERIFY_FAILED" in subprocess.run(command, capture_output=True).stderr


def bare_certificate(name, issuer=None):
    """With no key identifiers and no key usage, as old clusters have them."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    signer, issuer_name = issuer or (key, subject)
    dates = now - timedelta(1), now + timedelta(1)
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), 1, *dates)
    extension = (
        x509.SubjectAlternativeName([x509.DNSName(name)])
        if issuer
        else x509.BasicConstraints(True, None)
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    certificate = builder.add_extension(extension, False).sign(signer, hashes.SHA256())
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    return certificate.public_bytes(pem), private, (key, subject)


async def test_old_certificates_and_a_path_prefix_work_and_compression_can_be_off(cluster):
    authority, _, issuer = bare_certificate("old-ca")
    certificate, key, _ = bare_certificate("old.test", issuer)
    tls.load_identity(front := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), certificate + key)

    async def echo(request):
        return web.json_response(
            {"gitVersion": f"{request.path} {request.headers['Accept-Encoding']}"}
        )

    await (runner := web.ServerRunner(web.Server(echo))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=front).start()
    changes = {"server": f"https://127.0.0.1:{runner.addresses[0][1]}/k8s/c-1"}
    changes |= {"certificate-authority-data": base64.b64encode(authority).decode()}
    changes |= {"tls-server-name": "old.test", "disable-compression": True}
    async with kw.Client(edited(cluster.kubeconfig_for("anyone"), cluster=changes)) as client:
        assert await client.version() == "/k8s/c-1/version identity"
    await runner.cleanup()


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_proxy_url_is_used_with_its_password(cluster, scheme, caplog):
    logins = []

    async def pipe(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def tunnel(reader, writer):
        if scheme == "http":
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(f"CONNECT 127.0.0.1:{cluster.port} ".encode())
            logins.append(base64.b64decode(head.split(b"Basic ")[1].split()[0]))
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            await reader.read(99)
            writer.write(b"\5\2")
            logins.append((await reader.read(99))[2:].replace(b"\6", b":"))
            writer.write(b"\1\0")
            assert (await reader.read(99))[4:] == socket.inet_aton("127.0.0.1") + struct.pack(
                ">H", cluster.port
            )
            writer.write(b"\5\0\0\1" + bytes(6))
        up_reader, up_writer = await asyncio.open_connection("127.0.0.1", cluster.port)
        await asyncio.gather(pipe(reader, up_writer), pipe(up_reader, writer))

    caplog.set_level("INFO")
    server = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    changes = {"proxy-url": f"{scheme}://me:sesame@{address}"}
    kubeconfig = edited(cluster.kubeconfig_for("anyone"), cluster=changes)
    async with kw.Client(kubeconfig) as client:
        await client.version()
    server.close()
    async with kw.Client(kubeconfig) as client:
        with pytest.raises(kw.Unreachable, match=f"through {scheme}://{address}") as refused:
            await client.version()
    assert logins == [b"me:sesame"]
    assert f"through the proxy {scheme}://{address}" in caplog.text
    assert "sesame" not in caplog.text + str(refused.value)


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("https://api.example.com", "", True),
        ("http://api.example.com", "", False),
        ("https://127.0.0.1:6443", "", False),
        ("https://localhost", "", False),
        ("https://api.example.com", "*", False),
        ("https://api.example.com", "other.com, EXAMPLE.com", False),
        ("https://api.example.com", "*.example.com", False),
        ("https://example.com", ".example.com", True),
        ("https://notexample.com", "example.com", True),
        ("https://example.com:6443", "example.com:443", True),
        ("https://example.com", "example.com:443", False),
        ("https://192.0.2.7", "192.0.2.0/24", False),
        ("https://192.0.2.7", "192.0.2.8,198.51.100.0/24", True),
        ("https://[2001:db8::1]:6443", "2001:db8::/32", False),
        ("https://[2001:db8::1]:6443", "2001:db8::1", False),
        ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", False),
    ],
)
def test_the_environment_chooses_a_proxy_as_in_go(server, no_proxy, proxied):
    environment = {"https_proxy": "proxy.test:3128", "NO_PROXY": no_proxy}
    expected = urlsplit("http://proxy.test:3128") if proxied else None
    assert choose_proxy(urlsplit(server), "", environment) == expected
    assert choose_proxy(urlsplit(server), "socks5://own.test", environment) == urlsplit(
        "socks5://own.test"
    )


@pytest.mark.parametrize("port", ["", ":6443"])
def test_the_host_header_of_an_international_name_keeps_its_port(port):
    server = Server(Cluster(server=f"https://bücher.example{port}"), kw.Deadlines(), "test")
    assert server.host_header == f"xn--bcher-kva.example{port}"
