"""Runs a Helm chart as an operator: each Website is one release, with its own values.

Helm only renders the chart, and its hooks are not run. The objects are applied as children. So
drift is repaired, an object that the chart no longer makes is pruned, and the chart can make only
the kinds that `owns=` lists.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import ConfigMap, Service

CHART = os.environ.get("CHART") or Path(__file__).with_name("chart")


class WebsiteSpec(kw.Model):
    """The spec configures the chart."""

    values: dict[str, Any] = kw.field(default_factory=dict)
    """The values to render the chart with."""


class Website(kw.Resource, group="charts.example.com", version="v1"):
    """A Website is one release of the chart."""

    spec: WebsiteSpec = kw.field(default_factory=WebsiteSpec)


operator = kw.Operator("charted")


@operator.reconciler(Website, owns=[ConfigMap, Deployment, Service])
def release(site: Website, ctx: kw.SyncContext) -> None:
    children = render(site)
    for child in children:
        # Whatever the values say, a child cannot end up in another namespace.
        child.metadata.namespace = site.metadata.namespace
    live = [ctx.apply(child) for child in children]
    ctx.prune()
    waiting = [f"{obj.kind} {obj.metadata.name}" for obj in live if not kw.is_ready(obj)]
    ctx.require(not waiting, "RollingOut", ", ".join(waiting))


def render(site: Website) -> list[kw.Resource]:
    """Run `helm template` with the Website's values, and return the objects that it prints."""
    command = ["helm", "template", site.metadata.name, str(CHART)]
    command += ["--namespace", site.metadata.namespace, "--no-hooks", "--values", "-"]
    values = json.dumps(site.spec.values)
    result = subprocess.run(command, input=values, capture_output=True, text=True, timeout=60)
    if result.returncode:
        raise kw.Failed("RenderFailed", result.stderr.strip())
    return kw.from_yaml(result.stdout)
