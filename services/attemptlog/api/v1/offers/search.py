"""A search of one queue that goes on where the last poll left it."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from itertools import accumulate
from uuid import UUID

from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.api.v1.offers.journal import Journal, Sequences
from attemptlog.api.v1.offers.run_filter import RunFilter
from attemptlog_projections.claims import Line, Turn, Waiting, next_in_line, those_in_line

Connect = Callable[[], AbstractAsyncContextManager[AsyncConnection]]
_PAGE = 100
_MOST_BYTES = 2 * 1024 * 1024
# Kept beyond what is wanted, so that a poll for fewer does not undo the search.
_SPARE = 20
# Tables can also change without a decision, as in a rebuild.
_TRUSTED_SECONDS = 60


def within_bytes(found: list[Waiting]) -> list[Waiting]:
    sizes = accumulate(len(it.policy) for it in found)
    return [it for it, total in zip(found, sizes, strict=True) if total <= _MOST_BYTES]


class Search:
    """Up to its frontier, the filter admits only the `_matches` and, perhaps, attempts that have changed since."""

    def __init__(self, line: Line, wanted: RunFilter, journal: Journal, connect: Connect) -> None:
        self.lock = asyncio.Lock()
        self._line, self._filter, self._journal, self._connect = line, wanted, journal, connect
        self._start_again({})
        self._trusted_until = 0.0

    def _start_again(self, projected: Sequences) -> None:
        self._seen = projected
        self._matches: set[UUID] = set()
        self._frontier: Turn | None = None
        self._is_at_the_end = False
        self._trusted_until = time.monotonic() + _TRUSTED_SECONDS

    async def first(self, count: int, projected: Sequences) -> list[Waiting]:
        """Hold `lock`. The tables must include `projected`."""
        try:
            return await self._first(count, projected)
        except BaseException:
            self._trusted_until = 0.0
            raise

    async def _first(self, count: int, projected: Sequences) -> list[Waiting]:
        changes = self._journal.scheduled_between(self._seen, projected)
        if changes is None or time.monotonic() > self._trusted_until:
            self._start_again(projected)
            changes = set(), projected
        changed, self._seen = changes
        moved_on, to_check = self._journal.moved_on(projected), list(changed | self._matches)

        def admitted(rows: Iterable[Waiting]) -> list[Waiting]:
            return [row for row in rows if row.task not in moved_on and self._filter.admits(row.policy)]

        found: list[Waiting] = []
        for start in range(0, len(to_check), _PAGE):
            async with self._connect() as connection:
                rows = await those_in_line(connection, self._line, to_check[start : start + _PAGE])
            found = self._keep(found + admitted(filter(self._is_passed, rows)), count)
        while not self._is_at_the_end and len(found) < count and sum(len(it.policy) for it in found) < _MOST_BYTES // 2:
            async with self._connect() as connection:
                rows = await next_in_line(connection, self._line, self._frontier, _PAGE)
            self._frontier, self._is_at_the_end = rows[-1].turn if rows else self._frontier, len(rows) < _PAGE
            found = self._keep(found + admitted(rows), count)
        self._matches = {it.attempt_id for it in found}
        return found[:count]

    def _is_passed(self, row: Waiting) -> bool:
        return self._is_at_the_end or (self._frontier is not None and row.turn <= self._frontier)

    def _keep(self, found: list[Waiting], count: int) -> list[Waiting]:
        """What is let go must be found again, so the frontier moves back."""
        kept = within_bytes(sorted(found)[: count + _SPARE])
        if len(kept) < len(found):
            self._frontier, self._is_at_the_end = kept[-1].turn, False
        return kept
