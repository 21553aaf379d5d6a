"""Models for fields that refer to other objects."""

from typing import Annotated

from kubewright.model.annotations import Schema
from kubewright.model.base import Model
from kubewright.model.names import ObjectName


class SecretRef(Model):
    """Refers to one value in a Secret."""

    name: ObjectName
    """The name of the Secret."""
    key: Annotated[str, Schema(min_length=1, max_length=253)]
    """The key of the value in the Secret's data."""
