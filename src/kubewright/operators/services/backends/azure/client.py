"""The login and error handling that the backends on Azure share.

Requests and responses are plain JSON as Azure Resource Manager exchanges it. The SDK accepts that
in place of its own models.
"""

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
from kubewright.operators.services.backends.blocking import (
    CONNECT_TIMEOUT,
    REQUEST_TIMEOUT,
    BlockingClient,
    error_for_status,
)
from kubewright.operators.services.backends.protocols import Json, retry_later
from kubewright.operators.services.class_kinds import Azure

C = TypeVar("C")

TRANSPORT_OPTIONS: Json = {
    "connection_timeout": CONNECT_TIMEOUT,
    "read_timeout": REQUEST_TIMEOUT,
    "retry_total": 2,
}


class AzureClient(BlockingClient):
    """The base class of backends that manage resources in one Azure resource group."""

    def __init__(self, section: Azure, secrets: dict[str, str]) -> None:
        super().__init__()
        self.section = section
        """The `azure` part of the ServiceClass's spec."""
        self.group = section.resource_group
        try:
            self._credential = _credential(section, secrets.get("client_secret"))
        except ValueError as error:
            raise kw.Failed("Unauthorized", str(error)) from None

    def open_service(self, client_class: Callable[..., C]) -> C:
        """Return one of the SDK's management clients. It is closed with this backend."""
        unopened: Any = client_class(
            self._credential,
            self.section.subscription,
            self.section.endpoint,
            credential_scopes=[f"{self.section.endpoint}/.default"],
            **TRANSPORT_OPTIONS,
        )
        client: C = self.resources.enter_context(unopened)
        return client

    def translate_error(self, error: Exception) -> Exception | None:
        message, _, _ = str(error).partition("\n")
        if isinstance(error, ClientAuthenticationError):
            return kw.Failed("Unauthorized", message)
        if isinstance(error, HttpResponseError):
            return error_for_status(error.status_code or 500, message)
        if isinstance(error, AzureError):
            return retry_later("Unreachable", message)
        return None


def get_or_empty(get: Callable[..., Any], *arguments: str) -> Json:
    """Return a resource as JSON, or an empty dict if it does not exist."""
    try:
        return dict(get(*arguments).as_dict())
    except ResourceNotFoundError as error:
        # These two point to a mistake in the class. They do not prove that the resource is gone.
        if error.error and error.error.code in ("ResourceGroupNotFound", "SubscriptionNotFound"):
            raise kw.Failed("Refused", error.error.message or "") from None
        return {}


def _credential(section: Azure, client_secret: str | None) -> TokenCredential:
    options: Json = {
        "tenant_id": section.tenant,
        "client_id": section.client,
        "authority": section.authority,
        "disable_instance_discovery": True,
        **TRANSPORT_OPTIONS,
    }
    if client_secret:
        return ClientSecretCredential(client_secret=client_secret, **options)
    return WorkloadIdentityCredential(**options)
