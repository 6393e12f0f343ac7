"""Scheduling and offering the replacement of a cleared attempt without waiting for the tables, twice, to show it."""

import asyncio
from collections import deque
from contextlib import suppress

from attemptlog.api.shared.context import ApiContext
from attemptlog.api.v1.offers.journal import Journal, Sequences
from attemptlog.base.errors import AttemptlogError
from attemptlog.tables.database import reading
from attemptlog_events.commands import Schedule
from attemptlog_events.records import Decision
from attemptlog_projections.claims import Waiting, being_stopped

# The tables have the others long before.
_MOST_EXPECTED = 8
# Each takes a connection to the database. After a clear of many tasks, the scheduler's lists are cheaper.
_MOST_AT_ONCE = 2


class Handovers:
    """Whatever is not done here, or fails, is left to the scheduler."""

    def __init__(self, context: ApiContext, journal: Journal) -> None:
        self._context, self._journal = context, journal
        self._under_way: set[asyncio.Task[None]] = set()
        self._expected: deque[Waiting] = deque(maxlen=_MOST_EXPECTED)

    def follow(self, decision: Decision) -> None:
        old = decision.archived
        is_handover = old is not None and old.archive_reason == "clear" and old.run is not None and not old.external
        if is_handover and decision.type == "finish" and decision.events and len(self._under_way) < _MOST_AT_ONCE:
            self._under_way.add(scheduling := asyncio.create_task(self._schedule(decision)))
            scheduling.add_done_callback(self._under_way.discard)

    def not_in_the_tables(self, projected: Sequences) -> list[Waiting]:
        """The replacements that are scheduled, as only the journal knows yet."""
        return [it for it in self._expected if self._journal.is_newly_scheduled(it, projected)]

    async def _schedule(self, stop: Decision) -> None:
        old, new = stop.archived, stop.live
        assert old is not None and new is not None
        with suppress(AttemptlogError):
            # The row shows the clear, and so the policy that the task was given before it.
            async with reading(self._context.engine) as connection:
                row = await being_stopped(connection, old.attempt_id)
            if row is None or row.task != stop.task:
                return
            self._journal.spare_the_scheduler(stop)
            turn = row.turn._replace(since=stop.at)
            self._expected.append(row._replace(turn=turn, attempt_id=new.attempt_id, dispatch=new.dispatch))
            schedule = Schedule(task=row.task, attempt_id=new.attempt_id, dispatch=new.dispatch, actor="scheduler")
            await self._context.gateway.decide(schedule)
