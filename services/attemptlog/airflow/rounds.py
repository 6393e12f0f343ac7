"""One round of the executor's work: look at both systems, and bring attemptlog in line with Airflow."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial

from attemptlog.airflow.attribution import Attribution
from attemptlog.airflow.options import Options
from attemptlog.airflow.outcomes import conclude, observe_failures, observe_unsettled
from attemptlog.airflow.oversight import Oversight
from attemptlog.airflow.records import Database, Job, News, Standing, Try
from attemptlog.airflow.sending import Sender
from attemptlog.base.aio import task_group
from attemptlog.base.errors import AttemptlogError, BadInput, NotFound
from attemptlog.client.client import Client
from attemptlog.client.dispatches import Dispatches, DispatchView
from attemptlog.client.http import task_query
from attemptlog_events.decoding import InvalidCommand
from attemptlog_events.task import Task

_AT_ONCE = 16
_UNSETTLED_SECONDS = 20

Lines = dict[Task, list[DispatchView]]
logger = logging.getLogger(__name__)


class Rounds:
    def __init__(
        self, client: Client, database: Database, options: Options, name: str, tell: Callable[[News], None]
    ) -> None:
        self.jobs: list[Job] = []
        self._client = client
        self._database = database
        self._tell = tell
        self._sender = Sender(client, database, options, name)
        self._oversight = Oversight(options.drain)
        self._attribution = Attribution(client, database)
        self._unsettled_due = 0.0
        # Tries that we told Airflow to fail. Whether that is final, it has yet to decide.
        self._failing: set[Try] = set()
        self._problems: list[AttemptlogError] = []

    async def run(self) -> bool:
        """Whether anything is under way. One task's trouble holds up no other, and is raised at the end."""
        self._problems = []
        lines: Lines = {}
        places = {}
        for view in await self._dispatches("/v1/dispatches", fresh=False):
            lines.setdefault(view.task, []).append(view)
            places[view.external.id] = view.task
        jobs: dict[Task, list[Job]] = defaultdict(list)
        for job in self.jobs:
            if job.adopted:
                # In a loop of 3.4, a row's map index is not the one that its workload had.
                job.theirs = job.theirs._replace(task=places.get(job.theirs.id, job.theirs.task))
            jobs[job.theirs.task].append(job)
            lines.setdefault(job.theirs.task, [])
        # The tables may lag, so that a dispatch is absent from them proves nothing.
        doubtful = {task for task, own in jobs.items() if any(_seems_ended(it, lines[task]) for it in own)}
        await self._each(partial(self._confirm, task, lines, doubtful) for task in list(doubtful))
        # Only now, so that the rows have whatever an ended process reported.
        tries = {Try.of(it.task, it.external) for line in lines.values() for it in line}
        tries |= {job.theirs for job in self.jobs}
        standings = self._database.standings([it for it in tries if not it.is_one_off])

        await self._each([partial(self._attribute, lines)])
        if self._failing:
            await self._each([partial(observe_failures, self._client, self._database, self._failing)])
        tasks = lines.keys() - doubtful
        await self._each(partial(self._tend, jobs[it], lines[it], standings) for it in tasks)
        self._oversight.keep_only({view.id for line in lines.values() for view in line})
        if time.monotonic() >= self._unsettled_due:
            self._unsettled_due = time.monotonic() + _UNSETTLED_SECONDS
            await self._each([partial(observe_unsettled, self._client, self._database)])
        if self._problems:
            raise self._problems[0]
        return bool(tries or self._failing)

    async def _confirm(self, task: Task, lines: Lines, doubtful: set[Task]) -> None:
        lines[task] = await self._dispatches("/v1/dispatches/task", fresh=True, **task_query(task))
        doubtful.remove(task)
        for job in self.jobs:
            if job.adopted and job.theirs.task == task:
                _adopt(job, lines[task])

    async def _attribute(self, lines: Lines) -> None:
        try:
            for theirs, state in (await self._attribution.record()).items():
                for view in lines.get(theirs.task, ()):
                    view.observed = state
        except AttemptlogError:
            raise
        except Exception:
            # It reads what users have sent to Airflow, and no task depends on it.
            logger.exception("attemptlog cannot tell who cleared or marked a task")

    async def _tend(self, jobs: Sequence[Job], line: Sequence[DispatchView], standings: Mapping[Try, Standing]) -> None:
        if line and not Try.of(line[0].task, line[0].external).is_one_off:
            own = {job.id for job in jobs}
            await self._client.send_all(list(self._oversight.commands(line, standings, own, time.monotonic())))
        for job in jobs:
            try:
                news = await self._advance(job, line, standings.get(job.theirs))
            except (BadInput, NotFound, InvalidCommand) as error:
                news = News(job, "failed", f"attemptlog cannot run it: {error}")
            if news is not None:
                if news.kind != "started":
                    self.jobs.remove(job)
                self._tell(news)

    async def _advance(self, job: Job, line: Sequence[DispatchView], standing: Standing | None) -> News | None:
        if job.revoked:
            if job.command is not None or job.dispatched:
                await self._client.send(job.theirs.command("withdraw", workload=job.id, note="revoked by Airflow"))
                if not any(view.id == job.id and view.held for view in line):
                    await self._sender.discard(job)
            return News(job, "gone")
        if not job.dispatched and job.content is not None:
            self._failing.discard(job.theirs)
            await self._sender.dispatch(job, line)
            return None
        for view in line:
            if view.id == job.id:
                return await self._follow(job, view, standing)
        if job.stored_at is not None:
            await self._sender.discard(job)
            job.stored_at = None
        if any(Try.of(view.task, view.external) == job.theirs for view in line):
            # Another dispatch of the same try may still have a process.
            return None
        news = await conclude(self._client, job, standing, is_live=not line)
        if news.kind == "failed" and standing is not None:
            self._failing.add(job.theirs)
        return news

    async def _follow(self, job: Job, view: DispatchView, standing: Standing | None) -> News | None:
        if view.phase != "waiting":
            job.observed = view.observed
        if not view.held or (standing is not None and standing.state == "queued"):
            await self._sender.keep_stored(job, view)
        if job.started or not view.held:
            return None
        job.started = True
        return News(job, "started")

    async def _dispatches(self, path: str, **query: object) -> list[DispatchView]:
        response = await self._client.api.request("GET", path, params=query)
        return Dispatches.model_validate_json(response.content).dispatches

    async def _each(self, steps: Iterable[Callable[[], Awaitable[None]]]) -> None:
        room = asyncio.Semaphore(_AT_ONCE)

        async def take(step: Callable[[], Awaitable[None]]) -> None:
            async with room:
                try:
                    await step()
                except AttemptlogError as problem:
                    self._problems.append(problem)

        async with task_group() as group:
            for step in steps:
                group.create_task(take(step))


def _seems_ended(job: Job, line: Sequence[DispatchView]) -> bool:
    return job.adopted or (job.dispatched and all(view.id != job.id for view in line))


def _adopt(job: Job, line: Sequence[DispatchView]) -> None:
    job.adopted = False
    if job.content is not None:
        # The holder of a queued try may be left over from before a deferral, so that one will not do.
        found = [it for it in line if Try.of(it.task, it.external) == job.theirs and not it.held]
    else:
        # By the number alone, because in 3.3 a clear changes the UUID of a running try.
        found = [it for it in line if it.external.try_number == job.theirs.number and it.held]
    if found:
        job.id, job.theirs, job.dispatched = found[0].id, Try.of(found[0].task, found[0].external), True
        job.stored_at = -math.inf
