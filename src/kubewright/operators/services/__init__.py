"""The `services` operator: databases, buckets and MQTT clients, on any cloud or on premises.

A tenant creates one of the kinds in `kinds.py`. An administrator's ServiceClass, in
`class_kinds.py`, decides where it is provided. Each kind has a reconciler in a module of its own,
which finds the external resource, such as the bucket at a cloud, with `placement.py`. It manages
that resource through one of the `backends`.
"""

# Importing a reconciler's module registers it with the operator.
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
