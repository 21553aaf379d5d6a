"""An author's own figures about objects, and alerts on them."""

import re
from dataclasses import dataclass
from datetime import timedelta

from kubewright.model.errors import DefinitionError


@dataclass(frozen=True)
class Gauge:
    """A metric that `ctx.measure` sets for each object. `by` names one further label."""

    name: str
    help: str
    by: str = ""

    def __post_init__(self) -> None:
        for name in (self.name, self.by or "_"):
            if not re.fullmatch(r"[a-zA-Z_]\w*", name, re.ASCII):
                raise DefinitionError(f"{name!r} cannot name a metric or label; use snake_case")


@dataclass(frozen=True)
class Alert:
    """Fires once the PromQL has had a result for `after`. In it, `JOB` matches the operator."""

    name: str
    expression: str
    summary: str
    after: timedelta = timedelta(minutes=5)
