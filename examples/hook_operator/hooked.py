"""An operator whose logic is a program or an HTTP service, in any language.

The hook is given `{"parent": ..., "children": [...]}`, and answers with the children that should
exist: `{"children": [...], "status": {...}}`. A program reads stdin and writes stdout. If the hook
fails or its answer is invalid, nothing is changed, and the reconcile is retried.
"""

import json
import os
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import ConfigMap, Service

KINDS: list[type[kw.Resource]] = [ConfigMap, Deployment, Service]


class CompositeStatus(kw.Status):
    """The status holds the conditions, and the output of the hook."""

    output: dict[str, Any] = kw.field(default_factory=dict)
    """The status that the hook last returned."""


class Composite(kw.Resource, group="hooks.example.com", version="v1"):
    """A Composite has a free-form spec, which only the hook interprets."""

    spec: dict[str, Any] = kw.field(default_factory=dict)
    status: CompositeStatus = kw.field(default_factory=CompositeStatus)


class HookResponse(kw.Model):
    """The JSON that the hook returns."""

    children: list[dict[str, Any]]
    status: dict[str, Any] = kw.field(default_factory=dict)


operator = kw.Operator("composer")


@operator.reconciler(Composite, owns=KINDS)
def compose(parent: Composite, ctx: kw.SyncContext) -> None:
    observed = [child.to_dict() for kind in KINDS for child in ctx.list(kind, owned=True)]
    request = json.dumps({"parent": parent.to_dict(), "children": observed}).encode()
    response = kw.from_dict(json.loads(call_hook(request)), HookResponse)
    # All are decoded before any is applied, so that an invalid one changes nothing.
    children = [kw.from_dict(child) for child in response.children]
    live = [ctx.apply(child) for child in children]
    ctx.prune()
    parent.status.output = response.status
    ctx.require(all(kw.is_ready(child) for child in live), "RollingOut")


def call_hook(body: bytes) -> bytes:
    """Send JSON to the program or the URL in $HOOK, and return its answer."""
    hook = os.environ.get("HOOK") or str(Path(__file__).with_name("hook.pl"))
    if not hook.startswith(("http://", "https://")):
        return subprocess.check_output([hook], input=body, timeout=30)
    request = urllib.request.Request(hook, body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=30) as response:
        return bytes(response.read())
