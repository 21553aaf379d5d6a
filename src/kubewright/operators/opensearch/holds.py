"""Cluster settings that are changed while a node goes, and are then put back.

What was changed is noted in the same request, in the cluster itself. So no crash can leave a
setting behind, and none that a person made is ever touched.
"""

import time
from typing import Any

import msgspec

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.opensearch.api import SOON, Api
from kubewright.operators.opensearch.view import View

NOTE = "cluster.metadata.kubewright"
ALLOCATION = "cluster.routing.allocation.enable"
REBALANCE = "cluster.routing.rebalance.enable"
DRAIN = "cluster.routing.allocation.exclude.kubewright_node"
"""By an attribute that only we give to nodes, so it is ours alone."""
VALUES = {ALLOCATION: "primaries", REBALANCE: "none"}
PATIENCE = 600
"""Seconds for which replicas are not rebuilt, in the hope that a node comes back."""


class Hold(msgspec.Struct):
    node: str
    pod: str
    """Its UID."""
    since: int
    before: dict[str, Any] = {}
    votes: bool = False
    """The voting exclusions are ours."""


def held(view: View) -> Hold | None:
    return (
        msgspec.json.decode(view.persistent[NOTE], type=Hold) if NOTE in view.persistent else None
    )


async def take(api: Api, view: View, pod: Pod, *keys: str, votes: bool = False) -> None:
    settings = {key: VALUES[key] for key in keys}
    before = {key: view.persistent.get(key) for key in settings}
    before |= old.before if (old := held(view)) else {}
    if old and old.pod == pod.metadata.uid and (old.before, old.votes) == (before, votes):
        return
    hold = Hold(pod.metadata.name, pod.metadata.uid, int(time.time()), before, votes)
    await api.set(changes := {**settings, NOTE: msgspec.json.encode(hold).decode()})
    view.persistent |= changes


async def tidy(
    api: Api, view: View, pods: list[Pod], places: set[str], drained: set[str], outdated: set[str]
) -> None:
    """Put back what no longer serves. Of the nodes in `places`, those `drained` must be emptied."""
    ending = {pod.metadata.name for pod in pods if pod.metadata.deletion_timestamp}
    ending |= {pod.metadata.name for pod in pods} - places
    if view.persistent.get(DRAIN) not in (None, *drained, *ending):
        await api.set({DRAIN: None})
        raise kw.Wait("Settling", "a drain has ended", SOON / 10)
    if not (hold := held(view)):
        return
    if hold.node in ending:
        serves = True
    elif any(pod.metadata.uid == hold.pod for pod in pods):  # its shards may be moving off
        serves = hold.node in outdated and ALLOCATION not in hold.before and not hold.votes
    else:
        serves = hold.node in places and hold.node not in view.nodes
    if not serves or time.time() - hold.since > PATIENCE:
        if hold.votes:
            await api.clear_voting_exclusions()
        ours = {k: v for k, v in hold.before.items() if view.persistent.get(k) == VALUES[k]}
        await api.set(ours | {NOTE: None})
        raise kw.Wait("Settling", "shards may be allocated again", SOON / 10)
