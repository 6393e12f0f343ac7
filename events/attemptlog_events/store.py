"""Where the results of `evolve` are kept. The writer's store is on disk; this file has the one in memory."""

from typing import Protocol
from uuid import UUID

from attemptlog_events.events import LockEvent, SlotTaken, ValuesDeleted, ValueStored
from attemptlog_events.state import Archive, ArchivedAttempt, Slot, TaskState


class Store(Archive, Protocol):
    """Keyed by `Task.key`."""

    def get(self, key: str) -> TaskState | None: ...

    def put(self, key: str, state: TaskState) -> None: ...

    def archive(self, key: str, attempt: ArchivedAttempt) -> None: ...

    def change_value(self, key: str, change: ValueStored | ValuesDeleted) -> None: ...

    def slots(self, lock: str) -> list[Slot]: ...

    def change_slot(self, change: LockEvent) -> None: ...


class MemoryStore:
    def __init__(self) -> None:
        self.states: dict[str, TaskState] = {}
        self.archived: dict[tuple[str, int], ArchivedAttempt] = {}
        self.locks: dict[str, list[Slot]] = {}
        self._tries_by_id: dict[tuple[str, UUID], int] = {}

    def get(self, key: str) -> TaskState | None:
        return self.states.get(key)

    def put(self, key: str, state: TaskState) -> None:
        self.states[key] = state

    def archive(self, key: str, attempt: ArchivedAttempt) -> None:
        self.archived[key, attempt.try_number] = attempt
        self._tries_by_id[key, attempt.attempt_id] = attempt.try_number

    def archived_try(self, key: str, attempt_id: UUID) -> int | None:
        return self._tries_by_id.get((key, attempt_id))

    def has_archived(self, key: str, try_number: int) -> bool:
        return (key, try_number) in self.archived

    def change_value(self, key: str, change: ValueStored | ValuesDeleted) -> None:
        """No rule reads a value, so only a store that feeds snapshots keeps them."""

    def slots(self, lock: str) -> list[Slot]:
        return self.locks.get(lock, [])

    def change_slot(self, change: LockEvent) -> None:
        if isinstance(change, SlotTaken):
            self.locks[change.slot.lock] = [*self.slots(change.slot.lock), change.slot]
        else:
            self.locks[change.lock] = [slot for slot in self.slots(change.lock) if slot.token != change.token]
