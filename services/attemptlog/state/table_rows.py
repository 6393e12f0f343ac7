"""The rows of the tables that a writer's state, or a snapshot of it, stands for."""

from collections import Counter

from sqlalchemy import Table

from attemptlog.state import store
from attemptlog_events.task import Task
from attemptlog_projections.rows import Row, history_row, live_row, slot_row, value_row
from attemptlog_projections.tables import TABLES, Tables


class TableRows:
    """Give it every page of one partition, and then ask for the counts."""

    def __init__(self, partition: int, tables: Tables = TABLES) -> None:
        self._partition = partition
        self._tables = tables
        self._counts: Counter[str] = Counter()

    def of_page(self, kind: store.Table, page: store.Rows) -> tuple[Table, list[Row]]:
        partition = self._partition
        if kind == "task":
            states = [store.decode_state(state) for _, state in page]
            self._counts.update(state.state or "null" for state in states)
            return self._tables.live, [live_row(partition, state) for state in states]
        if kind == "archive":
            attempts = ((Task.from_key(row[0]), store.decode_archived(row[-1])) for row in page)
            return self._tables.history, [history_row(partition, *attempt) for attempt in attempts]
        if kind == "slot":
            return self._tables.slots, [slot_row(partition, store.decode_slot(row[-1])) for row in page]
        if kind == "successor":
            return self._tables.live, []
        return self._tables.values, [value_row(partition, Task.from_key(key), *rest) for key, *rest in page]

    def counts(self) -> tuple[Table, list[Row]]:
        return self._tables.counts, [(self._partition, *count) for count in self._counts.items()]
