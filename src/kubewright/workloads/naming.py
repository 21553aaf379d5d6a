"""What a cluster's parts are called and labelled. Volumes and Secrets outlive it under these."""

from kubewright.model.annotations import Rule
from kubewright.model.meta import ObjectMeta
from kubewright.model.resource import Resource

__all__ = ["aliases", "host", "labels", "metadata", "name", "rule"]


def rule(length: int) -> Rule:
    """For the parent's kind: its name must be so short and plain that its parts' names work."""
    return Rule(
        f"self.metadata.name.matches('^[a-z][-a-z0-9]{{0,{length - 1}}}$')",
        f"the name must start with a letter, and have no dots and at most {length} characters",
    )


def name(parent: Resource, part: str = "") -> str:
    """`PARENT-PART`, or with no part the parent's own."""
    return f"{parent.metadata.name}-{part}" if part else parent.metadata.name


def labels(parent: Resource, component: str = "") -> dict[str, str]:
    """`GROUP/cluster`, and `GROUP/component` if one is given."""
    values = {"cluster": parent.metadata.name, "component": component}
    return {f"{parent.__api__.group}/{key}": value for key, value in values.items() if value}


def metadata(parent: Resource, part: str = "") -> ObjectMeta:
    """That name, with the parent's label."""
    return ObjectMeta(name=name(parent, part), labels=labels(parent))


def host(parent: Resource, part: str = "") -> str:
    """Of the Service with that name."""
    return f"{name(parent, part)}.{parent.metadata.namespace}.svc"


def aliases(parent: Resource, part: str = "") -> set[str]:
    """Each way in which a client may spell that host, for a certificate."""
    steps = f"{host(parent, part)}.cluster.local".split(".")
    return {".".join(steps[:count]) for count in (1, 2, 3, 5)}
