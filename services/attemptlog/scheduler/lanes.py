"""Proposing for each partition on its own, so that one which is silent, or whose tables lag, holds up no other."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Hashable, Iterable
from contextlib import aclosing, suppress
from functools import partial
from typing import NamedTuple

import structlog

from attemptlog.base.errors import Misconfigured, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.client.client import Client
from attemptlog_events.commands import Command
from attemptlog_events.records import Decision
from attemptlog_events.state import TaskState

_AT_ONCE = 250
# When the tables still show this many rows that we have changed, they get time to catch up.
_MOST_UNPROJECTED = 500
# The API takes only so many commands at a time, and the workers need their share.
_MOST_IN_FLIGHT = 3000
# How long a proposal is not repeated for a row that looks the same.
_QUIET_SECONDS = 30.0
_QUIET_IF_EARLY = 0.5
_QUIET_IF_PROBING = 3.0

logger = structlog.get_logger()


class Proposal(NamedTuple):
    situation: Hashable
    # None: the row wants one, but not yet.
    command: Command | None
    # Sent only for the writer to see a log time, so it takes several.
    is_probe: bool = False


class _Quiet(NamedTuple):
    until: float
    applied: bool


class Lanes:
    """A partition has a lane for as long as `find` yields anything for it."""

    def __init__(
        self,
        client: Client,
        group: asyncio.TaskGroup,
        find: Callable[[int], AsyncGenerator[Proposal, None]],
        on_outage: Callable[[int], None],
        pause: float,
    ) -> None:
        self.open: set[int] = set()
        self._client, self._group, self._find, self._on_outage, self._pause = client, group, find, on_outage, pause
        self._reading = asyncio.Lock()
        self._failing: set[int] = set()
        self._woken: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)

    def start(self, partitions: Iterable[int]) -> None:
        for partition in set(partitions) - self.open:
            self.open.add(partition)
            self._group.create_task(self._run(partition))

    def wake(self, partitions: Iterable[int]) -> None:
        """Has them look at once, since their tables have changed."""
        for partition in partitions:
            self._woken[partition].set()
            self.start([partition])

    async def _run(self, partition: int) -> None:
        quiet: dict[Hashable, _Quiet] = {}
        # Each try reads the tables anew, since a timeout that was right before an outage is not right after it.
        one_round, on_outage = partial(self._round, partition, quiet), partial(self._note_outage, partition)
        woken = self._woken[partition]
        while True:
            woken.clear()
            pause = await retrying(one_round, on_outage=on_outage)
            self._failing.discard(partition)
            if pause is None and not woken.is_set():
                break
            if pause:
                await asyncio.sleep(pause)
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), self._pause - pause)
        self.open.discard(partition)

    async def _round(self, partition: int, quiet: dict[Hashable, _Quiet]) -> float | None:
        """The least pause before the next round, or None if the partition needs none."""
        try:
            async with self._reading:
                began = time.monotonic()
                fresh = await self._fresh_proposals(partition, quiet, began)
            if not fresh:
                # Many rows that must still wait are slow to read, and must not keep the database busy.
                return None if fresh is None else 4 * (time.monotonic() - began)
            decisions = await self._client.send_all(it.command for it in fresh if it.command is not None)
        except Misconfigured as error:
            raise Unavailable(str(error)) from error
        for proposal, decision in zip(fresh, decisions, strict=True):
            until = time.monotonic() + _quiet_seconds(proposal, decision)
            quiet[proposal.situation] = _Quiet(until, decision.outcome == "applied")
        return 0

    async def _fresh_proposals(
        self, partition: int, quiet: dict[Hashable, _Quiet], now: float
    ) -> list[Proposal] | None:
        for situation in [situation for situation, it in quiet.items() if it.until <= now]:
            del quiet[situation]
        # What a silent partition is sent piles up in its log, so one command finds out whether it is back.
        room = 1 if partition in self._failing else max(1, min(_AT_ONCE, _MOST_IN_FLIGHT // len(self.open)))
        fresh: dict[Hashable, Proposal] = {}
        found = unprojected = 0
        async with aclosing(self._find(partition)) as proposals:
            async for proposal in proposals:
                found += 1
                if (earlier := quiet.get(proposal.situation)) is not None:
                    unprojected += earlier.applied
                elif proposal.command is not None:
                    fresh[proposal.situation] = proposal
                if len(fresh) == room or unprojected == _MOST_UNPROJECTED:
                    break
        return list(fresh.values()) if found else None

    def _note_outage(self, partition: int, error: Unavailable) -> None:
        if partition not in self._failing:
            logger.warning("cannot propose; trying again", partition=partition, error=str(error))
        self._failing.add(partition)
        self._on_outage(partition)


def situation_of(row: TaskState) -> Hashable:
    """While this is the same, so is the proposal."""
    return row.task, row.attempt_id, row.dispatch, row.state, row.state_since, row.due_at


def _quiet_seconds(proposal: Proposal, decision: Decision) -> float:
    if proposal.is_probe:
        return _QUIET_IF_PROBING
    return _QUIET_IF_EARLY if decision.reason == "not_due" else _QUIET_SECONDS
