"""The live rows that a projection wrote last, within a bounded number of bytes."""

import msgspec

from attemptlog_events.state import TaskState

# Counted as JSON. Decoded, a state takes a few times as much.
_GENERATION_BYTES = 12 * 2**20
_LARGEST_STATE = 8 * 2**10


class TaskCache:
    def __init__(self) -> None:
        self._recent: dict[str, tuple[TaskState, int]] = {}
        self._older: dict[str, tuple[TaskState, int]] = {}
        self._bytes = 0

    def get(self, key: str) -> TaskState | None:
        found = self._recent.get(key) or self._older.get(key)
        return None if found is None else found[0]

    def put(self, key: str, state: TaskState) -> None:
        size = len(msgspec.json.encode(state))
        self.drop(key)
        if size <= _LARGEST_STATE:
            if self._bytes + size > _GENERATION_BYTES:
                self._recent, self._older, self._bytes = {}, self._recent, 0
            self._recent[key] = state, size
            self._bytes += size

    def drop(self, key: str) -> None:
        self._older.pop(key, None)
        self._bytes -= self._recent.pop(key, (None, 0))[1]
