"""Detects which cloud the cluster runs on, from its Nodes' `providerID`.

The result picks the default ServiceClass, through `spec.defaultFor`.
"""

import kubewright as kw
from kubewright.k8s.core.v1 import Node

_CLOUD_BY_SCHEME = {"aws": "AWS", "azure": "Azure", "gce": "Google"}
_UNINITIALIZED_TAINT = "node.cloudprovider.kubernetes.io/uninitialized"


def _cloud_of(node: Node) -> str | None:
    """Return a Node's cloud, or None if its cloud has not given it a `providerID` yet."""
    if any(taint.key == _UNINITIALIZED_TAINT for taint in node.spec.taints):
        return None
    scheme, _, _ = node.spec.provider_id.partition("://")
    return _CLOUD_BY_SCHEME.get(scheme, "OnPremises")


NODES = kw.Watch(Node, changes=_cloud_of)
"""What a reconciler must declare in `reads` to call `detect_cloud`."""


async def detect_cloud(ctx: kw.Context) -> str:
    """Return the cloud that all Nodes are on. If there is no single one, it is `Unknown`."""
    clouds = set()
    for node in await ctx.list(Node):
        cloud = _cloud_of(node)
        if cloud is not None:
            clouds.add(cloud)
    if len(clouds) != 1:
        return "Unknown"
    return clouds.pop()
