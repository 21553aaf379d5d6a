import asyncio
import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import kubewright as kw
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.operators import hello
from kubewright.testing import LocalCluster, Relay
from kubewright.testing.runner import install
from kubewright.testing.workspace import Workspace
from support.kinds import Fleet, Gadget, Widget
from support.pages import ROOT, import_file, program
from support.world import crd_of, world_in

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # The test modules and all that they import stay, so collections can skip them.


def install_test_kinds(cluster):
    loose = crd_of(Gadget)
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    loose["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": anything}
    ours = crds(hello.operator, Options(name="hello", namespace="default"))
    asyncio.run(install(cluster, [crd_of(Widget), crd_of(Fleet), loose, *ours]))


@pytest.fixture(scope="session")
def cluster():
    with LocalCluster(audit=True) as cluster:
        install_test_kinds(cluster)
        yield cluster


@pytest.fixture(scope="session")
def bare_cluster():
    """No controllers and no watch cache, so history expires and lists can be streamed."""
    flags = ["--watch-cache=false", "--etcd-compaction-interval=1s"]
    # As on OpenShift. It takes half a minute to learn of a new CRD, so it is not on everywhere.
    flags.append("--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
    with LocalCluster(controllers=False, node=False, audit=True, apiserver_flags=flags) as cluster:
        install_test_kinds(cluster)
        yield cluster


@pytest.fixture
async def world(cluster):
    async for world in world_in(cluster):
        yield world


@pytest.fixture
async def bare_world(bare_cluster):
    async for world in world_in(bare_cluster):
        yield world


@pytest.fixture
def relay(cluster):
    with Relay(cluster) as relay:
        yield relay


@pytest.fixture
def workspace():
    with Workspace() as workspace:
        yield workspace


@pytest.fixture
def op():
    return kw.Operator("op")


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Return a function that imports a guide's Python blocks as a module."""

    def load(name):
        return import_file(program(ROOT / f"docs/how-to/{name}.md", tmp_path), monkeypatch)

    return load


@pytest.fixture(scope="session")
def corpus():
    """Other projects' public fixtures, which are not kept in this repository."""
    default = Path(__file__).parents[2] / "shared" / "corpus"
    path = Path(os.environ.get("KUBEWRIGHT_CORPUS", default))
    if not path.is_dir():
        pytest.skip("the public test corpus is absent; KUBEWRIGHT_CORPUS can name its folder")
    return path
