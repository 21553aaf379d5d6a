"""Everything that an operator needs in a cluster, in an order that can be applied and diffed."""

from kubewright.manifests import rbac, webhooks
from kubewright.manifests.crd import crds
from kubewright.manifests.monitoring import monitoring
from kubewright.manifests.options import Json, Options
from kubewright.manifests.workload import workload
from kubewright.runtime.operator import Operator


def installation(operator: Operator, options: Options) -> list[Json]:
    # Any other namespace is someone else's, and `kubectl delete -f` must not take it along.
    own = options.namespace == f"{operator.name}-system" != "kube-system"
    return [
        *([options.object("v1", "Namespace", options.namespace, None)] if own else []),
        *crds(operator, options),
        options.object("v1", "ServiceAccount", options.name, options.namespace),
        *rbac.roles(operator, options),
        *webhooks.serving(operator, options),
        *workload(operator, options),
        *webhooks.configurations(operator, options),
        *(monitoring(options, operator.alerts) if options.monitoring else ()),
    ]


def for_outside(operator: Operator, options: Options) -> list[Json]:
    """What an operator needs that runs outside the cluster, as its ServiceAccount."""
    hooks = [*webhooks.serving(operator, options), *webhooks.configurations(operator, options)]
    found = [*crds(operator, options), *rbac.roles(operator, options)]
    return found + hooks if options.webhook_url else found
