"""CEL rules in a schema, where they must see the fields as the Python types show them."""

import re
from typing import Any

from kubewright.model.annotations import Rule
from kubewright.model.base import camel_case
from kubewright.model.errors import DefinitionError

Json = dict[str, Any]

_RULES = "x-kubernetes-validations"
_STRING = re.compile(r"""'(\\.|[^'\\])*'|"(\\.|[^"\\])*\"""")
_FIELDS = re.compile(r"(\bhas\(\s*)?\b(?:self|oldSelf)((?:\.\w+)+)")
_CEL_WORDS = (
    "true false null in as break const continue else for function if import let loop package "
    "namespace return var void while"
)


def stays_present(name: str) -> Rule:
    """A rule on a field runs only while the field is there both before and after."""
    escaped = f"__{name}__" if name in _CEL_WORDS.split() else name.replace("__", "__underscores__")
    for character, word in ((".", "dot"), ("-", "dash"), ("/", "slash")):
        escaped = escaped.replace(character, f"__{word}__")
    return Rule(f"has(self.{escaped}) == has(oldSelf.{escaped})", f"{name} is immutable")


def with_rules(schema: Json, rules: list[Rule], path: str) -> Json:
    for rule in rules:
        entry = {"rule": rule.rule} | ({"message": rule.message} if rule.message else {})
        schema[_RULES] = [*schema.get(_RULES, []), entry]
    uses = [use for rule in rules for use in _FIELDS.findall(_STRING.sub("", rule.rule))]
    tested = {chain for has, chain in uses if has}
    for _, chain in uses:
        part, walked = schema, ""
        for name in chain.split(".")[1:]:
            fields, walked = part.get("properties", {}), f"{walked}.{name}"
            if name not in fields:
                if "__" not in name and (wire := camel_case(name)) in fields:
                    raise DefinitionError(f"{path}: a rule uses wire names: {wire}, not {name}")
                break
            if walked not in tested and name not in part.get("required", ()):
                _default_to_empty(fields[name])
            part = fields[name]
    return schema


def _default_to_empty(field: Json) -> None:
    """An unset list or map reads as empty in Python, but a rule that reads it would fail."""
    if not field.get("nullable") and (
        field.get("type") == "array" or "additionalProperties" in field
    ):
        field.setdefault("default", [] if field["type"] == "array" else {})
