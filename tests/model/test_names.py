"""Derived names are valid and never change, and selectors match as the API server's do."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kubewright as kw
from kubewright.k8s.apps.v1 import StatefulSet
from kubewright.k8s.core.v1 import ConfigMap, Pod, Service
from kubewright.model.resource import pluralize
from kubewright.model.selector import Selector
from kubewright.testing import eventually
from support.kinds import Widget
from support.world import meta


def test_names_are_frozen():
    assert kw.child_name(Service, "shop", "db") == "shop-db"
    assert kw.child_name(ConfigMap, "a.b") == "a.b"
    assert kw.child_name(Service, "1.a") == "x1-a-7291411f"
    kinds = "FunctionBuild HelloWorld Policy Gateway Redis Box Patch"
    plurals = "functionbuilds helloworlds policies gateways redises boxes patches"
    assert list(map(pluralize, kinds.split())) == plurals.split()


@given(st.text(max_size=300), st.text(max_size=300))
def test_any_text_gives_a_legal_name_of_its_own(a, b):
    assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", kw.child_name(Service, a))
    assert Selector.of({"k": kw.label_value(a)})
    assert a == b or kw.child_name(Service, a) != kw.child_name(Service, b)


async def test_unusual_parents_get_a_service_and_a_stateful_set_with_pods(world, op):
    @op.reconciler(Widget, owns=[Service, StatefulSet])
    async def reconcile(widget, ctx):
        name = widget.metadata.name
        labels = {"of": kw.label_value(widget.metadata.name)}
        service = {
            "spec": {"clusterIP": "None"},
            "metadata": {"name": kw.child_name(Service, name)},
        }
        await ctx.apply(kw.from_dict(service, Service))
        pod = {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "a", "image": "a"}]},
        }
        child = kw.from_dict(
            {"spec": {"selector": {"matchLabels": labels}, "template": pod}}, StatefulSet
        )
        child.metadata.name = kw.child_name(StatefulSet, name)
        ctx.require(kw.is_ready(await ctx.apply(child)), "RollingOut")

    names = ["a" * 52, "a" * 53, "a" * 63, "a" * 253, "a.b", "1a"]
    async with world.run(op):
        for widget in [await world.widget(name) for name in names]:
            await world.reaches(widget)
    assert len(await eventually(lambda: world.names(Pod))) == len(names)


SELECTORS = ["a", "!a", "a=1", "a==1", "a!=1", "a=", "a in (1, 2),b", " a notin (1) , x.io/c=3", ""]


async def test_selectors_match_as_the_server_matches(world):
    sets = [{}, {"a": "1"}, {"a": "2", "b": ""}, {"a": ""}, {"x.io/c": "3"}]
    for number, labels in enumerate(sets):
        await world.client.create(ConfigMap(metadata=meta(f"c{number}", labels=labels)))
    for text in SELECTORS:
        listed = world.kubectl("get", "configmaps", "-o=name", f"--selector={text}")
        ours = [f"c{n}" for n, labels in enumerate(sets) if Selector.of(text).matches(labels)]
        assert ours == re.findall(r"/(c\d)", listed) == await world.names(ConfigMap, labels=text)


@pytest.mark.parametrize("labels", [{"a": "1,b=2"}, {"a b": "1"}, "a in (1", "!a=1", "a=b c"])
def test_text_that_is_no_selector_is_refused(labels):
    with pytest.raises(kw.Error, match="label"):
        Selector.of(labels)
