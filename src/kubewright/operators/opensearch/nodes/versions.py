"""Decides to which versions of OpenSearch a cluster's data can be upgraded.

A node rewrites its data as it starts a newer version, and can then never go back. So a version that
would not work is refused before any pod runs it.
"""

import re

import kubewright as kw
from kubewright.operators.opensearch.client.protocol import POLL_INTERVAL, OpenSearchClient
from kubewright.operators.opensearch.client.state import ClusterState
from kubewright.operators.opensearch.record import Record

LAST_MINOR_VERSION = {2: 19}
"""For each major version, the only minor version that can be upgraded to the next major."""
ELASTICSEARCH_MAJOR_VERSIONS = (6, 7)
"""An index that one of these created is older than any of OpenSearch, despite the number."""


def record_running_versions(record: Record, state: ClusterState, all_joined: bool) -> None:
    """Update the record's oldest and newest version from the nodes that have joined."""
    running = sorted(_parse(node.version) for node in state.nodes.values())
    if running[-1] > _parse(record.newest_version):
        record.newest_version = _format(running[-1])
    # A node that has not joined may still hold data of the old version.
    if all_joined or not record.oldest_version:
        record.oldest_version = _format(running[0])


async def check_upgrade(
    version: str, record: Record, client: OpenSearchClient, state: ClusterState
) -> None:
    """Raise `kw.Failed` unless all of the cluster's data can move to this version."""
    if not record.newest_version:  # No node has run yet.
        return
    target = _parse(version)
    newest = _parse(record.newest_version)
    if target < newest:
        message = f"nodes have run {record.newest_version}, so they cannot go back to {version}"
        raise kw.Failed("Downgrade", message)
    target_major = target[0]
    if target_major != newest[0]:
        _check_no_version_skipped(record.oldest_version, target_major)
        await _check_indices_are_readable(client, state, target_major)


def _check_no_version_skipped(oldest_version: str, target_major: int) -> None:
    major, minor, *_ = _parse(oldest_version)
    if target_major > major + 1:
        raise kw.Failed("SkippedVersion", f"from {oldest_version}, go to {major + 1}.x first")
    last_minor = LAST_MINOR_VERSION.get(major, 0)
    if minor < last_minor:
        message = f"from {oldest_version}, go to {major}.{last_minor} first"
        raise kw.Failed("SkippedVersion", message)


async def _check_indices_are_readable(
    client: OpenSearchClient, state: ClusterState, target_major: int
) -> None:
    """OpenSearch reads only the indices of its own major version and of the one before."""
    if not state.manager:
        message = f"the indices cannot be checked: {state.no_manager_reason}"
        raise kw.Wait("NoManager", message, POLL_INTERVAL)
    for index in await client.list_indices():
        index_major = _parse(index.created_by)[0]
        if index_major < target_major - 1 or index_major in ELASTICSEARCH_MAJOR_VERSIONS:
            message = f"reindex {index.name} first, because version {index.created_by} created it"
            raise kw.Failed("OldIndex", message)


def _parse(version: str) -> tuple[int, ...]:
    """Return the major, minor and patch numbers. "" gives (), which is less than any version."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


def _format(version: tuple[int, ...]) -> str:
    return ".".join(str(number) for number in version)
