"""State to rows and back. Rows are tuples in the order of their table's columns."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from hashlib import sha256
from operator import attrgetter
from typing import Any
from uuid import UUID

import msgspec

from attemptlog_events.state import ArchivedAttempt, Policy, TaskState
from attemptlog_events.task import Task
from attemptlog_projections.tables import TABLES, TASK_COLUMNS

Row = tuple[Any, ...]

_encode = msgspec.json.Encoder().encode
_decode_policy = msgspec.json.Decoder(Policy).decode
_LIVE_COLUMNS = TABLES.live.columns.keys()
# The columns that hold the field of the same name as it is.
_STATE_FIELDS = _LIVE_COLUMNS[_LIVE_COLUMNS.index("attempt_id") : _LIVE_COLUMNS.index("runnable")]
_ARCHIVED_FIELDS = TABLES.history.columns.keys()[_LIVE_COLUMNS.index("attempt_id") :]
task_columns = attrgetter(*TASK_COLUMNS)
_state_fields = attrgetter(*_STATE_FIELDS)
_archived_fields = attrgetter(*_ARCHIVED_FIELDS)


def live_row(partition: int, state: TaskState) -> Row:
    return (
        *task_columns(state.task),
        partition,
        *_state_fields(state),
        state.policy.run is not None,
        _deadline(state),
        _encode(state.policy).decode(),
        None if state.deferral is None else _encode(state.deferral).decode(),
        None if state.resume_event is None else _encode(state.resume_event).decode(),
    )


def _deadline(state: TaskState) -> datetime | None:
    if state.held and state.last_sign_of_life is not None:
        return state.last_sign_of_life + timedelta(0, state.hold_timeout or 0)
    if state.state == "queued" and state.queued_at is not None:
        return state.queued_at + timedelta(0, state.policy.queue_timeout)
    return state.deferred_until


def history_row(partition: int, task: Task, attempt: ArchivedAttempt) -> Row:
    return (*task_columns(task), partition, *_archived_fields(attempt))


def value_row(partition: int, task: Task, try_number: int, kind: str, key: str, value: bytes) -> Row:
    return (*task_columns(task), try_number, kind, key_hash(key), key, partition, value.decode())


def key_hash(key: str) -> str:
    return sha256(key.encode()).hexdigest()[:32]


def task_of(row: Mapping[Any, Any]) -> Task:
    return Task(row["dag_id"], row["run_id"], row["task_id"], row["map_index"])


def state_of(row: Mapping[Any, Any]) -> TaskState:
    """All of the state but its clock and remembered commands, which only the writer needs."""
    return TaskState(
        task=task_of(row),
        policy=_decode_policy(row["policy"]),
        clock=row["state_since"],
        deferral=msgspec.json.decode(row["deferral"] or "null"),
        resume_event=msgspec.json.decode(row["resume_event"] or "null"),
        **_fields(row, _STATE_FIELDS),
    )


def archived_of(row: Mapping[Any, Any]) -> ArchivedAttempt:
    return ArchivedAttempt(**_fields(row, _ARCHIVED_FIELDS))


def _fields(row: Mapping[Any, Any], names: list[str]) -> dict[str, Any]:
    # asyncpg has a UUID class of its own.
    return {name: row[name] for name in names} | {"attempt_id": UUID(int=row["attempt_id"].int)}
