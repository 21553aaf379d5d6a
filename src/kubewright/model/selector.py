"""Parses label selectors, and evaluates them as the API server does, for reads from the cache."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from kubewright.model.errors import Error

Labels: TypeAlias = Mapping[str, str] | str
"""Labels that must all be present, or a selector such as `tier in (web,api),!canary`."""

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_TERM = (
    rf"(?P<negated>!?)\s*(?P<key>{_KEY})"
    rf"(?:\s*(?P<comparison>==?|!=)\s*(?P<value>{_NAME})?"
    r"|\s+(?P<membership>in|notin)\s*\((?P<values>[^()]*)\))?"
)


class Term(NamedTuple):
    """One requirement of a selector, such as `tier in (web,api)` or `!canary`."""

    key: str
    values: tuple[str, ...]
    """The values to compare with. With none, the term asks only whether the key exists."""
    wanted: bool
    """False negates the term, as in `!=`, `notin` and `!key`."""

    def __str__(self) -> str:
        if len(self.values) == 1:
            operator = "=" if self.wanted else "!="
            return f"{self.key}{operator}{self.values[0]}"
        if self.values:
            operator = "in" if self.wanted else "notin"
            return f"{self.key} {operator} ({','.join(self.values)})"
        return self.key if self.wanted else f"!{self.key}"

    def expression(self) -> dict[str, object]:
        """Return this term as a LabelSelectorRequirement in wire form."""
        if self.values:
            operator = "In" if self.wanted else "NotIn"
            return {"key": self.key, "operator": operator, "values": list(self.values)}
        return {"key": self.key, "operator": "Exists" if self.wanted else "DoesNotExist"}


@dataclass(frozen=True)
class Selector:
    """A label selector, which matches when all of its terms do. With none it matches anything."""

    terms: frozenset[Term] = frozenset()

    @classmethod
    def of(cls, labels: Labels | None) -> "Selector":
        """Parse and validate a selector, or raise `Error`."""
        if isinstance(labels, str):
            # This splits at the commas that are not inside parentheses.
            parts = re.findall(r"(?:[^,(]|\([^)]*\)?)+", labels)
            terms = [_parse_term(part.strip()) for part in parts if part.strip()]
        else:
            terms = [Term(key, (value,), wanted=True) for key, value in (labels or {}).items()]
        for key, values, _ in terms:
            if not re.fullmatch(_KEY, key):
                raise Error(f"{key!r} cannot be the key of a label")
            for value in values:
                if value and not re.fullmatch(_NAME, value):
                    raise Error(f"{value!r} cannot be the value of a label; see kw.label_value")
        return cls(frozenset(terms))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for key, values, wanted in self.terms:
            found = labels.get(key) in values if values else key in labels
            if found != wanted:
                return False
        return True

    def covers(self, other: "Selector") -> bool:
        """Tell whether everything that `other` matches is sure to match this selector too."""
        # A term that requires a value also requires that the key exists.
        present = {Term(term.key, (), True) for term in other.terms if term.wanted and term.values}
        return self.terms <= other.terms | present

    def expressions(self) -> list[dict[str, object]]:
        """Return the terms as the `matchExpressions` of a LabelSelector."""
        return [term.expression() for term in sorted(self.terms)]

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(self.terms | other.terms)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __str__(self) -> str:
        return ",".join(sorted(map(str, self.terms)))


EVERYTHING = Selector()


def is_key(text: str) -> bool:
    """Tell whether a label can have this key."""
    return re.fullmatch(_KEY, text) is not None


def _parse_term(text: str) -> Term:
    match = re.fullmatch(_TERM, text)
    if match is None or (match["negated"] and (match["comparison"] or match["membership"])):
        raise Error(f"{text!r} is not a label selector, like a=b, a!=b, a in (b,c), a or !a")
    negated, key, comparison, value, membership, values = match.groups()
    if membership:
        choices = {choice.strip() for choice in values.split(",")}
        return Term(key, tuple(sorted(choices)), membership == "in")
    if comparison:
        return Term(key, (value or "",), comparison != "!=")
    return Term(key, (), not negated)
