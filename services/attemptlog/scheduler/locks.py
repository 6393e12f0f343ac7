"""Carrying slots between the locks' partitions and the tasks': acquire, grant, and at last release."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from functools import partial

import structlog
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base.errors import Unavailable
from attemptlog.scheduler.lock_plan import next_in_turn
from attemptlog.tables.database import reading
from attemptlog_events.commands import Acquire, Command, Grant, Release
from attemptlog_events.records import Decision, LockDecision
from attemptlog_projections.locks import Holder, Waiter, any_in_use, holders, waiters

Send = Callable[[Command], Awaitable[Decision]]

_BUSY_SECONDS = 0.1
_AT_REST_SECONDS = 0.4
# How long an errand is not repeated while the tables do not show its result.
_QUIET_SECONDS = {True: 5.0, False: 0.5}
# A lock whose partition is silent must leave room for the others.
_ERRANDS, _ERRANDS_PER_LOCK = 64, 16

logger = structlog.get_logger()


async def take_slots(send: Send, waiter: Waiter) -> bool:
    """Safe to repeat from any point, and by several schedulers at once. Returns whether it got them all."""
    tokens = {}
    for name, limit in sorted(waiter.locks.items()):
        answer = await send(
            Acquire(task=waiter.task, attempt_id=waiter.attempt_id, dispatch=waiter.dispatch, lock=name, limit=limit)
        )
        if not isinstance(answer, LockDecision) or answer.token is None:
            return False
        tokens[name] = answer.token
    await send(Grant(task=waiter.task, attempt_id=waiter.attempt_id, for_dispatch=waiter.dispatch, tokens=tokens))
    return True


async def free_slot(send: Send, holder: Holder) -> bool:
    slot = holder.slot
    if holder.over is None:
        # Only the task's writer can tell a forgotten attempt from one that the tables lack. This grants nothing.
        answer = await send(Grant(task=slot.task, attempt_id=slot.attempt_id, for_dispatch=0, tokens={}))
        if answer.reason not in ("archived", "not_found"):
            return True
    await send(
        Release(task=slot.task, attempt_id=slot.attempt_id, dispatch=slot.dispatch, lock=slot.lock, token=slot.token)
    )
    return True


class LockKeeper:
    def __init__(self, engine: AsyncEngine, send: Send, group: asyncio.TaskGroup) -> None:
        self._engine = engine
        self._send = send
        self._group = group
        # The lock that each errand under way begins with.
        self._under_way: dict[Hashable, str] = {}
        self._quiet_until: dict[Hashable, float] = {}

    async def round(self) -> float:
        """Starts the errands that are due, and returns the pause before the next round."""
        began = time.monotonic()
        async with reading(self._engine) as connection:
            if not await any_in_use(connection):
                return _AT_REST_SECONDS
            holding, waiting = await holders(connection), await waiters(connection, _ERRANDS)
        self._quiet_until = {errand: until for errand, until in self._quiet_until.items() if until > began}
        for holder in holding:
            if holder.over is not False:
                self._start(
                    (holder.slot.lock, holder.slot.token), holder.slot.lock, partial(free_slot, self._send, holder)
                )
        for waiter in next_in_turn([it.slot for it in holding], waiting):
            errand = (waiter.task, waiter.attempt_id, waiter.dispatch)
            self._start(errand, min(waiter.locks), partial(take_slots, self._send, waiter))
        # A long line of waiters is slow to read, and must not keep the database busy.
        return max(_BUSY_SECONDS, min(time.monotonic() - began, 5))

    def _start(self, errand: Hashable, lock: str, work: Callable[[], Awaitable[bool]]) -> None:
        if errand in self._under_way or errand in self._quiet_until or len(self._under_way) >= _ERRANDS:
            return
        if Counter(self._under_way.values())[lock] < _ERRANDS_PER_LOCK:
            self._under_way[errand] = lock
            self._group.create_task(self._run(errand, work))

    async def _run(self, errand: Hashable, work: Callable[[], Awaitable[bool]]) -> None:
        done = True
        try:
            done = await work()
        except Unavailable as error:
            logger.warning(
                "a lock's slot could not be moved; trying again", lock=self._under_way[errand], error=str(error)
            )
        finally:
            del self._under_way[errand]
        self._quiet_until[errand] = time.monotonic() + _QUIET_SECONDS[done]
