"""`kubewright import` turns any CRD into working classes, and refuses bad input."""

import importlib.util
import json
import subprocess
import sys

import pytest

import kubewright as kw
from kubewright.model import yaml
from kubewright.model.schema.docstrings import field_docs
from kubewright.scaffold.imported import module_for
from support.processes import cli, refusal


def crd(properties, kind="Thing", group="imported.test", **root):
    schema = {
        "type": "object",
        "properties": {"spec": {"type": "object", "properties": properties}},
    }
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": schema | root}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": "things"}}
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return head | {"metadata": {"name": f"{kind}.{group}"}, "spec": spec | {"versions": [version]}}


def imported(path, monkeypatch):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    monkeypatch.setitem(sys.modules, path.stem, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module


def passes_the_checkers(*paths):
    for tool in (["ruff", "check", "--isolated"], ["mypy", "--strict"]):
        command = [sys.executable, "-m", *tool, *paths]
        result = subprocess.run(command, cwd=paths[0].parent, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[:3000]


@pytest.mark.slow
def test_every_real_crd_imports_and_every_valid_sample_comes_back_equal(
    corpus, tmp_path, monkeypatch
):
    modules = []
    for number, path in enumerate(sorted(corpus.glob("crds/*.yaml"))):
        modules.append(module := tmp_path / f"crds_{number}.py")
        assert cli("import", path, "-o", module).returncode == 0
        imported(module, monkeypatch)
    passes_the_checkers(*modules)
    samples = [p for p in corpus.glob("samples/*/*.yaml") if not p.name.endswith("-invalid.yaml")]
    objects = [data for path in samples for data in yaml.load_objects(path)]
    assert len(objects) > 25
    for data in objects:
        assert kw.from_dict(data).to_dict() == data
    server = kw.from_dict(next(data for data in objects if data["kind"] == "Prometheus"))
    assert (type(server.spec).__name__, type(server.status).__name__) == (
        "PrometheusSpec",
        "PrometheusStatus",
    )
    route = kw.from_dict(next(data for data in objects if data["kind"] == "HTTPRoute"))
    assert type(route.spec.rules[0]).__name__ == "HTTPRouteRule"


NAMES = """class from None self field kw list str int datetime Any to_dict 3d a-b a_b aB AB _a
__class__ l x.io/y $ref é 名前 _ - metadata kind"""
HOSTILE = '"""\nimport os; os._exit(9)\n\\N{x} \\ \0 \u202e \r\x0c """" \'\'\' {a} ends with "'


@pytest.mark.slow
def test_awkward_names_hostile_descriptions_and_deep_nesting(tmp_path, monkeypatch):
    text = {"type": "string", "description": HOSTILE, "default": '"\\\n\0é😀'}
    properties = dict.fromkeys([*NAMES.split(), "x" * 300], text)
    properties["items"] = {
        "type": "array",
        "items": {"type": "object", "properties": dict(properties)},
    }
    properties["odd"] = {"type": "object", "properties": {'quo"te': text, "": text}}
    deep = {"type": "string"}
    lists = {"type": "string"}
    value = "end"
    for _ in range(90):
        deep = {"type": "object", "properties": {"in": deep}}
        value = {"in": value}
        lists = {"type": "array", "items": lists}
    properties |= {"deep": deep, "lists": lists, "when": {"type": "string", "format": "date-time"}}
    kinds = [crd(properties, description=HOSTILE), crd({"a": text}, group="other.test")]
    kinds += [crd({"a": text}, kind) for kind in ("None", "list", "Any", "a-b")]
    (path := tmp_path / "hostile.py").write_text(module_for(kinds), encoding="utf-8")
    module = imported(path, monkeypatch)
    passes_the_checkers(path)
    spec = dict.fromkeys(NAMES.split(), "v") | {"deep": value, "odd": {'quo"te': "v", "": "v"}}
    data = {"apiVersion": "imported.test/v1", "kind": "Thing", "spec": spec}
    thing = kw.from_dict(data)
    assert (type(thing), thing.to_dict()) == (module.Thing, data)
    assert (thing.spec.class_, thing.spec.n_3d, module.ThingSpec().from_) == (
        "v",
        "v",
        text["default"],
    )
    assert "import os; os._exit(9)" in field_docs(module.ThingSpec)["class_"]
    for other in kinds[1:]:
        head = {
            "apiVersion": f"{other['spec']['group']}/v1",
            "kind": other["spec"]["names"]["kind"],
        }
        assert kw.from_dict(head | {"spec": {"a": "b"}}).spec.a == "b"


async def test_classes_from_a_cluster_work_against_it(world, tmp_path, monkeypatch):
    path = tmp_path / "theirs.py"
    login = ("--cluster", "--kubeconfig", world.cluster.kubeconfig)
    monkeypatch.setattr(kw.model.resource, "registered_kinds", {})
    cli("import", "hello.kubewright.dev", *login, "-o", path)
    module = imported(path, monkeypatch)
    app = module.HelloApp(metadata=kw.ObjectMeta(name="a"), spec=module.HelloAppSpec(image="a"))
    assert (await world.client.create(app)).spec.to_dict() == {"image": "a", "size": 1}
    assert "no CRD or group named nope" in refusal(cli("import", "nope", *login))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no CustomResourceDefinition"),
        ("apiVersion: v1\nkind: Pod", "holds no CustomResourceDefinition"),
        ("just words", "document 1 has no apiVersion and kind"),
        ("a: [", "line 2"),
        (json.dumps(crd({}) | {"spec": {}}), "is malformed: no valid 'names'"),
        (json.dumps(crd({}) | {"apiVersion": "apiextensions.k8s.io/v1beta1"}), "fetch a v1 one"),
        (json.dumps(crd({})), "was not written by this command"),
        (None, "cannot read"),
    ],
    ids=range(8),
)
def test_bad_input_changes_nothing(tmp_path, text, message):
    if text is not None:
        (tmp_path / "in.yaml").write_text(text)
    (output := tmp_path / "out.py").write_text("mine = 1")
    assert message in refusal(cli("import", tmp_path / "in.yaml", "-o", output))
    assert output.read_text() == "mine = 1"
