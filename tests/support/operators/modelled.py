"""The operator of the model-based test. It catches its errors and prunes all the same."""

import contextlib
import secrets

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap, PersistentVolumeClaim, Secret
from support.kinds import Widget

REMOTE = "remote"
"""The item that stands for a child in the namespace of this name."""

operator = kw.Operator("modelled")


@operator.reconciler(Widget, owns=[ConfigMap, PersistentVolumeClaim, Secret])
async def reconcile(widget: Widget, ctx: kw.Context) -> None:
    name = widget.metadata.name
    login = kw.ObjectMeta(name=f"{name}-login")
    await ctx.ensure(Secret(metadata=login, string_data={"password": secrets.token_hex()}))
    try:
        for item in widget.spec.items:
            await ctx.apply(child_for(widget, item))
    except (kw.ApiError, kw.Unreachable):
        with contextlib.suppress(kw.Error):
            await ctx.prune()
        raise
    await ctx.prune()


def child_for(widget: Widget, item: str) -> kw.Resource:
    """The server refuses a PVC of size 0."""
    name = widget.metadata.name
    if item == REMOTE:
        place = kw.ObjectMeta(name=f"{widget.metadata.namespace}-{name}", namespace=REMOTE)
        return ConfigMap(metadata=place)
    resources = {"requests": {"storage": f"{widget.spec.size}Gi"}}
    spec = {"accessModes": ["ReadWriteOnce"], "resources": resources}
    return kw.from_dict(
        {"metadata": {"name": f"{name}-{item}"}, "spec": spec}, PersistentVolumeClaim
    )
