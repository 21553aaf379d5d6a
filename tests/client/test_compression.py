"""Gzip members and Warning headers, through both HTTP backends, from a scripted server."""

import asyncio
import contextlib
import gzip
import math
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kubewright as kw
from kubewright.client.auth.credentials import Credential
from kubewright.client.config import Cluster
from kubewright.client.http import compression, server_warnings
from kubewright.client.http.sender import Sender
from kubewright.client.http.server import Server
from kubewright.k8s.core.v1 import Pod

NOBODY = Credential([], True, math.inf)
GZIP = b"Content-Encoding: gzip\r\n"


class Script:
    """Answers each request with the given headers, and then with the chunks that are queued."""

    def __init__(self):
        self.headers = b""
        self.chunks = asyncio.Queue()
        self.http = None

    def queue(self, *chunks):
        """An empty chunk ends the reply."""
        for chunk in chunks:
            self.chunks.put_nowait(chunk)

    async def answer(self, reader, writer):
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n%b\r\n" % self.headers)
            chunk = None
            while chunk != b"":
                chunk = await self.chunks.get()
                writer.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                await writer.drain()

    async def get(self, **options):
        reply = await self.http.send("GET", "/", [], None, NOBODY, pooled=False, **options)
        return reply.stream or reply.body


@pytest.fixture(params=["direct", "proxied"])
async def script(request):
    """For plain HTTP, a server can play its own proxy."""
    script = Script()
    server = await asyncio.start_server(script.answer, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    cluster = Cluster(server=url, proxy_url=url if request.param == "proxied" else "")
    script.http = Sender(Server(cluster, kw.Deadlines(), "test"))
    yield script
    await script.http.close()
    server.close()


async def test_each_member_of_a_stream_arrives_as_soon_as_it_is_sent(script):
    script.headers = GZIP
    read, close = await script.get(stream=True)
    for text in (b"first", b"second", b"third"):
        member = gzip.compress(text)
        script.queue(member[:5], member[5:])
        assert await asyncio.wait_for(read(), 10) == text
    script.queue(b"")
    assert await read() == b""
    close()


async def test_a_whole_body_can_have_many_members(script):
    script.headers = GZIP
    script.queue(b"".join(gzip.compress(b"%d," % n) for n in range(5000)), b"")
    assert await script.get() == b"".join(b"%d," % n for n in range(5000))


@pytest.mark.parametrize("rest", [gzip.compress(b"second")[:-3], b"not gzip"], ids=["cut", "junk"])
async def test_a_stream_with_a_broken_later_member_fails(script, rest):
    script.headers = GZIP
    script.queue(gzip.compress(b"first"), rest, b"")
    read, close = await script.get(stream=True)
    with pytest.raises(kw.Unreachable, match="cut short|not valid gzip"):
        while await read():
            pass
    close()


async def test_a_well_compressed_stream_is_read_in_bounded_memory(script):
    script.headers = GZIP
    script.queue(gzip.compress(bytes(32 << 20)) * 2, b"")
    read, close = await script.get(stream=True)
    total = 0
    tracemalloc.start()
    try:
        while part := await read():
            total += len(part)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        close()
    assert total == 64 << 20
    assert peak < 8 << 20


@given(st.lists(st.tuples(st.binary(max_size=40), st.sampled_from([1, 20_000]))), st.data())
def test_members_may_be_split_anywhere(members, data):
    texts = [text * times for text, times in members[:5]]
    body = b"".join(map(gzip.compress, texts))
    cuts = sorted({0, len(body), *data.draw(st.lists(st.integers(0, len(body))))})
    pieces = map(slice, cuts, cuts[1:])

    async def read_compressed():
        return body[next(pieces, slice(0))]

    async def read_all():
        read = compression.decompressing(read_compressed)
        output = bytearray()
        while part := await read():
            output += part
        return output

    assert asyncio.run(read_all()) == b"".join(texts)


def warnings_in(caplog):
    prefix = "The API server warns: "
    return [text.removeprefix(prefix) for text in caplog.messages if text.startswith(prefix)]


@pytest.mark.parametrize("stream", [False, True])
async def test_each_warning_is_logged_once(script, caplog, stream):
    many = [f"unknown field {n}" for n in range(200)]
    headers = [
        r'299 - "a \"quoted\" café, with a comma"',
        '299 - "second" "Sat, 25 Aug 2012 23:34:45 GMT", 299 agent "third"',
        '110 cache "from an HTTP cache"',
        "malformed",
        f'299 - "{"x" * 9000}"',
        *(f'299 - "{text}"' for text in many),
    ]
    script.headers = "".join(f"Warning: {header}\r\n" for header in headers).encode()
    for _ in range(2):
        script.queue(b"")
        body = await script.get(stream=stream)
        if stream:
            read, close = body
            await read()
            close()
    expected = ['a "quoted" café, with a comma', "second", "third", "x" * 9000, *many]
    assert warnings_in(caplog) == expected


def test_only_the_most_recently_seen_warnings_are_remembered(caplog, monkeypatch):
    monkeypatch.setattr(server_warnings, "MAX_REMEMBERED", 2)
    server_warnings.WarningLogger().handle(f'299 - "{text}"' for text in "abacab")
    assert warnings_in(caplog) == ["a", "b", "c", "b"]


async def test_a_real_servers_warnings_are_logged_once(bare_world, caplog):
    container = {"name": "c", "image": "i", "env": [{"name": "A"}, {"name": "A"}]}
    spec = {"containers": [container], "nodeSelector": {"beta.kubernetes.io/os": "linux"}}
    pod = kw.from_dict({"metadata": {"name": "p"}, "spec": spec}, Pod)
    for _ in range(2):
        await bare_world.client.create(pod, dry_run=True)
    paths = sorted(text.partition(":")[0] for text in warnings_in(caplog))
    assert paths == ["spec.containers[0].env[1]", "spec.nodeSelector[beta.kubernetes.io/os]"]
