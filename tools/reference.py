"""The reference pages, from docstrings, help texts and schemas."""

import argparse
import json
import re

from kubewright.cli import COMMANDS
from tools import surface

FOLDER = surface.ROOT / "docs/reference"
HEADER = "<!-- Written by `make contract`. Change the code, and not this page. -->\n\n"


def _cell(text):
    return " ".join(str(text).split()).replace("|", "\\|").replace("<", "&lt;")


def _table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in lines) if rows else ""


def _signature(name, obj):
    if obj.is_module:
        return name
    if obj.is_attribute:
        return f"{name}: {surface.annotation(obj)}" if obj.annotation else name
    words, is_open = [], True
    for parameter in surface.parameters(obj):
        words += ["*"] * (is_open and parameter.kind.value == "keyword-only")
        is_open &= parameter.kind.value.startswith("positional")
        words.append(surface.spelled(parameter))
    if obj.is_class:
        return f"class {name}({', '.join(words)})" if words else f"class {name}"
    return f"{'async ' * ('async' in obj.labels)}{name}({', '.join(words)}) -> {obj.returns}"


def _api():
    yield "# Python API\n"
    yield (
        "Only the names on this page, the built-in kinds in `kubewright.k8s`, and the kinds and "
        "`operator` of each package in `kubewright.operators` are public.\n"
    )
    section = ""
    for path, obj in surface.python_names():
        homes = [module for module in surface.MODULES if path.startswith(f"{module}.")]
        home = homes[-1] if homes else "pytest fixtures" if " " in path else "Returned by others"
        if home != section:
            yield f"## {(section := home)}\n"
        name = path.removeprefix(f"{home}.").removeprefix("pytest fixture ")
        text = obj.docstring.value if obj.docstring else ""
        text = re.sub(r"\n    (\w+):", r"\n- `\1`:", text.replace("Args:\n", "\n")).replace(
            "\n\n\n", "\n\n"
        )
        if obj.name.startswith("__") and obj.name not in ("__call__", "__init_subclass__"):
            continue
        if not text and obj.name in (given.name for given in surface.parameters(obj.parent)):
            continue  # the constructor shows it
        if "." in name:
            owner, _, member = name.partition(".")
            signature = _signature(f"{owner}.{member}", obj)
            yield f"- `{signature}`" + f"  \n{text}".rstrip().replace("\n", "\n  ").replace(
                "\n  \n", "\n\n"
            )
        else:
            yield f"\n### {name}\n\n`{_signature(name, obj)}`\n\n{text}\n"


def _commands():
    yield "# Command line\n\n[Commands](../framework/commands.md) says how they fit together.\n"
    for words, parser, arguments in surface.commands():
        yield f"## kubewright {words}\n"
        if words in COMMANDS:
            yield f"{' '.join(parser.description.split())}\n"
        yield _table(["Argument", "Meaning"], [_argument(argument) for argument in arguments])


def _argument(argument: argparse.Action):
    value = "\\|".join(argument.choices or ()) or argument.metavar or argument.dest.upper()
    spelling = f"{', '.join(argument.option_strings)} {value * (argument.nargs != 0)}".strip()
    needed = " (required)" * (argument.required and bool(argument.option_strings))
    return f"`{spelling}`{needed}", _cell((argument.help or "") % {})


def _fields(schema, path):
    for name, field in schema.get("properties", {}).items():
        inner, here = field, f"{path}{name}"
        while part := inner.get("items") or inner.get("additionalProperties"):
            inner, here = part, here + ("[]" if "items" in inner else ".*")
            if inner is True:
                inner = {}
        notes = ["required"] * (name in schema.get("required", ()))
        if field.get("default", {}) not in ({}, [], ""):
            notes.append(f"default `{_cell(json.dumps(field['default']))}`")
        rules = [r.get("message", r["rule"]) for r in field.get("x-kubernetes-validations", ())]
        is_foreign = name in (
            "affinity",
            "tolerations",
            "topologySpreadConstraints",
            "resources",
            "conditions",
        )
        kind = ", ".join(f"`{v}`" for v in inner.get("enum", ())) or inner.get("type", "any")
        kind = "integer or string" if inner.get("x-kubernetes-int-or-string") else kind
        is_secret = inner.get("properties", {}).keys() == {"name", "key"}
        kind = "a Secret's `name` and `key`" if is_secret else kind
        text = field.get("description") or inner.get("description", "")
        text += "".join(f" Rule: {rule}." for rule in rules)
        yield f"`{here}`", "; ".join([kind, *notes]), _cell(text)
        if not (is_foreign or is_secret):
            yield from _fields(inner, f"{here}.")


def _kinds(name, module):
    yield f"# The kinds of `{name}`\n"
    yield (
        "`kubectl explain` also shows each field's bounds, and the subfields of the types that "
        "come from a pod's spec, such as `affinity`.\n"
    )
    for crd in surface.crds_of(module, True):
        spec, [version] = crd["spec"], crd["spec"]["versions"]
        schema = version["schema"]["openAPIV3Schema"]
        yield f"## {spec['names']['kind']}\n"
        yield f"`{spec['group']}/{version['name']}`, scope {spec['scope']}."
        yield f"{schema['description']}\n"
        own = {key: schema["properties"][key] for key in ("spec", "status")}
        yield _table(["Field", "Type", "Meaning"], list(_fields(schema | {"properties": own}, "")))


def files():
    operators = surface.operators()
    pages = {"api": _api(), "commands": _commands()}
    pages |= {name: _kinds(name, module) for name, module in operators.items()}
    texts = {name: re.sub(r"\n{3,}", "\n\n", "\n".join(page)) for name, page in pages.items()}
    return {FOLDER / f"{name}.md": f"{HEADER}{text.strip()}\n" for name, text in texts.items()}
