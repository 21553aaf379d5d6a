"""Describes generated model classes, and renders them as Python source.

The names and descriptions come from schemas that others wrote. They are always escaped or cleaned,
so that whatever they hold, they cannot become code.
"""

import graphlib
import itertools
import json
import keyword
import re
import textwrap
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

from kubewright.model.base import camel_case

LINE_WIDTH = 88
_INDENT = "    "
_MAX_NAME_LENGTH = 80
_MAX_DOCSTRING_INDENT = 16

_RESERVED_NAMES = {
    # An attribute with one of these names would shadow that name in the lines that follow it.
    "bool",
    "bytes",
    "datetime",
    "dict",
    "field",
    "float",
    "int",
    "kw",
    "list",
    "str",
    # These clash with a model's method or its constructor, or are refused by linters.
    "to_dict",
    "self",
    "l",
}


@dataclass
class Type:
    """The type of a generated field, and its default. Either `default` or `factory` is set."""

    annotation: str
    default: str = ""
    """The source of the value that an unset field reads as."""
    factory: str = ""
    """The source of what makes that value: `list`, `dict` or a class."""


SCALARS = {
    "string": Type("str", '""'),
    "integer": Type("int", "0"),
    "number": Type("float", "0.0"),
    "boolean": Type("bool", "False"),
}
"""The Python type for each scalar type of OpenAPI."""
ANY = Type("Any", "None")
BYTES = Type("bytes", 'b""')


@dataclass
class Attribute:
    """One field of a generated class."""

    wire_name: str
    type: Type
    doc: str = ""
    secret: bool = False
    """Whether reprs hide the field's value."""


@dataclass
class Class:
    """One generated class. Its base is "Model" or "Resource"."""

    name: str
    base: str
    keywords: dict[str, str | bool]
    """The keywords of the class statement, such as `group=`."""
    doc: str = ""
    attributes: list[Attribute] = field(default_factory=list)


def list_of(item: Type) -> Type:
    return Type(f"list[{item.annotation}]", factory="list")


def dict_of(value: Type) -> Type:
    return Type(f"dict[str, {value.annotation}]", factory="dict")


def optional(inner: Type) -> Type:
    return Type(f"{inner.annotation} | None", "None")


def snake_case(name: str) -> str:
    """Turn any wire name into a valid attribute name."""
    # These keep a word such as IPs, IPv4 or APIV3 from being split in the wrong place.
    name = re.sub(r"([A-Z]{2,})s(?![a-z])", r"\1S", name)
    name = re.sub(r"([A-Z]{2,})v([46])", r"\1V\2", name)
    name = name.replace("APIV3", "ApiV3")
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
    name = re.sub(r"[^a-z0-9]+", "_", name.lower())
    name = name[:_MAX_NAME_LENGTH].strip("_") or "value"
    if name[0].isdigit():
        return f"n_{name}"
    if keyword.iskeyword(name) or name in _RESERVED_NAMES:
        return f"{name}_"
    return name


def render(classes: Iterable[Class], prefix: str = "") -> str:
    """Return the source of the classes. `prefix` goes before the framework's names, as `kw.`."""
    return "\n\n".join(_render_class(cls, prefix) for cls in classes)


def in_dependency_order(classes: dict[str, Class]) -> list[Class]:
    """Order the classes so that each is defined before another uses it as a default factory."""
    dependencies = {}
    for name, cls in classes.items():
        factories = [attribute.type.factory for attribute in cls.attributes]
        dependencies[name] = [other for other in factories if other in classes and other != name]
    return [classes[name] for name in graphlib.TopologicalSorter(dependencies).static_order()]


def literal(value: object) -> str:
    """Return the source of a value, in ASCII, and with double quotes where that is simple."""
    return json.dumps(value) if isinstance(value, str) and value.isascii() else ascii(value)


def _render_class(cls: Class, prefix: str) -> str:
    keywords = [f"{key}={literal(value)}" for key, value in cls.keywords.items()]
    lines = [_render_call(f"class {cls.name}", [f"{prefix}{cls.base}", *keywords], "", ":")]
    class_doc = _render_docstring(cls.doc)
    if class_doc:
        lines += [class_doc, ""]
    for name, attribute in zip(_attribute_names(cls), cls.attributes, strict=True):
        lines.append(_render_attribute(name, attribute, cls.name, prefix))
        doc = _render_docstring(attribute.doc)
        if doc:
            lines.append(doc)
    if len(lines) == 1:
        lines.append(f"{_INDENT}pass")
    return "\n".join(lines).rstrip() + "\n"


def _attribute_names(cls: Class) -> list[str]:
    """Return a distinct Python name for each attribute. Names that would clash get a number."""
    taken = {"api_version", "kind", "metadata"} if cls.base == "Resource" else set()
    numbers = itertools.count(2)
    names = []
    for attribute in cls.attributes:
        name = snake_case(attribute.wire_name)
        stem = name.rstrip("_")
        while name in taken:
            name = f"{stem}_{next(numbers)}"
        taken.add(name)
        names.append(name)
    return names


def _render_attribute(name: str, attribute: Attribute, class_name: str, prefix: str) -> str:
    field_type = attribute.type
    assignment = f"{name}: {field_type.annotation} = "
    options = []
    if camel_case(name) != attribute.wire_name:
        options.append(f"name={literal(attribute.wire_name)}")
    if attribute.secret:
        options.append("secret=True")
    if field_type.factory == class_name:  # The class does not exist yet inside its own body.
        default = f"default_factory=lambda: {class_name}()"
    elif field_type.factory:
        default = f"default_factory={field_type.factory}"
    elif options:
        default = f"default={field_type.default}"
    else:
        return f"{_INDENT}{assignment}{field_type.default}"
    return _render_call(f"{assignment}{prefix}field", [default, *options], _INDENT)


def _render_call(head: str, arguments: list[str], indent: str, tail: str = "") -> str:
    """Return `head(arguments)tail`, wrapped as ruff would wrap it."""
    joined = ", ".join(arguments)
    one_line = f"{indent}{head}({joined}){tail}"
    if len(one_line) <= LINE_WIDTH:
        return one_line
    inner = f"{indent}{_INDENT}{joined}"
    if len(inner) > LINE_WIDTH:
        inner = "\n".join(f"{indent}{_INDENT}{argument}," for argument in arguments)
    return f"{indent}{head}(\n{inner}\n{indent}){tail}"


def _render_docstring(text: str) -> str:
    """Return `text` as a docstring inside a class, or nothing if it is empty."""
    lines = _wrap(_without_control_characters(text))
    if not lines:
        return ""
    body = "\n".join(lines).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    # A quote at either end must not touch the docstring's own quotes.
    if body.startswith('"'):
        body = f" {body}"
    if len(lines) > 1:
        body += "\n"
    elif body.endswith('"'):
        body += " "
    return textwrap.indent(f'"""{body}"""', _INDENT)


def _without_control_characters(text: str) -> str:
    return "".join(
        character
        for character in text.expandtabs(4)
        if character == "\n" or not unicodedata.category(character).startswith("C")
    )


def _wrap(text: str) -> list[str]:
    """Wrap each line of a description by itself, keeping its indentation."""
    width = LINE_WIDTH - len(_INDENT) - len('""" """')
    lines = []
    for line in text.strip().splitlines():
        indent = " " * min(len(line) - len(line.lstrip()), _MAX_DOCSTRING_INDENT)
        wrapped = textwrap.wrap(
            line.strip(),
            width,
            initial_indent=indent,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines += wrapped or [""]
    return lines
