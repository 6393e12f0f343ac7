"""Attempt ids. They derive from the log alone, so a replay allocates the same ones."""

from datetime import datetime, timedelta
from hashlib import sha256
from uuid import UUID

from attemptlog_events.task import Task
from attemptlog_events.times import EPOCH

_MILLISECOND = timedelta(milliseconds=1)


def millisecond_of(time: datetime) -> int:
    return (time - EPOCH) // _MILLISECOND


def new_attempt_id(task: Task, try_number: int, now: datetime, generation: int = 0) -> UUID:
    """A UUID with version 7's layout: the time, then a hash of the task and the try in place of random bits."""
    name = f"{task.key}#{try_number}" + (f"#{generation}" if generation else "")
    hashed = int.from_bytes(sha256(name.encode()).digest()[:10])
    return UUID(int=millisecond_of(now) << 80 | 7 << 76 | (hashed >> 68) << 64 | 2 << 62 | hashed & (1 << 62) - 1)
