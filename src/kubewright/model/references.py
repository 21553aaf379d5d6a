"""Fields that point to other objects."""

from typing import Annotated

from kubewright.model.annotations import Schema
from kubewright.model.base import Model
from kubewright.model.names import ObjectName


class SecretRef(Model):
    """One value in a Secret."""

    name: ObjectName
    """The Secret's name."""
    key: Annotated[str, Schema(min_length=1, max_length=253)]
    """The key in its data."""
