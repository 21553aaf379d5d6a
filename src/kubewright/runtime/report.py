"""The parent's status: the author's edits and the runtime's conditions, in at most one write."""

import contextlib
from typing import Any

import msgspec

from kubewright.client.errors import ApiError, Forbidden, Invalid
from kubewright.model.base import is_set, reads_alike
from kubewright.model.codec import convert, encode
from kubewright.model.errors import DecodeError
from kubewright.model.patch import json_patch, rebase
from kubewright.model.scalars import now
from kubewright.model.status import MAX_MESSAGE, Condition, Status
from kubewright.runtime import edits
from kubewright.runtime.entry import Entry
from kubewright.runtime.verdicts import Stale
from kubewright.runtime.work import Work

Json = dict[str, Any]


_TOO_LARGE = "request is too large", "larger than max"
"""How etcd and its client refuse an object for its size. The API server passes both on as 500."""


class StatusRefused(Invalid):
    """A status cannot be stored because of what it holds, so trying again would not help."""

    def __init__(self, message: str, code: int = 422, reason: str = "", fields: Any = ()) -> None:
        super().__init__(message, code, reason, fields)


class _Stored(msgspec.Struct):
    status: Any = None


class _Unreadable(msgspec.Struct):
    status: Status


_stored = msgspec.json.Decoder(_Stored).decode


def stored_status(entry: Entry) -> Json | None:
    status = _stored(entry.body).status
    return status if isinstance(status, dict) else None


def salvaged(entry: Entry) -> _Unreadable:
    """Stands in for an object that does not decode, so that its status can say so."""
    with contextlib.suppress(DecodeError):
        return _Unreadable(convert(stored_status(entry) or {}, Status))
    return _Unreadable(Status())


class Report:
    def __init__(self, work: Work, obj: Any) -> None:
        self._work, self._obj = work, obj
        self._before: Json = obj.status.to_dict()
        self._status_class = obj.status.__declared__
        self._previous = {c.type: msgspec.structs.replace(c) for c in obj.status.conditions}
        self._set: dict[str, Condition | None] = {}

    def condition(self, type: str, ok: bool | None, reason: str, message: str = "") -> bool:
        """Set a condition, and tell whether it now says something new."""
        status: Any = "Unknown" if ok is None else "True" if ok else "False"
        old = self._previous.get(type)
        # Cut in bytes, which is never more than the server counts.
        text = self._work.redact(message).encode()[:MAX_MESSAGE]
        message, generation = text.decode(errors="ignore"), self._work.generation
        is_new = old is None or (old.status, old.reason, old.message) != (status, reason, message)
        if old and not is_new and old.observed_generation == generation:
            self._set[type] = msgspec.structs.replace(old)
        else:
            self._set[type] = Condition(
                type=type,
                status=status,
                reason=reason,
                message=message,
                last_transition_time=now(),
                observed_generation=generation,
            )
        if type != "Ready":  # the author may read it back; Ready comes last, just before the save
            self._merge()
        return is_new

    def conclude(
        self, reason: str, message: str, *, ready: bool, stalled: bool, final: bool
    ) -> bool:
        """`final` is for a verdict on this generation, as against an error on the way to one."""
        if stalled:
            self.condition("Stalled", True, reason, message)
        else:
            self._set["Stalled"] = None
        if final:
            self._obj.status.observed_generation = self._work.generation
        return self.condition("Ready", ready, reason, message)

    async def save(self, *, checkpoint: bool = False) -> None:
        """Write what changed. A checkpoint is refused if anyone else has written meanwhile."""
        try:
            self._merge()
            after = self._obj.status.to_dict()
            encode(after)
        except (AttributeError, RecursionError, TypeError, ValueError) as error:
            raise StatusRefused(f"the status cannot be written as JSON: {error}") from None
        if after == self._before or self._only_defaults_differ(after):
            latest = self._work.controller.view.get(self._work.key)
            if checkpoint and (latest and latest.version > self._work.entry.version):
                raise Stale
            return
        await write_status(self._work, self._before, after, 1 if checkpoint else edits.ATTEMPTS)
        self._before = after
        self._previous = {c.type: msgspec.structs.replace(c) for c in self._obj.status.conditions}

    def discard_edits(self) -> None:
        self._obj.status = convert(self._before, self._status_class)
        self._set.clear()

    def _merge(self) -> None:
        """Lay our conditions over the author's, who may have replaced the whole status."""
        status = self._obj.status
        listed = is_set(status, "conditions")
        if not is_set(status, "observed_generation") and "observedGeneration" in self._before:
            status.observed_generation = self._before["observedGeneration"]
        held = status.conditions if listed else self._previous.values()
        merged = [c for c in ({c.type: c for c in held} | self._set).values() if c]
        for condition in merged:
            if (old := self._previous.get(condition.type)) and old.status == condition.status:
                condition.last_transition_time = old.last_transition_time
        if merged or listed:
            status.conditions = merged

    def _only_defaults_differ(self, after: Json) -> bool:
        """The server would put a dropped default straight back, and the next pass drop it again."""
        if any(after.get(k) != self._before.get(k) for k in ("conditions", "observedGeneration")):
            return False
        cls = self._obj.status.__declared__
        with contextlib.suppress(DecodeError):
            return reads_alike(convert(self._before, cls), convert(after, cls))
        return False


async def write_status(
    work: Work, before: Json, after: Json, attempts: int = edits.ATTEMPTS
) -> None:
    """Store the edits from `before` to `after`, on top of whatever others wrote meanwhile."""

    def operations(entry: Entry) -> edits.Operations:
        stored = stored_status(entry)
        if stored is None:
            return [{"op": "add", "path": "/status", "value": after}]
        wanted = after
        if stored != before:
            wanted = rebase(_keyed(before), _keyed(after), _keyed(stored))
            if isinstance(wanted.get("conditions"), dict):
                wanted["conditions"] = list(wanted["conditions"].values())
        return list(json_patch(stored, wanted, "/status"))

    try:
        await edits.guarded(work, work.controller.cache, work.entry, operations, "status", attempts)
    except BaseException as error:
        if isinstance(error, ApiError) and _is_refusal(error):
            message = f"the server refuses the status: {error}"
            raise StatusRefused(message, error.code, error.reason, error.fields) from None
        if attempts > 1:  # It may hold an outside id.
            work.memory.unsaved = before, after
        raise


def _is_refusal(error: ApiError) -> bool:
    """Tell whether a write failed for its content, and not for an outage or a missing right."""
    if isinstance(error, Forbidden):
        return "denied" in str(error)  # The word with which webhooks and policies refuse.
    return isinstance(error, Invalid) or any(text in str(error) for text in _TOO_LARGE)


def _keyed(status: Json) -> Json:
    with contextlib.suppress(KeyError, TypeError):
        return status | {"conditions": {c["type"]: c for c in status["conditions"]}}
    return status
