"""A rollout touches only its own installation. The end-to-end tests cover real pods."""

import pytest

from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import ServiceAccount
from support.processes import cli, operator_file, refusal
from support.world import meta, unique


@pytest.mark.slow
async def test_nothing_of_anyone_elses_is_taken_over_or_removed(world, tmp_path):
    name = unique("op")
    other = await world.another_namespace()
    body = f"""
        class Thing(kw.Resource, group="{name}.test", version="v1"): ...

        operator = kw.Operator("{name}")
        operator.validator(Thing)(lambda obj, old: None)
    """
    target = operator_file(tmp_path, body)

    def command(verb, namespace, *flags):
        return cli(verb, target, "--kubeconfig", world.cluster.kubeconfig, "-n", namespace, *flags)

    theirs = await world.client.create(ServiceAccount(metadata=meta(name)))
    message = refusal(command("deploy", world.namespace))
    assert f"ServiceAccount {world.namespace}/{name} is not part of this installation" in message
    assert command("undeploy", world.namespace).stdout == f"nothing in {world.namespace}\n"
    assert await world.client.delete(theirs)

    for _ in range(2):
        assert command("deploy", world.namespace).returncode == 0
    assert "ValidatingWebhookConfiguration" in refusal(command("deploy", other))
    assert f"in {world.namespace} needs the CRDs" in refusal(command("undeploy", other, "--crds"))
    assert f"removed things.{name}.test" in command("undeploy", world.namespace, "--crds").stdout
    assert name not in world.kubectl(
        "get", "all,secrets,roles,validatingwebhookconfigurations", "-o=name"
    )


async def test_undeploy_says_that_it_keeps_what_another_tool_installed(world):
    labels = "app.kubernetes.io/name=hello", "app.kubernetes.io/component=operator"
    world.kubectl("create", "deployment", "by-helm", "--image=hello", "--replicas=0")
    world.kubectl("label", "deployment", "by-helm", *labels)
    flags = "--kubeconfig", world.cluster.kubeconfig, "-n", world.namespace
    result = cli("undeploy", "hello", *flags)
    assert "Deployment by-helm is kept" in result.stderr
    assert (result.returncode, result.stdout) == (0, "")
    assert await world.names(Deployment) == ["by-helm"]
