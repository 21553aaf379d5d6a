"""`kubewright import --own` writes kinds that generate the CRDs that they came from."""

import copy
import subprocess
import sys

import pytest

import kubewright as kw
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.model import yaml
from kubewright.scaffold.owned import owned_module_for
from kubewright.testing import LocalCluster
from kubewright.testing.runner import install
from support.pages import import_file
from support.processes import cli, refusal

HOSTILE = '"""), [\nimport os; os._exit(9) \\ \'é😀'
ORIGINAL = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: geese.port.test}
spec:
  group: port.test
  scope: Namespaced
  names: {kind: Goose, plural: geese, singular: agoose, listKind: GooseList,
          shortNames: [gs], categories: [birds]}
  versions:
  - name: v1
    served: true
    storage: true
    selectableFields: [{jsonPath: .spec.mode}]
    additionalPrinterColumns:
    - {name: Up, type: string, jsonPath: '.status.conditions[?(@.type=="Up")].status'}
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.flock.maxSize, statusReplicasPath: .status.size}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        x-kubernetes-validations: [{rule: "self.metadata.name != 'no'"}]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object, properties: {name: {type: string, maxLength: 20}}}
          spec:
            type: object
            required: [hostIP]
            x-kubernetes-validations:
            - {rule: "self.mode != 'b' || self.ratio > 0.5", message: unguarded}
            - {rule: "self.hostIP != ''", messageExpression: "'m'", reason: FieldValueForbidden,
               fieldPath: .hostIP}
            properties:
              hostIP: {type: string, format: ipv4,
                       x-kubernetes-validations: [{rule: self == oldSelf}]}
              mode: {type: string, enum: [a, b], default: a}
              level: {type: integer, format: int32, enum: [1, 2], nullable: true}
              ratio: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 1}
              text: {type: string, minLength: 0}
              from: {type: string, format: date-time, default: "2020-01-01T00:00:00Z"}
              port: {x-kubernetes-int-or-string: true, default: 80}
              cpu:
                anyOf: [{type: integer}, {type: string}]
                pattern: ^[0-9]+([KMGTPE]i|m)?$
                x-kubernetes-int-or-string: true
                default: 1Gi
              flock:
                type: object
                default: {}
                x-kubernetes-map-type: atomic
                properties: {maxSize: {type: integer, default: 2}}
              nests:
                type: array
                maxItems: 5
                default: [{nestName: first}]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [nestName]
                items: {type: object, required: [nestName], properties: {nestName: {type: string}}}
              tags: {type: array, default: [], x-kubernetes-list-type: set, items: {type: string}}
              sizes: {type: object, default: {a: 1}, additionalProperties: {type: integer}}
              either:
                type: object
                oneOf: [{required: [a]}, {required: [b]}]
                properties: {a: {type: boolean}, b: {type: string, format: byte}}
              object: {type: object, x-kubernetes-embedded-resource: true,
                       x-kubernetes-preserve-unknown-fields: true}
              anything: {x-kubernetes-preserve-unknown-fields: true}
              nothing: {type: object}
              odd: {type: object, properties: {'quo"te': {type: string}}}
          status:
            type: object
            required: [size]
            properties:
              size: {type: integer}
              condition: {type: string}
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type]
                  properties:
                    type: {type: string, enum: [Up]}
                    status: {type: string}
                    severity: {type: string}
"""


@pytest.fixture
def original():
    [crd] = yaml.load(ORIGINAL)
    [version] = crd["spec"]["versions"]
    text = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["text"]
    text |= {"default": HOSTILE, "description": HOSTILE}
    old = {
        "name": "v1beta1",
        "storage": False,
        "deprecated": True,
        "deprecationWarning": HOSTILE[:5],
    }
    crd["spec"]["versions"].append(copy.deepcopy(version) | old)
    return crd


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import the CRDs, and return the module."""
    monkeypatch.setattr(kw.model.resource, "registered_kinds", {})

    def load(*originals):
        path = tmp_path / f"kinds_{len(list(tmp_path.glob('*.py')))}.py"
        path.write_text(owned_module_for(list(originals)).source, encoding="utf-8")
        return import_file(path, monkeypatch)

    return load


def operator_for(module):
    kinds = [cls for cls in vars(module).values() if hasattr(cls, "__api__")]
    operator = kw.Operator("op", kinds=kinds)
    hubs = {}
    for cls in kinds:
        hub = hubs.setdefault(cls.__api__.name, cls)
        if hub is not cls:
            operator.conversion(cls, hub)
    return operator


def comparable(schema):
    """Leave out what a regenerated schema may spell in another way."""
    same = {"format": "int64", "x-kubernetes-list-type": "atomic", "properties": {}}
    result = {key: value for key, value in schema.items() if same.get(key, same) != value}
    result.pop("description", None)
    result.pop("nullable", None)
    properties = result.get("properties", {})
    required = [key for key in result.pop("required", ()) if "default" not in properties[key]]
    result["required"] = sorted(required)
    result["x-kubernetes-validations"] = sorted(
        sorted(rule.items()) for rule in result.get("x-kubernetes-validations", ())
    )
    result["properties"] = {key: comparable(inner) for key, inner in properties.items()}
    for key in ("items", "additionalProperties"):
        if isinstance(result.get(key), dict):
            result[key] = comparable(result[key])
    return result


def assert_same_but_for_the_status(original, regenerated):
    assert regenerated["spec"]["names"] == original["spec"]["names"]
    versions = {version["name"]: version for version in regenerated["spec"]["versions"]}
    for before in original["spec"]["versions"]:
        after = versions[before["name"]]
        schemas = [comparable(version["schema"]["openAPIV3Schema"]) for version in (before, after)]
        for schema in schemas:
            for key in ("apiVersion", "kind", "status"):
                schema["properties"].pop(key, None)
            schema["properties"].setdefault("metadata", comparable({"type": "object"}))
            schema["required"] = [key for key in schema["required"] if key != "metadata"]
        assert schemas[1] == schemas[0]
        assert after.items() >= (before | {"schema": after["schema"]}).items()


def test_the_classes_generate_the_same_crd(original, load):
    module = load(original)
    [regenerated] = crds(operator_for(module), Options(name="a", namespace="a"))
    assert_same_but_for_the_status(original, regenerated)
    assert owned_module_for([original]).breaking_changes == []
    assert "operator.conversion(GooseV1beta1, Goose)\n" in module.__doc__
    assert module.Goose.__api__.scale == kw.Scale(spec="flock.max_size", status="size")
    spec = module.GooseSpec(host_ip="10.0.0.1")
    assert (spec.text, spec.nests[0].nest_name, spec.cpu) == (HOSTILE, "first", kw.Quantity("1Gi"))


async def test_a_ported_operator_takes_over_what_the_earlier_one_stored(original, load, world):
    await install(world.cluster, [original])
    untyped = await world.client.kind("port.test/v1", "Goose")
    data = {"metadata": {"name": "a"}, "spec": {"hostIP": "10.0.0.1"}}
    goose = await world.client.create(kw.from_dict(data, untyped))
    condition = {"type": "Up", "severity": "low"}
    status = {"size": 1, "conditions": [condition]}
    await world.client.patch(goose, {"status": status}, subresource="status")

    module = load(original)
    operator = operator_for(module)

    @operator.reconciler(module.Goose)
    async def reconcile(goose, ctx):
        goose.status.size = goose.spec.flock.max_size

    async with world.run(operator, install_crds=True):
        await world.reaches(goose)
    after = (await world.get(goose)).to_dict()
    assert after["spec"] == goose.to_dict()["spec"]
    assert (after["status"]["size"], after["status"]["conditions"][0]) == (2, condition)


def test_a_crd_that_accepts_anything_still_does(original, load):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True}
    original["spec"]["versions"] = [version | {"schema": {"openAPIV3Schema": anything}}]
    [regenerated] = crds(operator_for(load(original)), Options(name="a", namespace="a"))
    schema = regenerated["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert schema["x-kubernetes-preserve-unknown-fields"]
    assert schema["properties"]["status"]["x-kubernetes-preserve-unknown-fields"]


def test_the_command_warns_of_what_would_break_and_never_overwrites(original, tmp_path):
    for version in original["spec"]["versions"]:
        status = version["schema"]["openAPIV3Schema"]["properties"]["status"]
        del status["properties"]["conditions"]["items"]["properties"]["type"]
    (tmp_path / "crd.yaml").write_text(yaml.dump([original]))
    command = "import", "--own", tmp_path / "crd.yaml", "-o", tmp_path / "kinds.py"
    assert (
        "warning: geese.port.test: v1 .status.conditions[].severity is gone" in cli(*command).stderr
    )
    (tmp_path / "kinds.py").write_text(edited := (tmp_path / "kinds.py").read_text() + "# Mine.\n")
    assert "kinds.py exists" in refusal(cli(*command))
    assert "was not written by this command" in refusal(cli(command[0], *command[2:]))
    assert (tmp_path / "kinds.py").read_text() == edited


@pytest.mark.slow
def test_the_module_passes_the_checkers(original, load, tmp_path):
    path = load(original).__file__
    for tool in (["ruff", "check", "--isolated"], ["mypy", "--strict"]):
        subprocess.run([sys.executable, "-m", *tool, path], cwd=tmp_path, check=True)


@pytest.fixture
def empty_cluster():
    """Other tests install some of the same CRDs in the clusters that they share."""
    with LocalCluster(controllers=False, node=False) as cluster:
        yield cluster


@pytest.mark.slow
@pytest.mark.long
def test_real_crds_are_generated_again_and_the_server_accepts_them(corpus, load, empty_cluster):
    for path in sorted(corpus.glob("crds/*.yaml")):
        originals = {crd["metadata"]["name"]: crd for crd in yaml.load_objects(path)}
        operator = operator_for(load(*originals.values()))
        regenerated = crds(operator, Options(name="a", namespace="a", descriptions=False))
        for crd in regenerated:
            assert_same_but_for_the_status(originals[crd["metadata"]["name"]], crd)
        empty_cluster.kubectl("create", "--dry-run=server", "-f-", input=yaml.dump(regenerated))
