"""An operator that uses each way of making a child. It runs on the released version too."""

import secrets

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment, StatefulSet
from kubewright.k8s.core.v1 import ConfigMap, PersistentVolumeClaim, Secret, Service
from kubewright.k8s.networking.v1 import NetworkPolicy
from support.kinds import Widget

OWNS = [ConfigMap, Deployment, NetworkPolicy, PersistentVolumeClaim, Secret, Service, StatefulSet]

operator = kw.Operator("op")


def built(kind, name, namespace=None, **body):
    return kw.from_dict({"metadata": {"name": name, "namespace": namespace}, **body}, kind)


def workload(kind, name):
    container = {"name": "a", "image": "a:1", "env": [], "resources": {}}
    pod = {"containers": [container], "volumes": [{"name": "tmp", "emptyDir": {}}]}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template}
    return built(kind, name, spec=spec)


def volume(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return built(PersistentVolumeClaim, name, spec=spec)


@operator.reconciler(Widget, owns=OWNS)
async def reconcile(widget: Widget, ctx: kw.Context) -> None:
    widget.status.seen = kw.__file__  # This shows which version ran.
    web = await ctx.apply(workload(Deployment, "web"), initial=["spec.replicas"])
    database = await ctx.apply(workload(StatefulSet, "db"), recreate="Orphan")
    await ctx.apply(built(Service, "web", spec={"ports": [{"port": 80}]}))
    await ctx.apply(built(NetworkPolicy, "deny", spec={"podSelector": {}, "ingress": []}))
    await ctx.apply(built(Secret, "held", stringData={"key": "value"}), hold=True)
    await ctx.ensure(built(Secret, "login", stringData={"password": secrets.token_hex()}))
    await ctx.ensure(volume("retained"), retain=True)
    if not any(it.metadata.generate_name for it in await ctx.list(Secret, owned=True)):
        await ctx.create(Secret(metadata=kw.ObjectMeta(generate_name="generated-")))
    for item in widget.spec.items:
        await ctx.apply(volume(f"applied-{item}"))
        await ctx.ensure(volume(f"ensured-{item}"))
        await ctx.apply(built(ConfigMap, f"remote-{item}", widget.spec.ref))
    await ctx.prune(ConfigMap, PersistentVolumeClaim)
    ctx.require(kw.is_ready(web) and kw.is_ready(database), "RollingOut")
