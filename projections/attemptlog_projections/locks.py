"""Who holds each lock and who waits for it. Only small columns are read, since this runs several times a second."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

import msgspec
from sqlalchemy import and_, exists, func, or_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.rules.locks import is_over
from attemptlog_events.state import Slot
from attemptlog_events.task import Task
from attemptlog_projections.reach import within
from attemptlog_projections.rows import slot_of, task_of
from attemptlog_projections.tables import TABLES, TASK_COLUMNS

_LIVE, _HISTORY, _SLOTS = TABLES.live, TABLES.history, TABLES.slots
_IN_USE = select(or_(select(_SLOTS.c.token).exists(), exists().where(_LIVE.c.wanted_locks.is_not(None))))
_decode_locks = msgspec.json.Decoder(dict[str, int]).decode


class Holder(NamedTuple):
    slot: Slot
    # Whether its dispatch is over. None if the tables do not know its attempt: they lag, or it was forgotten.
    over: bool | None
    try_number: int | None = None
    state: str | None = None


class Waiter(NamedTuple):
    task: Task
    attempt_id: UUID
    # The dispatch that it would start as.
    dispatch: int
    locks: dict[str, int]
    priority: int = 0
    since: datetime | None = None
    # How many wait for the same set of locks, itself included.
    alike: int = 1

    def has(self, slot: Slot) -> bool:
        return (slot.attempt_id, slot.dispatch, slot.task) == (self.attempt_id, self.dispatch, self.task)


async def any_in_use(connection: AsyncConnection) -> bool:
    """Whether any lock is held or waited for. It is much cheaper than asking by whom."""
    return bool((await connection.execute(_IN_USE)).scalar_one())


async def holders(
    connection: AsyncConnection, names: Sequence[str] | None = None, reach: Reach = EVERYTHING
) -> list[Holder]:
    is_live, is_archived = (
        and_(*(table.c[name] == _SLOTS.c[name] for name in (*TASK_COLUMNS, "attempt_id")))
        for table in (_LIVE, _HISTORY)
    )
    live = (_LIVE.c.try_number, _LIVE.c.state, _LIVE.c.held, _LIVE.c.dispatch.label("live_dispatch"))
    query = select(_SLOTS, *live, exists().where(is_archived).label("archived")).outerjoin(_LIVE, is_live)
    query = query.where(within(reach, _SLOTS))
    if names is not None:
        query = query.where(_SLOTS.c.lock.in_(names))
    found = []
    for row in (await connection.execute(query.order_by(*_SLOTS.primary_key))).mappings():
        slot = slot_of(row)
        if row["try_number"] is None:
            found.append(Holder(slot, True if row["archived"] else None))
        else:
            over = is_over(slot.dispatch, row["live_dispatch"], row["try_number"], row["state"], row["held"])
            found.append(Holder(slot, over, row["try_number"], row["state"]))
    return found


async def waiters(connection: AsyncConnection, most_alike: int, reach: Reach = EVERYTHING) -> list[Waiter]:
    """By priority and then age: the first of those that want each set of locks, and any that has some of its slots."""
    order = (_LIVE.c.priority.desc(), _LIVE.c.state_since, *_LIVE.primary_key)
    names = (*TASK_COLUMNS, "attempt_id", "dispatch", "state", "wanted_locks", "priority", "state_since")
    place = func.row_number().over(partition_by=_LIVE.c.wanted_locks, order_by=order).label("place")
    alike = func.count().over(partition_by=_LIVE.c.wanted_locks).label("alike")
    rows = select(*_LIVE.c[names], place, alike).where(_LIVE.c.wanted_locks.is_not(None), within(reach)).subquery()
    query = select(rows).where(or_(rows.c.place <= most_alike, rows.c.attempt_id.in_(select(_SLOTS.c.attempt_id))))
    query = query.order_by(rows.c.priority.desc(), rows.c.state_since, *rows.c[TASK_COLUMNS])
    return [
        Waiter(
            task_of(row),
            UUID(int=row["attempt_id"].int),
            row["dispatch"] + (row["state"] == "scheduled"),
            _decode_locks(row["wanted_locks"]),
            row["priority"],
            row["state_since"],
            row["alike"],
        )
        for row in (await connection.execute(query)).mappings()
    ]
