"""The shapes in which the API shows locks."""

from datetime import datetime

from pydantic import Field

from attemptlog.client.views import View
from attemptlog_events.task import Task


class HolderView(View):
    task: Task
    # Both are None once the attempt has been replaced, in the moment before its slot is freed.
    try_number: int | None
    state: str | None
    token: int
    since: datetime


class WaiterView(View):
    task: Task
    priority: int
    since: datetime | None


class LockView(View):
    name: str
    limit: int
    holders: list[HolderView]
    waiters: list[WaiterView]
    waiting: int = Field(description="How many wait in all. `waiters` has the first hundred.")


class Locks(View):
    locks: list[LockView]
