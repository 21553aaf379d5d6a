"""Label selectors, as the API server reads them and as a cache must evaluate them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from kubewright.model.errors import Error

Labels: TypeAlias = Mapping[str, str] | str
"""Labels that must all be present, or a selector such as `tier in (web,api),!canary`."""

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_TERM = rf"(!?)\s*({_KEY})(?:\s*(==?|!=)\s*({_NAME})?|\s+(in|notin)\s*\(([^()]*)\))?"


class Term(NamedTuple):
    key: str
    values: tuple[str, ...]
    """Empty to ask only whether the key exists."""
    wanted: bool

    def __str__(self) -> str:
        if len(self.values) == 1:
            return f"{self.key}{'=' if self.wanted else '!='}{self.values[0]}"
        if self.values:
            return f"{self.key} {'in' if self.wanted else 'notin'} ({','.join(self.values)})"
        return self.key if self.wanted else f"!{self.key}"


@dataclass(frozen=True)
class Selector:
    terms: frozenset[Term] = frozenset()

    @classmethod
    def of(cls, labels: Labels | None) -> "Selector":
        if isinstance(labels, str):
            parts = re.findall(r"(?:[^,(]|\([^)]*\)?)+", labels)
            terms = [_parse(part.strip()) for part in parts if part.strip()]
        else:
            terms = [Term(key, (value,), True) for key, value in (labels or {}).items()]
        for key, values, _ in terms:
            if not re.fullmatch(_KEY, key):
                raise Error(f"{key!r} cannot be the key of a label")
            for value in values:
                if value and not re.fullmatch(_NAME, value):
                    raise Error(f"{value!r} cannot be the value of a label; see kw.label_value")
        return cls(frozenset(terms))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for key, values, wanted in self.terms:
            if (labels.get(key) in values if values else key in labels) != wanted:
                return False
        return True

    def covers(self, other: "Selector") -> bool:
        """Whether all that `other` matches is sure to match this too."""
        present = {Term(term.key, (), True) for term in other.terms if term.wanted and term.values}
        return self.terms <= other.terms | present

    def expressions(self) -> list[dict[str, object]]:
        """As the `matchExpressions` of a LabelSelector."""
        return [
            {"key": key, "operator": "In" if wanted else "NotIn", "values": list(values)}
            if values
            else {"key": key, "operator": "Exists" if wanted else "DoesNotExist"}
            for key, values, wanted in sorted(self.terms)
        ]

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


def _parse(text: str) -> Term:
    match = re.fullmatch(_TERM, text)
    if match is None or (match[1] and (match[3] or match[5])):
        raise Error(f"{text!r} is not a label selector, like a=b, a!=b, a in (b,c), a or !a")
    negated, key, comparison, value, membership, values = match.groups()
    if membership:
        return Term(key, tuple(sorted({v.strip() for v in values.split(",")})), membership == "in")
    if comparison:
        return Term(key, (value or "",), comparison != "!=")
    return Term(key, (), not negated)
