"""Cluster settings that the operator changes while a node restarts or leaves, and later restores.

The same request that changes a setting also stores its previous value, in a custom cluster setting.
So a crash cannot leave a change behind, and a value that a person has set is never lost.

Such a temporary change is called an override. A node is an OpenSearch node, which is one pod. To
drain a node is to move all its shards to the others.
"""

import time
from dataclasses import dataclass
from typing import Any

import msgspec

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.opensearch.client.protocol import POLL_INTERVAL, OpenSearchClient
from kubewright.operators.opensearch.client.state import ClusterState

OVERRIDE_SETTING = "cluster.metadata.kubewright"
"""The custom setting that holds the current `SettingsOverride`, as JSON."""
DRAIN_SETTING = "cluster.routing.allocation.exclude.kubewright_node"
"""This moves all shards off the node that it names. It excludes by a node attribute that only the
operator sets, so it never collides with a person's exclusions, and has no value to restore."""
ALLOCATION_SETTING = "cluster.routing.allocation.enable"
REBALANCE_SETTING = "cluster.routing.rebalance.enable"
OVERRIDE_VALUES = {
    # OpenSearch then waits for a restarting node, and does not rebuild its replicas elsewhere.
    ALLOCATION_SETTING: "primaries",
    # OpenSearch then does not move shards back to the node that the operator is moving them off.
    REBALANCE_SETTING: "none",
}
OVERRIDE_TIMEOUT_SECONDS = 600
"""After this long the settings are restored, even if the node has not come back."""


class SettingsOverride(msgspec.Struct):
    """What the operator has changed for the sake of one node.

    It is stored in the cluster as JSON, so its JSON keys cannot change.
    """

    node: str
    pod_uid: str = msgspec.field(name="pod")
    since: int
    """The Unix time of the change."""
    previous_values: dict[str, Any] = msgspec.field(default_factory=dict, name="before")
    """The value that each changed setting had, or None if it was not set."""
    has_voting_exclusion: bool = msgspec.field(default=False, name="votes")
    """The operator has excluded the node from voting, and must clear the exclusions again."""


@dataclass
class NodeNames:
    """The names of a cluster's nodes, grouped by what is to happen to them."""

    existing: set[str]
    """The nodes that the StatefulSets have now."""
    outdated: set[str]
    """Those whose pod must be replaced."""
    to_drain: set[str]
    """Those that must be drained before their pod is deleted."""


def current_override(state: ClusterState) -> SettingsOverride | None:
    if OVERRIDE_SETTING not in state.persistent_settings:
        return None
    return msgspec.json.decode(state.persistent_settings[OVERRIDE_SETTING], type=SettingsOverride)


async def override_settings(
    client: OpenSearchClient,
    state: ClusterState,
    pod: Pod,
    settings: list[str],
    has_voting_exclusion: bool = False,
) -> None:
    """Give these settings their `OVERRIDE_VALUES` for a node, and store what they were before."""
    previous_values = {key: state.persistent_settings.get(key) for key in settings}
    current = current_override(state)
    if current:
        previous_values |= current.previous_values  # These are the values from before any override.
        if (
            current.pod_uid == pod.metadata.uid
            and current.previous_values == previous_values
            and current.has_voting_exclusion == has_voting_exclusion
        ):
            return
    override = SettingsOverride(
        node=pod.metadata.name,
        pod_uid=pod.metadata.uid,
        since=int(time.time()),
        previous_values=previous_values,
        has_voting_exclusion=has_voting_exclusion,
    )
    changes = {key: OVERRIDE_VALUES[key] for key in settings}
    changes[OVERRIDE_SETTING] = msgspec.json.encode(override).decode()
    await client.update_settings(changes)
    state.persistent_settings |= changes


async def restore_settings(
    client: OpenSearchClient, state: ClusterState, pods: list[Pod], nodes: NodeNames
) -> None:
    """Undo a drain or an override that is no longer needed.

    After a change it raises `kw.Wait`, so that the next step starts from a fresh state.
    """
    terminating = {
        pod.metadata.name
        for pod in pods
        if pod.metadata.deletion_timestamp or pod.metadata.name not in nodes.existing
    }
    draining = state.persistent_settings.get(DRAIN_SETTING)
    if draining is not None and draining not in [*nodes.to_drain, *terminating]:
        await client.update_settings({DRAIN_SETTING: None})
        raise kw.Wait("Settling", "a drain has ended", POLL_INTERVAL / 10)

    override = current_override(state)
    if override is None:
        return
    is_needed = override.node in terminating or _is_still_needed(override, state, pods, nodes)
    has_expired = time.time() - override.since > OVERRIDE_TIMEOUT_SECONDS
    if has_expired or not is_needed:
        await _undo(client, state, override)
        raise kw.Wait("Settling", "shards may be allocated again", POLL_INTERVAL / 10)


def _is_still_needed(
    override: SettingsOverride, state: ClusterState, pods: list[Pod], nodes: NodeNames
) -> bool:
    """Tell whether an override still has a purpose, for a node that is not terminating."""
    pod_is_gone = all(pod.metadata.uid != override.pod_uid for pod in pods)
    if pod_is_gone:  # It is needed until the replacement has joined.
        return override.node in nodes.existing and override.node not in state.nodes
    # The pod still runs, so its shards may be moving off. An override of the allocation or of the
    # voting is made just before the pod is deleted. If there is one, the operator was interrupted
    # between the two.
    was_interrupted = (
        ALLOCATION_SETTING in override.previous_values or override.has_voting_exclusion
    )
    return override.node in nodes.outdated and not was_interrupted


async def _undo(client: OpenSearchClient, state: ClusterState, override: SettingsOverride) -> None:
    if override.has_voting_exclusion:
        await client.clear_voting_exclusions()
    changes = {}
    for key, previous in override.previous_values.items():
        if state.persistent_settings.get(key) == OVERRIDE_VALUES[key]:  # Nobody has changed it.
            changes[key] = previous
    changes[OVERRIDE_SETTING] = None
    await client.update_settings(changes)
