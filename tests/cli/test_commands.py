"""Tests how a TARGET is found, and the commands `manifests`, `install` and `uninstall`."""

import pytest

import kubewright as kw
from kubewright.model import yaml
from support.processes import cli, operator_file, refusal
from support.world import meta, unique

SOURCE = """import operator as standard
import kubewright as kw
{sibling}
assert standard.add(1, 1) == 2
print("noise")
class Thing(kw.Resource, group="a.io", version="v1"): ...
operator = kw.Operator("found", kinds=[Thing])
"""


@pytest.mark.parametrize(
    ("path", "sibling", "target"),
    [
        ("operator.py", "import helper", "operator.py"),
        ("deep/my-op.py", "import helper", "deep/my-op.py:operator"),
        ("mine.py", "import helper", "mine"),
        ("src/pkg/operator.py", "from . import helper", "pkg.operator:operator"),
        ("pkg/main.py", "from . import helper", "pkg/main.py"),
        ("src/hello/main.py", "from hello import helper", None),
    ],
)
def test_every_form_of_target_is_found(tmp_path, path, sibling, target):
    file = tmp_path / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(SOURCE.format(sibling=sibling))
    file.with_name("helper.py").touch()
    if sibling.startswith("from"):
        file.with_name("__init__.py").touch()
    (tmp_path / "pyproject.toml").write_text('[tool.kubewright]\noperator = "hello.main"')
    if target:
        result = cli("manifests", target, "--crds", cwd=tmp_path)
    else:
        result = cli("manifests", "--crds", cwd=file.parent)
    names = [crd["metadata"]["name"] for crd in yaml.load(result.stdout)]
    assert names == ["things.a.io"], result.stderr


@pytest.mark.parametrize("target", [[], ["pkg.main"], ["src/pkg/main.py"]])
def test_the_project_comes_before_an_installed_copy_of_it(tmp_path, target):
    for folder, group in ("site-packages", "old.io"), ("src", "new.io"):
        package = tmp_path / folder / "pkg"
        package.mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / "kinds.py").write_text(SOURCE.format(sibling="").replace("a.io", group))
        (package / "main.py").write_text("from pkg.kinds import operator")
    (tmp_path / "pyproject.toml").write_text('[tool.kubewright]\noperator = "pkg.main"')
    installed = str(tmp_path / "site-packages")
    result = cli("manifests", *target, "--crds", cwd=tmp_path, PYTHONPATH=installed)
    assert [crd["metadata"]["name"] for crd in yaml.load(result.stdout)] == ["things.new.io"]


def test_asking_for_the_crds_of_an_operator_with_none_is_refused(tmp_path):
    file = tmp_path / "main.py"
    file.write_text('import kubewright as kw\nop = kw.Operator("bare")')
    assert "bare defines no kind" in refusal(cli("manifests", file, "--crds"))


def test_manifests_are_stable_and_follow_the_flags():
    flags = "hello", "--image=r.test/a:1", "--namespace=ops", "--watch-namespace=b,a"
    first = cli("manifests", *flags, PYTHONHASHSEED="1").stdout
    second = cli("manifests", *flags, PYTHONHASHSEED="2").stdout
    assert first == second
    objects = yaml.load(first)
    assert not any(obj["kind"].startswith("Cluster") for obj in objects)
    [deployment] = [kw.from_dict(obj) for obj in objects if obj["kind"] == "Deployment"]
    [container] = deployment.spec.template.spec.containers
    assert deployment.metadata.namespace == "ops"
    assert container.image == "r.test/a:1"
    assert container.args == ["--leader-elect", "--namespace=a", "--namespace=b"]


async def test_uninstall_refuses_while_objects_exist_and_can_release_finalizers(
    bare_world, tmp_path
):
    group = f"{unique()}.test"
    login = ["--kubeconfig", bare_world.cluster.kubeconfig]
    body = f"""
        class Thing(kw.Resource, group="{group}", version="v1"): ...
        operator.reconciler(Thing)(lambda obj, ctx: None)
    """
    target = operator_file(tmp_path, body)
    assert cli("install", target, *login).stdout == f"installed things.{group}\n"
    kind = await bare_world.client.kind(f"{group}/v1", "Thing")
    thing = await bare_world.client.create(
        kind(metadata=meta("t", finalizers=["kubewright.dev/op"]))
    )
    message = refusal(cli("uninstall", target, *login, "--abandon"))
    assert (
        f"would delete Thing {bare_world.namespace}/t\nDelete those first, or pass --force"
        in message
    )
    assert await bare_world.get(thing) == thing
    result = cli("uninstall", target, *login, "--force", "--abandon")
    assert result.stdout == f"removed things.{group}\n"
    assert cli("uninstall", target, *login).stdout == "no CRDs to remove\n"
