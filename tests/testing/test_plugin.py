"""The pytest fixtures run an operator in a namespace of the test's own."""

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.testing import StandIn
from support.kinds import Widget
from support.world import config_map, meta


@pytest.fixture(scope="session")
def kube_cluster(cluster):
    return cluster


async def test_an_operator_runs_in_the_tests_own_namespace(op, kube_run, kube_namespace):
    @kw.provider
    async def real():
        yield "real"

    class Fake(StandIn, provider=real):
        async def open(self):
            yield "fake"

    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        await ctx.apply(config_map("c", client=await ctx.use(real)))

    run = await kube_run(op, stand_ins=[Fake])
    await run.client.create(Widget(metadata=meta("w")))
    await run.settle()
    child = await run.client.get(ConfigMap, "c")
    assert (child.metadata.namespace, child.data) == (kube_namespace, {"client": "fake"})
