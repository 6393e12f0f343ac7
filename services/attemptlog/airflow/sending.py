"""Putting a job's workload in the mailbox, dispatching it, and keeping its token good until it has started."""

import time
from collections.abc import Sequence

from attemptlog.airflow.options import Options
from attemptlog.airflow.records import Database, Job, Try
from attemptlog.base.errors import BadInput, NotFound
from attemptlog.client.client import Client
from attemptlog.client.dispatches import DispatchView
from attemptlog.client.http import task_query
from attemptlog_events.vocabulary import FINISHED, StateName

_SHORTEST_LIFETIME = 60


class Sender:
    def __init__(self, client: Client, database: Database, options: Options, name: str) -> None:
        self._client = client
        self._database = database
        self._lifetime = options.queued_timeout
        self._name = name

    async def dispatch(self, job: Job, line: Sequence[DispatchView]) -> None:
        """Safe to repeat after an outage. Raises BadInput or InvalidCommand if the job can never be dispatched."""
        theirs = job.theirs
        job.command = job.command or theirs.command(
            "dispatch",
            command_id=job.id,
            external={"id": theirs.id, "try_number": theirs.number, "region": job.region},
            policy=job.policy,
            executor=self._name,
            previous=await self._previous_outcome(job, line),
        )
        await self._store(job)
        if not (decision := await self._client.send(job.command)).accepted:
            await self.discard(job)
            raise BadInput(decision.message or decision.reason)
        job.dispatched = True

    async def keep_stored(self, job: Job, view: DispatchView) -> None:
        stale = job.stored_at is None or time.monotonic() - job.stored_at > self._lifetime / 2
        if job.content is not None and (stale or not view.stored):
            await self._store(job)

    async def discard(self, job: Job) -> None:
        await self._client.api.request("DELETE", f"/v1/workloads/{job.id}")

    async def _store(self, job: Job) -> None:
        assert job.content is not None
        now, query = time.monotonic(), {"lifetime": max(self._lifetime, _SHORTEST_LIFETIME)}
        query |= task_query(job.theirs.task)
        await self._client.api.request("PUT", f"/v1/workloads/{job.id}", params=query, content=job.content())
        job.stored_at = now

    async def _previous_outcome(self, job: Job, line: Sequence[DispatchView]) -> StateName | None:
        """How the attempt that this one replaces ended, which nobody may have had the time to observe."""
        task, external = job.theirs.task, line[-1].external if line else None
        if external is None and (job.theirs.number > 1 or job.region is not None):
            try:
                external = (await self._client.task(task)).external
            except NotFound:
                return None
        if external is None:
            return None
        standing = self._database.standings([earlier := Try.of(task, external)])[earlier]
        return standing.state if standing.known and standing.state in FINISHED else None
