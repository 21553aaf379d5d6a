"""HelloApp in kubewright, which also reads all Pods, or a Secret."""

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import Pod, Secret
from kubewright.operators.hello import HelloApp
from kubewright.operators.hello.reconcile import hello


def reading(kind):
    operator = kw.Operator("hello")

    @operator.reconciler(HelloApp, owns=[Deployment], reads=[kind])
    async def reconcile(app, ctx):
        await ctx.get(kind, "absent")
        await hello.function(app, ctx)

    return operator


pods = reading(Pod)
secrets = reading(Secret)
