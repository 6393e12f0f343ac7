"""State to rows and back. Rows are tuples in the order of their table's columns."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from hashlib import sha256
from operator import attrgetter
from typing import Any, get_type_hints
from uuid import UUID

import msgspec
from sqlalchemy import Table

from attemptlog_events.deeds import deed_of
from attemptlog_events.policy import DEFAULT_QUEUE
from attemptlog_events.records import Decision
from attemptlog_events.rules.locks import has_unclaimed_slots
from attemptlog_events.state import ArchivedAttempt, Policy, Slot, TaskState
from attemptlog_events.task import Task
from attemptlog_projections.tables import TABLES, TASK_COLUMNS

Row = tuple[Any, ...]

_encode = msgspec.json.Encoder().encode
_decode_policy = msgspec.json.Decoder(Policy).decode
WRITERS_OWN = ("clock", "doubted_time", "remembered_commands")


class _Layout:
    """Where a struct's fields go in its table: to the column of the same name, or else into `details`."""

    def __init__(self, kind: type[msgspec.Struct], table: Table, elsewhere: Collection[str] = ()) -> None:
        types = {name: hint for name, hint in get_type_hints(kind).items() if name not in elsewhere}
        self._plain = [name for name in table.columns.keys() if name in types]  # noqa: SIM118
        self._details = [name for name in types if name not in table.columns]
        self.plain_values = attrgetter(*self._plain)
        self._detail_values = attrgetter(*self._details)
        stored = msgspec.defstruct("Details", [(name, types[name], msgspec.UNSET) for name in self._details])
        self._decode = msgspec.json.Decoder(stored).decode

    def later_values(self, source: TaskState | ArchivedAttempt) -> Row:
        """Every field that can be a detail has an empty default, which is left out."""
        details = {name: it for name, it in zip(self._details, self._detail_values(source), strict=True) if it}
        return source.external and source.external.id, _encode(details).decode() if details else None

    def fields(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        details = msgspec.structs.asdict(self._decode(row["details"])) if row["details"] else {}
        given = {name: it for name, it in details.items() if it is not msgspec.UNSET}
        return {name: row[name] for name in self._plain} | given | {"attempt_id": _plain_uuid(row["attempt_id"])}


_STATE = _Layout(TaskState, TABLES.live, ("task", "policy", "deferral", "resume_event", *WRITERS_OWN))
_ARCHIVED = _Layout(ArchivedAttempt, TABLES.history)

task_columns = attrgetter(*TASK_COLUMNS)


def live_row(partition: int, state: TaskState) -> Row:
    policy, has_workload, awaits_locks = state.policy, state.workload is not None, state.awaits_locks
    runnable = policy.run is not None and (has_workload or state.external is None)
    return (
        *task_columns(state.task),
        partition,
        *_STATE.plain_values(state),
        runnable,
        None if awaits_locks else _deadline(state),
        _encode(policy).decode(),
        None if state.deferral is None else _encode(state.deferral).decode(),
        None if state.resume_event is None else _encode(state.resume_event).decode(),
        policy.queue or DEFAULT_QUEUE,
        policy.priority or 0,
        runnable and state.state == "scheduled" and not awaits_locks,
        has_workload or bool(state.waiting),
        msgspec.json.encode(policy.locks, order="sorted").decode() if awaits_locks else None,
        *_STATE.later_values(state),
    )


def _deadline(state: TaskState) -> datetime | None:
    if state.held and state.last_sign_of_life is not None:
        return state.last_sign_of_life + timedelta(0, state.hold_timeout or 0)
    if (state.state == "queued" or has_unclaimed_slots(state)) and state.queued_at is not None:
        return state.queued_at + timedelta(0, state.policy.queue_timeout)
    return state.deferred_until


def history_row(partition: int, task: Task, attempt: ArchivedAttempt) -> Row:
    return (*task_columns(task), partition, *_ARCHIVED.plain_values(attempt), *_ARCHIVED.later_values(attempt))


def decision_row(partition: int, sequence: int, key: str, decision: Decision, stored: str) -> Row:
    return (key, sequence, partition, decision.at, stored, *deed_of(decision), key.partition("/")[0])


def slot_row(partition: int, slot: Slot) -> Row:
    holder = (slot.attempt_id, slot.dispatch, slot.taken_at)
    return (*task_columns(slot.task), partition, slot.lock, slot.token, slot.limit, *holder)


def value_row(partition: int, task: Task, try_number: int, kind: str, key: str, value: bytes) -> Row:
    return (*task_columns(task), try_number, kind, key_hash(key), key, partition, value.decode())


def key_hash(key: str) -> str:
    return sha256(key.encode()).hexdigest()[:32]


def task_of(row: Mapping[Any, Any]) -> Task:
    return Task(row["dag_id"], row["run_id"], row["task_id"], row["map_index"])


def state_of(row: Mapping[Any, Any]) -> TaskState:
    """All of the state but what only the writer needs."""
    return TaskState(
        task=task_of(row),
        policy=_decode_policy(row["policy"]),
        clock=row["state_since"],
        deferral=msgspec.json.decode(row["deferral"] or "null"),
        resume_event=msgspec.json.decode(row["resume_event"] or "null"),
        **_STATE.fields(row),
    )


def archived_of(row: Mapping[Any, Any]) -> ArchivedAttempt:
    return ArchivedAttempt(**_ARCHIVED.fields(row))


def slot_of(row: Mapping[Any, Any]) -> Slot:
    holder = (task_of(row), _plain_uuid(row["attempt_id"]), row["dispatch"])
    return Slot(row["lock"], row["token"], row["limit"], *holder, row["taken_at"])


def _plain_uuid(value: UUID) -> UUID:
    """asyncpg has a UUID class of its own."""
    return UUID(int=value.int)
