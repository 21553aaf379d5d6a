"""Host names, and the grants that say which namespace may use which.

The `cloudflare` and `route` operators share this module.
"""

import hashlib
from collections.abc import Iterable
from typing import Annotated

import kubewright as kw
from kubewright import workloads

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_NAME = rf"({_LABEL}\.)+[a-z]([-a-z0-9]{{0,61}}[a-z0-9])?"

Host = Annotated[str, kw.Schema(max_length=240, pattern=rf"^{_NAME}$")]
HostOrWildcard = Annotated[str, kw.Schema(max_length=240, pattern=rf"^(\*\.)?{_NAME}$")]


class Grant(workloads.Grant):
    """A permission for some namespaces to use some host names."""

    domains: Annotated[list[Host], kw.Schema(min_length=1)]
    """The domains that the namespaces may use. Each covers itself and every name under it."""

    def covers(self, namespace: str, host: str) -> bool:
        """Tell whether this grant lets a namespace use a host."""
        return self.admits(namespace) and any(is_within(host, domain) for domain in self.domains)


def is_within(host: str, domain: str) -> bool:
    """Tell whether a host is a domain itself, or is under it."""
    return host == domain or host.endswith(f".{domain}")


def longest_domain(host: str, domains: Iterable[str]) -> str | None:
    """Return the most specific of the domains that contain a host, if any does."""
    return max((domain for domain in domains if is_within(host, domain)), key=len, default=None)


def wildcards_over(host: str) -> list[str]:
    """Return the wildcards that match everything that `host` does, the most specific first."""
    labels = host.removeprefix("*.").split(".")
    return ["*." + ".".join(labels[start:]) for start in range(1, len(labels))]


def owner_hash(*names: str) -> str:
    """Return the hash that identifies an object as the owner of something in an external system.

    It is made from names and not from a UID, so that a rebuilt cluster gets the same hash. It is
    stored in DNS and at Cloudflare, and so must never change.
    """
    return hashlib.sha256("/".join(names).encode()).hexdigest()[:16]
