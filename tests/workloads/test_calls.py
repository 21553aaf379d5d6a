import contextlib
import ssl
from datetime import timedelta
from types import SimpleNamespace

import pytest
from aiohttp import web

import kubewright as kw
from kubewright import pki
from kubewright.k8s.core.v1 import Pod
from kubewright.workloads import call_pod, calls


@pytest.fixture
async def call(tmp_path):
    """A real TLS server on loopback takes the pod's place."""
    authority = pki.new_authority("a", timedelta(days=1))
    pair = pki.issue(authority, "db", timedelta(days=1), hosts=["db.svc"])
    (path := tmp_path / "pair.pem").write_bytes(pair.certificate + pair.key)
    served = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    served.load_cert_chain(path)
    trust = ssl.create_default_context(cadata=authority.certificate.decode())

    async def answer(request):
        if request.path == "/away":
            return web.Response(status=307, headers={"Location": "/elsewhere"})
        return web.Response(text=request.raw_path * (300_000 if request.path == "/long" else 1))

    await (runner := web.ServerRunner(web.Server(answer))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=served).start()
    ctx = SimpleNamespace(connect=lambda pod, port: contextlib.nullcontext(runner.addresses[0]))
    pod = Pod(metadata=kw.ObjectMeta(name="db-0"))
    yield lambda url: call_pod(ctx, pod, "GET", url, tls=trust, seconds=30)
    await runner.cleanup()


async def test_the_url_is_sent_as_it_is_and_its_host_is_checked(call):
    assert await call("https://db.svc:1/a%2Fb/%2E%2E?c=*") == (200, b"/a%2Fb/%2E%2E?c=*")
    with pytest.raises(kw.Unreachable, match="db-0 does not answer: .*mismatch"):
        await call("https://other.svc:1/")


async def test_a_pod_can_neither_redirect_nor_flood_its_operator(call, monkeypatch):
    assert await call("https://db.svc:1/away") == (307, b"")
    monkeypatch.setattr(calls, "MAX_REPLY_MIB", 1)
    with pytest.raises(kw.Unreachable, match="its reply has more than"):
        await call("https://db.svc:1/long")
