"""Reading tasks, tries, decisions and logs through the API."""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Sequence
from datetime import datetime
from typing import Any, TypedDict, TypeVar, Unpack
from uuid import UUID

import msgspec

from attemptlog.base.errors import NotFound
from attemptlog.base.retry import retrying
from attemptlog.client.http import ApiClient, task_query
from attemptlog.client.lock_views import Locks, LockView
from attemptlog.client.pages import AttemptPlace, LogPage, TaskPage, Tries, TryResult
from attemptlog.client.views import TaskView, TryView, View
from attemptlog.client.workers import Workers, WorkerView
from attemptlog_events.records import Decision
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED

V = TypeVar("V", bound=View)
POLL_SECONDS = 0.5
_PAGE = 1000


class When(TypedDict, total=False):
    """`fresh=True` shows every decision made so far. `as_of` shows things as they stood at a log time."""

    fresh: bool | None
    as_of: datetime | str | None


class TaskFilters(When, total=False):
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int | None
    # One state or several. "null" is the state of a task that has none.
    state: str | Sequence[str] | None
    # Whether its process may be running, whatever its state.
    held: bool | None


class DecisionFilters(TypedDict, total=False):
    """A clear or mark made in Airflow has that type, and its user as the actor. The times exclude `until`."""

    actor: str | None
    type: str | Sequence[str] | None
    dag_id: str | None
    since: datetime | str | None
    until: datetime | str | None
    fresh: bool | None


class Reading(ABC):
    """A task, try or attempt that does not exist raises NotFound."""

    @property
    @abstractmethod
    def api(self) -> ApiClient: ...

    async def task(self, task: Task, **when: Unpack[When]) -> TaskView:
        """The task's live row."""
        return (await self.describe(task, **when)).task

    async def tries(self, task: Task, **when: Unpack[When]) -> list[TryView]:
        """The archived attempts, and then the live one."""
        return (await self.describe(task, **when)).tries

    async def describe(self, task: Task, **when: Unpack[When]) -> Tries:
        """The live row, the tries and what the task is waiting for, all at one moment."""
        return await self._read(Tries, "/v1/tries", **task_query(task), **when)

    async def tasks(self, limit: int | None = None, **filters: Unpack[TaskFilters]) -> AsyncGenerator[TaskView, None]:
        """Live rows in the order of their keys. Raises NotFound at the end if `as_of` cannot be told for some."""
        unknown = 0
        async for page in self.task_pages(limit, **filters):
            unknown += len(page.without_history)
            for row in page.tasks:
                yield row
        if unknown:
            raise NotFound(f"the list is incomplete: the state at that time is unknown for {unknown} of the tasks")

    async def task_pages(
        self, limit: int | None = None, **filters: Unpack[TaskFilters]
    ) -> AsyncGenerator[TaskPage, None]:
        wanted, cursor = sys.maxsize if limit is None else limit, None
        while wanted:
            page = await self._read(TaskPage, "/v1/tasks", **filters, limit=min(wanted, _PAGE), cursor=cursor)
            yield page
            wanted -= len(page.tasks)
            if (cursor := page.next_cursor) is None:
                return

    async def decisions(self, task: Task, *, fresh: bool | None = None) -> AsyncGenerator[Decision, None]:
        """The task's decisions, oldest first, without its applied heartbeats."""
        query = task_query(task) | {"limit": _PAGE, "fresh": fresh}
        async for item in self.api.pages("/v1/decisions", "decisions", query):
            yield Decision.from_json(msgspec.json.encode(item))

    async def search_decisions(
        self, limit: int | None = None, **filters: Unpack[DecisionFilters]
    ) -> AsyncGenerator[Decision, None]:
        """The decisions of all tasks, newest first, without applied heartbeats."""
        wanted = sys.maxsize if limit is None else limit
        query = {name: _as_text(value) for name, value in filters.items()}
        while wanted:
            page = await self.api.get("/v1/decisions/search", query | {"limit": min(wanted, _PAGE)})
            for item in page["decisions"]:
                yield Decision.from_json(msgspec.json.encode(item))
            if page["next_cursor"] is None:
                return
            wanted -= len(page["decisions"])
            query |= {"cursor": page["next_cursor"], "fresh": False}

    async def find_attempt(self, attempt_id: UUID | str, external_try: int | None = None) -> AttemptPlace:
        """The task and try that an attempt belongs to. The UUID may be Airflow's, and `external_try` its try."""
        return await self._read(AttemptPlace, f"/v1/attempts/{UUID(str(attempt_id))}", external_try=external_try)

    async def locks(self) -> list[LockView]:
        """Each lock that is held or waited for."""
        return (await self._read(Locks, "/v1/locks")).locks

    async def logs(
        self, task: Task, try_number: int | None = None, *, follow: bool = False
    ) -> AsyncGenerator[str, None]:
        """A try's output in pieces, by default the latest try's. With `follow`, until that try has ended."""
        offset = 0
        while True:
            page = await self.log_page(task, try_number, offset)
            try_number, offset = page.try_number, page.next_offset
            if page.text:
                yield page.text
            if page.complete or not (follow or page.text):
                return
            if not page.text:
                await asyncio.sleep(POLL_SECONDS)

    async def log_page(self, task: Task, try_number: int | None = None, offset: int = 0) -> LogPage:
        """Part of a try's output. The offset is in bytes, and a negative one counts from the end."""
        return await self._read(LogPage, "/v1/logs", **task_query(task), try_number=try_number, offset=offset)

    async def wait(
        self, task: Task, *, timeout: float | None = None, on_news: Callable[[str], object] | None = None
    ) -> TaskView:
        """The live row, once the task has finished and its process has gone. It outlasts outages.

        `on_news` hears what the task is waiting for whenever that changes. A `timeout` raises TimeoutError.
        """
        found = said = None
        try:
            async with asyncio.timeout(timeout) as limit:
                found = await self.describe(task, fresh=True)
                while (row := found.task).held or row.state not in FINISHED:
                    # What a held task waits for names a deadline, which every heartbeat moves.
                    news = (row.attempt_id, row.state) if row.held else found.waiting_for
                    if on_news is not None and news != said:
                        on_news(str(found.waiting_for))
                    said = news
                    await asyncio.sleep(POLL_SECONDS)
                    found = await retrying(lambda: self.describe(task, fresh=False))
        except TimeoutError:
            if not limit.expired():
                raise
            last = "The API had not answered." if found is None else found.waiting_for
            raise TimeoutError(f"{task} was not seen to finish within {timeout:g} s. {last}") from None
        return row

    async def result(self, task: Task, try_number: int | None = None) -> Any:
        """The JSON value that a try left, by default the latest try, or None."""
        return (await self.try_result(task, try_number)).result

    async def try_result(self, task: Task, try_number: int | None = None) -> TryResult:
        """Also says which try it was, and whether that left a result at all."""
        return await self._read(TryResult, "/v1/result", **task_query(task), try_number=try_number)

    async def workers(self) -> list[WorkerView]:
        """The executors that are alive."""
        return (await self._read(Workers, "/v1/workers")).workers

    async def _read(self, view: type[V], path: str, **query: Any) -> V:
        given = {name: _as_text(value) for name, value in query.items() if value is not None}
        return view.model_validate_json((await self.api.request("GET", path, params=given)).content)


def _as_text(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else value
