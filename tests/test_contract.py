"""Nothing that was released is broken, and all that is public is on record."""

import copy
import re
import textwrap

import griffe
import pytest

from tools import contract, reference, secret_keys, surface


@pytest.fixture(scope="module")
def current():
    return contract.current()


def test_the_contract_holds_and_the_generated_files_are_current(current):
    assert contract.breaks(contract.recorded(), current) == []
    assert contract.recorded().keys() == {*current, "secrets"}
    wanted = contract.files(current) | reference.files()
    outdated = [path.name for path, text in wanted.items() if path.read_text("utf-8") != text]
    assert outdated == [], "run `make contract`"


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_operators_write_every_recorded_secret_with_every_recorded_key():
    current = {"secrets": secret_keys.current()}
    recorded = contract.recorded()
    assert contract.breaks(recorded, current) == []
    assert current["secrets"] == recorded["secrets"], "run `make contract`"


def test_a_loss_in_any_part_is_a_break(current):
    worse = copy.deepcopy(current)
    del worse["python"]["kubewright.Context.prune"], worse["commands"]["run --shards"]
    worse["stored"]["runtime"].remove("kubewright.dev/owner")
    worse["k8s"]["core.v1.PodSpec"].remove("containers")
    [hello] = (crd for crd in worse["crds"] if crd["spec"]["names"]["kind"] == "HelloApp")
    schema = hello["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    del schema["properties"]["spec"]["properties"]["size"]
    worse["commands"]["[tool.kubewright]"].remove("image")
    worse["observed"]["reasons of postgres"].remove("DataLost")
    worse["observed"]["metric workqueue_depth"].remove("by controller")
    assert len(contract.breaks(current, worse)) == 8
    assert contract.breaks(worse, current) == []


@pytest.mark.parametrize(
    ("changed", "is_broken"),
    [
        ("def f(a: int, b: int = 1, c: int = 2, *, d: int = 3) -> int", False),
        ("def f(a: int = 0, b: int = 1) -> int", False),
        ("def f(a: int, b: int = 1, *, c: int) -> int", True),
        ("def f(a: int, c: int = 2, b: int = 1) -> int", True),
        ("def f(a: int, *, b: int = 1) -> int", True),
        ("def f(a: int, b: int = 2) -> int", True),
        ("def f(z: int, b: int = 1) -> int", True),
        ("def f(a: int, b: int = 1) -> str", True),
        ("async def f(a: int, b: int = 1) -> int", True),
    ],
)
def test_a_signature_may_only_gain_options(changed, is_broken):
    def parts(source):
        with griffe.temporary_visited_module(textwrap.dedent(f"{source}: ...")) as module:
            return {"crds": [], "python": {"f": contract.facts_of(module["f"])}}

    before = parts("def f(a: int, b: int = 1) -> int")
    assert bool(contract.breaks(before, parts(changed))) == is_broken


def test_no_stored_name_is_spelled_where_the_contract_cannot_see_it():
    for package in ("operators", "workloads", "manifests"):
        for path in (surface.ROOT / "src/kubewright" / package).rglob("*.py"):
            source = re.sub(r"(?m)^[A-Z_][^=\n]* = \(\n(.*\n)+?\)", "", path.read_text())
            inline = re.findall(r'(?m)^ +.*"(?:\{GROUP\}|[a-z.]*kubewright\.dev)/[^v].*', source)
            assert "samples" in path.parts or inline == [], path
