"""The plan for one TunnelBinding: the ingress rules that it gets, and the problems that it has.

A plan starts as what the binding asks for. Each step of the tunnel's reconcile may then remove a
rule, close it so that it answers 503, or add a problem. In the end the plan is reported in the
binding's status.

To publish a binding is to create its ingress rules and DNS records at Cloudflare, and to withdraw
it is to delete them.

Cloudflare Access puts a sign-in in front of a host and path. An Access application configures that,
and an ingress rule's Access check makes cloudflared refuse requests that have not passed it.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import kubewright as kw
from kubewright.operators.cloudflare.client.api import Json

CLOSED = "http_status:503"
"""The service of a rule that cannot work. Without the rule, its requests would fall through to a
less specific one, which may have no Access check."""
NOT_FOUND = "http_status:404"


@dataclass
class IngressRule:
    """One rule of a tunnel's configuration, which sends a host and a path to a service."""

    host: str
    path: str
    """A prefix has no final slash, so the prefix for the whole host is empty."""
    exact: bool
    """Whether `path` must match the whole path of a request. Otherwise it is a prefix."""
    service: str
    """A URL, or `CLOSED`, or `NOT_FOUND`."""
    origin: Json
    """The rule's `originRequest` options."""
    shared: bool = False
    """Whether the grant that allows this host lets several namespaces share it."""

    @property
    def access_domain(self) -> str:
        """The host and path as an Access application names them. Access has no exact paths."""
        return self.host + self.path.rstrip("/")


class Problem(NamedTuple):
    """Something that keeps part of a binding from being published or withdrawn."""

    reason: str
    message: str
    is_temporary: bool
    """Whether it can clear up without a change to the binding."""


@dataclass
class BindingPlan:
    """What will be published for one TunnelBinding."""

    metadata: kw.ObjectMeta
    """Only the binding's namespace, name and creation time."""
    owner: str
    """The binding's owner hash: a hash of its namespace, a dash, and a hash of its name."""
    dns: str
    """Create or Adopt if the binding's hosts should get DNS records, and otherwise None."""
    access: Json | None
    """The binding's `spec.access`."""
    is_deleting: bool
    owned_hosts: list[str] = field(compare=False)
    """The hosts that the binding's status says it has."""
    rules: list[IngressRule] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def hosts(self) -> list[str]:
        return sorted({rule.host for rule in self.rules})

    @property
    def open_rules(self) -> list[IngressRule]:
        return [rule for rule in self.rules if rule.service != CLOSED]

    def add_problem(self, error: kw.Wait | kw.Failed) -> None:
        self.problems.append(Problem(error.reason, error.message, isinstance(error, kw.Wait)))

    def close_rule(self, rule: IngressRule, error: kw.Wait | kw.Failed) -> None:
        """Have a rule answer 503. The binding keeps its host."""
        rule.service = CLOSED
        self.add_problem(error)

    def remove_rule(self, rule: IngressRule, error: kw.Wait | kw.Failed) -> None:
        """Drop a rule whose host or path belongs to someone else."""
        self.rules = [other for other in self.rules if other is not rule]
        self.add_problem(error)
