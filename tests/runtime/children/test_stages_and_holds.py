from datetime import timedelta

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap, Secret
from kubewright.testing import eventually, one_pass
from support.kinds import Widget
from support.world import config_map, meta, secret


async def test_each_stage_keeps_a_condition_and_the_most_severe_ends_the_reconcile(op):
    @op.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        with ctx.stage("Slow"):
            ctx.require(False, "Waiting", poll=timedelta(seconds=7))
        with ctx.stage("Broken"):
            raise kw.Failed("Hopeless", "why")
        with ctx.stage("Fine"):
            await ctx.apply(config_map("new"))
        await ctx.prune()

    result = await one_pass(op, Widget(metadata=meta("w")), children=[config_map("of-slow")])
    conditions = {c.type: (c.status, c.reason) for c in result.object.status.conditions}
    assert conditions == {
        "Slow": ("False", "Waiting"),
        "Broken": ("False", "Hopeless"),
        "Fine": ("True", "Reconciled"),
        "Stalled": ("True", "Hopeless"),
        "Ready": ("False", "Hopeless"),
    }
    assert (result.writes, result.requeue) == (["apply ConfigMap new"], timedelta(seconds=7))


@pytest.mark.parametrize(
    ("data", "reason", "text"),
    [
        ({"k": b"\xef\xbb\xbf a b\r\n"}, "Reconciled", " a b"),
        ({"other": b"a"}, "MissingKey", ""),
        ({"k": b"\xff"}, "InvalidSecret", ""),
    ],
)
async def test_a_secrets_value_is_read_as_text(op, data, reason, text):
    @op.reconciler(Widget, reads=[Secret])
    def reconcile(widget, ctx):
        widget.status.seen = ctx.secret(kw.SecretRef(name="s", key="k"))

    given = [Secret(metadata=meta("s"), data=data)]
    result = await one_pass(op, Widget(metadata=meta("w")), given=given)
    assert (result.reason, result.object.status.seen) == (reason, text)


async def test_a_held_child_lasts_until_the_cleanup_or_until_it_is_pruned(world, op):
    seen = []

    @op.reconciler(Widget, owns=[Secret])
    async def reconcile(widget, ctx):
        for name in widget.spec.items:
            await ctx.apply(secret(name, key=widget.spec.text), hold=True)
        await ctx.prune()

    @reconcile.finalizer
    async def clean_up(widget, ctx):
        seen.extend(found.data["key"] for found in await ctx.list(Secret, owned=True))

    async def left(*names):
        return await world.names(Secret) == list(names)

    async with world.run(op):
        await world.reaches(widget := await world.widget(items=["a", "b", "c"], text="old"))
        world.kubectl("delete", "secret/a", "secret/b", "--wait=false")
        await world.reaches(await world.edit(widget, items=["a"], text="new"))
        await eventually(lambda: left("a"))
        await world.client.delete(widget, propagation="Foreground")
        await world.gone(widget)
        await eventually(left)
    assert set(seen) == {b"new"}
