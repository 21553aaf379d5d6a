"""The guides on settings, policies and roles, and the tenant example, do what they say."""

import subprocess

import pytest

import kubewright as kw
from kubewright.cli.target import load, samples
from kubewright.k8s.core.v1 import ConfigMap, Namespace
from kubewright.k8s.rbac.v1 import RoleBinding
from kubewright.testing import eventually, running
from support.pages import ROOT
from support.processes import cli
from support.world import meta

TENANTS = ROOT / "examples/tenant_operator/tenants.py"


async def test_configure_an_operator(world, example):
    guide = example("configure-an-operator")
    await guide.test_the_limit()
    settings = guide.Settings(domain="example.com")
    async with world.run(guide.operator, install_crds=True, settings=settings):
        await world.reaches(await world.widget("shop", guide.Website))
    assert (await world.client.get(ConfigMap, "shop")).data == {"host": "shop.example.com"}
    error = cli("run", guide.__file__, WEBSITES_SETTING_MAX_REPLICAS="0").stderr
    assert error.startswith("error: bad value")
    assert error in (ROOT / "docs/how-to/configure-an-operator.md").read_text()


async def test_enforce_a_policy(world, example):
    guide = example("enforce-a-policy")
    kubeconfig = world.cluster.kubeconfig_for("ann", ["system:masters"], namespace=world.namespace)
    async with world.run(guide.operator, install_crds=True), kw.Client(kubeconfig) as ann:
        ticket = await ann.create(guide.Ticket(metadata=meta("a")))
        forged = {"metadata": {"annotations": {guide.CREATOR: "admin"}}}
        ticket = await world.client.patch(ticket, forged)
        assert ticket.metadata.annotations == {guide.CREATOR: "ann"}
        with pytest.raises(kw.Forbidden, match="only ann may delete it"):
            await world.client.delete(ticket)
        assert await ann.delete(ticket)
        world.kubectl("label", "namespace", world.namespace, "frozen=true")
        with pytest.raises(kw.Forbidden, match="is frozen"):
            await ann.create(guide.Ticket(metadata=meta("b")))


async def test_grant_roles(world, example):
    guide = example("grant-roles")
    async with world.run(guide.operator, install_crds=True):
        await world.reaches(await world.widget("ann", guide.Member, user="ann"))
        member = await world.client.get(guide.Member, "ann")
        await world.reaches(await world.edit(member, role="edit"))
        greedy = await world.widget("bob", guide.Member, user="bob", role="cluster-admin")
        ready = await world.reaches(greedy, "Forbidden")
    assert "not currently held" in ready["message"]
    [binding] = await world.client.list(RoleBinding, labels="kubewright.dev/owner-uid")
    assert (binding.role_ref.name, binding.subjects[0].name) == ("edit", "ann")


async def test_the_tenant_operator_grants_its_two_roles_and_no_other(world):
    operator = load(str(TENANTS))

    async def granted():
        bindings = await world.client.list(RoleBinding, namespace="tenant-shop")
        return {item.role_ref.name: [group.name for group in item.subjects] for item in bindings}

    async def has_no_bindings():
        return not await granted()

    async with running(operator, world.cluster) as run:
        [tenant] = await run.apply(*samples(operator))
        await run.ready(tenant)
        assert await granted() == {"edit": ["shop-developers"], "view": ["support"]}

        def as_operator(*arguments):
            kubectl = [world.cluster.bin / "kubectl", f"--kubeconfig={world.cluster.kubeconfig}"]
            command = [*kubectl, f"--as={run.user}", "--namespace=tenant-shop", *arguments]
            return subprocess.run(command, capture_output=True, text=True).stderr

        grant = "extra", "--user=mallory", "--clusterrole=cluster-admin"
        assert "not currently held" in as_operator("create", "rolebinding", *grant)
        assert "cannot create resource" in as_operator("create", "clusterrolebinding", *grant)
        assert "cannot list resource" in as_operator("get", "secrets")

        await world.reaches(await world.edit(tenant, viewers=[]))
        assert await granted() == {"edit": ["shop-developers"]}
        await world.client.delete(tenant)
        await eventually(has_no_bindings)
    assert not (await world.client.get(Namespace, "tenant-shop")).metadata.deletion_timestamp


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_tenant_operator_is_clean_under_verify():
    result = cli("verify", TENANTS, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
