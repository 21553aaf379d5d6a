"""Makes names and label values that the API server accepts."""

import hashlib
import re
from typing import Annotated

from kubewright.model.annotations import Schema
from kubewright.model.meta import DNS_LABEL
from kubewright.model.resource import Resource

Label = Annotated[str, Schema(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")]
"""Use this type for a field that holds a DNS label, such as the name of a namespace."""
ObjectName = Annotated[str, Schema(max_length=253, pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")]
"""Use this type for a field that holds the name of an object."""

_SUBDOMAIN = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*"
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?", re.ASCII)
_MAX_LABEL_VALUE_LENGTH = 63
_HASH_LENGTH = 8

# The maximum length and the pattern of a name: for most kinds, and by group and kind for the rest.
_DEFAULT_NAME_RULE = (253, _SUBDOMAIN)
_NAME_RULES = {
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
    """Join `parts` with dashes into a name that is valid for `kind`.

    A name that is already valid is kept. Any other is cleaned up, shortened, and ended with a hash
    of the original, so that different names stay different. The result for a given input never
    changes between releases.
    """
    api = kind.__api__
    max_length, pattern = _NAME_RULES.get((api.group, api.kind), _DEFAULT_NAME_RULE)
    name = "-".join(parts)
    if len(name) <= max_length and re.fullmatch(pattern, name):
        return name
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    if not stem[:1].isalpha():
        stem = f"x{stem}"
    return _append_hash(stem, name, max_length)


def label_value(text: str) -> str:
    """Return `text` if it is a valid label value. Otherwise, shorten it and end it with a hash."""
    if len(text) <= _MAX_LABEL_VALUE_LENGTH and _LABEL_VALUE.fullmatch(text):
        return text
    stem = re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-") or "x"
    return _append_hash(stem, text, _MAX_LABEL_VALUE_LENGTH)


def _append_hash(stem: str, original: str, max_length: int) -> str:
    """Return as much of `stem` as fits before a dash and a hash of `original`."""
    digest = hashlib.sha256(original.encode(errors="replace")).hexdigest()[:_HASH_LENGTH]
    prefix = stem[: max_length - _HASH_LENGTH - 1].rstrip("-")
    return f"{prefix}-{digest}"
