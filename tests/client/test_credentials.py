"""Kubeconfigs and credentials. Where kubectl can say what is right, it is asked."""

import asyncio
import base64
import json
import subprocess
import sys
import time
from datetime import timedelta

import pytest
from aiohttp import web

import kubewright as kw
from kubewright import pki
from kubewright.client import config
from kubewright.k8s.authentication.v1 import SelfSubjectReview
from kubewright.k8s.core.v1 import ServiceAccount
from support.world import edited, meta, quick

NO_CERTIFICATE = {"client-certificate-data": None, "client-key-data": None}
V1 = "client.authentication.k8s.io/v1"
PLUGIN = """
import json, os, pathlib, sys
folder = pathlib.Path(sys.argv[1])
with (folder / "runs").open("a") as runs:
    print(os.environ["KUBERNETES_EXEC_INFO"].strip(), file=runs)
version = json.loads(os.environ["KUBERNETES_EXEC_INFO"])["apiVersion"]
status = json.loads((folder / "status").read_text())
print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
"""


async def user_of(client):
    return (await client.create(SelfSubjectReview())).status.user_info


async def who(client):
    return (await user_of(client)).username.rpartition(":")[2]


async def token_for(world, name):
    account = await world.client.create(ServiceAccount(metadata=meta(name)))
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
    return (await world.client.subresource(account, "token", request))["status"]["token"]


def logging_in(cluster, server=None, **user):
    return edited(cluster.kubeconfig_for("x", server=server), user=NO_CERTIFICATE | user)


def swap(link, text):
    """As the kubelet replaces a projected file."""
    (real := link.with_name(f"{link.name}-{time.time_ns()}")).write_text(text)
    (fresh := link.with_name("fresh")).symlink_to(real)
    fresh.replace(link)


class Plugin:
    def __init__(self, folder, **options):
        self.folder = folder
        (folder / "plugin.py").write_text(PLUGIN)
        arguments = ["-I", str(folder / "plugin.py"), str(folder)]
        self.exec = {"apiVersion": V1, "command": sys.executable, "args": arguments}
        self.exec |= {"interactiveMode": "Never", "env": None} | options

    def returns(self, **status):
        (self.folder / "status").write_text(json.dumps(status))

    @property
    def runs(self):
        return [json.loads(line) for line in (self.folder / "runs").read_text().splitlines()]


async def test_several_files_merge_and_paths_start_at_their_own_file(
    cluster, tmp_path, monkeypatch
):
    (second := tmp_path / "b" / "certs").mkdir(parents=True)
    pair = pki.issue(cluster.authority, "first", timedelta(1))
    (second / "ca.crt").write_bytes(cluster.authority.certificate)
    (tmp_path / "me.pem").write_bytes(pair.pem)
    (tmp_path / "a").write_bytes(
        b"\xef\xbb\xbfcurrent-context: c\r\nclusters: null\r\n"
        b"users: [{name: u, user: {client-certificate: me.pem, client-key: me.pem}}]\r\n"
    )
    (second.parent / "config").write_text(f"""
        current-context: other
        users: [{{name: u, user: {{token: second}}}}]
        clusters:
        - {{name: k, cluster: {{server: "{cluster.server}", certificate-authority: certs/ca.crt}}}}
        contexts: [{{name: c, context: {{cluster: k, user: u, namespace: ns}}}}]
    """)
    (tmp_path / "empty").touch()
    monkeypatch.chdir(second)
    monkeypatch.setenv("KUBECONFIG", f"../../a::missing:{tmp_path}/empty:{second.parent}/config")
    oracle = [cluster.bin / "kubectl", "auth", "whoami", "-o=jsonpath={.status.userInfo.username}"]
    async with kw.Client() as client:
        assert await who(client) == subprocess.check_output(oracle, text=True) == "first"
        assert client.namespace == "ns"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no kubeconfig at .*; pass --kubeconfig"),
        ("", "has no current-context; pass --context"),
        ("a: [", "line 2"),
        ("- a", "not a valid kubeconfig"),
        ("current-context: a\ncontexts: [{name: b}]", "no context named 'a'; it has: b"),
        (
            "current-context: a\ncontexts: [{name: a, context: {cluster: k}}]",
            "no cluster named 'k'",
        ),
    ],
)
def test_a_bad_kubeconfig_is_named_with_its_fault(tmp_path, text, message):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(kw.ConfigError, match=message):
        kw.Client(tmp_path / "config")


async def test_a_pod_logs_in_with_its_token_and_follows_its_rotation(world, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(world.cluster.port))
    (tmp_path / "ca.crt").write_bytes(world.cluster.authority.certificate)
    (tmp_path / "namespace").write_text("home")
    swap(tmp_path / "token", await token_for(world, "first") + "\n")
    async with kw.Client(deadlines=quick(credential_reload=0.05)) as client:
        assert (await who(client), client.namespace) == ("first", "home")
        (tmp_path / "token").unlink()  # caught in mid-swap
        await asyncio.sleep(0.06)
        assert await who(client) == "first"
    swap(tmp_path / "token", await token_for(world, "second"))
    async with kw.Client(deadlines=quick(credential_reload=0.05)) as client:
        assert await who(client) == "second"
        swap(tmp_path / "token", await token_for(world, "third"))
        await asyncio.sleep(0.06)
        assert await who(client) == "third"


async def test_a_refused_token_is_read_again_at_once(world, tmp_path):
    swap(tmp_path / "token", "revoked")
    async with kw.Client(logging_in(world.cluster, tokenFile=str(tmp_path / "token"))) as client:
        with pytest.raises(kw.Unauthorized, match="log in again"):
            await who(client)
        swap(tmp_path / "token", await token_for(world, "new"))
        assert await who(client) == "new"


async def test_certificates_and_the_ca_are_reloaded(cluster, tmp_path):
    def issue(name):
        swap(tmp_path / "me.pem", pki.issue(cluster.authority, name, timedelta(1)).pem.decode())

    files = dict.fromkeys(["client-certificate", "client-key"], str(tmp_path / "me.pem"))
    authority = {"certificate-authority-data": None, "certificate-authority": str(tmp_path / "ca")}
    kubeconfig = edited(logging_in(cluster, **files), cluster=authority)
    swap(tmp_path / "ca", pki.new_authority("old", timedelta(1)).certificate.decode())
    issue("first")
    async with kw.Client(kubeconfig, deadlines=quick(credential_reload=0.2)) as client:
        with pytest.raises(kw.Unreachable):
            await who(client)
        swap(tmp_path / "ca", cluster.authority.certificate.decode())
        assert await who(client) == "first"
        issue("second")
        await asyncio.sleep(0.25)
        assert await who(client) == "second"


async def test_one_renewal_serves_every_caller_and_strands_no_watch(world, relay, tmp_path):
    plugin = Plugin(tmp_path)
    plugin.returns(token=await token_for(world, "old"))
    world.kubectl(
        "create", "rolebinding", "r", "--clusterrole=view", "--group=system:serviceaccounts"
    )
    kubeconfig = logging_in(world.cluster, relay.server, exec=plugin.exec)
    async with kw.Client(kubeconfig) as client:
        only = {"namespace": world.namespace, "fields": "metadata.name=new"}
        watches = [client.watch(ServiceAccount, **only) for _ in range(5)]
        waiting = asyncio.gather(*map(anext, watches))
        assert await who(client) == "old"
        plugin.returns(token=await token_for(world, "newer"))
        relay.answer(401, method="POST", times=50)
        with relay.hold(method="POST") as held:  # so that every call is sent with the old token
            calls = asyncio.gather(*(who(client) for _ in range(50)))
            while held.hits < 50:
                await asyncio.sleep(0.01)
        assert set(await calls) == {"newer"}
        await token_for(world, "new")
        assert [event.type for event in await waiting] == ["ADDED"] * 5
        await asyncio.gather(*(watch.aclose() for watch in watches))
    assert len(plugin.runs) == 2


async def test_a_plugin_runs_again_when_its_token_expires_and_not_before(world, tmp_path):
    plugin = Plugin(tmp_path)
    plugin.returns(token=await token_for(world, "a"), expirationTimestamp="2001-01-01T00:00:00Z")
    kubeconfig = logging_in(world.cluster, exec=plugin.exec)
    async with kw.Client(kubeconfig, deadlines=quick(credential_reload=0.001)) as client:
        assert await who(client) == "a"
        plugin.returns(
            token=await token_for(world, "b"), expirationTimestamp="2999-01-01T00:00:00Z"
        )
        assert [await who(client) for _ in range(3)] == ["b"] * 3
    assert len(plugin.runs) == 2


@pytest.mark.parametrize("version", [V1, f"{V1}beta1"])
async def test_a_plugin_is_told_what_kubectl_tells_it_and_can_return_a_certificate(
    cluster, tmp_path, version
):
    plugin = Plugin(tmp_path, apiVersion=version, provideClusterInfo=True)
    pair = pki.issue(cluster.authority, "certified", timedelta(1))
    plugin.returns(clientCertificateData=pair.certificate.decode(), clientKeyData=pair.key.decode())
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    changes = {"extensions": [extension], "tls-server-name": "localhost"}
    kubeconfig = edited(logging_in(cluster, exec=plugin.exec), cluster=changes)
    cluster.kubectl(f"--kubeconfig={kubeconfig}", "get", "--raw=/version")
    async with kw.Client(kubeconfig) as client:
        assert await who(client) == "certified"
    assert plugin.runs[-1] == plugin.runs[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"command": "no-such-plugin", "installHint": "Get it\nhere."},
            "cannot run .* Get it here",
        ),
        ({"args": ["-c", "exit('log in first')"]}, "failed with status 1: log in first"),
        ({"args": ["-c", "print('token: hunter2')"]}, "did not print an ExecCredential$"),
        ({"command": "sleep", "args": ["60"]}, "no answer in 2 s"),
        ({"interactiveMode": "Always"}, "needs a terminal"),
    ],
)
async def test_a_failing_plugin_is_explained(cluster, tmp_path, options, message):
    kubeconfig = logging_in(cluster, exec=Plugin(tmp_path, **options).exec)
    async with kw.Client(kubeconfig, deadlines=quick(credential_plugin=2)) as client:
        with pytest.raises(kw.ConfigError, match=message):
            await client.version()


async def test_impersonation(cluster):
    user = {"as": "jo", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/k": ["v"]}}
    kubeconfig = edited(cluster.kubeconfig_for("admin", ["system:masters"]), user=user)
    async with kw.Client(kubeconfig) as client:
        info = await user_of(client)
    assert (info.username, info.uid, info.groups[:2]) == ("jo", "7", ["a", "b"])
    assert info.extra == {"x.io/k": ["v"]}


async def test_an_expired_oidc_token_is_renewed_and_saved(world):
    """The issuer is a stand-in; the token that it hands out is one that the server accepts."""
    token, forms = await token_for(world, "renewed"), []

    async def issuer(request):
        if request.method == "GET":
            return web.json_response({"token_endpoint": f"{url}/token"})
        forms.append((dict(await request.post()), request.headers["Authorization"]))
        return web.json_response({"id_token": token, "refresh_token": "second"})

    await (runner := web.ServerRunner(web.Server(issuer))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    settings = {
        "idp-issuer-url": url,
        "client-id": "id",
        "client-secret": "s",
        "refresh-token": "first",
    }
    kubeconfig = logging_in(
        world.cluster, **{"auth-provider": {"name": "oidc", "config": settings}}
    )
    async with kw.Client(kubeconfig) as client:
        assert await who(client) == "renewed"
    await runner.cleanup()
    basic = f"Basic {base64.b64encode(b'id:s').decode()}"
    assert forms == [({"grant_type": "refresh_token", "refresh_token": "first"}, basic)]
    assert "refresh-token: second" in kubeconfig.read_text()
    assert kubeconfig.stat().st_mode & 0o077 == 0
    assert "renewed" in world.cluster.kubectl(f"--kubeconfig={kubeconfig}", "auth", "whoami")
