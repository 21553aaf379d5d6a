"""The services operator as its users meet it: a class, a resource, and a Secret."""

import contextlib

import kubewright as kw
from kubewright.k8s.core.v1 import Secret
from kubewright.operators import services
from kubewright.operators.services import ServiceClass
from kubewright.operators.services.classes import KINDS
from kubewright.testing import eventually, running
from support.world import secret, unique


def refs(*keys):
    return {key: {"name": "admin", "key": key} for key in keys}


class Shop:
    def __init__(self, world, running=None):
        self.world, self.running, self.classes = world, running, []

    @contextlib.asynccontextmanager
    async def operated(self, *stand_ins, **options):
        run = running(services.operator, self.world.cluster, stand_ins=stand_ins, **options)
        async with run as self.running:
            yield self

    async def give(self, **values):
        await self.world.client.apply(secret("admin", **values))

    async def add_class(self, reason="Reconciled", **spec):
        home = self.world.namespace
        usual = {"installation": "tests", "namespace": home, "allow": [{"namespaces": [home]}]}
        data = {"metadata": {"name": unique("class")}, "spec": usual | spec}
        self.classes.append(await self.world.client.create(kw.from_dict(data, ServiceClass)))
        await self.world.reaches(self.classes[-1], reason)
        return self.classes[-1]

    async def add(self, kind, name, reason="Reconciled", **spec):
        data = {"metadata": {"name": name}, "spec": spec}
        await self.world.reaches(
            obj := await self.world.client.create(kw.from_dict(data, kind)), reason
        )
        return obj

    async def edit(self, obj, reason="Reconciled", **spec):
        await self.world.edit(obj, **spec)
        return (await self.world.reaches(obj, reason)).get("message")

    async def remove(self, *objects):
        for obj in objects:
            await self.world.client.delete(obj)
        for obj in objects:
            await self.world.gone(obj)

    async def binding(self, obj):
        found = await self.world.exists(Secret, (await self.world.status(obj))["binding"]["name"])
        return {key: value.decode() for key, value in found.data.items()}

    async def again(self, *objects):
        """One more pass of each, as `every=` would bring."""
        for obj in objects:
            passes = self.running.passes
            await self.world.client.patch(obj, {"metadata": {"labels": {"nudge": unique()}}})
            await eventually(lambda before=passes: self.running.passes > before)
        await self.running.settle()


@contextlib.asynccontextmanager
async def shop_in(world):
    shop = Shop(world)
    try:
        yield shop
    finally:
        for obj in shop.classes + [o for kind in KINDS for o in await world.client.list(kind)]:
            with contextlib.suppress(kw.NotFound):
                await world.client.patch(obj, {"metadata": {"finalizers": None}})
                await world.client.delete(obj)
