"""Unusual kubeconfigs. With each, the client must be the same user as the real kubectl is."""

import asyncio
import base64
import json
import ssl
import subprocess
import sys
from datetime import timedelta

import pytest
from aiohttp import web

import kubewright as kw
from kubewright import pki
from kubewright.client import config, tls
from kubewright.testing.programs import control_plane
from support.processes import environment

PLUGIN = """
import json, os, sys
status = {"token": "|".join([*sys.argv[1:], os.environ.get("EXTRA", "unset")])}
version = json.loads(os.environ["KUBERNETES_EXEC_INFO"])["apiVersion"]
print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
"""
CLUSTER = "{server: 'https://HOST', certificate-authority: ca.crt}"
USUAL = {
    "clusters": f"[{{name: k, cluster: {CLUSTER}}}]",
    "users": "[{name: u, user: {token: t}}]",
    "contexts": "[{name: c, context: {cluster: k, user: u}}]",
    "current-context": "c",
}


def user(body):
    return {"users": f"[{{name: u, user: {body}}}]"}


def cluster(body):
    return {"clusters": f"[{{name: k, cluster: {body}}}]"}


def plugin(more, version="v1beta1"):
    head = f"apiVersion: client.authentication.k8s.io/{version}, command: ./plugin"
    return user(f"{{exec: {{{head}, {more}}}}}")


def jwt():
    claims = base64.urlsafe_b64encode(b'{"exp":99999999999}').rstrip(b"=").decode()
    return f"e30.{claims}.x"


OIDC = f"{{name: oidc, config: {{idp-issuer-url: u, client-id: i, id-token: {jwt()}, x: null}}}}"
PLAIN = cluster("{server: 'http://PLAIN'}")
CASES = {
    "undefined user": PLAIN | {"users": "[]"},
    "null users": PLAIN | {"users": "null", "preferences": "null", "extensions": "null"},
    "null user": PLAIN | user("null"),
    "no user in the context": PLAIN | {"contexts": "[{name: c, context: {cluster: k}}]"},
    "null entries": {"users": "[null, {name: u, user: {token: t, exec: null, as-groups: null}}]"},
    "nameless entries": {
        "clusters": f"[{{cluster: {CLUSTER}}}]",
        "users": "[{user: {token: t}}]",
        "contexts": "[{name: c}]",
    },
    "nameless context": {"contexts": "[{context: {cluster: k, user: u}}]", "current-context": "''"},
    "unknown fields": {"apiVersion": "v1", "kind": "Config", "x": "[1]"} | user("{token: t, y: 2}"),
    "a broken entry that is not used": {
        "contexts": "[{name: c, context: {cluster: k, user: u}}, {name: d, context: {cluster: z}}]"
    },
    "a later document": {"current-context": "c\n---\n[ broken"},
    "a token beside a missing file": user("{token: t, tokenFile: missing}"),
    "a token beside a file": user("{token: t, tokenFile: token}"),
    "a key with no certificate": user("{token: t, client-key: missing}"),
    "basic": user("{username: me, password: 'a:b'}"),
    "null arguments": plugin("args: [a, null, b], env: [{name: EXTRA, value: null, other: 1}]"),
    "empty interactiveMode": plugin("interactiveMode: ''"),
    "an old plugin that is not called": PLAIN | plugin("interactiveMode: Never", "v1alpha1"),
    "oidc among odd entries": {"users": f"[null, {{name: u, user: {{auth-provider: {OIDC}}}}}]"},
    "upper-case scheme": cluster("{server: 'HTTPS://HOST', certificate-authority: ca.crt}"),
    "no scheme": cluster("{server: 'PLAIN'}"),
    "path and query": cluster("{server: 'https://HOST/a/b/?x=1#y', certificate-authority: ca.crt}"),
    "login in the URL": cluster("{server: 'https://me:a%40b@HOST', certificate-authority: ca.crt}"),
    "a final dot": cluster(CLUSTER.replace("}", ", tls-server-name: localhost.}")),
    "a damaged authority in the bundle": cluster(CLUSTER.replace("ca.crt", "bundle.crt")),
    "a path through a missing folder": cluster(CLUSTER.replace("ca.crt", "missing/../ca.crt")),
    "bytes as numbers": cluster("{server: 'https://HOST', certificate-authority-data: NUMBERS}"),
    "null extensions": cluster(CLUSTER.replace("}", ", extensions: [null, {name: e}]}")),
}


@pytest.fixture
async def write_kubeconfig(tmp_path):
    """Serves HTTP and HTTPS, and answers each request with its path and its credentials."""
    authority = pki.new_authority("test", timedelta(1))
    pair = pki.issue(authority, "localhost", timedelta(1), hosts=["127.0.0.1", "localhost"])
    damaged = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    (tmp_path / "ca.crt").write_bytes(authority.certificate)
    (tmp_path / "bundle.crt").write_bytes(damaged + authority.certificate)
    (tmp_path / "token").write_text("from-the-file\n")
    (tmp_path / "plugin").write_text(f"#!{sys.executable} -IS{PLUGIN}")
    (tmp_path / "plugin").chmod(0o700)
    front = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_identity(front, pair.pem)

    async def echo(request):
        seen = f"{request.path} {request.headers.get('Authorization')}"
        return web.json_response({"gitVersion": f"v1.34.0+{seen.encode().hex()}"})

    runner = web.ServerRunner(web.Server(echo))
    await runner.setup()
    for context in (front, None):
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    secure, plain = (f"127.0.0.1:{address[1]}" for address in runner.addresses)

    def write(changes):
        text = "".join(f"{key}: {value}\n" for key, value in (USUAL | changes).items())
        text = text.replace("HOST", secure).replace("PLAIN", plain)
        (tmp_path / "config").write_text(text.replace("NUMBERS", str(list(authority.certificate))))
        return tmp_path / "config"

    yield write
    await runner.cleanup()


def seen_by_server(version):
    return bytes.fromhex(version.partition("+")[2]).decode()


@pytest.mark.parametrize("case", CASES)
async def test_the_client_sends_what_kubectl_sends(write_kubeconfig, tmp_path, case):
    path = write_kubeconfig(CASES[case])
    command = [control_plane() / "kubectl", f"--kubeconfig={path}", "version", "--output=json"]
    options = {"env": environment(HOME=str(tmp_path)), "stdin": subprocess.DEVNULL}
    output = await asyncio.to_thread(subprocess.check_output, command, **options)
    expected = seen_by_server(json.loads(output)["serverVersion"]["gitVersion"])
    async with kw.Client(path) as client:
        assert seen_by_server(await client.version()) == expected


async def test_an_undefined_user_is_anonymous_and_is_warned_of(write_kubeconfig, caplog):
    async with kw.Client(write_kubeconfig({"users": "[]"})) as client:
        assert seen_by_server(await client.version()) == "/version None"
    assert "has no user named 'u'" in caplog.text


async def test_the_first_of_two_entries_with_one_name_wins(write_kubeconfig):
    users = "[{name: u, user: {token: first}}, {name: u, user: {token: second}}]"
    async with kw.Client(write_kubeconfig({"users": users})) as client:
        assert seen_by_server(await client.version()) == "/version Bearer first"


async def test_a_plugin_of_an_unknown_version_is_named(write_kubeconfig):
    async with kw.Client(write_kubeconfig(plugin("args: []", "v1alpha1"))) as client:
        with pytest.raises(kw.ConfigError, match="has the apiVersion .*v1alpha1'; use"):
            await client.version()


@pytest.mark.parametrize("text", ["", "# nothing\n", "apiVersion: v1\nkind: Config\nusers: null\n"])
def test_a_pod_with_an_empty_kubeconfig_uses_its_service_account(tmp_path, monkeypatch, text):
    (tmp_path / "config").write_text(text)
    (tmp_path / "token").write_text("t")
    monkeypatch.setattr(config, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert config.load_config().in_cluster
    with pytest.raises(kw.ConfigError, match="has no current-context"):
        config.load_config(tmp_path / "config")
