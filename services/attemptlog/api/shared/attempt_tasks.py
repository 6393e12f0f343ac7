"""The tasks of recent attempts, for tokens that Airflow signed, which name an attempt alone."""

from collections.abc import Sequence
from uuid import UUID

from attemptlog_events.records import Decision
from attemptlog_events.task import Task

# Each of two generations holds about 50,000 attempts with ids of ordinary length.
_GENERATION_BYTES = 24 * 2**20
_ENTRY_BYTES = 400


class AttemptTasks:
    """An attempt never changes its task, and the writer checks the pair again, so no entry can do harm by its age."""

    def __init__(self) -> None:
        self._recent: dict[UUID, Task] = {}
        self._older: dict[UUID, Task] = {}
        self._bytes = 0

    def get(self, attempt_id: UUID) -> Task | None:
        if (task := self._recent.get(attempt_id)) is None and (task := self._older.get(attempt_id)) is not None:
            self.put(attempt_id, task)
        return task

    def put(self, attempt_id: UUID, task: Task) -> None:
        if self._bytes > _GENERATION_BYTES:
            self._recent, self._older, self._bytes = {}, self._recent, 0
        self._recent[attempt_id] = task
        self._bytes += _ENTRY_BYTES + len(task.dag_id) + len(task.run_id) + len(task.task_id)

    def note(self, decisions: Sequence[Decision]) -> None:
        """An attempt is queued before its worker calls, so even the first call needs no database."""
        for decision in decisions:
            if (live := decision.live) is not None and live.state == "queued" and decision.task is not None:
                self.put(live.attempt_id, decision.task)
