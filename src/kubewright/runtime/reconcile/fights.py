"""Backoff for a write that someone else keeps undoing.

Two controllers that want different values wake each other at once, many times a second. So when the
same write is needed again and again, soon after it was made, it is put off for longer each time.

A `target` identifies one type of write to one object, and a `content` what that write sets.
"""

import time
from collections import OrderedDict, deque
from collections.abc import Hashable
from dataclasses import dataclass

FREE_REPEATS = 10
"""A write is repeated this many times in a row before the backoff starts."""
UNDONE_WITHIN = 10
"""A write that is needed again within this many seconds counts as undone."""
FIRST_DELAY = 0.5
MAX_DELAY = 60
REPORT_REPEATS = 5
REPORT_WINDOW = 300
"""`REPORT_REPEATS` repeats within this many seconds are worth an Event."""
MAX_TRACKED = 1024


@dataclass(slots=True)
class _Write:
    """The recent history of one kind of write to one object."""

    content: Hashable
    made_at: float
    repeats: int = 0
    due_at: float | None = None
    """When the write may be made again. It is None until the write is needed again."""
    recent: deque[float] | None = None
    """The times of the latest repairs, for `is_frequent`."""


class Fights:
    """The latest writes of one controller, of which a bounded number is remembered."""

    def __init__(self) -> None:
        self._writes: OrderedDict[Hashable, _Write] = OrderedDict()

    def delay(self, target: Hashable, content: Hashable) -> float:
        """Return for how many more seconds this write must be put off."""
        write = self._writes.get(target)
        if write is None or write.content != content:
            return 0
        now = time.monotonic()
        if write.due_at is None:
            write.repeats = write.repeats + 1 if now - write.made_at < UNDONE_WITHIN else 0
            write.due_at = now
            if write.repeats >= FREE_REPEATS:
                doublings = min(write.repeats - FREE_REPEATS, 20)
                write.due_at += min(FIRST_DELAY * 2**doublings, MAX_DELAY)
        self._writes.move_to_end(target)
        return max(write.due_at - now, 0)

    def record(self, target: Hashable, content: Hashable) -> bool:
        """Note that this write has been made, and tell whether it was the same as the last."""
        write = self._writes.get(target)
        is_repeat = write is not None and write.content == content
        if write and is_repeat:
            write.made_at = time.monotonic()
            write.due_at = None
        else:
            self._writes[target] = _Write(content, time.monotonic())
        self._writes.move_to_end(target)
        if len(self._writes) > MAX_TRACKED:
            self._writes.popitem(last=False)
        return is_repeat

    def is_frequent(self, target: Hashable) -> bool:
        """Count a recorded write as a repair, and tell whether there have been many of late."""
        write = self._writes[target]
        if write.recent is None:
            write.recent = deque(maxlen=REPORT_REPEATS)
        write.recent.append(write.made_at)
        if len(write.recent) < REPORT_REPEATS or write.made_at - write.recent[0] > REPORT_WINDOW:
            return False
        write.recent.clear()
        return True

    def forget(self, target: Hashable) -> None:
        self._writes.pop(target, None)
