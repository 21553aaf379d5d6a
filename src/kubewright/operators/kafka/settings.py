"""A topic's settings: which are wanted, which differ, and which changes would destroy records."""

import math
import re

import kubewright as kw
from kubewright.operators.kafka.admin import Settings
from kubewright.operators.kafka.kinds import Grant, TopicSpec

TIME, SIZE, CLEANUP = "retention.ms", "retention.bytes", "cleanup.policy"
# Each with the brokers' settings that give its default, and their units.
GUARDED = {
    TIME: {
        "log.retention.ms": 1,
        "log.retention.minutes": 60_000,
        "log.retention.hours": 3_600_000,
    },
    SIZE: {"log.retention.bytes": 1},
    CLEANUP: {"log.cleanup.policy": 1},
    "delete.retention.ms": {"log.cleaner.delete.retention.ms": 1},
    "min.compaction.lag.ms": {"log.cleaner.min.compaction.lag.ms": 1},
}
THROTTLES = "leader.replication.throttled.replicas", "follower.replication.throttled.replicas"
_FIELDS = {TIME: "retention.time", SIZE: "retention.size", CLEANUP: "cleanup"}
_POLICIES = {"Delete": "delete", "Compact": "compact", "CompactAndDelete": "compact,delete"}


def wanted(spec: TopicSpec) -> dict[str, str]:
    found = {}
    for key, value in spec.settings.items():
        if key in _FIELDS:
            raise kw.Failed("InvalidSetting", f"{key} is set by spec.{_FIELDS[key]}")
        if key in THROTTLES or key == "remote.log.delete.on.disable":
            raise kw.Failed("InvalidSetting", f"{key} is for Kafka's own tools to set")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if not (
            re.fullmatch(r"[-.\w]+", key, re.ASCII)
            and isinstance(value, str | int | float)
            and text.isprintable()
        ):
            raise kw.Failed(
                "InvalidSetting", f"{key!r} must name a number, a boolean or a line of text"
            )
        if len(key) + len(text) > 2000:  # far more would break the request, for other topics too
            raise kw.Failed("InvalidSetting", f"{key[:100]} is longer than 2,000 characters")
        found[key] = text
    if time := spec.retention.time:
        found[TIME] = (
            "-1" if time == "forever" else str(round(kw.Duration(time).total_seconds() * 1000))
        )
    if (size := spec.retention.size) is not None:
        if size.value != -1 and not (
            size.value >= 1 and size.value % 1 == 0
        ):  # 500m is half a byte
            raise kw.Failed(
                "InvalidSetting", f"retention.size is {size}; give a size such as 500Mi"
            )
        found[SIZE] = str(int(size))
    return found | ({CLEANUP: _POLICIES[spec.cleanup]} if spec.cleanup else {})


def check_limits(spec: TopicSpec, settings: dict[str, str], grant: Grant) -> None:
    if grant.max_partitions and (spec.partitions or 0) > grant.max_partitions:
        raise kw.Failed("OverLimit", f"a topic may have at most {grant.max_partitions} partitions")
    time, size = grant.max_retention_time, grant.max_retention_size
    limits = [(TIME, time, time.total_seconds() * 1000)] if time else []
    for key, shown, most in [*limits, *([(SIZE, size, float(size))] if size else [])]:
        if spec.cleanup != "Compact" and _amount(settings.get(key, "-1")) > most:
            raise kw.Failed("OverLimit", f"spec.{_FIELDS[key]} must be given, and at most {shown}")


def differences(settings: dict[str, str], live: Settings) -> dict[str, str | None]:
    """None takes an override away."""
    stale = live.overrides.keys() - settings.keys() - set(THROTTLES)
    due = {
        k: v
        for k, v in settings.items()
        if k not in live.overrides or not _same(v, live.overrides[k])
    }
    return {**due, **dict.fromkeys(sorted(stale))}


def destroys(key: str, new: str | None, old: str | None, broker: dict[str, str]) -> bool:
    """Unless it is known not to. `new` is None for the brokers' default."""
    if key not in GUARDED:
        return False
    name, unit = next(((n, u) for n, u in GUARDED[key].items() if n in broker), ("", 1))
    value, unit = (broker.get(name), unit) if new is None else (new, 1)
    if value is None or old is None:
        return True
    return not _same(value, old) if key == CLEANUP else _amount(value) * unit < _amount(old)


def _amount(text: str) -> float:
    try:
        return math.inf if int(text) < 0 else int(text)
    except ValueError:  # which Kafka will refuse
        return math.inf


def _same(a: str, b: str) -> bool:
    """Kafka gives a value back in its own form: 0.50 as 0.5, and a list without spaces."""
    try:
        return a == b or (int(a) == int(b) if f"{a}{b}".isdecimal() else float(a) == float(b))
    except ValueError:
        return {*a.lower().replace(" ", "").split(",")} == {*b.lower().replace(" ", "").split(",")}
