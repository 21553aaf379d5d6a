"""Times from cron's five fields."""

from datetime import datetime

import cronsim

from kubewright.runtime.base.exceptions import Failed


def scheduled(name: str, cron: str, since: datetime, *, backwards: bool = False) -> datetime:
    """The next time after `since`, or the last before it. `name` is for `InvalidSchedule`."""
    try:
        if len(cron.split()) != 5:
            raise cronsim.CronSimError("it needs five fields")
        return next(cronsim.CronSim(cron, since, reverse=backwards))
    except (cronsim.CronSimError, StopIteration) as error:
        raise Failed("InvalidSchedule", f"{name}: {cron!r}: {str(error) or 'never'}") from None
