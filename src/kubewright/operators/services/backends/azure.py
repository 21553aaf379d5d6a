"""What the backends on Azure share. Bodies are in wire form, which the SDK's models also are."""

from collections.abc import Callable
from typing import Any, TypeVar

from azure.core.credentials import TokenCredential
from azure.core.exceptions import (
    AzureError,
    ClientAuthenticationError,
    HttpResponseError,
    ResourceNotFoundError,
)
from azure.identity import ClientSecretCredential, WorkloadIdentityCredential

import kubewright as kw
from kubewright.operators.services.backends.blocking import TIMEOUT, Blocking, by_status
from kubewright.operators.services.backends.protocols import later
from kubewright.operators.services.class_kinds import Azure

Json = dict[str, Any]
C = TypeVar("C")

LIMITS: Json = {"connection_timeout": TIMEOUT / 3, "read_timeout": TIMEOUT, "retry_total": 2}


class Arm(Blocking):
    def __init__(self, given: Azure, secrets: dict[str, str]) -> None:
        super().__init__()
        self.given, self.group = given, given.resource_group
        who: Json = {"tenant_id": given.tenant, "client_id": given.client, **LIMITS}
        who |= {"authority": given.authority, "disable_instance_discovery": True}
        self._credential: TokenCredential
        try:
            if secret := secrets.get("client_secret"):
                self._credential = ClientSecretCredential(client_secret=secret, **who)
            else:
                self._credential = WorkloadIdentityCredential(**who)
        except ValueError as error:
            raise kw.Failed("Unauthorized", str(error)) from None

    def client(self, cls: Callable[..., C]) -> C:
        given, scopes = self.given, [f"{self.given.endpoint}/.default"]
        made: Any = cls(
            self._credential, given.subscription, given.endpoint, credential_scopes=scopes, **LIMITS
        )
        client: C = self.resources.enter_context(made)
        return client

    def verdict(self, error: Exception) -> Exception | None:
        said = str(error).partition("\n")[0]
        if isinstance(error, ClientAuthenticationError):
            return kw.Failed("Unauthorized", said)
        if isinstance(error, HttpResponseError):
            return by_status(error.status_code or 500, said)
        return later("Unreachable", said) if isinstance(error, AzureError) else None


def found(call: Callable[..., Any], *arguments: str) -> Json:
    """Empty if it is absent. A missing group or subscription is a mistake, and proves nothing."""
    try:
        return dict(call(*arguments).as_dict())
    except ResourceNotFoundError as error:
        if error.error and error.error.code in ("ResourceGroupNotFound", "SubscriptionNotFound"):
            raise kw.Failed("Refused", error.error.message or "") from None
        return {}
