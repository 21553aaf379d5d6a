"""Names that the API server will accept."""

import hashlib
import re
from typing import TYPE_CHECKING, Annotated

from kubewright.model.annotations import Schema

if TYPE_CHECKING:
    from kubewright.model.resource import Resource

DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"

Label = Annotated[str, Schema(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")]
"""A field that holds a DNS label, such as a namespace's name."""
ObjectName = Annotated[str, Schema(max_length=253, pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")]
"""A field that names an object."""

_SUBDOMAIN = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*"
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?", re.ASCII)
_RULES = {
    ("", "Service"): (63, rf"(?=[a-z]){DNS_LABEL}"),
    ("", "Namespace"): (63, DNS_LABEL),
    # Older controllers, such as 1.31's, add 11 characters to name its ReplicaSets, without cutting.
    ("apps", "Deployment"): (242, _SUBDOMAIN),
    # Their controllers put the name, and up to 11 more characters, into a label of each pod.
    ("apps", "StatefulSet"): (52, DNS_LABEL),
    ("batch", "CronJob"): (52, _SUBDOMAIN),
    ("batch", "Job"): (63, _SUBDOMAIN),
}


def child_name(kind: "type[Resource]", *parts: str) -> str:
    """Join `parts` with dashes into a name that works for `kind`.

    A name that already works is kept. Any other is cleaned, cut and ended with a hash of the whole,
    so that different names stay different. The result for a given input never changes.
    """
    limit, pattern = _RULES.get((kind.__api__.group, kind.__api__.kind), (253, _SUBDOMAIN))
    name = "-".join(parts)
    if len(name) <= limit and re.fullmatch(pattern, name):
        return name
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return _hashed(stem if stem[:1].isalpha() else f"x{stem}", name, limit)


def label_value(text: str) -> str:
    """`text` as a label's value: kept if it is one, otherwise cut and ended with a hash."""
    if len(text) <= 63 and _LABEL_VALUE.fullmatch(text):
        return text
    return _hashed(re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-") or "x", text, 63)


def _hashed(stem: str, whole: str, limit: int) -> str:
    digest = hashlib.sha256(whole.encode(errors="replace")).hexdigest()[:8]
    return f"{stem[: limit - 9].rstrip('-')}-{digest}"


def pluralize(kind: str) -> str:
    """The default plural. It is part of stored objects' addresses, so this rule never changes."""
    word = kind.lower()
    if word.endswith(("s", "x", "z", "ch", "sh")):
        return f"{word}es"
    if re.search(r"[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}s"
