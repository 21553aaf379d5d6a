"""`one_pass` runs a reconciler once against objects in memory."""

from datetime import timedelta

import pytest

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import ConfigMap, Secret
from kubewright.operators import hello
from kubewright.testing import StandIn, one_pass
from support.kinds import Widget, WidgetSpec
from support.operators import subjects
from support.world import config_map, meta, secret


async def test_reconciles_can_be_chained():
    app = hello.HelloApp(metadata=meta("web"), spec=hello.HelloAppSpec(image="nginx", size=2))
    first = await one_pass(hello.operator, app)
    assert (first.reason, first.writes) == ("RollingOut", ["apply Deployment web"])

    child = first.get(Deployment, "web")
    status = child.status
    status.replicas = status.ready_replicas = status.available_replicas = 2
    status.updated_replicas = 2
    status.observed_generation = 1
    second = await one_pass(hello.operator, first.object, children=[child])
    assert (second.reason, second.writes) == ("Reconciled", [])
    assert second.object.status.ready_replicas == 2

    second.object.spec.image = "httpd"
    third = await one_pass(hello.operator, second.object, children=[child])
    assert (third.reason, third.writes) == ("RollingOut", ["apply Deployment web"])
    with pytest.raises(AssertionError, match="there is no Deployment other"):
        third.get(Deployment, "other")


async def test_reads_providers_events_pruning_and_cleanup(op):
    calls = []

    @kw.provider
    async def real():
        raise AssertionError
        yield

    class Fake(StandIn, provider=real):
        async def open(self):
            yield calls

    @op.reconciler(Widget, owns=[ConfigMap], reads=[Secret])
    def reconcile(widget, ctx):
        widget.status.seen = ",".join(ctx.need(Secret, "login").data)
        ctx.apply(config_map("new"))
        ctx.prune()
        ctx.event("Made", "it")
        ctx.requeue(timedelta(minutes=1))

    @reconcile.finalizer
    async def clean_up(widget, ctx):
        (await ctx.use(real)).append(widget.metadata.name)

    widget = Widget(metadata=meta("w"), spec=WidgetSpec())
    login = secret("login", key="value")
    assert (await one_pass(op, widget)).reason == "MissingSecret"
    assert (await one_pass(op, widget, given=[login, config_map("new")])).reason == "Conflict"
    result = await one_pass(op, widget, given=[login], children=[config_map("old")])
    assert result.writes == ["apply ConfigMap new", "delete ConfigMap old"]
    assert (result.events, result.requeue) == ([("Made", "it")], timedelta(minutes=1))
    assert result.object.status.seen == "key"
    result = await one_pass(op, widget, deleting=True, stand_ins=[Fake])
    assert (calls, result.object.metadata.finalizers) == (["w"], [])


async def test_the_stand_ins_beside_the_samples_are_used_unless_others_are_given(op, tmp_path):
    @op.reconciler(Widget)
    async def reconcile(widget, ctx):
        widget.status.seen = type(await ctx.use(subjects.cloud)).__name__

    class Other(subjects.Cloud): ...

    op.source = tmp_path / "main.py"
    (tmp_path / "samples").mkdir()
    (tmp_path / "samples/stand_ins.py").write_text("from support.operators.subjects import Cloud")
    widget = Widget(metadata=meta("w"))
    assert (await one_pass(op, widget)).object.status.seen == "Cloud"
    assert (await one_pass(op, widget, stand_ins=[Other()])).object.status.seen == "Other"
    assert (await one_pass(op, widget, stand_ins=[])).reason != "Reconciled"
    (tmp_path / "samples/stand_ins.py").unlink()
    with pytest.warns(UserWarning, match="`cloud` has no StandIn in .*samples, so the real"):
        await one_pass(op, widget)


async def test_an_object_of_another_kind_is_refused():
    with pytest.raises(kw.Error, match="hello has no reconciler for ConfigMap"):
        await one_pass(hello.operator, config_map("a"))
