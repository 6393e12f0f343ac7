"""How long a task may run on the strength of one acknowledged sign of life."""

import sys
import time
from dataclasses import dataclass
from typing import Self

_LONGEST_MARGIN = 10.0


def lease_clock() -> float:
    """On Linux it goes on while the machine is suspended, as the service's does."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.monotonic()


@dataclass(frozen=True)
class Lease:
    """When the task is told to stop and when it is killed, on a clock that goes on during a suspension."""

    term_at: float
    kill_at: float

    @classmethod
    def after(cls, sent_at: float, heartbeat_timeout: float, grace: float) -> Self:
        """The service counts from when the request arrived, which cannot be before it was sent."""
        # The margin is for the kill to take effect, and for clocks that run at different rates.
        kill_at = sent_at + heartbeat_timeout - min(heartbeat_timeout / 10, _LONGEST_MARGIN)
        return cls(kill_at - min(grace, heartbeat_timeout / 4), kill_at)


def heartbeat_interval(wanted: float, heartbeat_timeout: float) -> float:
    """Short enough that several heartbeats in a row can be lost within one lease."""
    return max(0.02, min(wanted, heartbeat_timeout / 8))
