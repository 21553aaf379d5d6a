"""Resolving conflicts between the bindings of one tunnel.

A host belongs to one namespace, and so do the names under a wildcard, unless the tunnel's grants
say that they are shared. The binding that has a host keeps it. A free host goes to the oldest
binding that asks for it.

A binding is a TunnelBinding, and its plan lists the ingress rules that it is to get. A rule that
loses a conflict is removed from the plan, or is closed, which makes it answer 503.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import kubewright as kw
from kubewright import workloads
from kubewright.operators.cloudflare.publishing.plan import BindingPlan, IngressRule
from kubewright.operators.hostnames import wildcards_over


class _Request(NamedTuple):
    """A rule that a binding asks for, and whether the binding already owns the rule's host."""

    plan: BindingPlan
    rule: IngressRule
    is_owner: bool


class _Match(NamedTuple):
    """The HTTP requests that a rule serves. No two rules may have the same match."""

    host: str
    path: str
    exact: bool


def resolve(plans: Iterable[BindingPlan], owns: Callable[[BindingPlan, str], bool]) -> None:
    """Remove or close the rules that lose a conflict. `owns` tells if a binding has a host now."""
    requests = [
        _Request(plan, rule, owns(plan, rule.host)) for plan in plans for rule in plan.rules
    ]
    requests.sort(key=lambda item: workloads.precedence(item.plan.metadata, is_owner=item.is_owner))
    admitted = _AdmittedRules()
    for request in requests:
        admitted.admit(request)


class _AdmittedRules:
    """The rules that have been admitted so far, in order of precedence."""

    def __init__(self) -> None:
        self._namespaces_by_host: dict[str, dict[str, bool]] = {}
        """For each host, the namespaces that serve it, and whether each is willing to share it."""
        self._matches: set[_Match] = set()
        self._plans_by_access_domain: dict[str, BindingPlan] = {}

    def admit(self, request: _Request) -> None:
        plan = request.plan
        rule = request.rule
        match = _Match(rule.host, rule.path, rule.exact)
        if foreign_host := self._foreign_host(request):
            message = f"{foreign_host} belongs to another namespace"
            plan.remove_rule(rule, kw.Failed("Conflict", message))
            return
        if match in self._matches:
            message = f"another rule already serves {rule.access_domain}"
            plan.remove_rule(rule, kw.Failed("Conflict", message))
            return
        self._namespaces_by_host.setdefault(rule.host, {})[plan.namespace] = rule.shared
        self._matches.add(match)
        if plan.access is not None:
            first = self._plans_by_access_domain.setdefault(rule.access_domain, plan)
            if first is not plan:
                message = f"another binding guards {rule.access_domain}"
                plan.close_rule(rule, kw.Failed("Conflict", message))

    def _foreign_host(self, request: _Request) -> str | None:
        """Return the host or wildcard by which another namespace keeps this rule out, if any."""
        rule = request.rule
        candidates = [rule.host]
        if not request.is_owner:  # A later wildcard does not take a host from its owner.
            candidates += wildcards_over(rule.host)
        nearest = next((host for host in candidates if host in self._namespaces_by_host), None)
        if nearest is None:
            return None
        namespaces = self._namespaces_by_host[nearest]
        is_shared = rule.shared and all(namespaces.values())
        return None if request.plan.namespace in namespaces or is_shared else nearest
