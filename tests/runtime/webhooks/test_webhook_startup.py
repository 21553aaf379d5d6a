"""An operator's webhooks do not keep it from starting, and a failed conversion names its object."""

import sys
from dataclasses import replace

import pytest

import kubewright as kw
from kubewright.k8s.apiextensions.v1 import CustomResourceDefinition
from kubewright.k8s.coordination.v1 import Lease
from kubewright.k8s.core.v1 import Secret
from kubewright.k8s.rbac.v1 import ClusterRole, Role, RoleBinding
from kubewright.manifests import webhooks
from kubewright.manifests.cluster import apply
from kubewright.manifests.installation import out_of_cluster_installation
from kubewright.manifests.options import Options
from kubewright.runtime.webhooks import conversion
from kubewright.testing import eventually
from kubewright.testing.workspace import free_ports
from support.operators import hooked
from support.world import crd_of, meta, secret, unique


def refuse(obj, old):
    raise kw.Denied("nothing is allowed")


async def refusal_of(client, obj):
    try:
        await client.create(obj, dry_run=True)
    except kw.ApiError as error:
        return str(error)
    return ""


async def test_an_operator_with_webhooks_on_secrets_makes_its_certificate(bare_world):
    operator = kw.Operator(unique())
    operator.validator(Secret, on=["CREATE", "UPDATE", "DELETE"])(refuse)
    operator.defaulter(Secret)(lambda obj: None)
    other = await bare_world.another_namespace()
    namesake = Secret(metadata=meta(f"{operator.name}-webhook-tls", namespace=other))
    nameless = Secret(metadata=kw.ObjectMeta(generate_name="a-"))

    async def all_are_validated():
        for obj in (secret("neighbour"), namesake, nameless):
            assert "nothing is allowed" in await refusal_of(bare_world.client, obj)
        return True

    async with bare_world.run(operator, other):
        await eventually(all_are_validated, 20)


@pytest.mark.parametrize("where", ["outside", "in the cluster"])
async def test_an_installation_can_be_applied_while_its_webhooks_are_down(bare_world, where):
    name = unique()

    class Thing(kw.Resource, group=f"{name}.test", version="v1"): ...

    operator = kw.Operator(name, kinds=[Thing])
    operator.reconciler(Thing)(lambda obj, ctx: None)
    for kind in (Secret, Lease, Role, RoleBinding, ClusterRole, CustomResourceDefinition):
        operator.validator(kind, labels={"app.kubernetes.io/name": name})(refuse)
    url = f"https://127.0.0.1:{free_ports(1)[0]}"
    options = Options(name=name, namespace=bare_world.namespace, webhook_url=url)
    *objects, configuration = out_of_cluster_installation(operator, options)
    if where == "in the cluster":
        [configuration] = webhooks.configurations(operator, replace(options, webhook_url=""))
        for hook in configuration["webhooks"]:
            hook["clientConfig"] = {"url": url}
    client = bare_world.client
    [applied] = await apply(client, [configuration])
    try:
        stranger = ClusterRole(metadata=meta(name, labels=options.labels))
        assert "failed calling webhook" in await eventually(lambda: refusal_of(client, stranger))
        await apply(client, objects)
        await client.create(Lease(metadata=meta(name, labels=options.labels)))
    finally:
        await client.delete(applied)


async def test_one_object_that_does_not_convert_is_named_wherever_a_user_looks(world, caplog):
    """The watch cache is on, so the server answers a watch only with 429."""
    name = unique()

    class Old(kw.Resource, group=f"{name}.test", version="v1alpha1", kind="Site"):
        spec: hooked.OldSpec

    class Site(kw.Resource, group=f"{name}.test", version="v1"):
        spec: hooked.SiteSpec

    def up(old):
        return Site(spec=hooked.up(old).spec)

    def down(site):
        return Old(spec=hooked.down(site).spec)

    operator = kw.Operator(name)
    operator.conversion(Old, Site, up=up, down=down)
    operator.reconciler(Site)(lambda site, ctx: None)
    [crd] = await apply(world.client, [crd_of(Old)])
    for site, address in (("a", "a:1"), ("bad", "a:b"), ("z", "z:1")):
        await world.widget(site, Old, address=address)
    named = f"convert Site {world.namespace}/bad"
    async with world.run(operator, install_crds=True) as run:
        await eventually(lambda: named in " ".join(run.problems()))
        with pytest.raises(kw.ApiError, match=named):
            await world.client.list(Site)
        await world.client.patch(
            crd, {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
        )
    await world.client.delete(crd)  # or it would hold up the garbage collector for other tests
    assert f"Cannot {named}" in caplog.text


def raise_surrogate(site):
    raise ValueError("\udce9")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda site: sys.exit(3), "SystemExit"),
        (raise_surrogate, "ValueError"),
        (lambda site: setattr(site.spec, "host", "\udce9"), "surrogate"),
        (lambda site: site.metadata.labels.update(address="a:1"), "not a valid label"),
        (lambda site: site.metadata.annotations.update(port=1), "a string as its value"),
        (lambda site: site.metadata.annotations.update(a="a" * 300_000), "more than 256 KiB"),
    ],
)
def test_the_object_is_named_however_its_conversion_fails(spoil, cause):
    def up(old):
        site = hooked.up(old)
        spoil(site)
        return site

    operator = kw.Operator("spoilt")
    operator.conversion(hooked.SiteV1alpha1, hooked.Site, up=up, down=hooked.down)
    old = hooked.SiteV1alpha1(
        metadata=meta("bad", namespace="ns"), spec=hooked.OldSpec(address="a")
    )
    request = {"objects": [old.to_dict()], "desiredAPIVersion": hooked.Site.__api__.api_version}
    message = conversion.review(operator.conversions, request)["result"]["message"]
    assert message.encode().startswith(b"cannot convert Site ns/bad from ")
    assert cause in message
