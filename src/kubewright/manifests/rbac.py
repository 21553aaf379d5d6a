"""Permissions: what the declarations need, and nothing else."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from kubewright.manifests.options import Json, Options
from kubewright.model.resource import Api
from kubewright.runtime.base.apis import EVENT, LEASE, SECRET
from kubewright.runtime.base.declarations import VERBS
from kubewright.runtime.operator import Operator, Reconciler
from kubewright.runtime.webhooks import registration

_RBAC = "rbac.authorization.k8s.io"
_READ = "get", "list", "watch"

Grant = tuple[Api, str, tuple[str, ...], str]
"""A kind, its subresource, verbs, and the one object that they are limited to."""


def _needs(reconciler: Reconciler[Any]) -> Iterator[Grant]:
    api = reconciler.api
    yield api, "", _READ, ""
    if not api.external or reconciler.cleanup or reconciler.owns:  # to add and remove finalizers
        yield api, "", ("patch",), ""
    if not api.external:
        yield api, "status", ("patch",), ""
        if reconciler.owns:  # to set blockOwnerDeletion
            yield api, "finalizers", ("update",), ""
    for kind in reconciler.owns:
        yield kind.__api__, "", (*_READ, "create", "patch", "delete"), ""
    for read in reconciler.reads:
        yield read.kind.__api__, "", _READ, ""
    for access in reconciler.may:
        # A WebSocket opens with a GET. A change is made to a known version, which is read first.
        socket = access.subresource in ("exec", "attach", "portforward")
        yield access.kind.__api__, access.subresource, (*access.verbs, *["get"] * socket), ""
        if {"patch", "delete"} & set(access.verbs) or access.subresource == "eviction":
            yield access.kind.__api__, "", ("get",), ""
    yield EVENT, "", ("create", "patch"), ""


def rules(operator: Operator, options: Options) -> tuple[list[Json], list[Json], list[Json]]:
    """The rules for the whole cluster, for each watched namespace, and for the operator's own."""
    cluster: list[Grant] = []
    watched: list[Grant] = []
    for reconciler in operator.reconcilers:
        for grant in _needs(reconciler):
            # The Events of a cluster-scoped object go to `default`, which may not be watched.
            local = grant[0].namespaced and (reconciler.api.namespaced or grant[0] is not EVENT)
            (watched if options.watch and local else cluster).append(grant)
    own: list[Grant] = [
        (LEASE, "", ("create",), ""),
        (LEASE, "", ("get", "update", "patch"), operator.name),
    ]
    if (callers := registration.callers(operator)) and not options.cert_manager:
        cluster += [(api, "", ("get", "patch"), name) for api, name in callers]
        own.append((SECRET, "", ("get", "update"), registration.secret_name(operator)))
    return _merged(cluster), _merged(watched), _merged(own)


def roles(operator: Operator, options: Options) -> Iterator[Json]:
    cluster, watched, own = rules(operator, options)
    yield from bound(options, options.name, None, cluster)
    for namespace in sorted(set(options.watch)):
        yield from bound(options, options.name, namespace, watched)
    yield from bound(options, f"{options.name}-self", options.namespace, own)


def bound(options: Options, name: str, namespace: str | None, rules: list[Json]) -> Iterator[Json]:
    kind = "Role" if namespace else "ClusterRole"
    if not namespace:  # several installations can share a cluster, and none may replace `admin`
        name = f"{options.namespace}:{name}"
    subject = {"kind": "ServiceAccount", "name": options.name, "namespace": options.namespace}
    binding = {"roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name}, "subjects": [subject]}
    if rules:
        yield options.object(f"{_RBAC}/v1", kind, name, namespace, rules=rules)
        yield options.object(f"{_RBAC}/v1", f"{kind}Binding", name, namespace, **binding)


def _merged(grants: Iterable[Grant]) -> list[Json]:
    verbs: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for api, subresource, granted, name in grants:
        verbs[api.group, "/".join(filter(None, [api.plural, subresource])), name] |= set(granted)
    return [
        {"apiGroups": [group], "resources": [resource]}
        | ({"resourceNames": [name]} if name else {})
        | {"verbs": [v for v in VERBS if v in granted] + sorted(granted - set(VERBS))}
        for (group, resource, name), granted in sorted(verbs.items())
    ]
