"""The operator, and its reconciler for HelloApps."""

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.operators.hello.children import deployment_for
from kubewright.operators.hello.kinds import HelloApp

operator = kw.Operator("hello")


@operator.reconciler(HelloApp, owns=[Deployment])
async def hello(app: HelloApp, ctx: kw.Context) -> None:
    """Apply the Deployment, and report the HelloApp as Ready once that has rolled out."""
    live = await ctx.apply(deployment_for(app))
    app.status.ready_replicas = live.status.ready_replicas
    ctx.require(kw.is_ready(live), "RollingOut")
