"""Resources on different replicas that ask for the same name at the same time."""

import asyncio

import pytest

import kubewright as kw
from kubewright.k8s.networking.v1 import Ingress
from kubewright.operators.route import Route, RouteClass
from kubewright.testing import eventually
from support.bundled.routes import route, route_class
from support.bundled.shards import two_shards
from support.bundled.site import release, rule

pytestmark = pytest.mark.slow


async def reasons(world, objects):
    """Wait until each object is Reconciled or in Conflict, and return those reasons."""

    async def settled():
        conditions = [(await world.get(obj)).status.condition("Ready") for obj in objects]
        found = [condition.reason if condition else "" for condition in conditions]
        assert set(found) <= {"Reconciled", "Conflict"}, found
        return found

    return await eventually(settled)


async def test_each_host_goes_to_one_route_and_no_other_ever_gets_an_ingress(site, world):
    try:
        async with two_shards(world, "route"):
            await route_class(world, signOn="Never")
            routes = await asyncio.gather(
                *(route(world, f"r{n}", f"h{n % 4}.apps.example") for n in range(24))
            )
            assert (await reasons(world, routes)).count("Reconciled") == 4
            hosts = [ingress.spec.rules[0].host for ingress in await world.client.list(Ingress)]
            assert sorted(hosts) == [f"h{n}.apps.example" for n in range(4)]
            writes = world.writes(f"system:serviceaccount:{world.namespace}:route")
            assert len({name for _, resource, name in writes if resource == "ingresses"}) == 4
    finally:
        for kind in (Route, RouteClass):
            await release(world.client, await world.client.list(kind, namespace=kw.ALL_NAMESPACES))


async def test_bindings_on_other_replicas_than_their_tunnel_come_and_go(site, world):
    other = await site.another_team()
    async with two_shards(world, "cloudflare", CLOUDFLARE_BASE_URL=site.url):
        await site.tunnel()
        bindings = await asyncio.gather(
            *(
                site.bind(f"b{n}", rule(f"h{n}.example.com"), namespace=namespace)
                for n in range(6)
                for namespace in (world.namespace, other)
            )
        )
        found = await reasons(world, bindings)
        assert found.count("Reconciled") == len(site.records) == 6
        for binding, reason in zip(bindings, found, strict=True):
            serves = site.serves(binding.spec.rules[0].host)
            assert (binding.metadata.namespace in serves) == (reason == "Reconciled")
        for binding in bindings:
            await world.client.delete(binding)
        for binding in bindings:
            await world.gone(binding)
        assert site.records == {}
