"""Verdicts on whether objects, and things in outside systems, came through a step unharmed."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from kubewright.insight.diff import Path, dotted
from kubewright.testing.verifier.harness.cluster import MADE_BY
from kubewright.testing.verifier.harness.run import Record
from kubewright.testing.verifier.harness.samples import Ident
from kubewright.testing.verifier.oracle.oracle import Judge, blame
from kubewright.testing.verifier.protocol import Json
from kubewright.testing.verifier.report import Finding

WORKLOADS = frozenset({"Pod", *(kind for _, kind in MADE_BY)})
"""The kinds that run containers."""
RUN_TO_COMPLETION = frozenset({"Pod", "Job"})
"""The kinds that an operator rightly deletes and creates again in its ordinary work."""
_PASSWORD_KEY = re.compile(r"pass(word|wd|phrase|$)|pwd|encrypt", re.IGNORECASE)


def lost_object(
    judge: Judge, record: Record, objects: Mapping[Ident, Json], step: str, role: str
) -> Finding | None:
    """Return a finding if one of these very objects is gone or terminating after `step`."""
    for ident, obj in objects.items():
        uid = obj["metadata"]["uid"]
        live = record.stored[step].get(ident, {}).get("metadata", {})
        survives = live.get("uid") == uid and "deletionTimestamp" not in live
        if survives or judge.ignores(ident.kind, ""):
            continue
        lines = (d.line for d in reversed(record.deletions) if d.uid == uid)
        line = next(lines, None) or blame((ident.kind, ident.key), record)
        return Finding(problem=f"{role} {ident} is deleted in the step '{step}'", line=line)
    return None


def overwritten_password(
    judge: Judge, record: Record, objects: Mapping[Ident, Json], step: str, role: str
) -> Finding | None:
    """Return a finding if a Secret among these has another password or encryption key after `step`.

    Its other values may rightly change, since they can name a namespace or a new outside resource.
    """
    for ident, obj in objects.items():
        if ident.kind != "Secret" or ident not in record.stored[step]:
            continue
        live = record.stored[step][ident].get("data", {})
        for key, value in obj.get("data", {}).items():
            if not _PASSWORD_KEY.search(key) or judge.ignores("Secret", f"data.{key}"):
                continue
            if live.get(key) != value:
                problem = f"`{key}` in {role} {ident} is overwritten"
                return Finding(problem=problem, line=blame((ident.kind, ident.key), record))
    return None


def lost_outside(
    judge: Judge, record: Record, steps: Collection[str], unwanted: Collection[Path] = ()
) -> Finding | None:
    """Return a finding if a call in `steps` removes what the step 'create' had left outside.

    It counts even if the thing is then created again, since its data would be gone.
    """
    outside = record.states["create"]["outside"]
    for point, act in record.acts:
        if point.step not in steps:
            continue
        for path in act.removed:
            if path in unwanted:
                continue
            if _holds(outside, path) and not judge.ignores("outside", dotted(path)):
                problem = f"outside {dotted(path)} is deleted in the step '{point.step}'"
                return Finding(problem=judge.redacted(record, problem), line=act.line)
    return None


def _holds(state: Any, path: Path) -> bool:
    for key in path:
        if not isinstance(state, dict) or key not in state:
            return False
        state = state[key]
    return True
