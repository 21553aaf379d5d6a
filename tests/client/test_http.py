"""Replies as any server or proxy might send them, from a scripted one on loopback."""

import asyncio
import contextlib
import gzip
import math
import time

import pytest

import kubewright as kw
from kubewright.client.auth.credentials import Credential
from kubewright.client.client import rest_client_of
from kubewright.client.config import Cluster
from kubewright.client.http.sender import Sender
from kubewright.client.http.server import Server
from kubewright.client.http.types import Reply
from kubewright.runtime.base.httpserver import Address, reply, serve
from kubewright.testing.workspace import free_ports

OK, NOBODY = b"HTTP/1.1 200 OK\r\n", Credential([], True, math.inf)
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
PACKED = gzip.compress(b"whole", mtime=0)


def sized(body, more=b""):
    return OK + more + b"Content-Length: %d\r\n\r\n" % len(body) + body


@contextlib.asynccontextmanager
async def talking(*replies, step=3):
    """Each connection gets the next reply, a few bytes at a time, and is then closed."""
    left = list(replies)

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        text = left.pop(0)
        with contextlib.suppress(OSError), contextlib.closing(writer):
            for start in range(0, len(text), step):
                writer.write(text[start : start + step])
                await writer.drain()
                await asyncio.sleep(0)

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        address = f"http://localhost:{server.sockets[0].getsockname()[1]}"
        http = Sender(Server(Cluster(server=address), kw.Deadlines(), "test"))
        yield lambda who=NOBODY, **how: http.send("GET", "/", [], None, who, pooled=True, **how)
        await http.close()


@pytest.mark.parametrize(
    "text",
    [
        sized(b"whole"),
        sized(PACKED, b"content-encoding: gzip\r\n"),
        CHUNKED + b"2\r\nwh\r\n3\r\nole\r\n0\r\n\r\n",
        OK + b"\r\nwhole",
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + sized(b"whole"),
    ],
)
async def test_a_body_arrives_whole_however_it_is_framed(text):
    async with talking(text) as send:
        assert await send() == Reply(200, b"whole")


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"SSH-2.0-OpenSSH\r\n",
        sized(b"whole")[:-1],
        CHUNKED + b"2\r\nwh\r\n",
        sized(b"not gzip", b"Content-Encoding: gzip\r\n"),
        OK + b"Content-Encoding: gzip\r\n\r\n" + PACKED[:-9],
        sized(PACKED[:-9], b"Content-Encoding: gzip\r\n"),
    ],
)
async def test_a_broken_reply_never_passes_for_a_whole_one(text):
    async with talking(text) as send:
        with pytest.raises(kw.Unreachable):
            await send()


async def test_a_reply_that_nobody_asked_for_is_given_to_nobody():
    async with talking(sized(b"first") + sized(b"stray"), sized(b"second"), step=999) as send:
        assert [(await send()).body, (await send()).body] == [b"first", b"second"]


async def test_a_slow_reader_of_a_stream_gets_all_of_it():
    text = CHUNKED + (b"10000\r\n" + bytes(1 << 16) + b"\r\n") * 64 + b"0\r\n\r\n"
    async with talking(text, step=1 << 16) as send:
        read, close = (await send(stream=True)).stream
        await asyncio.sleep(0.1)
        sizes = [len(await read())]
        while sizes[-1]:
            sizes.append(len(await read()))
        close()
    assert (sum(sizes), max(sizes) < 1 << 20) == (1 << 22, True)


async def test_a_name_cannot_add_a_header():
    async with talking() as send:
        with pytest.raises(kw.ConfigError, match="Impersonate-User"):
            await send(Credential([("Impersonate-User", "a\r\nX: b")], True, math.inf))


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (b"GET /a?verbose HTTP/1.1\r\n\r\n", b"200"),
        (b"GET /b HTTP/1.0\r\n\r\n", b"404"),
        (b"\x16\x03\x01", b"400"),
        (b"GET /" + b"a" * 20_000, b"400"),
    ],
    ids=["page", "absent", "tls", "long"],
)
async def test_the_probes_server_answers_whatever_comes(text, status):
    address = Address("127.0.0.1", *free_ports(1))
    async with serve(address, "--flag", {"/a": reply(200, b"ok")}.get):
        reader, writer = await asyncio.open_connection(*address)
        writer.write(text)
        assert (await reader.read()).split()[1] == status
        writer.close()


async def test_a_connection_that_grew_old_while_the_loop_was_blocked_is_not_used(cluster):
    async with kw.Client(cluster.kubeconfig, deadlines=kw.Deadlines(idle_connection=0.2)) as client:
        await client.version()
        [old] = rest_client_of(client).transport._sender._pool._idle
        time.sleep(0.3)
        await client.version()
        assert rest_client_of(client).transport._sender._pool._idle[-1] is not old
