"""Which provider the cluster is on, going by its Nodes alone."""

import kubewright as kw
from kubewright.k8s.core.v1 import Node

_SCHEMES = {"aws": "AWS", "azure": "Azure", "gce": "Google"}


def _provider(node: Node) -> str:
    if any(
        taint.key == "node.cloudprovider.kubernetes.io/uninitialized" for taint in node.spec.taints
    ):
        return ""  # its cloud has yet to give it an id
    return _SCHEMES.get(node.spec.provider_id.partition("://")[0], "OnPremises")


NODES = kw.Watch(Node, changes=_provider)


async def detect(ctx: kw.Context) -> str:
    found = {_provider(node) for node in await ctx.list(Node)} - {""}
    return found.pop() if len(found) == 1 else "Unknown"
