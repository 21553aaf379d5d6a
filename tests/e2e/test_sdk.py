"""From an empty folder to an operator in a cluster, in each of the ways to get it there."""

import asyncio
import json
import re
from pathlib import Path

import pytest

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.hello import HelloApp
from kubewright.testing import eventually
from kubewright.testing.workspace import free_ports
from support.processes import bash, cli, operator_file, refusal

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial/first-operator.md"


def failure(result):
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr.splitlines()[-1]


@pytest.fixture(scope="module")
def tutorial(rig, shell, tmp_path_factory):
    """Every `sh` block of the tutorial, in one shell: the project, and what was printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    rig.registry.image("library/nginx:1.29")
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.S))
    return folder / "greeter", bash(script, folder, shell)


def test_the_tutorial_word_for_word(tutorial, rig):
    _, printed = tutorial
    assert "2 passed" in printed
    assert "greeter is running in greeter-system" in printed
    assert "Hello from helloapp-sample-" in printed
    assert "greeter" not in rig.kubectl("get", "clusterroles,deployments", "-A", "-o=name")
    assert "helloapp-sample" in rig.kubectl("get", "helloapps.web.example.com")  # undeploy kept it


async def test_helm_gives_the_same_and_an_upgrade_keeps_the_objects(tutorial, rig, shell, world):
    project, namespace = tutorial[0], world.namespace

    def run(script):
        return asyncio.to_thread(bash, f". .venv/bin/activate\n{script}", project, shell)

    def answer():
        path = f"/api/v1/namespaces/{namespace}/services/helloapp-sample:80/proxy/"
        return rig._ask("get", "--raw", path).startswith("Hello from helloapp-sample-")

    await run(f"""
        kubewright uninstall --force
        kubewright manifests --format helm -o chart --image "$REGISTRY/greeter:0.1.0"
        helm install greeter chart --namespace greeter-system --wait
        kubectl -n {namespace} apply -f samples
        kubectl -n {namespace} wait -f samples --for=condition=Ready --timeout=180s
    """)
    await eventually(answer)
    before = await world.client.list(Pod)
    # A second version and webhooks, in a new image from the builder that needs no engine.
    await run(f"""
        kubewright create api --group web --version v2 --kind HelloApp
        kubewright create webhook --kind HelloApp
        image=$(kubewright build --builder crane --image "$REGISTRY/greeter:0.2.0" --push)
        kubewright manifests --check -o chart
        kubewright manifests --format helm -o chart --image "$image" --version 0.2.0
        helm upgrade greeter chart --namespace greeter-system --wait \\
          --set 'watchNamespaces={{{namespace}}}'
    """)
    v2 = await world.client.kind("web.example.com/v2", "HelloApp")

    async def defaulted():
        try:
            app = await world.edit(await world.client.get(v2, "helloapp-sample"), size=2)
        except kw.ApiError as error:  # until the old pods have left the Service
            raise AssertionError(error) from None
        return app.metadata.labels == {"app.kubernetes.io/managed-by": "greeter"} and app

    await world.reaches(app := await eventually(defaulted), timeout=120)
    assert {pod.metadata.uid for pod in before} < {
        p.metadata.uid for p in await world.client.list(Pod)
    }
    await run("helm uninstall greeter --namespace greeter-system --wait")
    assert app.metadata.uid in world.kubectl("get", "helloapps.v1.web.example.com", "-o=yaml")
    assert answer()
    await run("kubewright uninstall --force")


async def test_a_bundled_operator_deploys_and_each_failed_rollout_says_why(
    rig, shell, world, tmp_path
):
    def command(*arguments):
        return asyncio.to_thread(cli, *arguments, timeout=600, **shell)

    archive, image = tmp_path / "hello.tar", f"{rig.registry.address}/hello:1"
    built = await command(
        "build", "hello", "--builder=crane", f"--image={image}", "--push", "-o", archive
    )
    assert built.stdout.startswith(f"{image}@sha256:"), built.stderr
    config = json.loads(rig.registry.crane("config", image))["config"]
    assert (config["User"], config["Entrypoint"][-2:]) == ("65532:65532", ["run", "hello"])
    assert image in rig.nodes[0].run(
        "ctr", "-n=archives", "images", "import", "--no-unpack", archive
    ) + rig.nodes[0].run("ctr", "-n=archives", "images", "list")

    deploy = "deploy", "hello", "--replicas=1"
    assert "ImagePullBackOff" in failure(await command(*deploy, f"--image={image}-absent"))
    as_root = await command(*deploy, f"--image={shell['KUBEWRIGHT_BASE_IMAGE']}")
    assert "image will run as root" in failure(as_root)
    wrong = "--entrypoint=python3,-m,kubewright,run,absent"
    rig.registry.crane("mutate", image, wrong, f"--tag={image}-wrong")
    crashing = failure(await command(*deploy, f"--image={image}-wrong"))
    assert "CrashLoopBackOff: error: no module or bundled operator named 'absent'" in crashing
    done = await command(
        *deploy,
        f"--image={built.stdout.strip()}",
        f"--watch-namespace={world.namespace}",
        "--shards=1",
    )
    assert done.stdout == "hello is running in hello-system\n", done.stderr
    assert "hello" not in rig.kubectl(
        "get", "clusterroles", "-o=name"
    )  # the earlier ones were pruned

    app = await world.widget("app", HelloApp, image=rig.registry.image("library/nginx:1.29"))
    await world.reaches(app, timeout=120)
    assert "shard.kubewright.dev/hello" in world.kubectl(
        "get", "helloapps.hello.kubewright.dev", "--show-labels"
    )
    assert "would delete HelloApp" in refusal(await command("undeploy", "hello", "--crds"))
    assert await world.client.get(Deployment, "hello", namespace="hello-system")
    assert "removed helloapps" in (await command("undeploy", "hello", "--crds", "--force")).stdout
    assert await world.client.list(Pod, namespace="hello-system") == []


def test_a_refused_push_says_so_and_writes_nothing(shell, tmp_path):
    target = operator_file(tmp_path, "")
    target.write_text(target.read_text().replace("from support.kinds import Widget\n", ""))
    image, archive = f"127.0.0.1:{free_ports(1)[0]}/op:1", tmp_path / "op.tar"
    result = cli(
        "build",
        target,
        "--builder=crane",
        "--image",
        image,
        "--push",
        "-o",
        archive,
        timeout=600,
        **shell,
    )
    assert failure(result).startswith(f"error: cannot push {image}: ")
    assert (result.stdout, [path.name for path in tmp_path.iterdir() if path.is_file()]) == (
        "",
        ["op.py"],
    )
