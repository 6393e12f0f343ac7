"""The dispatches that this API has lately seen claimed. A short job ends before the tables show its claim."""

from collections import OrderedDict
from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from attemptlog_events.records import Decision
from attemptlog_events.task import Task

_MOST = 10_000


class RecentClaims:
    def __init__(self) -> None:
        self._claims: OrderedDict[tuple[UUID, int], tuple[Task, datetime]] = OrderedDict()

    def note(self, decisions: Sequence[Decision]) -> None:
        for it in decisions:
            if it.type == "queue" and it.outcome == "applied" and it.task is not None and it.live is not None:
                self._claims[it.live.attempt_id, it.live.dispatch] = it.task, it.at
                if len(self._claims) > _MOST:
                    self._claims.popitem(last=False)

    def task_of(self, attempt_id: UUID, dispatch: int, since: datetime) -> Task | None:
        """None unless the dispatch is known to have been claimed after that time."""
        claim = self._claims.get((attempt_id, dispatch))
        return claim[0] if claim is not None and claim[1] > since else None
