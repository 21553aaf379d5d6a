"""What a life and the verifier tell each other."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kubewright.insight import diff
from kubewright.insight.lines import Line

Json = dict[str, Any]
Fate = Literal["crash-before", "crash-after", "lost-reply", "failure", "invalid", "forbidden"]
REFUSALS = ("invalid", "forbidden")
"""The faults in which the server refuses a write, with 422 or with 403."""
KindName = tuple[str, str]
"""A group and a kind."""
STATUS = "write the status"
"""How many of these there are depends on timing, so a run need not meet them all."""
SIMULATED = "SimulatedNode"
"""The reason for which a pass waits, when it would reach into a pod."""


@dataclass(frozen=True)
class Birth:
    kubeconfig: Path
    output: Path
    saved: bytes | None
    """The stand-ins as the last life left them."""
    lagging: KindName | None
    """Its watch events are held back."""


class Deleted(NamedTuple):
    """The object that a write deletes."""

    group: str
    kind: str
    namespace: str
    name: str
    uid: str


@dataclass
class Act:
    """A write, or a call to an outside system."""

    parent: str
    what: str
    """The same in every run, so it holds no name that might be generated."""
    target: str
    line: Line | None
    is_call: bool = False
    guarded: tuple[str, str, str, str] | None = None
    """The group, plural, namespace and name of an object whose version the write names."""
    effective: bool | None = None
    """Whether it changed anything. Of a system with no stand-in, that is never known."""
    by_author: bool = False
    """Whether the author's code was running, as opposed to the runtime's before or after it."""
    deleted: Deleted | None = None
    removed: list[diff.Path] = field(default_factory=list)
    """The keys that a call took out of a stand-in's state."""

    def __str__(self) -> str:
        return self.what if self.is_call else f"{self.what.partition(' ')[0]} {self.target}"


class Ending(NamedTuple):
    """How a pass ended."""

    parent: str
    state: str
    reason: str
    message: str
    line: Line
    planned: bool
    """By the author, with `kw.Wait` or `kw.Failed`."""
    bug: bool
    """By an exception of a type that comes from a mistake in the code."""
    seeded: list[tuple[str, tuple[str, str], list[str]]]


class Said(NamedTuple):
    """Text that others can read."""

    where: str
    text: str
    line: Line | None


@dataclass
class Rest:
    """An operator that has nothing left to do."""

    outside: Json = field(default_factory=dict)
