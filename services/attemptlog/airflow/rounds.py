"""One round of the executor's work: look at both systems, and bring attemptlog in line with Airflow."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from attemptlog.airflow.attribution import Attribution
from attemptlog.airflow.lanes import Lanes
from attemptlog.airflow.options import Options
from attemptlog.airflow.outcomes import conclude, failures_decided, unsettled_decided
from attemptlog.airflow.oversight import Oversight
from attemptlog.airflow.records import Database, Job, News, Standing, Try
from attemptlog.airflow.sending import Sender
from attemptlog.base.errors import BadInput, NotFound, Unavailable
from attemptlog.client.client import Client
from attemptlog.client.dispatches import Dispatches, DispatchView
from attemptlog.client.http import task_query
from attemptlog_events.decoding import InvalidCommand
from attemptlog_events.task import Task

_UNSETTLED_SECONDS = 20

Lines = dict[Task, list[DispatchView]]
logger = logging.getLogger(__name__)


class Rounds:
    def __init__(
        self, client: Client, database: Database, options: Options, name: str, tell: Callable[[News], None]
    ) -> None:
        self.jobs: list[Job] = []
        self.lanes = Lanes()
        self._client = client
        self._database = database
        self._tell = tell
        self._sender = Sender(client, database, options, name)
        self._oversight = Oversight(options.drain)
        self._attribution = Attribution(client, database)
        self._unsettled_due = 0.0
        # Tries that we told Airflow to fail. Whether that is final, it has yet to decide.
        self._failing: set[Try] = set()
        # Observations that are yet to be sent. They go before a task's next dispatch, which would archive their try.
        self._owed: dict[Task, list[dict[str, Any]]] = defaultdict(list)

    def take(self, jobs: Sequence[Job]) -> None:
        """A first try has no predecessor to look up, so it is dispatched without waiting for a round."""
        self.jobs += jobs
        for job in jobs:
            if _has_no_past(job) and self.lanes.is_free(task := job.theirs.task):
                self.lanes.start(task, partial(self._tend, task, [job], [], {}))

    def has_jobs_that_await_a_round(self) -> bool:
        return any(not (it.dispatched or _has_no_past(it)) for it in self.jobs)

    async def run(self) -> bool:
        """Whether anything is under way. It waits for no partition: what must, goes on in the task's own lane."""
        known = set(self.jobs)
        lines: Lines = defaultdict(list)
        places = {}
        for view in await self._dispatches("/v1/dispatches", fresh=False):
            lines[view.task].append(view)
            places[view.external.id] = view.task
        await self._attribute(lines)
        if time.monotonic() >= self._unsettled_due:
            self._unsettled_due = time.monotonic() + _UNSETTLED_SECONDS
            decided = await unsettled_decided(self._client, self._database)
            attended = {*self._owed, *(job.theirs.task for job in self.jobs)}
            self._owe([it for it in decided if it["task"] not in attended])
        self._owe(failures_decided(self._database, self._failing))

        jobs: dict[Task, list[Job]] = defaultdict(list)
        # A job that came meanwhile may be due to a clear that this round has not seen.
        for job in filter(known.__contains__, self.jobs):
            if job.adopted:
                # In a loop of 3.4, a row's map index is not the one that its workload had.
                job.theirs = job.theirs._replace(task=places.get(job.theirs.id, job.theirs.task))
            jobs[job.theirs.task].append(job)
        tasks = {*lines, *jobs, *self._owed}
        self.lanes.keep_only(tasks)
        self._oversight.keep_only({view.id for line in lines.values() for view in line})
        free = [it for it in dict.fromkeys([*jobs, *tasks]) if self.lanes.is_free(it)]
        # The tables may lag, so that a dispatch is absent from them proves nothing.
        doubtful = {task for task in free if any(_seems_ended(it, lines[task]) for it in jobs[task])}
        standings = self._standings([it for task in tasks for it in _tries(jobs[task], lines[task])])
        self._free_slots(standings)
        for task in free:
            if task in doubtful:
                self.lanes.start(task, partial(self._confirm_and_tend, task, jobs[task]))
            else:
                self.lanes.start(task, partial(self._tend, task, jobs[task], lines[task], standings))
        return bool(tasks or self._failing)

    def _free_slots(self, standings: Mapping[Try, Standing]) -> None:
        """A try that Airflow has done with needs none of its `parallelism` while its hold ends."""
        for job in self.jobs:
            standing = standings.get(job.theirs) if job.dispatched and not job.settled else None
            if standing is not None and not standing.wanted and standing.state != "restarting":
                job.settled = True
                self._tell(News(job, "settled"))

    async def _attribute(self, lines: Lines) -> None:
        try:
            observations = await self._attribution.find()
        except Unavailable:
            raise
        except Exception:
            # It reads what users have sent to Airflow, and no task depends on it.
            logger.exception("attemptlog cannot tell who cleared or marked a task")
            return
        self._owe(observations)
        for observation in observations:
            for view in lines.get(observation["task"], ()):
                view.observed = observation["state"]

    def _owe(self, observations: Sequence[dict[str, Any]]) -> None:
        for observation in observations:
            self._owed[observation["task"]].append(observation)

    async def _send_owed(self, task: Task) -> None:
        while owed := self._owed.get(task):
            try:
                await self._client.send(owed[0])
            except (BadInput, InvalidCommand) as error:
                logger.warning("attemptlog cannot record what became of %s: %s", task, error)
            del owed[0]
        self._owed.pop(task, None)

    def _standings(self, tries: Sequence[Try]) -> Mapping[Try, Standing]:
        return self._database.standings({it for it in tries if not it.is_one_off})

    async def _confirm_and_tend(self, task: Task, jobs: Sequence[Job]) -> None:
        line = await self._dispatches("/v1/dispatches/task", fresh=True, **task_query(task))
        for job in jobs:
            if job.adopted:
                _adopt(job, line)
        # Only now, so that the rows have whatever an ended process reported.
        await self._tend(task, jobs, line, self._standings(_tries(jobs, line)))

    async def _tend(
        self, task: Task, jobs: Sequence[Job], line: Sequence[DispatchView], standings: Mapping[Try, Standing]
    ) -> None:
        await self._send_owed(task)
        if line and not Try.of(line[0].task, line[0].external).is_one_off:
            own = {job.id for job in jobs}
            commands = list(self._oversight.commands(line, standings, own, time.monotonic()))
            for command, decision in zip(commands, await self._client.send_all(commands), strict=True):
                if decision.accepted and command["type"] == "observe":
                    # So that the end of its hold does not say it again.
                    line[0].observed = command["state"]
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


def _has_no_past(job: Job) -> bool:
    return job.theirs.number == 1 and job.region is None and job.content is not None and not job.adopted


def _tries(jobs: Sequence[Job], line: Sequence[DispatchView]) -> list[Try]:
    return [*(job.theirs for job in jobs), *(Try.of(it.task, it.external) for it in line)]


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
