"""Builds the Deployment that runs a HelloApp."""

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment, DeploymentSpec
from kubewright.k8s.core.v1 import Container, PodSpec, PodTemplateSpec
from kubewright.k8s.meta.v1 import LabelSelector
from kubewright.operators.hello.kinds import HelloApp

LABEL = "hello.kubewright.dev/app"
"""The label by which the Deployment selects its pods."""


def deployment_for(app: HelloApp) -> Deployment:
    labels = {LABEL: kw.label_value(app.metadata.name)}
    return Deployment(
        metadata=kw.ObjectMeta(name=kw.child_name(Deployment, app.metadata.name)),
        spec=DeploymentSpec(
            replicas=app.spec.size,
            selector=LabelSelector(match_labels=labels),
            template=PodTemplateSpec(
                metadata=kw.ObjectMeta(labels=labels),
                spec=PodSpec(containers=[Container(name="app", image=app.spec.image)]),
            ),
        ),
    )
