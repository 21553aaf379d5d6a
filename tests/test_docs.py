"""The examples in the docs run, and the docs name only what exists."""

import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import pytest

import kubewright as kw
from kubewright.cli import COMMANDS
from kubewright.cli.target import bundled
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import Secret
from kubewright.model import yaml
from support.processes import Copy, cli, environment
from support.world import config_map

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]


def program(page, folder):
    """A page's Python blocks are one program."""
    path = folder / f"{page.stem.lower()}_example.py"
    path.write_text("\n\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)))
    return path


EXAMPLES = sorted(page for page in PAGES if "```python" in page.read_text())


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
@pytest.mark.slow
async def test_an_example_runs_and_the_server_accepts_its_manifests(page, world, tmp_path):
    path = program(page, tmp_path)
    kubeconfig = world.cluster.kubeconfig_for("me", ["system:masters"], namespace=world.namespace)
    subprocess.run([sys.executable, path], check=True, env=environment(KUBECONFIG=str(kubeconfig)))
    if "kw.Resource" in (source := path.read_text()):
        kinds = ", ".join(re.findall(r"class (\w+)\(\s*kw.Resource", source))
        if "kw.Operator" not in source:
            path.write_text(f"{source}\noperator = kw.Operator('docs', kinds=[{kinds}])")
        manifests = cli("manifests", path, "--namespace", world.namespace).stdout
        assert yaml.load(manifests)
        world.kubectl(
            "apply",
            "--server-side",
            "--force-conflicts",
            "--dry-run=server",
            "-f-",
            input=manifests,
        )


@pytest.mark.slow
def test_the_examples_pass_mypy_strict(tmp_path):
    paths = [program(page, tmp_path) for page in EXAMPLES]
    subprocess.run([sys.executable, "-m", "mypy", "--strict", *paths], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("page", "kind", "spec", "child"),
    [
        ("README.md", "HelloApp", {"image": "a", "size": 0}, (Deployment, "a")),
        ("docs/framework/reconcilers.md", "Account", {"server": "s"}, (Secret, "a-login")),
    ],
)
async def test_an_example_operator_works(world, workspace, tmp_path, page, kind, spec, child):
    path = program(ROOT / page, tmp_path)
    cli("install", path, "--kubeconfig", world.cluster.kubeconfig)
    Copy(workspace, path, world.cluster.kubeconfig, "-n", world.namespace)
    await world.client.create(config_map("s", address="here"))
    obj = await world.widget("a", await world.client.kind("demo.example.com/v1", kind), **spec)
    await world.reaches(obj)
    assert await world.client.get(*child)
    await world.client.delete(obj)
    await world.gone(obj)


MANUALS = sorted(page for page in ROOT.glob("docs/operators/*.md") if page.stem in bundled())


@pytest.mark.parametrize("page", MANUALS, ids=lambda page: page.stem)
async def test_the_server_accepts_a_bundled_operator_and_its_examples(page, world):
    cli("install", page.stem, "--kubeconfig", world.cluster.kubeconfig)
    manifests = cli("manifests", page.stem, "--namespace", world.namespace).stdout
    for text in (manifests, *re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)):
        world.kubectl("apply", "--server-side", "--dry-run=server", "-f-", input=text)


def test_links_tests_and_names_exist():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    for page in PAGES:
        text = page.read_text()
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
            assert (target := page.parent / (link or page.name)).exists(), (page.name, link)
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            slugs = [re.sub(r"[^-\w]", "", title.lower().replace(" ", "-")) for title in titles]
            assert anchor in slugs, (page.name, link, anchor)
        for name in re.findall(r"`(test_\w+)`", text):
            assert f"def {name}(" in tests, name
        for name in re.findall(r"\bkw\.(\w+)", text):
            assert name in kw.__all__, (page.name, name)
        for name in re.findall(r"\bctx\.(\w+)", text):
            assert hasattr(kw.Context, name), (page.name, name)


def test_every_command_and_deadline_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    for name in (*COMMANDS, *(field.name for field in dataclasses.fields(kw.Deadlines))):
        assert f"`{name}" in text, name
