"""A client of one cluster, which signs in with the operator's certificate."""

import base64
import contextlib
from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Any
from urllib.parse import quote

import msgspec

import kubewright as kw
from kubewright.k8s.core.v1 import Pod, Secret
from kubewright.operators.opensearch import names
from kubewright.operators.opensearch.kinds import OpenSearchCluster
from kubewright.operators.opensearch.view import Copy, Health, Index, Node, Snapshot, View
from kubewright.workloads import Certificate, call_pod, naming

Json = dict[str, Any]

SOON = timedelta(seconds=2)
SECURITY = "_plugins/_security/api"


class Refusal(kw.Wait):
    def __init__(self, status: int, said: str) -> None:
        super().__init__("OpenSearchRefused", said, 5 * SOON)
        self.status = status


def path(*parts: str) -> str:
    return "/".join(quote(part, safe="") for part in parts)


class Api:
    """`survey` picks the node that all later calls go to."""

    def __init__(self, ctx: kw.Context, host: str, identity: Certificate) -> None:
        self._ctx, self._host, self._identity = ctx, host, identity
        self._pod = Pod()

    async def survey(self, pods: list[Pod]) -> View:
        view, is_in_doubt = View(), False
        running = [pod for pod in pods if pod.status.phase == "Running"]
        for self._pod in sorted(running, key=kw.is_ready, reverse=True):
            try:
                return await self._view()
            except kw.Wait as failure:
                if "not_discovered" in failure.message:
                    view = View(leaderless=True, problem="the nodes have not elected a manager")
                elif kw.is_ready(self._pod):
                    view.problem, is_in_doubt = failure.message, True
        view.leaderless &= not is_in_doubt
        return view

    async def _view(self) -> View:
        wait = "cluster_manager_timeout=3s"
        parts = "cluster_manager_node,metadata.cluster_uuid,metadata.cluster_coordination"
        state = await self._get(
            f"_cluster/state/cluster_manager_node,metadata/no-index*?{wait}&filter_path={parts}"
        )
        # A node that is slow to answer for itself is left out of _nodes, but not out of this.
        rows = await self._get(
            f"_cat/nodes?format=json&full_id=true&h=id,name,version,node.roles&{wait}"
        )
        nodes = {r["name"]: Node(r["id"], r["version"], r["node.roles"].split(",")) for r in rows}
        settings = await self._get(f"_cluster/settings?flat_settings=true&{wait}")
        metadata, manager = state["metadata"], state.get("cluster_manager_node")
        return View(
            uuid=metadata["cluster_uuid"].replace("_na_", ""),
            manager=next((name for name, node in nodes.items() if node.id == manager), ""),
            health=msgspec.convert(await self._get(f"_cluster/health?{wait}"), Health),
            nodes=nodes,
            voters=metadata["cluster_coordination"].get("last_committed_config", []),
            voting_exclusions=[
                entry["node_name"]
                for entry in metadata["cluster_coordination"].get("voting_config_exclusions", ())
            ],
            persistent=settings["persistent"],
            transient=settings["transient"],
            problem="the nodes are electing a manager",
        )

    async def set(self, settings: Json) -> None:
        await self._call("PUT", "_cluster/settings", {"persistent": settings})

    async def exclude_from_voting(self, node: str) -> None:
        """It returns once the node has left the committed configuration."""
        await self._call("POST", f"_cluster/voting_config_exclusions?node_names={path(node)}")

    async def clear_voting_exclusions(self) -> None:
        await self._call("DELETE", "_cluster/voting_config_exclusions?wait_for_removal=false")

    async def copies(self) -> list[Copy]:
        table = (await self._get("_cluster/state/routing_table"))["routing_table"]["indices"]
        shards = (shard for index in table.values() for shard in index["shards"].values())
        return msgspec.convert([copy for shard in shards for copy in shard], list[Copy])

    async def indices(self) -> list[Index]:
        keys = "index.number_of_replicas,index.auto_expand_replicas,index.version.created*"
        listed = await self._get(f"_all/_settings/{keys}?expand_wildcards=all&flat_settings&human")
        found = []
        for name, index in listed.items():
            settings = index["settings"]
            least = settings.get("index.auto_expand_replicas", "").partition("-")[0]
            replicas = int(least if least.isdecimal() else settings["index.number_of_replicas"])
            found.append(Index(name, 1 + replicas, settings["index.version.created_string"]))
        return found

    async def move(self, copy: Copy, to: str) -> None:
        move = {"index": copy.index, "shard": copy.shard, "from_node": copy.node, "to_node": to}
        await self._call("POST", "_cluster/reroute?metric=none", {"commands": [{"move": move}]})

    async def obstacle(self, copy: Copy) -> str:
        """Why it is not moving."""
        asked = {"index": copy.index, "shard": copy.shard, "primary": copy.primary}
        told = await self._call(
            "POST", "_cluster/allocation/explain", asked | {"current_node": copy.node}
        )
        nodes = told.get("node_allocation_decisions", ())
        reasons = {d["explanation"] for node in nodes for d in node.get("deciders", ())}
        return "; ".join(sorted(reasons))[:600]

    async def flush(self) -> None:
        await self._call("POST", "_flush?expand_wildcards=open,hidden")

    async def is_snapshotting(self) -> bool:
        return bool(await self._get("_snapshot/_status?filter_path=snapshots.snapshot"))

    async def signs_in(self, user: str, password: str) -> bool:
        try:
            await self._call("GET", "_plugins/_security/authinfo", login=(user, password))
        except Refusal as refusal:
            if refusal.status not in (401, 403):
                raise
            return refusal.status == 403  # known, but kept from this path by an allowlist
        return True

    async def entries(self, type: str) -> Json:
        return dict(await self._get(f"{SECURITY}/{type}"))

    async def put_entry(self, at: str, body: Json) -> None:
        await self._call("PUT", f"{SECURITY}/{at}", body)

    async def delete_entry(self, at: str) -> None:
        await self._delete(f"{SECURITY}/{at}")

    async def repositories(self) -> list[str]:
        return list(await self._get("_snapshot"))

    async def put_repository(self, name: str, body: Json) -> None:
        await self._call("PUT", f"_snapshot/{path(name)}", body)

    async def forget_repository(self, name: str) -> None:
        await self._delete(f"_snapshot/{path(name)}")

    async def snapshots(self, repository: str, pattern: str) -> list[Snapshot]:
        listed = await self._get(f"_snapshot/{path(repository, pattern)}?ignore_unavailable=true")
        return msgspec.convert(listed["snapshots"], list[Snapshot])

    async def take_snapshot(self, repository: str, name: str, body: Json) -> None:
        await self._call("PUT", f"_snapshot/{path(repository, name)}", body)

    async def delete_snapshot(self, repository: str, name: str) -> None:
        await self._delete(f"_snapshot/{path(repository, name)}")

    async def contents(self) -> dict[str, list[str]]:
        """For each index and data stream, open or closed, the indices that it is."""
        found = await self._get("_resolve/index/*?expand_wildcards=all")
        streams = {stream["name"]: stream["backing_indices"] for stream in found["data_streams"]}
        return {index["name"]: [index["name"]] for index in found["indices"]} | streams

    async def restore(self, repository: str, name: str, body: Json) -> None:
        await self._call("POST", f"_snapshot/{path(repository, name)}/_restore", body)

    async def is_restoring(self, name: str) -> bool:
        state = await self._get("_cluster/state/customs?filter_path=restore.snapshots.snapshot")
        return {"snapshot": name} in state.get("restore", {}).get("snapshots", ())

    async def _get(self, target: str) -> Any:
        return await self._call("GET", target)

    async def _delete(self, target: str) -> None:
        try:
            await self._call("DELETE", target)
        except Refusal as refusal:
            if refusal.status != 404:
                raise

    async def _call(
        self,
        method: str,
        target: str,
        body: Json | None = None,
        login: tuple[str, str] | None = None,
    ) -> Any:
        try:
            status, text = await call_pod(
                self._ctx,
                self._pod,
                method,
                f"https://{self._host}:{names.HTTP}/{target}",
                tls=self._identity.anonymous if login else self._identity.client,
                seconds=20 if method == "GET" else 90,
                json=body,
                headers=_basic(*login) if login else None,
            )
        except kw.Unreachable as error:
            raise kw.Wait("OpenSearchUnreachable", str(error), SOON) from None
        if status >= 300:
            raise Refusal(status, _gist(text))
        return msgspec.json.decode(text) if text else None


def _basic(user: str, password: str) -> dict[str, str]:
    return {"Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"}


def _gist(text: bytes) -> str:
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        error, causes = msgspec.json.decode(text)["error"], []
        while error:
            causes.append(f"{error['type']}: {error['reason']}")
            error = error.get("caused_by")
        return "; ".join(causes)[:800]
    return " ".join(text.decode(errors="replace").split())[:800]


@kw.provider
async def opensearch(ctx: kw.Context, host: str, identity: Certificate) -> AsyncIterator[Api]:
    yield Api(ctx, host, identity)


async def reach(cluster: OpenSearchCluster, ctx: kw.Context) -> tuple[Api, View]:
    own = Certificate.in_secret(await ctx.need(Secret, naming.name(cluster, "operator-tls")))
    trusted = (await ctx.need(Secret, naming.name(cluster, "nodes"))).data["ca.crt"]
    identity = Certificate(own.name, own.certificate, own.key, trusted)
    api = await ctx.use(opensearch, ctx, naming.host(cluster), identity)
    return api, await api.survey(await ctx.list(Pod, labels=naming.labels(cluster, "node")))
