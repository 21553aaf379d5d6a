"""Host names, and the admin's word on which namespace may use which. Routes use these too."""

import hashlib
from collections.abc import Iterable
from typing import Annotated

import kubewright as kw
from kubewright import workloads

LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_NAME = rf"({LABEL}\.)+[a-z]([-a-z0-9]{{0,61}}[a-z0-9])?"

Host = Annotated[str, kw.Schema(max_length=240, pattern=rf"^{_NAME}$")]
HostOrWildcard = Annotated[str, kw.Schema(max_length=240, pattern=rf"^(\*\.)?{_NAME}$")]


class Grant(workloads.Grant):
    """Lets some namespaces use some host names."""

    domains: Annotated[list[Host], kw.Schema(min_length=1)]
    """Each covers itself and every name under it."""

    def covers(self, namespace: str, host: str) -> bool:
        return self.admits(namespace) and any(is_within(host, domain) for domain in self.domains)


def is_within(host: str, domain: str) -> bool:
    return host == domain or host.endswith(f".{domain}")


def longest_domain(host: str, domains: Iterable[str]) -> str | None:
    return max((domain for domain in domains if is_within(host, domain)), key=len, default=None)


def wildcards_over(host: str) -> list[str]:
    """The wildcards that match all that `host` does, nearest first."""
    labels = host.removeprefix("*.").split(".")
    return ["*." + ".".join(labels[start:]) for start in range(1, len(labels))]


def mark_of(*identity: str) -> str:
    """Stands for an object in outside systems. It has no UID in it, so it outlives the cluster."""
    return hashlib.sha256("/".join(identity).encode()).hexdigest()[:16]
