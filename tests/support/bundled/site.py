"""A fake Cloudflare account, and shorthands for the resources that use it."""

import asyncio
import contextlib

import kubewright as kw
from kubewright.k8s.core.v1 import Secret, Service
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.operators.cloudflare import ClusterTunnel, TunnelBinding, operator
from kubewright.operators.cloudflare.client.api import cloudflare, connect
from kubewright.operators.cloudflare.fake import FakeCloudflare
from kubewright.operators.cloudflare.fake.server import ACCOUNT, TOKEN
from kubewright.testing import StandIn, running
from kubewright.testing.runner import install
from support.systems.cloudflared import matching_rule
from support.world import secret


def service(name="web", namespace=None, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    spec = {"selector": {"app": name}, "ports": [{"name": "http", "port": 80}]} | spec
    return kw.from_dict({"metadata": metadata, "spec": spec}, Service)


def rule(host, path="/", service="web", **more):
    return {"host": host, "path": path, "service": {"name": service}, **more}


class Local(StandIn, provider=cloudflare):
    def __init__(self, url, pause=0):
        self.url, self.pause = url, pause

    async def open(self, token):
        async with connect(token, self.url, self.pause) as api:
            yield api


class Site:
    def __init__(self, world, fake, url):
        self.world, self.fake, self.url, self.name = world, fake, url, world.namespace

    def run(self, pause=0):
        """Cluster-wide, so each test must remove its resources."""
        return running(operator, self.world.cluster, stand_ins=[Local(self.url, pause)])

    async def tunnel(self, kind=ClusterTunnel, **spec):
        usual = {"installation": "test", "accountId": ACCOUNT}
        usual["apiToken"] = {"name": "api", "key": "token"}
        if kind is ClusterTunnel:
            everyone = {"domains": ["example.com", "example.org"], "namespaces": ["*"]}
            usual |= {"namespace": self.name, "allow": [everyone]}
        data = {"metadata": {"name": self.name}, "spec": usual | spec}
        return await self.world.client.apply(kw.from_dict(data, kind))

    async def bind(self, name, *rules, namespace=None, kind="ClusterTunnel", **spec):
        metadata = {"name": name, "namespace": namespace or self.name}
        spec |= {"tunnel": {"name": self.name, "kind": kind}, "rules": list(rules)}
        data = {"metadata": metadata, "spec": spec}
        return await self.world.client.apply(kw.from_dict(data, TunnelBinding))

    async def another_team(self):
        namespace = await self.world.another_namespace()
        await self.world.client.create(service(namespace=namespace))
        return namespace

    @property
    def rules(self):
        [tunnel] = self.fake.tunnels.existing
        return self.fake.tunnels.configs[tunnel["id"]]["config"]["ingress"]

    def serves(self, url):
        host, _, path = url.partition("/")
        return matching_rule(self.rules, host, f"/{path}")["service"]

    @property
    def records(self):
        return {r["name"]: r for zone in self.fake.zones.records.values() for r in zone.values()}

    async def wipe(self):
        """As if the cluster were lost: its resources go, with no cleanup."""
        client, everywhere = self.world.client, kw.ALL_NAMESPACES
        kinds = ("networking.k8s.io/v1", "Ingress"), *((GROUP, kind) for kind in OURS)
        for kind in [await client.kind(*kind) for kind in kinds]:
            await release(client, await client.list(kind, namespace=everywhere))
        await release(client, await client.list(Secret, labels="kubewright.dev/operator"))


async def release(client, objects):
    async def one(obj):
        with contextlib.suppress(kw.NotFound):
            await client.patch(obj, {"metadata": {"finalizers": None}})
            await client.delete(obj)

    await asyncio.gather(*map(one, objects))


GROUP, OURS = "cloudflare.kubewright.dev/v1", ("Tunnel", "ClusterTunnel", "TunnelBinding")


async def site_in(world):
    fake = FakeCloudflare()
    fake.tunnels.simulate_connectors = True
    await install(world.cluster, crds(operator, Options(name="cloudflare", namespace="default")))
    await world.client.create(secret("api", token=f"{TOKEN}\n"))
    await world.client.create(service())
    async with fake.serving() as url:
        yield (site := Site(world, fake, url))
    await site.wipe()
