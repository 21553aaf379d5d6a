"""`init` and `create` write a project that passes its checks, and a mistake changes nothing."""

import json
import subprocess
import sys
import zipfile

import pytest

from kubewright.model import yaml
from support.processes import cli, environment, refusal

API = "create", "api", "--group=web", "--version=v1", "--kind=HelloApp"


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def project(tmp_path):
    assert cli("init", tmp_path / "my-op", "--domain=example.com").returncode == 0
    assert cli(*API, cwd=tmp_path / "my-op").returncode == 0
    return tmp_path / "my-op"


def test_a_new_project_is_small_and_carries_kubewright_as_a_wheel(project):
    files = snapshot(project)
    assert len(files) == 12
    assert json.loads(files[".vscode/launch.json"])["configurations"][0]["module"] == "kubewright"
    [wheel] = project.glob("vendor/*.whl")
    assert f"vendor/{wheel.name}".encode() in files["pyproject.toml"]
    assert {"kubewright/py.typed", "kubewright/k8s/apps/v1.py"} < set(
        zipfile.ZipFile(wheel).namelist()
    )


@pytest.mark.slow
def test_all_that_create_adds_is_clean_typed_and_passes_its_test(project):
    with (project / "src/my_op/hello_app.py").open("a") as file:
        file.write("\n\n# The author's own line.\n")
    before = snapshot(project)
    for arguments in (
        ("api", "--group=web", "--version=v2beta1", "--kind=HelloApp"),
        ("api", "--group=infra.example.org", "--version=v1", "--kind=Class", "--scope=Cluster"),
        ("webhook", "--kind=HelloApp"),
        ("webhook", "--kind=Class", "--defaulting"),
        ("webhook", "--kind=Class", "--validation"),
    ):
        assert cli("create", *arguments, cwd=project / "src").stderr == ""
    after = snapshot(project)
    assert all(after[name].startswith(content) for name, content in before.items())
    crds = yaml.load(cli("manifests", "--crds", cwd=project).stdout)
    versions = {
        crd["metadata"]["name"]: [v["name"] for v in crd["spec"]["versions"]] for crd in crds
    }
    assert versions == {
        "classes.infra.example.org": ["v1"],
        "helloapps.web.example.com": ["v1", "v2beta1"],
    }
    for tool in (
        "ruff check .",
        "ruff format --check .",
        "mypy --strict src tests",
        "pytest -qk ready",
    ):
        command = [sys.executable, "-m", *tool.split()]
        result = subprocess.run(
            command, cwd=project, env=environment(), capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout[-3000:]


@pytest.mark.slow
def test_mistakes_change_nothing(project):
    (project / "samples/taken.yaml").write_text("mine")
    before = snapshot(project)
    for arguments, message in (
        ((*API, "--kind=hello_app"), "use a CamelCase name"),
        ((*API, "--kind=Deployment"), "cannot be a kind here"),
        ((*API, "--kind=PodSpec"), "cannot be a kind here"),
        ((*API, "--version=v2", "--scope=Cluster"), "every version of HelloApp is Namespaced"),
        ((*API, "--kind=" + "A" * 64), "at most 63"),
        ((*API, "--group=Web"), "is not a domain"),
        ((*API, '--group=a"b'), "is not a domain"),
        ((*API, "--group=k8s.io"), "reserved"),
        ((*API, "--version=1.0"), "not a version such as v1"),
        (API, "HelloApp v1 already exists"),
        ((*API, "--kind=Taken"), "taken.yaml already exists"),
        ((*API, "--kind=Other", "--plural=helloapps"), "pass --plural"),
        (("create", "webhook", "--kind=Nope"), "has no kind Nope"),
        (("init", ".", "--domain=example.com"), "not an empty folder"),
        (("init", "new", "--domain=nodots"), "is not a domain"),
        (("init", "9lives", "--domain=example.com"), "cannot name an operator"),
    ):
        assert message in refusal(cli(*arguments, cwd=project))
    assert snapshot(project) == before
    assert not (project / "new").exists()
    assert "start one with `kubewright init`" in refusal(cli(*API, cwd=project.parent))


@pytest.mark.parametrize("name", ["operator", "kubewright", "hello"])
def test_a_project_named_like_another_module_hides_nothing(tmp_path, name):
    cli("init", tmp_path / name, "--domain=example.com")
    cli(*API, cwd=tmp_path / name)
    assert "helloapps.web.example.com" in cli("manifests", cwd=tmp_path / name).stdout
    assert not (tmp_path / name / "src/operator").exists()
