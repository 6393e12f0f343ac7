"""What all the polls of one API process share."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from fastapi import Request
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.api.shared.context import ApiContext
from attemptlog.api.v1.offers.handover import Handovers
from attemptlog.api.v1.offers.journal import Journal, Sequences
from attemptlog.api.v1.offers.recent_claims import RecentClaims
from attemptlog.api.v1.offers.run_filter import RunFilter
from attemptlog.api.v1.offers.search import Search, within_bytes
from attemptlog.tables.database import reading
from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_projections.claims import Line, Waiting
from attemptlog_projections.projection import read_checkpoints

_MOST_SEARCHES = 512
# However many workers poll, the other routes keep most of the database's connections.
_CONNECTIONS = 3


class Wish(NamedTuple):
    queues: Collection[str]
    runs: RunFilter
    limit: int
    skip: frozenset[UUID]
    skip_partitions: frozenset[int]
    reach: Reach = EVERYTHING

    def takes(self, attempt: Waiting) -> bool:
        is_skipped = attempt.attempt_id in self.skip or attempt.partition in self.skip_partitions
        is_in_reach = self.reach.has_dag(attempt.task.dag_id) and self.reach.has_queue(attempt.queue)
        return attempt.queue in self.queues and is_in_reach and not is_skipped and self.runs.admits(attempt.policy)


class Board:
    def __init__(self, context: ApiContext) -> None:
        self.journal = Journal(context.log.partitions)
        self.handovers = Handovers(context, self.journal)
        self.claims = RecentClaims()
        context.gateway.listeners += self.journal.note, self.claims.note
        self._context = context
        self._search = lru_cache(_MOST_SEARCHES)(self._new_search)
        self._connections = asyncio.Semaphore(_CONNECTIONS)
        self._reading_checkpoints = asyncio.Lock()
        self._projected: Sequences = {}
        self._projected_at = 0.0

    async def offers(self, wish: Wish) -> list[Waiting]:
        await self.projected()
        unusable = self.journal.far_behind(self._projected) | self._context.gateway.unreadable.keys()
        found: list[Waiting] = []
        for queue in wish.queues:
            search = self._search(queue, wish.runs, wish.skip_partitions | unusable, wish.reach)
            async with search.lock:
                first = await search.first(wish.limit + len(wish.skip), self._projected)
            found = within_bytes(sorted(found + [it for it in first if it.attempt_id not in wish.skip])[: wish.limit])
        early = [it for it in self.handovers.not_in_the_tables(self._projected) if wish.takes(it)]
        listed = {it.task for it in found}
        early = [it for it in early if it.partition not in unusable and it.task not in listed]
        return within_bytes(sorted(found + early)[: wish.limit])

    def awaits_the_tables(self) -> bool:
        return self.journal.has_unprojected_work(self._projected)

    async def projected(self) -> Sequences:
        """Polls that wake together share one reading."""
        asked_at = time.monotonic()
        async with self._reading_checkpoints:
            if self._projected_at <= asked_at:
                began = time.monotonic()
                async with self._connect() as connection:
                    checkpoints = await read_checkpoints(connection)
                self._projected = {partition: it.sequence for partition, it in checkpoints.items()}
                self._projected_at = began
        return self._projected

    def _new_search(self, queue: str, runs: RunFilter, except_partitions: frozenset[int], reach: Reach) -> Search:
        return Search(Line(queue, runs.mentions(), except_partitions, reach), runs, self.journal, self._connect)

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[AsyncConnection]:
        async with self._connections, reading(self._context.engine) as connection:
            yield connection


def board_of(request: Request, context: ApiContext) -> Board:
    """Made when it is first needed, so that an API without workers or a scheduler keeps no journal."""
    if not hasattr(state := request.app.state, "board"):
        state.board = Board(context)
    board: Board = state.board
    return board
