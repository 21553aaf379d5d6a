"""CEL rules in a schema, and the two mistakes that Python's view of the fields invites."""

import re
from typing import Any

from kubewright.model.annotations import Rule
from kubewright.model.base import camel_case
from kubewright.model.errors import DefinitionError

Json = dict[str, Any]

RULES = "x-kubernetes-validations"
UNCHANGED = Rule("self == oldSelf", "is immutable")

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
        _check(rule, schema, path)
        entry = {"rule": rule.rule} | ({"message": rule.message} if rule.message else {})
        schema[RULES] = [*schema.get(RULES, []), entry]
    return schema


def _check(rule: Rule, schema: Json, path: str) -> None:
    """Follows `self.a.b` only. The server compiles the rest."""
    uses = _FIELDS.findall(_STRING.sub("", rule.rule))
    tested = {chain for has, chain in uses if has}
    for _, chain in uses:
        part, walked = schema, ""
        for name in chain.split(".")[1:]:
            fields, walked = part.get("properties", {}), f"{walked}.{name}"
            if name not in fields and "__" not in name and (wire := camel_case(name)) in fields:
                raise DefinitionError(f"{path}: a rule uses wire names: {wire}, not {name}")
            if name not in fields or walked in (".metadata", ".apiVersion", ".kind"):
                break
            is_there = name in part.get("required", ()) or "default" in fields[name]
            if not (is_there or walked in tested):
                raise DefinitionError(
                    f"{path}: the rule {rule.rule!r} fails on an object that leaves out {name}; "
                    f"test for it with has(self{walked})"
                )
            part = fields[name]
