"""What is public: Python names, commands and bundled operators."""

import argparse
import functools
import importlib
from pathlib import Path

import griffe

from kubewright.cli import COMMANDS, parser_for
from kubewright.cli.target import bundled
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options

ROOT = Path(__file__).parents[1]
MODULES = "kubewright", "kubewright.workloads", "kubewright.testing"
INTERNAL = {
    "Authority": "()",
    "Context": "()",
    "Fault": "() action match value cleared fits",
    "LocalCluster": "announce_kinds",
    "Operator": "source crds reconcilers webhooks conversions tasks",
    "PassResult": "()",
    "Reconciler": "() cleanup cleanup_when",
    "Running": "()",
    "SyncContext": "()",
}
"""Members that only the framework's own packages use. `()` is the constructor."""
_UNSEEN = "__init__", "__new__", "__post_init__", "__reduce__", "__repr__", "__rich_repr__"


@functools.cache
def _package():
    return griffe.load("kubewright", search_paths=[ROOT / "src"], allow_inspection=False)


def python_names():
    """Each public name's path, and its definition. A class comes before its members."""
    for path in MODULES:
        yield from _exports(path, _package().modules_collection[path])
    for name, fixture in _package()["testing.plugin"].functions.items():
        if name.startswith("kube_"):
            yield f"pytest fixture {name}", fixture
    # They are never imported, but only returned.
    for path in (
        "runtime.operator.Reconciler",
        "client.rest.streams.Completed",
        "testing.relay.Fault",
    ):
        yield from _with_members(path.rpartition(".")[2], _package()[path])


def _exports(path, module):
    for name in map(str, module.exports):
        yield from _with_members(f"{path}.{name}", _resolved(module[name]))


def _resolved(obj):
    return obj.final_target if obj.is_alias else obj


def _with_members(path, obj):
    yield path, obj
    if obj.is_module:
        yield from _exports(path, obj)
    elif obj.is_class:
        hidden = [base for base in obj.mro() if base.name in ("BaseContext", "Verdict")]
        members = {k: v for owner in (*hidden, obj) for k, v in owner.members.items()}
        for name, member in members.items():
            is_open = not name.startswith("_") or (
                name.endswith("__") and member.is_function and name not in _UNSEEN
            )
            if is_open and name not in INTERNAL.get(obj.name, "").split():
                yield f"{path}.{name}", member


def parameters(obj):
    """Of a function, or of a class's constructor. A model's are its fields."""
    if not (obj.is_class or obj.is_function):
        return []
    if obj.is_class:
        made_by = [obj.all_members.get(name) for name in ("__init__", "__new__")]
        if "()" in INTERNAL.get(obj.name, "") or not any(made_by):
            return []
        obj = _resolved(next(filter(None, made_by)))
    return list(obj.parameters)[obj.parent.is_class :]


def annotation(obj):
    """Without the bounds that `Annotated` adds."""
    found = obj.annotation
    return found.slice.elements[0] if str(found).startswith("Annotated[") else found


def spelled(parameter):
    stars = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
    default = "" if stars or parameter.default is None else f" = {parameter.default}"
    return f"{stars}{parameter.name}: {parameter.annotation}{default}"


def commands():
    """Each command's words, its parser, and its arguments."""

    def walk(words, parser):
        groups = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
        yield words, parser, [a for a in parser._actions if a not in groups and a.dest != "help"]
        for name, child in groups[0].choices.items() if groups else ():
            yield from walk(f"{words} {name}", child)

    for name in COMMANDS:
        yield from walk(name, parser_for(name)._subparsers._group_actions[0].choices[name])


def operators():
    return {name: importlib.import_module(f"kubewright.operators.{name}") for name in bundled()}


def crds_of(module, descriptions):
    options = Options(name=module.operator.name, namespace="default", descriptions=descriptions)
    return crds(module.operator, options)
