"""The parent's status: the author's edits and the runtime's conditions, in at most one write."""

import contextlib
from typing import Any, Literal

import msgspec

from kubewright.client.errors import ApiError, Forbidden, Invalid
from kubewright.model.base import equal_with_defaults, is_set
from kubewright.model.codec import Json, convert, encode
from kubewright.model.errors import DecodeError
from kubewright.model.scalars import now
from kubewright.model.schema.paths import drop_refused_empties
from kubewright.model.status import MAX_MESSAGE, Condition, Status
from kubewright.model.wire.patch import json_patch, rebase
from kubewright.runtime.base.exceptions import Stale
from kubewright.runtime.base.result import Result
from kubewright.runtime.cache.entry import CachedObject
from kubewright.runtime.reconcile.patching import ATTEMPTS, Operations, patch_with_optimistic_lock
from kubewright.runtime.reconcile.state import ReconcileState, StatusEdit

MAIN_CONDITIONS = ("Ready", "Stalled")
"""The conditions that the runtime sets for a kind's main reconciler."""
_TOO_LARGE = "request is too large", "larger than max"
"""How etcd and its client refuse an object for its size. The API server passes both on as 500."""
_CONDITION_STATUS: dict[bool | None, Literal["True", "False", "Unknown"]] = {
    True: "True",
    False: "False",
    None: "Unknown",
}


class StatusRefused(Invalid):
    """A status cannot be stored because of what it holds, so trying again would not help."""

    def __init__(self, message: str, code: int = 422, reason: str = "", fields: Any = ()) -> None:
        super().__init__(message, code, reason, fields)


class _WithRawStatus(msgspec.Struct):
    """An object of which only the status is decoded, and that as plain JSON."""

    status: Any = None


class StatusOnly(msgspec.Struct):
    """Stands in for a parent that does not decode, so that its status can say so."""

    status: Status

    @classmethod
    def of(cls, entry: CachedObject) -> "StatusOnly":
        with contextlib.suppress(DecodeError):
            return cls(convert(_stored_status(entry) or {}, Status))
        return cls(Status())


_decode_status = msgspec.json.Decoder(_WithRawStatus).decode


class StatusWriter:
    """Tracks the changes that one reconcile makes to `obj.status`, and stores them."""

    def __init__(self, state: ReconcileState, obj: Any) -> None:
        self._state = state
        self._obj = obj
        self._status_class = obj.status.__declared__
        self._saved: Json = obj.status.to_dict()
        self._saved_conditions = self._copy_conditions()
        self._new_conditions: dict[str, Condition | None] = {}
        """The conditions that were set through `ctx` or by the runtime. None removes one."""

    def set_condition(self, type: str, ok: bool | None, reason: str, message: str = "") -> bool:
        """Set a condition, and tell whether it now says something new."""
        status = _CONDITION_STATUS[None if ok is None else bool(ok)]
        # The message is cut in bytes, which is never more than the server counts.
        message = self._state.redact(message).encode()[:MAX_MESSAGE].decode(errors="ignore")
        generation = self._state.generation
        old = self._saved_conditions.get(type)
        is_new = old is None or (old.status, old.reason, old.message) != (status, reason, message)
        if old and not is_new and old.observed_generation == generation:
            self._new_conditions[type] = msgspec.structs.replace(old)
        else:
            self._new_conditions[type] = Condition(
                type=type,
                status=status,
                reason=reason,
                message=message,
                last_transition_time=now(),
                observed_generation=generation,
            )
        if type != "Ready":  # The author may read it back. Ready is set only just before a save.
            self._merge_conditions()
        return is_new

    def set_ready_condition(self, result: Result) -> bool:
        """Set Ready and Stalled from how the reconcile ended, and tell whether Ready is new.

        A named reconciler sets the condition of its name instead.
        """
        name = self._state.spec.name
        if name:
            return self.set_condition(name, result.state == "ready", result.reason, result.message)
        if result.state == "failed":
            self.set_condition("Stalled", True, result.reason, result.message)
        else:
            self._new_conditions["Stalled"] = None
        if result.state != "error":  # An error says nothing yet about this generation.
            self._obj.status.observed_generation = self._state.generation
        return self.set_condition("Ready", result.state == "ready", result.reason, result.message)

    async def save(self, *, checkpoint: bool = False) -> None:
        """Write what changed. A checkpoint is refused if anyone else has written meanwhile."""
        try:
            self._merge_conditions()
            edited = self._obj.status.to_dict()
            encode(edited)
            drop_refused_empties(self._state.spec.kind, edited)
        except (AttributeError, RecursionError, TypeError, ValueError) as error:
            raise StatusRefused(f"the status cannot be written as JSON: {error}") from None
        if edited == self._saved or self._only_defaults_differ(edited):
            latest = self._state.scope.parents.get(self._state.key)
            if checkpoint and latest and latest.version > self._state.parent.version:
                raise Stale
            return
        attempts = 1 if checkpoint else ATTEMPTS
        await write_status(self._state, StatusEdit(self._saved, edited), attempts)
        self._saved = edited
        self._saved_conditions = self._copy_conditions()

    def discard_edits(self) -> None:
        self._obj.status = convert(self._saved, self._status_class)
        self._new_conditions.clear()

    def _copy_conditions(self) -> dict[str, Condition]:
        return {item.type: msgspec.structs.replace(item) for item in self._obj.status.conditions}

    def _merge_conditions(self) -> None:
        """Lay our conditions over the author's, who may have replaced the whole status."""
        status = self._obj.status
        if not is_set(status, "observed_generation") and "observedGeneration" in self._saved:
            status.observed_generation = self._saved["observedGeneration"]
        has_conditions = is_set(status, "conditions")
        present = status.conditions if has_conditions else self._saved_conditions.values()
        by_type = {condition.type: condition for condition in present} | self._new_conditions
        merged = [condition for condition in by_type.values() if condition]
        for condition in merged:
            old = self._saved_conditions.get(condition.type)
            if old and old.last_transition_time and old.status == condition.status:
                condition.last_transition_time = old.last_transition_time
        if merged or has_conditions:
            status.conditions = merged

    def _only_defaults_differ(self, edited: Json) -> bool:
        """Tell whether the edited status equals the saved one, once defaults are filled in.

        The server would put a dropped default back, and the next reconcile drop it again.
        """
        for field in ("conditions", "observedGeneration"):
            if edited.get(field) != self._saved.get(field):
                return False
        cls = self._obj.status.__declared__
        with contextlib.suppress(DecodeError):
            return equal_with_defaults(convert(self._saved, cls), convert(edited, cls))
        return False


async def write_status(state: ReconcileState, edit: StatusEdit, attempts: int = ATTEMPTS) -> None:
    """Store an edit on top of whatever others have written meanwhile."""

    def operations_for(entry: CachedObject) -> Operations:
        stored = _stored_status(entry)
        if stored is None:
            return [{"op": "add", "path": "/status", "value": edit.after}]
        wanted = edit.after
        if stored != edit.before:
            wanted = rebase(_by_type(edit.before), _by_type(edit.after), _by_type(stored))
            if isinstance(wanted.get("conditions"), dict):
                wanted["conditions"] = list(wanted["conditions"].values())
        return list(json_patch(stored, wanted, "/status"))

    try:
        await patch_with_optimistic_lock(
            state, state.scope.cache, state.parent, operations_for, "status", attempts
        )
    except BaseException as error:
        if isinstance(error, ApiError) and _is_refusal(error):
            message = f"the server refuses the status: {error}"
            raise StatusRefused(message, error.code, error.reason, error.fields) from None
        # Unless it is a checkpoint, which gets one attempt, the edit is kept for the next
        # reconcile. It may hold the id of something that was created outside the cluster.
        if attempts > 1:
            state.object_state.unsaved_status = edit
        raise


def _stored_status(entry: CachedObject) -> Json | None:
    status = _decode_status(entry.body).status
    return status if isinstance(status, dict) else None


def _is_refusal(error: ApiError) -> bool:
    """Tell whether a write failed for its content, and not for an outage or a missing right."""
    if isinstance(error, Forbidden):
        return "denied" in str(error)  # Webhooks and admission policies refuse with this word.
    return isinstance(error, Invalid) or any(text in str(error) for text in _TOO_LARGE)


def _by_type(status: Json) -> Json:
    """Return a status with its conditions as a map, so that edits to different ones merge."""
    with contextlib.suppress(KeyError, TypeError):
        return status | {"conditions": {item["type"]: item for item in status["conditions"]}}
    return status
