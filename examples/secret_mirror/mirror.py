"""Copies a labelled Secret into each namespace that both sides have agreed on.

The Secret's annotation `mirror.example.com/to` lists the namespaces that may have a copy. Each of
those needs the label `mirror.example.com/from`, which names the namespace that it accepts Secrets
from. So neither side alone can take a Secret from another namespace, or plant one there.
"""

import kubewright as kw
from kubewright.k8s.core.v1 import Namespace, Secret

PREFIX = "mirror.example.com"

operator = kw.Operator("mirror")


@operator.reconciler(Secret, owns=[Secret], reads=[Namespace], labels={f"{PREFIX}/source": "true"})
async def mirror(source: Secret, ctx: kw.Context) -> None:
    offered = source.metadata.annotations.get(f"{PREFIX}/to", "").replace(",", " ").split()
    accepting = await ctx.list(Namespace, labels={f"{PREFIX}/from": source.metadata.namespace})
    for namespace in accepting:
        if namespace.metadata.name not in offered or namespace.metadata.deletion_timestamp:
            continue
        metadata = kw.ObjectMeta(name=source.metadata.name, namespace=namespace.metadata.name)
        try:
            await ctx.apply(Secret(metadata=metadata, type=source.type, data=source.data))
        except kw.Failed as conflict:
            # A name that is taken in one namespace must not hold up the others.
            ctx.event(conflict.reason, conflict.message, warning=True)
    await ctx.prune()
