"""A token's limits as a condition in SQL."""

import re
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Text, and_, cast, exists, or_, select, true

from attemptlog_events.reach import Reach
from attemptlog_projections.tables import TABLES, TASK_COLUMNS

_WILDCARDS = {"*": "[^/]*", "?": "[^/]"}


def within(reach: Reach, table: FromClause = TABLES.live) -> ColumnElement[bool]:
    """For any table that names its task, by the four columns or by `dag_id` and `task_key`."""
    conditions = []
    if reach.dags:
        conditions.append(or_(*(_matches(table.c.dag_id, pattern) for pattern in reach.dags)))
    if reach.queues:
        conditions.append(_in_queues(table, reach.queues))
    return and_(true(), *conditions)


def _matches(column: ColumnElement[Any], pattern: str) -> ColumnElement[bool]:
    """What comes before the first wildcard is a range, in which an index can seek whatever the plan."""
    literal = re.split(r"[*?]", pattern)[0]
    if literal == pattern:
        return column == pattern
    if pattern == f"{literal}*":
        return _begins(column, literal)
    expression = "".join(_WILDCARDS.get(it) or re.escape(it) for it in pattern)
    return and_(_begins(column, literal), column.regexp_match(rf"^{expression}\Z"))


def _begins(column: ColumnElement[Any], prefix: str) -> ColumnElement[bool]:
    return and_(column >= prefix, column < prefix[:-1] + chr(ord(prefix[-1]) + 1)) if prefix else true()


def _in_queues(table: FromClause, queues: tuple[str, ...]) -> ColumnElement[bool]:
    """Only the live row says which queue a task is in."""
    if "queue" in table.c:
        return table.c.queue.in_(queues)
    live = TABLES.live.alias()
    if "map_index" in table.c:
        return exists().where(live.c.queue.in_(queues), *(live.c[name] == table.c[name] for name in TASK_COLUMNS))
    key = live.c.dag_id + "/" + live.c.run_id + "/" + live.c.task_id + "/" + cast(live.c.map_index, Text)
    return table.c.task_key.in_(select(key).where(live.c.queue.in_(queues)))
