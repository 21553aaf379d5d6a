"""Databases, buckets and MQTT from one API, on any cloud or on premises."""

from kubewright.operators.services import buckets, classes, databases, mqtt, servers  # noqa: F401
from kubewright.operators.services.class_kinds import ServiceClass
from kubewright.operators.services.kinds import (
    Bucket,
    MQTTAccess,
    PostgreSQLDatabase,
    PostgreSQLServer,
)
from kubewright.operators.services.registry import operator

__all__ = [
    "Bucket",
    "MQTTAccess",
    "PostgreSQLDatabase",
    "PostgreSQLServer",
    "ServiceClass",
    "operator",
]
