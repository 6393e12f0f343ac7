"""What the routes that read answer with. The API writes these, and the client reads them."""

from typing import Any

from pydantic import Field

from attemptlog.client.views import TaskView, TryView, View
from attemptlog_events.task import Task


class TaskPage(View):
    tasks: list[TaskView]
    next_cursor: str | None
    without_history: list[Task] = Field(
        default=[], description="With `as_of`: tasks that existed then, but whose decisions are no longer all kept."
    )


class Tries(View):
    tries: list[TryView]
    task: TaskView
    deferral: dict[str, Any] | None
    waiting_for: str | None = Field(description="In plain words. Null with `as_of`.")


class AttemptPlace(View):
    task: Task
    try_number: int


class TryResult(View):
    try_number: int
    # Tells a try that left `null` from one that left nothing.
    has_result: bool
    result: Any


class LogPage(View):
    try_number: int
    text: str
    next_offset: int
    complete: bool
