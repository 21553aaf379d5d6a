"""What OpenSearch says of itself."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec


class Health(msgspec.Struct):
    status: Literal["green", "yellow", "red", "unknown"] = "unknown"
    relocating_shards: int = 0
    initializing_shards: int = 0
    delayed_unassigned_shards: int = 0
    number_of_in_flight_fetch: int = 0

    @property
    def unsettled(self) -> str:
        counts = {
            "initializing": self.initializing_shards,
            "relocating": self.relocating_shards,
            "delayed": self.delayed_unassigned_shards,
            "being fetched": self.number_of_in_flight_fetch,
        }
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


@dataclass
class Node:
    id: str
    version: str
    roles: list[str]


@dataclass
class View:
    """Empty unless it has a manager."""

    uuid: str = ""
    manager: str = ""
    health: Health = field(default_factory=Health)
    nodes: dict[str, Node] = field(default_factory=dict)
    voters: list[str] = field(default_factory=list)
    """The ids in the committed configuration."""
    voting_exclusions: list[str] = field(default_factory=list)
    persistent: dict[str, Any] = field(default_factory=dict)
    transient: dict[str, Any] = field(default_factory=dict)
    leaderless: bool = False
    """Every node that runs has answered, and knows of no manager."""
    problem: str = "no node is ready"


class Copy(msgspec.Struct):
    """Of a shard."""

    index: str
    shard: int
    primary: bool
    state: str = "STARTED"
    node: str | None = None
    relocating_node: str | None = None

    def __str__(self) -> str:
        return f"shard {self.shard} of {self.index}"


@dataclass
class Index:
    name: str
    copies: int
    """The fewest that it wants of each shard."""
    created_by: str


class Snapshot(msgspec.Struct):
    snapshot: str
    state: str
    end_time_in_millis: int = 0
    indices: list[str] = []
    data_streams: list[str] = []
    metadata: dict[str, Any] | None = None
    reason: str | None = None
    failures: list[dict[str, Any]] = []
