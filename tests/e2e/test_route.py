"""A Route, with real Traefik, Knot, Keycloak and oauth2-proxy. cert-manager is a stand-in."""

import asyncio
import base64
import contextlib
import sys

import pytest

import kubewright as kw
from kubewright.manifests import rbac
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.operators.route import operator
from kubewright.operators.route.kinds import Rfc2136
from kubewright.operators.route.nameserver import nameserver
from kubewright.testing import eventually
from kubewright.testing.runner import install
from rig.edge import ZONE, Edge
from support.bundled.routes import CERTIFICATE_CRD, certificate_manager, route, route_class
from support.world import secret


@pytest.fixture(scope="module")
def edge(rig):
    with contextlib.closing(Edge(rig)) as edge:
        yield edge


def rfc2136(server, port=53):
    key = {"keyName": "kubewright", "secret": {"name": "credentials", "key": "tsig"}}
    return {"server": server, "port": port, "zones": [ZONE], **key}


def within(check, *arguments):
    return eventually(lambda: asyncio.to_thread(check, *arguments), 120)


async def test_records_are_claimed_changed_and_removed_only_by_their_owner(edge):
    server = kw.from_dict(rfc2136("127.0.0.1", edge.dns_port), Rfc2136)
    host, two = f"a.wild.{ZONE}", {"A": ["192.0.2.1", "192.0.2.2"], "AAAA": ["2001:db8::1"]}

    def serial():
        return edge.lookup(ZONE, "SOA")[0].split()[2]

    async with nameserver.open(server, edge.tsig) as dns:
        await eventually(lambda: edge.node.run("ss", "-Hltn", "sport", "53"))
        assert await dns.set(ZONE, host, "mine", two, 60)
        before = serial()
        assert await dns.set(ZONE, host, "mine", two, 60)
        for name, answers in (
            (host, two),
            (host, {}),
            (f"theirs.{ZONE}", two),
            (f"theirs.{ZONE}", {}),
        ):
            assert not await dns.set(ZONE, name, "other", answers, 60)
        assert not await dns.set(ZONE, f"mail.{ZONE}", "mine", {"CNAME": ["lb.example.com"]}, 60)
        assert (serial(), edge.lookup(host)) == (before, two["A"])

        assert await dns.set(ZONE, host, "mine", two, 120)
        assert serial() != before
        assert await dns.set(ZONE, host, "mine", {"CNAME": ["lb.example.com"]}, 60)
        assert edge.lookup(host, "AAAA") == ["lb.example.com."]
        assert await dns.set(ZONE, host, "mine", {}, 60)
        assert (edge.lookup(host), edge.lookup(f"_kubewright.{host}", "TXT")) == (["192.0.2.7"], [])
        with pytest.raises(kw.Failed, match="DNSRefused"):
            await dns.set("other.example", "a.other.example", "mine", two, 60)
    async with nameserver.open(server, base64.b64encode(b"wrong").decode()) as dns:
        with pytest.raises(kw.Failed, match="TSIG"):
            await dns.set(ZONE, host, "mine", two, 60)


async def test_one_route_gives_a_name_tls_and_sign_on_and_takes_them_away(edge, world):
    rig, url = world.cluster, f"https://wiki.{ZONE}/"
    options = Options(name="route", namespace=world.namespace)
    await install(rig, [CERTIFICATE_CRD, *crds(operator, options), *rbac.roles(operator, options)])
    world.kubectl(
        "create", "deployment", "web", f"--image={rig.registry.image('library/nginx:1.29')}"
    )
    world.kubectl("expose", "deployment", "web", "--port=8080", "--target-port=80")
    image = rig.registry.image("oauth2-proxy")
    await world.client.create(secret("credentials", tsig=edge.tsig, token=edge.open_realm()))
    oidc = {"issuer": edge.issuer, "caPem": edge.authority.certificate.decode(), "image": image}
    oidc["registrationToken"] = {"name": "credentials", "key": "token"}
    dns = {"rfc2136": rfc2136(edge.address)}
    await route_class(world, dns=dns, oidc=oidc, certificateIssuer={"name": "test"})
    login = edge.inside(f"system:serviceaccount:{world.namespace}:route")
    quiet = "--metrics-bind-address=0", "--health-probe-bind-address=0"
    command = sys.executable, "-m", "kubewright", "run", "route", f"--kubeconfig={login}", *quiet
    edge.processes.append(edge.node.start(*command))

    def asks_to_sign_in(url):
        assert (page := edge.browser().open(url)).url.startswith(edge.issuer), page.text
        return True

    def lets_in(url, user):
        page = edge.browser().sign_in(url, user)
        assert page.text.startswith("Hello from web-"), page.text
        return page.url == url

    def answers(url, status):
        assert (page := edge.browser().open(url)).status == status, page.text
        return True

    async with world.run(certificate_manager(world.client, edge.authority)):
        await world.reaches(wiki := await route(world, "wiki", f"wiki.{ZONE}"), timeout=120)
        live = await world.get(wiki)
        parts = {"Admitted", "Exposed", "DNS", "TLS", "Client", "SignOn", "Ready"}
        assert {c.type for c in live.status.conditions if c.status == "True"} == parts
        assert (live.status.url, edge.lookup(f"wiki.{ZONE}")) == (url[:-1], [edge.address])
        await within(asks_to_sign_in, url)
        await within(lets_in, url, "guest")

        # A new host and a narrower audience; and the issuer's admin deletes the client.
        edge.admin(f"/staff/clients/{edge.clients()[0]['id']}", method="DELETE")
        url = f"https://docs.{ZONE}/"
        await route(world, "wiki", f"docs.{ZONE}", signOn={"emailDomains": ["example.com"]})
        await world.reaches(wiki, timeout=180)
        await within(lets_in, url, "staff")
        await within(lambda: edge.browser().sign_in(url, "guest").status == 403)
        assert [c["redirectUris"] for c in edge.clients()] == [[f"{url}oauth2/callback"]]
        assert edge.lookup(f"wiki.{ZONE}") == []

        await world.client.delete(wiki)
        await world.gone(wiki)
        assert edge.clients() == []
        assert edge.lookup(f"docs.{ZONE}") + edge.lookup(f"_kubewright.docs.{ZONE}", "TXT") == []
        kinds = "ingresses,certificates,networkpolicies,secrets,services,deployments"
        left = ["secret/credentials", "service/web", "deployment.apps/web"]
        await eventually(lambda: world.kubectl("get", kinds, "-oname").split() == left)

        await world.reaches(opened := await route(world, "open", f"open.{ZONE}", public=True))
        await within(answers, f"https://open.{ZONE}/", 200)
        rig.workspace.stop(edge.keycloak)
        await route(world, "open", f"open.{ZONE}")
        await world.reaches(opened, "IssuerUnreachable")
        await within(answers, f"https://open.{ZONE}/", 503)
        new = await route(world, "new", f"new.{ZONE}")
        seen = set()
        while 503 not in seen:
            with contextlib.suppress(AssertionError):  # until it has a name and a certificate
                seen.add(
                    (await asyncio.to_thread(edge.browser().open, f"https://new.{ZONE}/")).status
                )
            await asyncio.sleep(0.02)
        assert seen <= {404, 503}
        await world.reaches(new, "IssuerUnreachable")
