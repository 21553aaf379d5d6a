"""What a webhook can declare and see, as a real API server calls it."""

import asyncio
from datetime import timedelta

import pytest

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import ConfigMap, Pod, Secret
from kubewright.manifests.formats import olm
from kubewright.manifests.formats.release import Release
from kubewright.manifests.options import Options
from kubewright.manifests.webhooks import configurations
from support.kinds import Widget
from support.world import config_map, meta, secret

OPTIONS = Options(name="op", namespace="a")


def deny(obj, old):
    raise kw.Denied("refused")


def labelled(name, **labels):
    return ConfigMap(metadata=meta(name, labels=labels))


async def test_a_webhook_sees_the_user_the_operation_and_dry_run(bare_world, op):
    world = bare_world
    seen = []

    @op.validator(ConfigMap, on=["CREATE", "UPDATE", "DELETE"])
    async def record(obj, old, request):
        assert (request.user.username, request.namespace) == ("admin", world.namespace)
        assert "system:masters" in request.user.groups
        seen.append((request.operation, request.dry_run, request.options.get("propagationPolicy")))

    async with world.run(op):
        await world.client.create(config_map("a"), dry_run=True)
        created = await world.client.create(config_map("a"))
        await world.client.patch(created, {"data": {"a": "b"}})
        await world.client.delete(created)
    assert seen == [
        ("CREATE", True, None),
        ("CREATE", False, None),
        ("UPDATE", False, None),
        ("DELETE", False, "Background"),
    ]


async def test_defaulters_run_in_order_on_their_operations_and_can_warn(bare_world, op, caplog):
    @op.defaulter(ConfigMap)
    def zebra(obj, mark="z"):  # A parameter with a default is not for the request.
        obj.data["order"] = mark

    @op.defaulter(ConfigMap, on=["CREATE"])
    def middle(obj):
        obj.data["order"] += "m"

    @op.defaulter(ConfigMap, on=["UPDATE"])
    def apple(obj, old, request):
        obj.data["order"] += f" after {old.data['order']}"
        request.warn("first warning")
        return ["second warning"]

    async with bare_world.run(op):
        created = await bare_world.client.create(config_map("a"))
        updated = await bare_world.client.patch(created, {"data": {"a": "b"}})
    assert (created.data["order"], updated.data["order"]) == ("zm", "z after zm")
    assert "first warning" in caplog.text
    assert "second warning" in caplog.text


async def test_a_webhook_reads_what_it_declares_and_no_more(bare_world, op):
    may = [kw.Access(Secret, "get", names=["allowed"])]

    @op.validator(Widget, reads=[ConfigMap], may=may)
    def check(widget, old, request):
        name = widget.metadata.name
        if name == "pods":
            request.list(Pod)
        found = [obj.metadata.name for obj in request.list(ConfigMap, labels={"a": "b"})]
        raise kw.Denied(f"{found} {request.get(Secret, name).data['key'].decode()}")

    await bare_world.client.create(labelled("listed", a="b"))
    await bare_world.client.create(labelled("unlisted"))
    await bare_world.client.create(secret("allowed", key="s3cret"))
    messages = {
        "allowed": r"\['listed'\] \*\*\*$",
        "other": "may= does not allow get of Secret for other in .*, only: allowed",
        "pods": r"request.list of Pod is not declared; add reads=\[Pod\]",
    }
    async with bare_world.run(op):
        for name, message in messages.items():
            with pytest.raises(kw.ApiError, match=message):
                await bare_world.widget(name)


async def test_selectors_and_conditions_choose_the_requests(bare_world, op):
    world = bare_world
    conditions = ['object.metadata.name != "spared"']
    op.validator(ConfigMap, labels="a", namespace_labels="strict", conditions=conditions)(deny)
    lenient = await world.another_namespace()
    world.kubectl("label", "namespace", world.namespace, "strict=true")
    async with world.run(op, lenient):
        await world.refuses(labelled("one", a="b"), "refused")
        await world.client.create(labelled("one"))
        await world.client.create(labelled("spared", a="b"))
        await world.client.create(
            ConfigMap(metadata=meta("one", labels={"a": "b"}, namespace=lenient))
        )


@pytest.mark.parametrize("policy", ["Fail", "Ignore"])
async def test_the_failure_policy_decides_after_a_crash_or_a_timeout(bare_world, op, policy):
    cancelled = asyncio.Event()

    @op.validator(ConfigMap, failure_policy=policy, timeout=timedelta(seconds=1), labels="a")
    async def check(obj, old):
        if obj.metadata.name == "denied":
            raise kw.Denied("refused")
        if obj.metadata.name == "crash":
            raise KeyError("a bug")
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async with bare_world.run(op):
        for name in ("denied", "crash", "hang"):
            try:
                await bare_world.client.create(labelled(name, a="b"))
            except kw.ApiError as error:
                assert "webhook" in str(error)
        await cancelled.wait()
    assert await bare_world.names(ConfigMap) == {"Fail": [], "Ignore": ["crash", "hang"]}[policy]


async def test_subresources_come_with_their_object_and_honour_its_labels(bare_world, op):
    client = bare_world.client

    @op.validator(Pod, on=["CONNECT"], subresource="exec", labels="guarded")
    async def check_exec(pod, old, request):
        raise kw.Denied(f"no {request.body['command']} in {pod.spec.containers[0].image}")

    @op.defaulter(Deployment, subresource="scale")
    async def cap(deployment, old, request):
        request.body["spec"]["replicas"] = int(deployment.metadata.labels["cap"])

    op.validator(Pod, subresource="eviction", labels="guarded")(deny)
    op.validator(Pod, subresource="status", labels="guarded")(deny)
    bare_world.kubectl("create", "serviceaccount", "default")
    bare_world.kubectl("create", "deployment", "web", "--image=a")
    bare_world.kubectl("label", "deployment", "web", "cap=2")
    bare_world.kubectl("run", "guarded", "--image=a", "--labels=guarded=true")
    bare_world.kubectl("run", "free", "--image=a")
    free, guarded = await client.list(Pod)
    status = {"status": {"message": "hello"}}
    async with bare_world.run(op):
        with pytest.raises(kw.Error, match=r"no \['sh'\] in a"):
            await client.exec(guarded, ["sh"])
        with pytest.raises(kw.Forbidden, match="refused"):
            await client.evict(guarded)
        with pytest.raises(kw.Forbidden, match="refused"):
            await client.patch(guarded, status, subresource="status")
        await client.patch(free, status, subresource="status")
        await client.evict(free)
        with pytest.raises(kw.NotFound, match="does not exist"):
            await client.evict(Pod(metadata=meta("absent")))
        await client.scale(await client.get(Deployment, "web"), 50)
    assert (await client.get(Deployment, "web")).spec.replicas == 2
    assert await bare_world.names(Pod) == ["guarded"]


def test_each_webhook_has_its_own_name_and_the_first_keeps_the_plain_one(op):
    for _ in range(3):
        op.defaulter(Widget, reinvoke=True)(lambda obj: None)
    [configuration] = configurations(op, OPTIONS)
    hooks = configuration["webhooks"]
    assert [hook["name"].partition(".")[0] for hook in hooks] == ["v1", "lambda", "lambda-2"]
    assert len({hook["clientConfig"]["service"]["path"] for hook in hooks}) == 3
    assert {hook["reinvocationPolicy"] for hook in hooks} == {"IfNeeded"}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"on": "CREATE"}, "on= takes a list"),
        ({"on": ["CONNECT"]}, "CONNECT needs a subresource"),
        ({"subresource": "exec"}, "exec needs a validator with"),
        ({"subresource": "*"}, "subresource= takes a name"),
        ({"failure_policy": "ignore"}, "failure_policy= takes"),
        ({"timeout": timedelta(seconds=31)}, "1 to 30 whole seconds"),
        ({"timeout": timedelta(seconds=1.5)}, "1 to 30 whole seconds"),
        ({"conditions": "true"}, "conditions= takes a list"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(op, keywords, message):
    with pytest.raises(kw.DefinitionError, match=message):
        op.validator(Pod, **keywords)


def test_a_defaulter_with_the_wrong_parameters_or_operations_is_refused(op):
    with pytest.raises(kw.DefinitionError, match=r"must take \(obj\), or \(obj, old, request\)"):
        op.defaulter(Pod)(lambda obj, request: None)
    with pytest.raises(kw.DefinitionError, match="on= takes a list"):
        op.defaulter(Pod, on=["DELETE"])


def test_a_bundle_refuses_a_selector_that_olm_would_drop(op):
    op.validator(Widget, namespace_labels="strict")(deny)
    with pytest.raises(kw.Error, match="OLM cannot install the webhook"):
        olm.files(op, OPTIONS, Release("1.0.0", "", []))
