"""Folding a batch of decisions into the fewest row changes. No I/O."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple
from uuid import UUID

import msgspec

from attemptlog_events.events import (
    AttemptArchived,
    CommandRemembered,
    SlotFreed,
    SlotTaken,
    ValuesDeleted,
    ValueStored,
)
from attemptlog_events.evolve import evolve
from attemptlog_events.records import Decision, LockDecision
from attemptlog_events.state import TaskState
from attemptlog_events.task import Task
from attemptlog_projections.rows import Row, decision_row, history_row, live_row, slot_row, task_columns, value_row
from attemptlog_projections.tables import TABLES

ValueKey = tuple[Task, int, str, str | None]
_ATTEMPT_ID = TABLES.history.columns.keys().index("attempt_id")


class TablesDiverged(Exception):
    """A decision does not fit the rows, so something other than the projector changed them."""


class Forgetting(NamedTuple):
    partition: int
    sequence: int
    task: Task
    attempt_ids: set[UUID]
    # The task's row in the tables, if it has one. Its archive there has further attempts.
    stored: TaskState | None


class Changes:
    """A task's row is written once per batch, however many heartbeats or other decisions the batch has for it.

    Add all of one task's decisions before those of the next.
    """

    def __init__(self, before: Mapping[str, TaskState]) -> None:
        self.after: dict[str, TaskState] = {}
        self.history: list[Row] = []
        self.decisions: list[Row] = []
        self.deleted_values: set[ValueKey] = set()
        self.stored_values: dict[ValueKey, Row] = {}
        self.taken_slots: dict[tuple[str, int], Row] = {}
        self.freed_slots: list[tuple[str, int]] = []
        self.forgotten: list[Forgetting] = []
        self._before = dict(before)
        self._partitions: dict[str, int] = {}

    def add(self, partition: int, sequence: int, key: str, decision: Decision, stored: bytes) -> None:
        state = unchanged = self.after.get(key) or self._before.get(key)
        if decision.forgets and state is not None:
            self._forget(partition, sequence, key, state)
        if decision.type != "heartbeat" or decision.outcome != "applied":
            self.decisions.append(decision_row(partition, sequence, key, decision, stored.decode()))
        for event in decision.events:
            if type(event) is CommandRemembered:
                continue
            try:
                state = evolve(state, event)
            except ValueError as error:
                raise TablesDiverged(f"decision {sequence} of partition {partition}, on {key}: {error}") from None
            if state is None:
                return
            if type(event) is AttemptArchived:
                self.history.append(history_row(partition, state.task, event.attempt))
            elif type(event) is ValueStored or type(event) is ValuesDeleted:
                self._change_value(partition, state.task, event)
        if state is not None and state is not unchanged:
            self.after[key] = state
            self._partitions[key] = partition

    def add_lock(self, partition: int, decision: LockDecision) -> None:
        for event in decision.events:
            if type(event) is SlotTaken:
                self.taken_slots[event.slot.lock, event.slot.token] = slot_row(partition, event.slot)
            elif type(event) is SlotFreed and self.taken_slots.pop((event.lock, event.token), None) is None:
                self.freed_slots.append((event.lock, event.token))

    def live_rows(self, *, new: bool) -> list[Row]:
        return [
            live_row(self._partitions[key], state) for key, state in self.after.items() if (key in self._before) != new
        ]

    def count_rows(self) -> list[Row]:
        moved: Counter[tuple[int, str]] = Counter()
        for key, state in self.after.items():
            before = self._before.get(key)
            if before is None or before.state != state.state:
                moved[self._partitions[key], state.state or "null"] += 1
                if before is not None:
                    moved[self._partitions[key], before.state or "null"] -= 1
        for forgetting in self.forgotten:
            if forgetting.stored is not None:
                moved[forgetting.partition, forgetting.stored.state or "null"] -= 1
        return [(*key, count) for key, count in moved.items() if count]

    def _forget(self, partition: int, sequence: int, key: str, state: TaskState) -> None:
        """Takes back the task's rows in this batch, which are the last ones."""
        attempt_ids, columns = {state.attempt_id}, task_columns(state.task)
        while self.history and self.history[-1][: len(columns)] == columns:
            attempt_ids.add(self.history.pop()[_ATTEMPT_ID])
        while self.decisions and self.decisions[-1][0] == key:
            self.decisions.pop()
        while self.stored_values and next(reversed(self.stored_values))[0] == state.task:
            self.stored_values.popitem()
        self.after.pop(key, None)
        self.forgotten.append(Forgetting(partition, sequence, state.task, attempt_ids, self._before.pop(key, None)))

    def _change_value(self, partition: int, task: Task, event: ValueStored | ValuesDeleted) -> None:
        key = (task, event.try_number, event.kind, event.key)
        if isinstance(event, ValueStored):
            encoded = msgspec.json.encode(event.value)
            self.stored_values[key] = value_row(partition, task, event.try_number, event.kind, event.key, encoded)
            return
        self.deleted_values.add(key)
        for stored in [key] if event.key is not None else [it for it in self.stored_values if it[:3] == key[:3]]:
            self.stored_values.pop(stored, None)
