"""What a release promises, as facts about names. A change may add facts, and never lose one."""

import importlib
import json
import pkgutil
import re
import tomllib
import types

import yaml

import kubewright as kw
from kubewright import k8s, workloads
from kubewright.k8s.apps.v1 import StatefulSet
from kubewright.manifests.compatibility import breaking_changes
from kubewright.manifests.formats import Release, helm
from kubewright.manifests.options import Options
from kubewright.model.names import pluralize
from kubewright.operators import hello, services
from kubewright.operators.hostnames import owner_hash
from kubewright.operators.opensearch.record import Record
from kubewright.operators.postgres.lineage import Lineage, Restore
from kubewright.operators.services import placing
from kubewright.operators.services.backends import BACKENDS
from kubewright.operators.services.backends.protocols import TAG
from kubewright.runtime.base import well_known
from kubewright.workloads import naming, records
from tools import surface

FOLDER = surface.ROOT / "contract"
HEADER = "# Written by `make contract`. See CONTRIBUTING.md before you change a line by hand.\n"
NEEDS = "needs"
"""Starts a demand on the user. Those go the other way: one may be lost, and none added."""


def facts_of(obj):
    facts = [f"{'async ' * ('async' in obj.labels)}{obj.kind.value}"]
    if obj.is_attribute and obj.annotation:
        facts.append(f"of type {surface.annotation(obj)}")
    if obj.is_attribute and obj.parent.is_module:
        facts.append(f"stands for {obj.value}")
    if obj.is_function:
        facts.append(f"returns {obj.returns}")
    if obj.is_class:
        facts += [f"is a {base}" for base in obj.bases]
        fields = [a for a in obj.attributes.values() if a.annotation and a.value is None]
        facts += [f"{NEEDS} {field.name}" for field in fields if not field.name.startswith("_")]
    for place, given in enumerate(surface.parameters(obj), 1):
        facts.append(f"takes {surface.spelled(given).partition(' = ')[0]}")
        facts.append(f"{NEEDS} {given.name}" if given.required else f"{given.name}={given.default}")
        facts += [f"place {place} is {given.name}"] * given.kind.value.startswith("positional")
    return list(dict.fromkeys(facts))


def _python():
    found = {path: facts_of(obj) for path, obj in surface.python_names()}
    return found | {m.__name__: sorted(m.__all__) for m in surface.operators().values()}


def _spellings(argument):
    return argument.option_strings or [argument.dest]


def _commands():
    found = {}
    for words, _, arguments in surface.commands():
        found[words] = [f"{NEEDS} {_spellings(a)[-1]}" for a in arguments if a.required]
        by_place = [a.dest for a in arguments if not a.option_strings]
        found[words] += [f"place {place} is {name}" for place, name in enumerate(by_place, 1)]
        for argument in arguments:
            facts = ["a switch" if argument.nargs == 0 else "a value"]
            facts += [f"default {argument.default!r}"] * (not argument.required)
            facts += [f"{NEEDS} one of its choices"] * bool(argument.choices)
            facts += [f"takes {choice}" for choice in argument.choices or ()]
            found |= {f"{words} {name}": list(facts) for name in _spellings(argument)}
    project = tomllib.loads((surface.ROOT / "pyproject.toml").read_text())["project"]
    found["extras"] = sorted(project["optional-dependencies"])
    chart = helm.files(hello.operator, Options(name="a", namespace="a"), Release("1.0.0", "", []))
    values = json.loads(chart["values.schema.json"])["properties"]
    for name, value in values.items():
        found[f"a chart's {name}"] = [value["type"], *value.get("properties", ())]
    return found


def _modules(package):
    for info in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if ".agent." not in info.name:  # those run in a database's pods
            yield importlib.import_module(info.name)


def _stored():
    """Labels, annotations and metrics are found as constants, wherever they are defined."""
    found = {}
    packages = (
        "kubewright.runtime",
        "kubewright.workloads",
        *(module.__name__ for module in surface.operators().values()),
    )
    for package in packages:
        values = [v for m in _modules(importlib.import_module(package)) for v in vars(m).values()]
        names = {v for v in values if isinstance(v, str) and re.fullmatch(_MARK, v)}
        names |= {f"metric {v.name}" for v in values if isinstance(v, kw.Gauge)}
        found[package.rpartition(".")[2]] = sorted(names)
    for record in (Lineage, Restore, Record):
        fields = [f"has {field.name}" for field in record.__fields__.values()]
        fields += [
            f"{NEEDS} {field.name}" for field in record.__fields__.values() if field.required
        ]
        found[f"{record.__name__} in {records.KEY}"] = fields
    return found | _derived()


def _derived():
    """One result of each function whose results are stored, or name what is."""
    api = types.SimpleNamespace(kind="KIND", group="GROUP")
    bucket = services.Bucket(metadata=kw.ObjectMeta(name="name", namespace="space"))
    spec = {"installation": "home", "namespace": "a"}
    its_class = kw.from_dict({"spec": spec}, services.ServiceClass)
    return {
        **{
            f"name and mark in {b.name}": list(placing.place_in(bucket, its_class, b, "").id)
            for b in BACKENDS
        },
        "a mark in DNS and Cloudflare": [owner_hash("home", "space", "name")],
        "a digest": [workloads.digest("a", {"b": 1})],
        "a part": [naming.host(bucket, "part"), *naming.labels(bucket, "component")],
        "finalizers": [*well_known.finalizers("OPERATOR"), well_known.hold_finalizer("OPERATOR")],
        "a parent's shard label": [well_known.shard_label("OPERATOR")],
        "the owner annotation": [well_known.owner("OPERATOR", api, "NAMESPACE", "NAME")],
        "the tag in a cloud": [TAG],
        "the slot of default/a": [well_known.slot(("default", "a"))],
        "child_name of A.b": [kw.child_name(StatefulSet, "A.b")],
        "label_value of a/b": [kw.label_value("a/b")],
        "plurals": [pluralize(kind) for kind in ("Box", "Policy", "Key", "Ingress")],
    }


_MARK = r"[a-z.]*kubewright\.dev/[-a-z]*"


def _builtin():
    return {
        f"{module.__name__.removeprefix('kubewright.k8s.')}.{name}": list(value.__fields__)
        for module in _modules(k8s)
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, kw.Model)
        if value.__module__ == module.__name__
    }


def current():
    crds = [crd for m in surface.operators().values() for crd in surface.crds_of(m, False)]
    parts = {"python": _python(), "commands": _commands(), "stored": _stored()}
    return parts | {"k8s": _builtin(), "crds": crds}


def recorded():
    return {p.stem: yaml.load(p.read_text(), yaml.CSafeLoader) for p in FOLDER.glob("*.yaml")}


def _demands(fact):
    return str(fact).startswith(f"{NEEDS} ")


def breaks(old, new):
    found = breaking_changes(old.get("crds", ()), new["crds"])
    for part in sorted(old.keys() - {"crds"}):
        for subject, facts in old[part].items():
            if (now := new[part].get(subject)) is None:
                found.append(f"{subject} is gone")
                continue
            found += [
                f"{subject}: no longer {f}" for f in facts if f not in now and not _demands(f)
            ]
            found += [f"{subject}: now {f}" for f in now if f not in facts and _demands(f)]
    return found


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def files(parts):
    options = {"default_flow_style": None, "sort_keys": False, "width": 140, "allow_unicode": True}
    return {
        FOLDER / f"{name}.yaml": HEADER + yaml.dump(part, Dumper=_Dumper, **options)
        for name, part in parts.items()
    }
