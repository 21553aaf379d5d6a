"""Lists the checks by name, in the order in which they run."""

from collections.abc import Awaitable, Callable

from kubewright.testing.verifier.cases.context import CheckContext
from kubewright.testing.verifier.checks.change import check_change
from kubewright.testing.verifier.checks.clean import check_clean
from kubewright.testing.verifier.checks.conversion import check_conversion
from kubewright.testing.verifier.checks.deletion import check_deletion
from kubewright.testing.verifier.checks.faults import (
    check_conflict,
    check_crash,
    check_failure,
    check_lost_reply,
)
from kubewright.testing.verifier.checks.missed_event import check_missed_event
from kubewright.testing.verifier.checks.orphan import check_orphan
from kubewright.testing.verifier.checks.refusal import check_refusal
from kubewright.testing.verifier.checks.restore import check_restore
from kubewright.testing.verifier.checks.rollback import check_rollback
from kubewright.testing.verifier.checks.stale_cache import check_stale_cache

CHECKS: dict[str, Callable[[CheckContext], Awaitable[None]]] = {
    "conversion": check_conversion,
    "clean": check_clean,
    "crash": check_crash,
    "lost-reply": check_lost_reply,
    "failure": check_failure,
    "conflict": check_conflict,
    "stale-cache": check_stale_cache,
    "missed-event": check_missed_event,
    "deletion": check_deletion,
    "change": check_change,
    "restore": check_restore,
    "orphan": check_orphan,
    "refusal": check_refusal,
    "rollback": check_rollback,
}

ALWAYS_RUN = "clean"
"""This check runs even if `--only` leaves it out, because all later ones build on its runs."""
