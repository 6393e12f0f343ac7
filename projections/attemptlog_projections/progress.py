"""How far an attempt has come, by its id alone."""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import bindparam, false, select, true, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED
from attemptlog_projections.rows import task_of
from attemptlog_projections.tables import TABLES, TASK_COLUMNS

_LIVE, _HISTORY = TABLES.live, TABLES.history
_SHARED = (*TASK_COLUMNS, "dispatch", "state", "end_date")
_BY_ID = union_all(
    select(*_LIVE.c[_SHARED], _LIVE.c.held, _LIVE.c.state_since, true().label("may_be_later")).where(
        _LIVE.c.attempt_id == bindparam("id")
    ),
    select(*_HISTORY.c[_SHARED], false(), _HISTORY.c.archived_at, _HISTORY.c.archive_reason == "clear").where(
        _HISTORY.c.attempt_id == bindparam("id")
    ),
)


class Progress(NamedTuple):
    task: Task
    dispatch: int
    held: bool
    ended_at: datetime | None

    def is_running(self, dispatch: int) -> bool:
        return self.held and dispatch == self.dispatch


async def attempt_progress(connection: AsyncConnection, attempt_id: UUID) -> Progress | None:
    if (row := (await connection.execute(_BY_ID, {"id": attempt_id})).mappings().first()) is None:
        return None
    ended_at = row["state_since"] if row["state"] in FINISHED and not row["held"] else None
    # A clear or a mark may come long after the end.
    if ended_at and row["may_be_later"] and row["end_date"]:
        ended_at = min(ended_at, row["end_date"])
    return Progress(task_of(row), row["dispatch"], row["held"], ended_at)
