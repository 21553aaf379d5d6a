"""The soak test's operator. It uses each thing that could leave an orphan or a duplicate."""

import os
from pathlib import Path

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap, Secret
from support.kinds import Widget

operator = kw.Operator("soak")


def record(widget: Widget) -> Path:
    """A file stands for something outside the cluster."""
    return Path(os.environ["OUTSIDE"]) / widget.metadata.uid


@operator.reconciler(Widget, owns=[ConfigMap, Secret])
async def reconcile(widget: Widget, ctx: kw.Context) -> None:
    name, text = widget.metadata.name, widget.spec.text
    record(widget).write_text(text)
    for item in widget.spec.items:
        await ctx.apply(
            ConfigMap(metadata=kw.ObjectMeta(name=f"{name}-{item}"), data={"text": text})
        )
    remote = kw.ObjectMeta(name=name, namespace="elsewhere")
    await ctx.apply(ConfigMap(metadata=remote, data={"text": text}))
    await ctx.prune(ConfigMap)
    if not await ctx.list(Secret, owned=True):
        await ctx.create(Secret(metadata=kw.ObjectMeta(generate_name=f"{name}-")))
    widget.status.seen = text


@reconcile.finalizer
async def clean_up(widget: Widget, ctx: kw.Context) -> None:
    record(widget).unlink(missing_ok=True)
