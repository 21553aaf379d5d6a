"""Installs each extra alone in a new environment, from a wheel and from the last git commit."""

import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from kubewright.cli.target import bundled
from support.dev import Dev
from support.processes import Copy, cli, environment

ROOT = Path(__file__).parents[2]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
# The backends of the services operator that each extra must make importable.
BACKENDS = {
    "services": ["postgres", "mosquitto"],
    "aws": ["aws.rds", "aws.s3", "aws.compatible"],
    "azure": ["azure.flexible", "azure.blob"],
    "google": ["google.cloudsql", "google.gcs"],
    "minio": ["aws.minio"],
}
BACKENDS["all"] = [name for names in BACKENDS.values() for name in names]

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def operator_to_try_with(extra):
    if extra in bundled():
        return extra
    if extra in BACKENDS:
        return "services"
    return "hello"


@pytest.fixture(scope="module", params=["wheel", pytest.param("git", marks=pytest.mark.long)])
def source(request, tmp_path_factory):
    if request.param == "git":
        return f"git+file://localhost{ROOT}"  # older pips want a host
    folder = tmp_path_factory.mktemp("wheel")
    uv("build", "--wheel", "-o", folder, ROOT)
    return next(folder.glob("*.whl")).as_uri()


async def test_pip_installs_the_sdk_and_it_runs_dev(source, workspace, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    pip = tmp_path / "bin/pip", "install", "--quiet", "-c", ROOT / "constraints.txt"
    subprocess.run([*pip, f"kubewright[sdk] @ {source}"], check=True)
    assert next(tmp_path.glob("lib/*/site-packages/kubewright/py.typed"))
    dev = Dev(workspace, "hello", program=[tmp_path / "bin/kubewright"])
    await dev.shows(r"HelloApp +default +hello +True")
    assert await dev.ends_clean(signal.SIGINT) == 0


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"sdk"}))
async def test_an_extra_is_all_that_its_part_needs(extra, source, world, workspace, tmp_path):
    uv("venv", "--python", sys.executable, tmp_path)
    python = tmp_path / "bin/python"
    pins = ROOT / "constraints.txt"
    uv("pip", "install", "--python", python, "-c", pins, f"kubewright[{extra}] @ {source}")
    name = operator_to_try_with(extra)
    modules = [f"services.backends.{backend}" for backend in BACKENDS.get(extra, ())] or [name]
    imports = ", ".join(f"kubewright.operators.{module}" for module in modules)
    subprocess.run([python, "-c", f"import {imports}"], check=True, env=environment(), cwd=tmp_path)

    kubeconfig = world.cluster.kubeconfig
    program = [tmp_path / "bin/kubewright"]
    assert cli("install", name, "--kubeconfig", kubeconfig).returncode == 0
    flags = ["-n", world.namespace]
    if extra == "otel":
        flags.append("--trace")
    copy = Copy(workspace, name, kubeconfig, *flags, program=program, OTEL_SDK_DISABLED="true")
    await copy.ready()
