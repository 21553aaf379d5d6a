"""The metadata that every Kubernetes object carries."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from kubewright.model.base import Model, field

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
"""The annotation in which `kubectl apply` keeps a copy of the whole object."""
DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
"""The pattern of an RFC 1123 label, from which the names of objects and API groups are built."""


class OwnerReference(Model, external=True):
    """Names an owner of an object. Kubernetes deletes an object once all its owners are gone."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False
    """Whether the owner manages this object. At most one owner does."""
    block_owner_deletion: bool = False
    """Whether a foreground deletion of the owner waits for this object."""


class ManagedFieldsEntry(Model, external=True):
    """Lists the fields that one field manager owns."""

    manager: str = ""
    operation: str = ""
    api_version: str = ""
    time: datetime | None = None
    fields_type: str = ""
    fields_v1: dict[str, Any] = field(default_factory=dict)
    subresource: str = ""


class ObjectMeta(Model, external=True):
    """Holds the name, the labels and the lifecycle data of an object."""

    name: str = ""
    generate_name: str = ""
    """If `name` is not given, the API server makes a unique name with this prefix."""
    namespace: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    finalizers: list[str] = field(default_factory=list)
    """The object is not deleted until each of these finalizers has been removed."""
    owner_references: list[OwnerReference] = field(default_factory=list)
    uid: str = ""
    """The UID tells this object from earlier and later ones of the same name."""
    resource_version: str = ""
    """The resourceVersion changes with every write."""
    generation: int = 0
    """The generation goes up with every change to the desired state."""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    """The API server sets this when the object's deletion is requested."""
    deletion_grace_period_seconds: int = 0
    managed_fields: list[ManagedFieldsEntry] = field(default_factory=list)
    """These entries are left out of the objects that a reconciler is given."""
    self_link: str = ""

    def __rich_repr__(self) -> Iterator[tuple[str, Any]]:  # type: ignore[override]
        for name, value in Model.__rich_repr__(self):
            if name == "annotations" and value and LAST_APPLIED in value:
                value = {**value, LAST_APPLIED: "***"}  # It may hold the data of a Secret.
            yield name, value
