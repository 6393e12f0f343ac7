"""Tasks as they were at an earlier time, evolved again from the `task_decision` table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from msgspec import json, structs
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events import events as ev
from attemptlog_events.evolve import evolve
from attemptlog_events.records import Decision, LiveAttempt
from attemptlog_events.state import TaskState
from attemptlog_events.task import Task
from attemptlog_projections import queries
from attemptlog_projections.bounded import PAGE_BYTES, each_row
from attemptlog_projections.tables import TABLES

_TASKS_AT_ONCE = 200
# Bounds the time that a page takes when few tasks match.
_EXAMINED_PER_PAGE = 2000
_NEEDS_A_HOLD = (ev.HoldEnded, ev.RestartRequested, ev.HeartbeatReceived)


class HistoryMissing(Exception):
    """The table lacks decisions that the answer depends on."""


@dataclass
class PastPage:
    """It may be short, or empty, and still not be the last."""

    tasks: list[TaskState] = field(default_factory=list)
    without_history: list[Task] = field(default_factory=list)
    continue_after: Task | None = None


class _Past:
    """Folds one task's decisions up to a time. The next decision, or else the live row, shows if any were missing."""

    def __init__(self, live: TaskState, time: datetime, brief: bool) -> None:
        self.live = live
        self._brief = brief
        self._time = time
        self._state: TaskState | None = None
        self._complete: bool | None = None

    def add(self, stored: str) -> None:
        if self._complete is not None:
            return
        try:
            decision = Decision.from_json(stored)
            if decision.forgets:
                # It was an earlier task of this name.
                return
            after = _evolved(self._state, decision)
        except ValueError:
            self._complete = False
            return
        if decision.at > self._time:
            self._complete = True
        else:
            self._state = structs.replace(after, deferral=None, resume_event=None) if self._brief else after

    def result(self) -> TaskState | None:
        """None if decisions are missing."""
        if self._complete is None and self._state is not None:
            self._complete = _comparable(self._state) == _comparable(self.live)
        return self._state if self._complete else None


async def list_tasks(
    connection: AsyncConnection, wanted: queries.TaskFilter, time: datetime, after: Task | None, limit: int
) -> PastPage:
    """The filter's states and hold are those of that time. The connection must not have been used yet."""
    await _read_one_moment(connection)
    page, size = PastPage(), 0
    any_state = replace(wanted, states=(), held=None)
    at_once = _TASKS_AT_ONCE if wanted != any_state else min(limit, _TASKS_AT_ONCE)
    for _ in range(_EXAMINED_PER_PAGE // _TASKS_AT_ONCE):
        rows, more = await queries.list_tasks(connection, any_state, after, at_once)
        for past in await _fold(connection, rows, time, brief=True):
            if (state := past.result()) is None:
                page.without_history.append(past.live.task)
            elif _matches(state, wanted):
                page.tasks.append(state)
                size += len(json.encode(state))
            if len(page.tasks) + len(page.without_history) == limit or size >= PAGE_BYTES:
                return replace(page, continue_after=past.live.task)
        if not more:
            return page
        after = rows[-1].task
    return replace(page, continue_after=after)


async def get_task(connection: AsyncConnection, task: Task, time: datetime) -> TaskState | None:
    """None if the task was not registered then. The connection must not have been used yet."""
    await _read_one_moment(connection)
    live = await queries.get_task(connection, task)
    if live is None or not (pasts := await _fold(connection, [live], time, brief=False)):
        return None
    if (state := pasts[0].result()) is None:
        raise HistoryMissing
    return state


def _matches(state: TaskState, wanted: queries.TaskFilter) -> bool:
    return (not wanted.states or (state.state or "null") in wanted.states) and wanted.held in (None, state.held)


async def _read_one_moment(connection: AsyncConnection) -> None:
    """Live rows and decisions must agree. An SQLite transaction reads one moment as it is."""
    if connection.dialect.name == "postgresql":
        await connection.execution_options(isolation_level="REPEATABLE READ")


async def _fold(connection: AsyncConnection, rows: Sequence[TaskState], time: datetime, *, brief: bool) -> list[_Past]:
    pasts = {live.task.key: _Past(live, time, brief) for live in rows if live.registered_at <= time}
    if not pasts:
        return []
    table = TABLES.decisions
    query = select(table.c.task_key, table.c.decision).where(table.c.task_key.in_(pasts)).order_by(*table.primary_key)
    async for row in each_row(connection, query):
        pasts[row["task_key"]].add(row["decision"])
    return list(pasts.values())


def _evolved(state: TaskState | None, decision: Decision) -> TaskState:
    """Raises ValueError if the decision cannot have followed this state."""
    for event in decision.events:
        if isinstance(event, _NEEDS_A_HOLD) and not (state and state.held):
            raise ValueError("the hold never began")
        state = evolve(state, event)
        if state is not None and isinstance(event, ev.HoldEnded):
            # Applied heartbeats have no rows, but the end of their hold sums them up.
            state = structs.replace(state, heartbeats=event.heartbeats, last_sign_of_life=event.last_sign_of_life)
    if state is None or decision.live != LiveAttempt(*(getattr(state, it) for it in LiveAttempt.__struct_fields__)):
        raise ValueError("the decision left the task in another state")
    return state


def _comparable(state: TaskState) -> TaskState:
    return structs.replace(
        state, clock=state.state_since, doubted_time=None, remembered_commands=b"", heartbeats=0, last_sign_of_life=None
    )
