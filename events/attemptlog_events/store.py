"""Where the results of `evolve` are kept. The writer's store is on disk; this file has the one in memory."""

from typing import Any, Protocol
from uuid import UUID

from attemptlog_events.events import LockEvent, SlotTaken, ValuesDeleted, ValueStored
from attemptlog_events.state import Archive, ArchivedAttempt, LogDigests, Slot, Successor, TaskState


class Store(Archive, LogDigests, Protocol):
    """Keyed by `Task.key`."""

    def get(self, key: str) -> TaskState | None: ...

    def put(self, key: str, state: TaskState) -> None: ...

    def archive(self, key: str, attempt: ArchivedAttempt) -> None: ...

    def change_value(self, key: str, change: ValueStored | ValuesDeleted) -> None: ...

    def forget(self, key: str, successor: Successor | None, now: int) -> None:
        """Deletes all of the task, and every `Successor` whose `until` is before `now`."""

    def successor(self, key: str) -> Successor | None: ...

    def slots(self, lock: str) -> list[Slot]: ...

    def change_slot(self, change: LockEvent) -> None: ...


class MemoryStore:
    def __init__(self) -> None:
        self.states: dict[str, TaskState] = {}
        self.archived: dict[tuple[str, int], ArchivedAttempt] = {}
        self.locks: dict[str, list[Slot]] = {}
        self._log_digests: dict[tuple[str, int, str], Any] = {}
        self.successors: dict[str, Successor] = {}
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
        """Rules read no other values, so only a store that feeds snapshots keeps those."""
        if isinstance(change, ValueStored) and change.kind == "log":
            self._log_digests[key, change.try_number, change.key] = change.value

    def log_digest(self, key: str, try_number: int, dispatch: str) -> Any:
        return self._log_digests.get((key, try_number, dispatch))

    def forget(self, key: str, successor: Successor | None, now: int) -> None:
        del self.states[key]
        self.archived = {place: it for place, it in self.archived.items() if place[0] != key}
        self._tries_by_id = {place: it for place, it in self._tries_by_id.items() if place[0] != key}
        self._log_digests = {place: it for place, it in self._log_digests.items() if place[0] != key}
        if successor is not None:
            self.successors[key] = successor
        self.successors = {name: it for name, it in self.successors.items() if it.until >= now}

    def successor(self, key: str) -> Successor | None:
        return self.successors.get(key)

    def slots(self, lock: str) -> list[Slot]:
        return self.locks.get(lock, [])

    def change_slot(self, change: LockEvent) -> None:
        if isinstance(change, SlotTaken):
            self.locks[change.slot.lock] = [*self.slots(change.slot.lock), change.slot]
        else:
            self.locks[change.lock] = [slot for slot in self.slots(change.lock) if slot.token != change.token]
