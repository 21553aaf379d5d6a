"""The part of the status that the runtime maintains for every kind that an operator defines."""

from datetime import datetime
from typing import Annotated, Literal

from kubewright.model.annotations import Schema
from kubewright.model.base import Model, field

REASON_PATTERN = r"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"
MAX_MESSAGE = 32768
"""The most characters that the message of a condition may have."""


class Condition(Model):
    """A condition reports one aspect of an object's state."""

    type: Annotated[str, Schema(min_length=1, max_length=316)]
    """The type names the aspect that is reported, such as Ready."""
    status: Literal["True", "False", "Unknown"]
    """The status says whether the condition holds."""
    reason: Annotated[str, Schema(min_length=1, max_length=1024, pattern=REASON_PATTERN)]
    """The reason explains the status to programs, in one CamelCase word."""
    message: Annotated[str, Schema(max_length=MAX_MESSAGE)]
    """The message explains the status to people. It may be empty."""
    last_transition_time: datetime
    """This is the time when `status` last changed."""
    observed_generation: Annotated[int, Schema(ge=0)] = 0
    """This is the generation of the object that the condition describes."""


class Status(Model):
    """The status holds what the operator last observed."""

    conditions: Annotated[list[Condition], Schema(keys=["type"])] = field(default_factory=list)
    """Ready says whether the object works. Stalled says that it cannot until something changes."""
    observed_generation: int = 0
    """This is the generation of the object that the status describes."""

    def condition(self, type: str) -> Condition | None:
        """Return the condition of this type, or None if there is none."""
        return next((c for c in self.conditions if c.type == type), None)
