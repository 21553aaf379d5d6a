"""For `kubewright verify`: OpenSearch in memory, where a drain or a snapshot takes no time."""

import json
import time
from fnmatch import fnmatchcase
from typing import Any

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.opensearch import holds
from kubewright.operators.opensearch.api import SOON, Json, opensearch
from kubewright.operators.opensearch.view import Copy, Health, Index, Node, Snapshot, View
from kubewright.testing import StandIn

# Who was elected, and who founded it, is history. So is what can only go up.
IGNORE = [
    "status.manager",
    "ConfigMap.data.record.json",
    "StatefulSet.spec.template.metadata.annotations",
    "OpenSearchCluster.spec.pools*.storage.size",
]


class Cluster(StandIn, provider=opensearch, retains=True):
    def __init__(self) -> None:
        self.settings: Json = {}
        self.exclusions: list[str] = []
        self.security: dict[str, Json] = {}
        self.places: dict[str, Json] = {}
        self._snapshots: dict[str, Snapshot] = {}
        self._nodes: dict[str, Node] = {}
        self._uuid, self._indices = "stand-in", [Index("logs", 1, "2.19.1")]
        self._home = ""
        """The node that has the one shard."""

    async def survey(self, pods: list[Pod]) -> View:
        self._nodes = {pod.metadata.name: _node(pod) for pod in pods if kw.is_ready(pod)}
        managers = [name for name, node in self._nodes.items() if "cluster_manager" in node.roles]
        if not (voters := [name for name in managers if name not in self.exclusions]):
            return View()
        known = self._uuid, voters[0], Health("green"), self._nodes, voters
        return View(*known, list(self.exclusions), dict(self.settings))

    async def set(self, settings: Json) -> None:
        self.settings = {k: v for k, v in (self.settings | settings).items() if v is not None}

    async def exclude_from_voting(self, node: str) -> None:
        self.exclusions.append(node)

    async def clear_voting_exclusions(self) -> None:
        self.exclusions = []

    async def copies(self) -> list[Copy]:
        fit = [n for n, node in self._nodes.items() if "data" in node.roles]
        fit = [name for name in fit if name != self.settings.get(holds.DRAIN)]
        self._home = self._home if self._home in fit or not fit else fit[-1]
        return [Copy("logs", 0, True, node=self._home)]

    async def indices(self) -> list[Index]:
        return self._indices

    async def move(self, copy: Copy, to: str) -> None:
        self._home = to

    async def obstacle(self, copy: Copy) -> str:
        return ""

    async def flush(self) -> None:
        pass

    async def is_snapshotting(self) -> bool:
        return False

    async def signs_in(self, user: str, password: str) -> bool:
        return self.security.get(f"internalusers/{user}", {}).get("password") == password

    async def entries(self, type: str) -> Json:
        found = {at: body for at, body in self.security.items() if at.startswith(f"{type}/")}
        return {at.partition("/")[2]: body for at, body in found.items()}

    async def put_entry(self, at: str, body: Json) -> None:
        self.security[at] = body

    async def delete_entry(self, at: str) -> None:
        self.security.pop(at, None)

    async def repositories(self) -> list[str]:
        return list(self.places)

    async def put_repository(self, name: str, body: Json) -> None:
        self.places[name] = body

    async def forget_repository(self, name: str) -> None:
        self.places.pop(name, None)

    async def snapshots(self, repository: str, pattern: str) -> list[Snapshot]:
        return [found for name, found in self._snapshots.items() if fnmatchcase(name, pattern)]

    async def take_snapshot(self, repository: str, name: str, body: Any) -> None:
        self._snapshots[name] = Snapshot(name, "SUCCESS", int(time.time() * 1000), ["logs"])

    async def delete_snapshot(self, repository: str, name: str) -> None:
        self._snapshots.pop(name, None)

    def failure(self) -> Exception:
        return kw.Wait("OpenSearchUnreachable", "", SOON)


def _node(pod: Pod) -> Node:
    main = pod.spec.containers[0]
    roles = json.loads(main.env[0].value)["node.roles"]
    return Node(pod.metadata.name, main.image.rpartition(":")[2], roles)
