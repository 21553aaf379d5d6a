"""A real API server enforces what a kind's type annotations say."""

import asyncio
import enum
import json
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

import pytest

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.batch.v1 import JobTemplateSpec
from kubewright.k8s.core.v1 import PersistentVolumeClaim, PodTemplateSpec
from kubewright.manifests.cluster import apply
from kubewright.model.base import ModelMeta
from kubewright.testing.runner import install
from support.processes import cli, operator_file
from support.world import crd_of, unique


class Colour(enum.Enum):
    RED = "red"
    """A documented member."""
    BLUE = "blue"


class Port(kw.Model):
    name: str
    target: kw.IntOrString = 80
    protocol: Annotated[str, kw.Schema(immutable=True)] = "TCP"


class Tree(kw.Model):
    value: int = 0
    children: list["Tree"] = kw.field(default_factory=list)


class Range(kw.Model, rules=[kw.Rule("!has(self.high) || self.low <= self.high", "low is above")]):
    low: int = 0
    high: Annotated[float, kw.Schema(gt=0, le=10)] | None = None


class Team(kw.Model, rules=[kw.Rule("!has(self.members) || size(self.members) <= 1", "too many")]):
    members: list[str] = kw.field(default_factory=list)


class Spec(kw.Model):
    """The desired state,
    on two lines."""

    name: Annotated[str, kw.Schema(pattern="^[a-z]+$", max_length=5), kw.Column("Title")] = "a"
    """What to call it."""
    colour: Colour | None = None
    mode: Literal["fast", "safe"] = "safe"
    namespace: Annotated[str | None, kw.Schema(immutable=True)] = None
    odd: Annotated[int, kw.Rule("self % 2 == 1", "must be odd")] = 1
    cpu: kw.Quantity | None = None
    keep: kw.Duration = kw.Duration("7d")
    since: datetime | None = None
    blob: bytes | None = None
    ports: Annotated[list[Port], kw.Schema(keys=["name"], max_length=9)] = kw.field(
        default_factory=list
    )
    tags: Annotated[list[str], kw.Schema(unique=True)] = kw.field(default_factory=list)
    limits: dict[str, int] = kw.field(default_factory=dict)
    anything: dict[str, Any] = kw.field(default_factory=dict)
    tree: Tree = kw.field(default_factory=Tree)
    range: Range | None = None
    team: Team | None = None
    template: PodTemplateSpec = kw.field(default_factory=PodTemplateSpec)


class Policy(kw.Resource, group="schema.kubewright.dev", version="v1", short_names=["pol"]):
    spec: Spec


@pytest.fixture(scope="module", autouse=True)
def installed(bare_cluster):
    asyncio.run(install(bare_cluster, [crd_of(Policy)]))


async def accepts(world, **spec):
    untyped = await world.client.kind(Policy.__api__.api_version, "Policy")
    await world.client.create(
        kw.from_dict({"metadata": {"name": (name := unique())}, "spec": spec}, untyped)
    )
    return await world.client.get(Policy, name)


async def test_defaults_descriptions_columns_and_short_names(bare_world):
    stored = (await accepts(bare_world)).spec.to_dict()
    assert stored == {"name": "a", "mode": "safe", "odd": 1, "keep": "7d", "tree": {"value": 0}}
    spec = crd_of(Policy)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert spec["description"] == "The desired state, on two lines."
    assert spec["properties"]["name"]["description"] == "What to call it."
    assert bare_world.kubectl("get", "pol").split()[:3] == ["NAME", "TITLE", "READY"]


@pytest.mark.parametrize(
    "spec",
    [
        {"colour": "red", "since": "2020-01-01T00:00:00Z", "blob": "AAE=", "keep": "1h30m"},
        {"cpu": None},
        {"cpu": 1},
        {"cpu": "500m"},
        {
            "ports": [
                {"name": n, "target": t, "protocol": "UDP"} for n, t in (("a", 1), ("b", "http"))
            ]
        },
        {"anything": {"a": [{"b": None}]}, "limits": {"a": 1}, "tags": ["a"]},
        {"tree": {"value": 1, "children": [{"value": 2, "children": [{"value": 3}]}]}},
        {"template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c"}]}}},
    ],
)
async def test_valid_values_are_stored_and_read_back_whole(bare_world, spec):
    stored = (await accepts(bare_world, **spec)).spec.to_dict()
    assert {key: stored[key] for key in spec} == spec


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "A"}, "should match"),
        ({"name": "abcdef"}, "Too long"),
        ({"colour": "green"}, "Unsupported value"),
        ({"odd": 2}, "must be odd"),
        ({"cpu": "http"}, "should match"),
        ({"cpu": 0.5}, "integer,string"),
        ({"keep": "a week"}, "should match"),
        ({"since": "today"}, "date-time"),
        ({"ports": [{"name": "a"}, {"name": "a"}]}, "Duplicate"),
        ({"ports": [{}]}, "Required"),
        ({"tags": ["a", "a"]}, "Duplicate"),
        ({"limits": {"a": "b"}}, "integer"),
        ({"range": {"high": 0}}, "greater than 0"),
        ({"range": {"low": 2, "high": 1}}, "low is above"),
        ({"team": {"members": ["a", "b"]}}, "too many"),
        ({"typo": 1}, "unknown field"),
    ],
)
async def test_invalid_values_are_refused_by_the_server(bare_world, spec, message):
    with pytest.raises(kw.Invalid, match=message):
        await accepts(bare_world, **spec)


async def test_a_rule_that_tests_for_an_unset_list_lets_it_pass(bare_world):
    assert (await accepts(bare_world, team={})).spec.team.to_dict() == {}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("self.spec.max_size > 0", "maxSize, not max_size"),
        ("size(self.spec.zones) < 3", r"leaves out zones; .* has\(self.spec.zones\)"),
        ("has(self.spec.range.high)", "leaves out range"),
        ("self.spec.template.spec.hostname != ''", "leaves out template"),
    ],
)
def test_a_rule_that_cannot_work_fails_at_once(rule, message):
    class Limits(kw.Model):
        max_size: int = 1
        zones: Annotated[list[str], kw.Schema(immutable=True)] = kw.field(default_factory=list)
        range: Range | None = None
        template: PodTemplateSpec = kw.field(default_factory=PodTemplateSpec)

    sound = kw.Rule("string(self.spec.maxSize) + self.metadata.name != 'self.spec.max_size'")

    class Fine(kw.Resource, group="a.io", version="v1", rules=[sound]):
        spec: Limits

    with pytest.raises(kw.DefinitionError, match=f"Bad: .*{message}"):

        class Bad(Fine, group="a.io", version="v1", rules=[kw.Rule(rule)]): ...


async def test_an_optional_enum_accepts_null(bare_world):
    assert (await accepts(bare_world, colour=None)).spec.colour is None


async def test_an_immutable_field_cannot_be_changed_added_or_removed(bare_world):
    with_it = await accepts(bare_world, namespace="a", ports=[{"name": "a"}])
    without = await accepts(bare_world)
    await bare_world.edit(with_it, odd=3, ports=[{"name": "b", "protocol": "UDP"}, {"name": "a"}])
    for obj, change in (
        (with_it, {"namespace": "b"}),
        (with_it, {"namespace": None}),
        (with_it, {"ports": [{"name": "a", "protocol": "UDP"}]}),
        (without, {"namespace": "a"}),
    ):
        with pytest.raises(kw.Invalid, match="is immutable"):
            await bare_world.edit(obj, **change)


class TemplatesSpec(kw.Model):
    job: JobTemplateSpec
    claims: list[PersistentVolumeClaim]


class Templates(kw.Resource, group="schema.kubewright.dev", version="v1", plural="templates"):
    spec: TemplatesSpec


@pytest.mark.parametrize("verb", ["create", "apply", "apply --server-side"])
async def test_templates_that_are_pasted_from_kubectl_are_accepted(bare_world, verb):
    await apply(bare_world.client, [crd_of(Templates)])
    metadata = {"name": "a", "generateName": "a-", "finalizers": ["a.io/a"]}
    pasted = metadata | {"creationTimestamp": None}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": pasted}
    claim |= {"spec": {"resources": {}}, "status": {"phase": "Pending"}}
    pod = {"containers": [{"name": "c", "resources": {}}]}
    pod["volumes"] = [
        {"name": "v", "ephemeral": {"volumeClaimTemplate": {"metadata": pasted, "spec": {}}}}
    ]
    job = {"metadata": pasted, "spec": {"template": {"metadata": pasted, "spec": pod}}}
    obj = {"apiVersion": Templates.__api__.api_version, "kind": "Templates"}
    obj |= {"metadata": {"name": "t"}, "spec": {"job": job, "claims": [claim]}}
    for _ in range(1 if verb == "create" else 2):
        bare_world.kubectl(*verb.split(), "--warnings-as-errors", "-f-", input=json.dumps(obj))
    stored = (await bare_world.client.get(Templates, "t")).spec
    assert stored.job.spec.template.metadata.to_dict().items() >= metadata.items()
    assert stored.claims[0].metadata.to_dict().items() >= metadata.items()


async def test_a_pasted_template_is_applied_to_a_child_only_once(bare_world, op):
    @op.reconciler(Policy, owns=[Deployment])
    async def reconcile(policy, ctx):
        child = Deployment(metadata=kw.ObjectMeta(name="child"))
        child.spec.template = policy.spec.template
        child.spec.selector.match_labels = {"a": "b"}
        await ctx.apply(child)

    template = {"metadata": {"labels": {"a": "b"}, "creationTimestamp": None}}
    template["spec"] = {"containers": [{"name": "c", "image": "i", "resources": {}}]}
    policy = await accepts(bare_world, template=template)
    for _ in range(2):
        async with bare_world.run(op) as run:
            await run.ready(policy)
            await run.settle()
    assert [write[1] for write in bare_world.writes()].count("deployments") == 1


async def test_the_rest_of_a_recursive_type_is_checked_when_it_is_read(bare_world):
    with pytest.raises(kw.Undecodable, match=r"tree.children\[0\].value"):
        await accepts(bare_world, tree={"children": [{"value": "x"}]})


async def test_discovery_corrects_the_guessed_plural_of_an_external_kind(bare_world):
    group = f"{unique()}.test"

    class Redis(kw.Resource, group=group, version="v1", plural="redis"): ...

    class Guessed(kw.Resource, group=group, version="v1", kind="Redis", external=True): ...

    await apply(bare_world.client, [crd_of(Redis)])
    assert await bare_world.client.list(Guessed) == []


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        (Port | Tree, "cannot express this union"),
        (set[str], "use Annotated"),
        (tuple[int, int], "use a list"),
        (timedelta, "use kw.Duration"),
        (list[complex], "cannot express complex"),
        (dict[int, str], "keys of a map must be strings"),
        (Literal["a", 1], "all strings or all integers"),
        (Annotated[str, kw.Schema(ge=0)], "ge= does not apply"),
        (Annotated[list[Port], kw.Schema(keys=["nope"])], "keys= names 'nope'"),
        (list[Port], "give the list kw.Schema"),
    ],
)
def test_a_type_that_cannot_be_expressed_fails_at_once_naming_the_field(hint, message):
    Odd = ModelMeta(
        "Odd", (kw.Model,), {"__annotations__": {"culprit": hint}, "__module__": __name__}
    )
    with pytest.raises(kw.DefinitionError, match=f"Bad.spec.culprit.*{message}"):

        class Bad(kw.Resource, group="a.io", version="v1"):
            spec: Odd


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"group": "nodots"}, "not a domain"),
        ({"version": "V1"}, "lower-case"),
        ({"version": None}, "needs both"),
        ({"shortnames": ["a"]}, "unknown class keyword shortnames="),
        ({"scope": "Global"}, "scope="),
        ({"scale": kw.Scale(spec="nope", status="count")}, "scale= names no field spec.nope"),
    ],
)
def test_a_bad_class_keyword_fails_at_once(keywords, message):
    with pytest.raises(kw.DefinitionError, match=message):

        class Bad(kw.Resource, **{"group": "a.io", "version": "v1"} | keywords):
            spec: Range


def test_a_default_that_does_not_fit_fails_at_once():
    class Wrong(kw.Model):
        size: int = "1"

    with pytest.raises(kw.DefinitionError, match="Bad.spec.size: the default does not fit"):

        class Bad(kw.Resource, group="a.io", version="v1"):
            spec: Wrong


@pytest.mark.slow
def test_a_crd_too_big_for_kubectl_apply_is_warned_of_and_installs(bare_cluster, tmp_path):
    target = operator_file(
        tmp_path,
        """
        from kubewright.k8s.core.v1 import PodTemplateSpec

        class Big(kw.Resource, group="big.test", version="v1"):
            a: PodTemplateSpec
            b: PodTemplateSpec

        operator = kw.Operator("big", kinds=[Big])
        """,
    )
    assert "too much for plain `kubectl apply`" in cli("manifests", target, "--crds").stderr
    small = cli("manifests", target, "--crds", "--no-descriptions")
    assert small.stderr == ""
    bare_cluster.kubectl("apply", "--dry-run=server", "-f", "-", input=small.stdout)
    result = cli("install", target, "--kubeconfig", bare_cluster.kubeconfig)
    assert result.stdout == "installed bigs.big.test\n"
