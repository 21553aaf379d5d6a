"""The names by which an operator's webhooks are registered. Manifests and the server share them."""

from typing import NamedTuple

from kubewright.model.resource import Api
from kubewright.runtime.base.apis import CONFIGURATIONS, CRD
from kubewright.runtime.operator import Operator

CONVERT = "/convert"
"""The path of the conversion webhook."""


class Caller(NamedTuple):
    """A webhook configuration or a CRD that makes the API server call this operator."""

    api: Api
    name: str


def secret_name(operator: Operator) -> str:
    """Return the name of the Secret that holds the webhook server's certificate."""
    return f"{operator.name}-webhook-tls"


def callers(operator: Operator) -> list[Caller]:
    found = {Caller(CONFIGURATIONS[hook.action], operator.name) for hook in operator.webhooks}
    found |= {Caller(CRD, conversion.hub.__api__.name) for conversion in operator.conversions}
    return sorted(found, key=lambda caller: (caller.api.kind, caller.name))
