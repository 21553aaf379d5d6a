"""Hides secret values in the differences that `plan` prints.

A reconcile's `redact` function knows only the values of the Secrets that it has read or written.
An old password is not among them, so this module also hides a value that replaces or is replaced
by a known secret, and that of an environment variable whose name suggests a credential.
"""

import re
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from kubewright.insight.diff import Difference

Redact = Callable[[str], str]
"""Replaces each known secret value in a text."""

_CREDENTIAL_NAME = re.compile(r"pass|pw|secret|token|key|credential", re.IGNORECASE)


def redact_differences(differences: list[Difference], redact: Redact) -> list[Difference]:
    """Return the differences of one object, without any value that may be secret."""
    # If an environment variable moves into or out of a Secret, its literal value is secret too.
    moved_variables = {
        difference.path.rpartition(".")[0]
        for difference in differences
        if "secretKeyRef" in str(difference)
    }
    return [_redact_one(difference, redact, moved_variables) for difference in differences]


def hide_values(difference: Difference) -> Difference:
    """Show only that a value differs. The keys of a mapping stay visible."""
    before = _mask(difference.before, "***")
    after = _mask(difference.after, "*** (new)")
    return Difference(difference.path, before, after)


def _redact_one(difference: Difference, redact: Redact, moved_variables: set[str]) -> Difference:
    # The path of an environment variable's value ends in `env.NAME.value`.
    variable_path, _, field = difference.path.rpartition(".")
    _, _, variable_name = variable_path.rpartition(".")
    is_credential = variable_path in moved_variables or _CREDENTIAL_NAME.search(variable_name)
    if field == "value" and is_credential:
        return hide_values(difference)

    before = _redact_value(difference.before, redact)
    after = _redact_value(difference.after, redact)
    held_a_secret = before != difference.before or after != difference.after
    if held_a_secret and before is not UNSET and after is not UNSET:
        # What replaces a secret, or is replaced by one, is taken to be secret too.
        return hide_values(difference)
    return Difference(difference.path, before, after)


def _redact_value(value: Any, redact: Redact) -> Any:
    if isinstance(value, dict):
        redacted = {key: _redact_value(item, redact) for key, item in value.items()}
        if "value" in value and _CREDENTIAL_NAME.search(str(value.get("name"))):
            redacted["value"] = "***"
        return redacted
    if isinstance(value, list):
        return [_redact_value(item, redact) for item in value]
    if isinstance(value, str):
        return redact(value)
    return value


def _mask(value: Any, placeholder: str) -> Any:
    if value is UNSET:
        return UNSET
    if isinstance(value, dict):
        return dict.fromkeys(value, placeholder)
    return placeholder
