"""Computes the contract, which records what a release promises, and finds what would break it.

The contract has one part for each file in `contract/`. A part maps each subject, such as a function
or a flag, to a list of facts about it, such as "returns int". A change may add subjects and facts,
but must never lose one. The CRDs are the exception: they are recorded whole, and compared by the
same check that `kubewright manifests` offers to users.
"""

import importlib
import json
import pkgutil
import re
import tomllib
import types
from unittest import mock

import yaml

import kubewright as kw
from kubewright import k8s, workloads
from kubewright.k8s.apps.v1 import StatefulSet
from kubewright.manifests.compatibility import breaking_changes
from kubewright.manifests.formats import helm
from kubewright.manifests.formats.release import Release
from kubewright.manifests.options import Options
from kubewright.model.resource import pluralize
from kubewright.operators import hello, services
from kubewright.operators.hostnames import owner_hash
from kubewright.operators.opensearch.record import Record
from kubewright.operators.postgres.identity import ClusterIdentity, Restore
from kubewright.operators.services import placement
from kubewright.operators.services.backends.catalog import BACKENDS
from kubewright.operators.services.backends.protocols import OWNER_TAG
from kubewright.runtime.base import well_known
from kubewright.runtime.manager import metrics
from kubewright.workloads import naming, records
from tools import surface
from tools.reasons import reasons_in

FOLDER = surface.ROOT / "contract"
HEADER = "# Written by `make contract`. See CONTRIBUTING.md before you change a line by hand.\n"
NEEDS = "needs"
"""The first word of a fact that requires something of the user.

Unlike other facts, such a one may be removed, but must never be added.
"""
_STORED_KEY = r"[a-z.]*kubewright\.dev/[-a-z]*"
"""Matches the key of one of kubewright's labels or annotations."""
_PROJECT_KEY = r'project_setting\("([^"]+)"\)'


def facts_of(obj):
    """Return the facts about one Python definition, as the library griffe has parsed it."""
    facts = [f"{surface.async_prefix(obj)}{obj.kind.value}"]
    if obj.is_attribute and obj.annotation:
        facts.append(f"of type {surface.annotation(obj)}")
    if obj.is_attribute and obj.parent.is_module:
        facts.append(f"stands for {obj.value}")
    if obj.is_function:
        facts.append(f"returns {obj.returns}")
    if obj.is_class:
        facts += [f"is a {base}" for base in obj.bases]
        for field in obj.attributes.values():
            is_field = "property" not in field.labels and not field.name.startswith("_")
            if is_field and field.annotation and field.value is None:
                facts.append(f"{NEEDS} {field.name}")
    for position, parameter in enumerate(surface.parameters(obj), 1):
        facts += _parameter_facts(position, parameter)
    return list(dict.fromkeys(facts))


def _parameter_facts(position, parameter):
    without_default = surface.format_parameter(parameter).partition(" = ")[0]
    yield f"takes {without_default}"
    if parameter.required:
        yield f"{NEEDS} {parameter.name}"
    else:
        yield f"{parameter.name}={parameter.default}"
    if parameter.kind.value.startswith("positional"):
        yield f"place {position} is {parameter.name}"


def _python_part():
    part = {path: facts_of(obj) for path, obj in surface.python_names()}
    for package in surface.operators().values():
        part[package.__name__] = sorted(package.__all__)
    return part


def _commands_part():
    """Return the facts about the commands, the extras, a project's keys and a chart's values."""
    part = {}
    for command in surface.commands():
        part[command.words] = list(_command_facts(command.arguments))
        for argument in command.arguments:
            for name in _names_of(argument):
                part[f"{command.words} {name}"] = list(_argument_facts(argument))
    project = tomllib.loads((surface.ROOT / "pyproject.toml").read_text())["project"]
    part["extras"] = sorted(project["optional-dependencies"])
    part["[tool.kubewright]"] = _project_keys()
    chart = helm.files(hello.operator, Options(name="a", namespace="a"), Release("1.0.0", "", []))
    values = json.loads(chart["values.schema.json"])["properties"]
    for name, value in values.items():
        part[f"a chart's {name}"] = [value["type"], *value.get("properties", ())]
    return part


def _names_of(argument):
    return argument.option_strings or [argument.dest]


def _command_facts(arguments):
    for argument in arguments:
        if argument.required:
            yield f"{NEEDS} {_names_of(argument)[-1]}"
    positional = [argument for argument in arguments if not argument.option_strings]
    for position, argument in enumerate(positional, 1):
        yield f"place {position} is {argument.dest}"


def _argument_facts(argument):
    yield "a switch" if argument.nargs == 0 else "a value"
    if not argument.required:
        yield f"default {argument.default!r}"
    if argument.choices:
        yield f"{NEEDS} one of its choices"
        for choice in argument.choices:
            yield f"takes {choice}"


def _modules(package):
    for info in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if ".agent." not in info.name:  # Those modules run in a database's pods.
            yield importlib.import_module(info.name)


def _stored_part():
    """Return the facts about everything that is stored in users' clusters and clouds."""
    found = {}
    packages = (
        "kubewright.runtime",
        "kubewright.workloads",
        *(module.__name__ for module in surface.operators().values()),
    )
    for package in packages:
        found[package.rpartition(".")[2]] = sorted(_stored_constants(package))
    for record in (ClusterIdentity, Restore, Record):
        declared = record.__fields__.values()
        fields = [f"has {field.name}" for field in declared]
        fields += [f"{NEEDS} {field.name}" for field in declared if field.required]
        found[f"{record.__name__} in {records.KEY}"] = fields
    return found | _derived_names()


def _stored_constants(package):
    """Return the labels, annotations and metrics that are module constants in a package."""
    names = set()
    for module in _modules(importlib.import_module(package)):
        for value in vars(module).values():
            if isinstance(value, str) and re.fullmatch(_STORED_KEY, value):
                names.add(value)
            elif isinstance(value, kw.Gauge):
                names.add(f"metric {value.name}")
    return names


def _derived_names():
    """Return one sample result of each function whose results are stored, or name stored things.

    The subjects are recorded in `contract/`, so they cannot be reworded. A "mark" in them is an
    owner hash, and "a part" is the host name and label keys of a component, such as a pooler.
    """
    api = types.SimpleNamespace(kind="KIND", group="GROUP")
    bucket = services.Bucket(metadata=kw.ObjectMeta(name="name", namespace="space"))
    spec = {"installation": "home", "namespace": "a"}
    its_class = kw.from_dict({"spec": spec}, services.ServiceClass)
    return {
        **{
            f"name and mark in {b.name}": list(placement.place_in(bucket, its_class, b, "").id)
            for b in BACKENDS
        },
        "a mark in DNS and Cloudflare": [owner_hash("home", "space", "name")],
        "a digest": [workloads.digest("a", {"b": 1})],
        "a part": [naming.host(bucket, "part"), *naming.labels(bucket, "component")],
        "finalizers": [*well_known.finalizers("OPERATOR"), well_known.hold_finalizer("OPERATOR")],
        "the outcomes of a parent's Jobs": [well_known.job_outcomes("OPERATOR")],
        "a parent's shard label": [well_known.shard_label("OPERATOR")],
        "the owner annotation": [well_known.owner("OPERATOR", api, "NAMESPACE", "NAME")],
        "a parent's annotations": [
            well_known.inventory("OPERATOR"),
            well_known.timer("OPERATOR", "TIMER"),
        ],
        "the tag in a cloud": [OWNER_TAG],
        "the slot of default/a": [well_known.slot(("default", "a"))],
        "child_name of A.b": [kw.child_name(StatefulSet, "A.b")],
        "label_value of a/b": [kw.label_value("a/b")],
        "plurals": [pluralize(kind) for kind in ("Box", "Policy", "Key", "Ingress")],
    }


def _observed_part():
    """Return the names that users' alerts and scripts match: reasons, and the runtime's metrics."""
    source = surface.ROOT / "src/kubewright"
    folders = [source / "runtime", source / "workloads"]
    folders += [source / "operators" / name for name in surface.operators()]
    part = {f"reasons of {folder.name}": reasons_in(folder.rglob("*.py")) for folder in folders}
    part["reasons that operators share"] = reasons_in((source / "operators").glob("*.py"))
    return part | dict(_runtime_metrics())


def _runtime_metrics():
    """Yield each metric with its type and labels, as a manager with no controller exports it."""
    stats = metrics.ProcessStats(requests={}, webhooks={}, loop_stalls=0, is_ready=True)
    manager = mock.MagicMock(elector=None, shards=None)
    with mock.patch.object(metrics, "urlsplit"):
        for family in metrics._Collector(manager, stats).collect():  # noqa: SLF001
            labels = [f"by {label}" for label in family._labelnames]  # noqa: SLF001
            yield f"metric {family.name}", [f"a {family.type}", *labels]


def _project_keys():
    texts = [path.read_text() for path in (surface.ROOT / "src/kubewright").rglob("*.py")]
    return sorted({key for text in texts for key in re.findall(_PROJECT_KEY, text)})


def _builtin_part():
    """Return the fields of each generated class."""
    part = {}
    for module in _modules(k8s):
        group_version = module.__name__.removeprefix("kubewright.k8s.")
        for name, value in vars(module).items():
            is_model = isinstance(value, type) and issubclass(value, kw.Model)
            if is_model and value.__module__ == module.__name__:
                part[f"{group_version}.{name}"] = list(value.__fields__)
    return part


def current():
    """Return the contract that the code has now, without the part that needs a cluster."""
    packages = surface.operators().values()
    return {
        "python": _python_part(),
        "commands": _commands_part(),
        "stored": _stored_part(),
        "observed": _observed_part(),
        "k8s": _builtin_part(),
        "crds": [crd for module in packages for crd in surface.crds_of(module, descriptions=False)],
    }


def recorded():
    """Return the contract that is in `contract/`."""
    return {
        path.stem: yaml.load(path.read_text(), yaml.CSafeLoader) for path in FOLDER.glob("*.yaml")
    }


def breaks(old, new):
    """Return a message for each way in which the parts of a new contract break the old one."""
    messages = []
    if "crds" in new:
        messages += breaking_changes(old.get("crds", ()), new["crds"])
    for part in sorted(new.keys() - {"crds"}):
        for subject, old_facts in old.get(part, {}).items():
            messages += _broken_facts(subject, old_facts, new[part].get(subject))
    return messages


def _broken_facts(subject, old_facts, new_facts):
    if new_facts is None:
        yield f"{subject} is gone"
        return
    for fact in old_facts:
        if fact not in new_facts and not _is_requirement(fact):
            yield f"{subject}: no longer {fact}"
    for fact in new_facts:
        if fact not in old_facts and _is_requirement(fact):
            yield f"{subject}: now {fact}"


def _is_requirement(fact):
    return str(fact).startswith(f"{NEEDS} ")


class _Dumper(yaml.CSafeDumper):
    """Writes a repeated value in full each time, and never as a YAML alias."""

    def ignore_aliases(self, data):
        return True


def files(parts):
    """Return the text of each file in `contract/`, by its path."""
    options = {"default_flow_style": None, "sort_keys": False, "width": 140, "allow_unicode": True}
    return {
        FOLDER / f"{name}.yaml": HEADER + yaml.dump(part, Dumper=_Dumper, **options)
        for name, part in parts.items()
    }
