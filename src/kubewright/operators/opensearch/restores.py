"""Restoring indices from a snapshot. No index that exists is ever written over."""

from fnmatch import fnmatchcase
from typing import Annotated

import kubewright as kw
from kubewright.k8s.core.v1 import Pod, Secret
from kubewright.operators.opensearch import names
from kubewright.operators.opensearch.api import SOON, Api, reach
from kubewright.operators.opensearch.kinds import GROUP, OpenSearchCluster, Patterns, Short
from kubewright.operators.opensearch.registry import operator


class RestoreSpec(kw.Model):
    """What to restore."""

    cluster: Annotated[kw.Label, kw.Column("Cluster")]
    """An OpenSearchCluster in this namespace."""
    repository: Short
    """One of its repositories."""
    snapshot: Annotated[str, kw.Schema(max_length=255, pattern=r"^[^\s,_][^\s,]*$")] = "*"
    """A name or a pattern. Of several, the last that succeeded is taken."""
    indices: Patterns = kw.field(default_factory=lambda: ["*"])
    """Indices and data streams. Only a pattern that starts with a dot matches a name that does."""
    prefix: Annotated[str, kw.Schema(max_length=100, pattern=r"^([a-z0-9][-_.a-z0-9]*)?$")] = ""
    """Put before each name, to restore beside what exists. Aliases are then left out."""


class RestoreStatus(kw.Status):
    """What was chosen."""

    snapshot: Annotated[str, kw.Column("Snapshot")] = ""
    indices: list[str] = kw.field(default_factory=list)
    """By their names in the snapshot."""


class OpenSearchRestore(kw.Resource, group=GROUP, version="v1", short_names=["osrestore"]):
    """Restores indices from a snapshot, once."""

    spec: Annotated[RestoreSpec, kw.Schema(immutable=True)]
    status: RestoreStatus = kw.field(default_factory=RestoreStatus)


@operator.reconciler(
    OpenSearchRestore,
    reads=[OpenSearchCluster, Secret, names.PODS],
    may=[kw.Access(Pod, "create", subresource="portforward")],
    once=True,
)
async def restore(request: OpenSearchRestore, ctx: kw.Context) -> None:
    spec, status = request.spec, request.status
    api, view = await reach(await ctx.need(OpenSearchCluster, spec.cluster), ctx)
    ctx.require(view.manager, "NoManager", view.problem, SOON)
    known = spec.repository in await api.repositories()
    ctx.require(
        known, "UnknownRepository", f"the cluster has none called {spec.repository}", 5 * SOON
    )
    existing = await api.contents()
    snapshot, indices = (
        (status.snapshot, status.indices) if status.snapshot else await _choose(spec, api)
    )
    taken = [spec.prefix + name for name in indices if spec.prefix + name in existing]
    if taken and (not status.snapshot or len(taken) < len(indices)):
        raise kw.Failed("IndexExists", f"{taken[0]} exists; delete it, or give a prefix")
    if not taken:
        status.snapshot, status.indices = snapshot, indices
        await ctx.checkpoint()
        body = {
            "indices": indices,
            "include_global_state": False,
            "include_aliases": not spec.prefix,
        }
        renaming = {"rename_pattern": "(.+)", "rename_replacement": f"{spec.prefix}$1"}
        await api.restore(spec.repository, snapshot, body | (renaming if spec.prefix else {}))
    ctx.require(
        taken and not await api.is_restoring(snapshot), "Restoring", f"from {snapshot}", SOON
    )
    restored = {index for name in taken for index in existing[name]}
    for copy in await api.copies():
        if copy.index in restored and copy.primary and copy.state == "UNASSIGNED":
            raise kw.Failed(
                "RestoreFailed", f"{copy} has no primary; delete the index, and try again"
            )


async def _choose(spec: RestoreSpec, api: Api) -> tuple[str, list[str]]:
    good = [s for s in await api.snapshots(spec.repository, spec.snapshot) if s.state == "SUCCESS"]
    if not good:
        raise kw.Failed(
            "UnknownSnapshot", f"none in {spec.repository} that matches {spec.snapshot} succeeded"
        )
    snapshot = max(good, key=lambda found: found.end_time_in_millis)
    indices = [
        name
        for name in sorted([*snapshot.indices, *snapshot.data_streams])
        if any(fnmatchcase(name, p) and (name[0] == ".") == (p[0] == ".") for p in spec.indices)
    ]
    if not indices:
        raise kw.Failed("UnknownIndex", f"nothing in {snapshot.snapshot} matches")
    return snapshot.snapshot, indices
