"""Computing the times of a cron schedule."""

from datetime import datetime

import cronsim

from kubewright.runtime.base.exceptions import Failed


def scheduled(name: str, cron: str, since: datetime, *, backwards: bool = False) -> datetime:
    """Return the schedule's next time after `since`, or with `backwards` its last time before it.

    A bad schedule fails as `InvalidSchedule`, with `name` in the message.
    """
    try:
        if len(cron.split()) != 5:
            raise cronsim.CronSimError("it needs five fields")
        return next(cronsim.CronSim(cron, since, reverse=backwards))
    except (cronsim.CronSimError, StopIteration) as error:
        cause = str(error) or "it never comes"
        raise Failed("InvalidSchedule", f"{name}: {cron!r}: {cause}") from None
