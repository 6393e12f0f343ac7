"""An executor's announcement as it is stored."""

from typing import Self

from attemptlog.client.workers import Capacity
from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_projections.presence import Presence


class Announced(Capacity):
    # That of the token which it announced itself with.
    reach: Reach = EVERYTHING

    @classmethod
    def of(cls, presence: Presence) -> Self:
        return cls.model_validate_json(presence.capacity or "{}")
