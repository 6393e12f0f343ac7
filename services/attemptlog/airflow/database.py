"""Reading Airflow's database, from the executor's own thread and with sessions of its own."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, cast

from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select, tuple_
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from attemptlog.airflow.records import LogRow, Standing, Try
from attemptlog.base.errors import Unavailable
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED, StateName

_AT_ONCE = 200
_TRIES = TaskInstance.__table__
# From 3.4 on, old tries stay in the same table.
_ONE_TABLE = "working_set" in _TRIES.c
if _ONE_TABLE:
    _IS_CURRENT, _INDEX, _OLD_ID = [_TRIES.c.working_set.is_(True)], _TRIES.c.region_index, _TRIES.c.id
else:
    from airflow.models.taskinstancehistory import TaskInstanceHistory

    _IS_CURRENT, _INDEX, _OLD_ID = [], _TRIES.c.map_index, TaskInstanceHistory.__table__.c.task_instance_id
_PLACE = (_TRIES.c.dag_id, _TRIES.c.run_id, _TRIES.c.task_id, _INDEX)
_CURRENT = select(*_PLACE, *_TRIES.c["id", "try_number", "state", "max_tries", "updated_at"]).where(*_IS_CURRENT)
_OLD = select(_OLD_ID.label("id"), *_OLD_ID.table.c["try_number", "state", "max_tries"])


class AirflowDatabase:
    def standings(self, tries: Collection[Try]) -> Mapping[Try, Standing]:
        current = {(it.id, it.try_number): it for it in _among(_CURRENT, _TRIES.c.id, [it.id for it in tries])}
        found = {
            it: Standing(row.state or "null", cleared=row.state == "restarting", changed_at=row.updated_at)
            for it in tries
            if (row := current.get((it.id, it.number)))
        }
        left = [it for it in tries if it not in found]
        old = {(it.id, it.try_number): it for it in _among(_OLD, _OLD_ID, [it.id for it in left])}
        places = [(it.task.dag_id, it.task.run_id, it.task.task_id, it.task.map_index) for it in left]
        successors = {Task(*it[:4]): it for it in _among(_CURRENT, tuple_(*_PLACE), places)}
        return found | {it: _left_behind(it, old.get((it.id, it.number)), successors.get(it.task)) for it in left}

    def log_rows(self, events: Collection[str], since: datetime) -> Sequence[LogRow]:
        columns = (Log.id, Log.dttm, Log.event, Log.owner, Log.dag_id, Log.run_id, Log.task_id, Log.extra)
        return [LogRow(*it) for it in _rows(select(*columns).where(Log.dttm >= since, Log.event.in_(events)))]

    def changed_runs(self, dag_id: str, since: datetime) -> Sequence[str]:
        query = select(_TRIES.c.run_id).distinct().where(_TRIES.c.dag_id == dag_id, _TRIES.c.updated_at >= since)
        return [it.run_id for it in _rows(query)]


def _left_behind(theirs: Try, old: Any, successor: Any) -> Standing:
    if successor is None:
        return Standing(old.state if old and old.state in FINISHED else "removed", known=old is not None)
    if old is None:
        # In 3.3, a try that fails while queued leaves no history, and the next one has the same UUID.
        return Standing("failed", known=successor.id == theirs.id, changed_at=successor.updated_at)
    state = old.state if old.state in FINISHED else "failed"
    # In 3.3, a retry or a clear changes the UUID at once, and the number only when the next try is scheduled.
    if successor.try_number == theirs.number and successor.state in ("restarting", "up_for_retry", *FINISHED):
        state = successor.state
    # Only a clear gives a task more tries.
    cleared = state == "restarting" or successor.max_tries > old.max_tries
    return Standing(cast(StateName, state), cleared=cleared, changed_at=successor.updated_at)


def _among(query: Any, column: Any, values: Sequence[object]) -> list[Any]:
    batches = (values[start : start + _AT_ONCE] for start in range(0, len(values), _AT_ONCE))
    return [row for batch in batches for row in _rows(query.where(column.in_(batch)))]


def _rows(query: Any) -> list[Any]:
    try:
        with create_session(scoped=False) as session:
            # On the connection, because a session of 3.4 would hide old tries.
            return list(session.connection().execute(query))
    except (DBAPIError, PoolTimeout) as error:
        raise Unavailable(f"Airflow's database does not answer: {getattr(error, 'orig', error)}") from None
