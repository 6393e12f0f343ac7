"""A task's clock never moves back on the word of one record, so one wrong log time must not be kept for good.

A record far behind the clock shows that one of the two is wrong. The next record with another time shows which.
"""

from datetime import datetime, timedelta
from typing import Final

from attemptlog_events.events import ClockConfirmed, ClockDoubted, ClockSetBack
from attemptlog_events.state import TaskState

# Brokers' clocks may differ by this much without any of them being wrong.
TOLERANCE: Final = timedelta(seconds=60)


def read_clock(
    state: TaskState, log_time: datetime
) -> tuple[datetime, ClockConfirmed | ClockDoubted | ClockSetBack | None]:
    """The time of the decision, and what this log time shows about the clock."""
    if log_time >= state.clock - TOLERANCE:
        now = max(log_time, state.clock)
        if state.doubted_time is None:
            return now, None
        # A sign of life with the wrong time was recorded as earlier than it came, so its silence counts from now.
        return now, ClockConfirmed(now if state.held and state.last_sign_of_life == state.clock else None)
    if state.doubted_time is None:
        return state.clock, ClockDoubted(log_time)
    if log_time > state.doubted_time:
        return log_time, ClockSetBack(state.doubted_time)
    return state.clock, None
