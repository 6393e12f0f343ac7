"""`attemptlog worker`: claiming the attempts that our patterns admit, and running them."""

import asyncio
import random
from uuid import UUID

import msgspec

from attemptlog.base.aio import task_group
from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.client.runs import Allowed, Run, read_run
from attemptlog.worker.airflow_task import run_airflow_task
from attemptlog.worker.claims import RETRY_SECONDS, Claim, persistently
from attemptlog.worker.host import Host
from attemptlog.worker.supervisor import supervise
from attemptlog_events.task import Task

_POLL_SECONDS = 4
# More than we can take, so that workers which poll together do not all go for the same attempt.
_SPARE_OFFERS = 3
_MOST_OFFERS = 100


class _Offer(msgspec.Struct):
    task: Task
    attempt_id: UUID
    dispatch: int
    run: object


class Worker:
    def __init__(self, host: Host, allowed: Allowed, concurrency: int) -> None:
        self._host = host
        self._allowed = allowed
        self._concurrency = concurrency
        self._running: set[asyncio.Task[None]] = set()
        self._reachable = True

    async def run(self) -> None:
        """Works until the host's shutdown, and then until every attempt is stopped and reported."""
        host = self._host
        await host.shutdown.interrupting(persistently(self._announce))
        if host.shutdown.asked.is_set():
            return
        async with host.executor.present(), task_group() as group:
            host.say(f"worker {host.executor.name} is ready, for {self._concurrency} at a time")
            try:
                while offers := await host.shutdown.interrupting(self._wait_for_offers()):
                    await self._take(offers, group)
            except AttemptlogError as error:
                if self._running:
                    host.say(f"taking no more work, and exiting when the running tasks have ended: {error}")
                    await asyncio.wait(self._running)
                raise
        await host.finish_logs()

    async def _take(self, offers: list[tuple[_Offer, Run]], group: asyncio.TaskGroup) -> None:
        executor = self._host.executor
        claims = await asyncio.gather(*(executor.claim(it.task, it.attempt_id, it.dispatch) for it, _ in offers))
        for claim, (_, run) in zip(claims, offers, strict=True):
            if claim is not None:
                self._running.add(running := group.create_task(self._execute(claim, run)))
                running.add_done_callback(self._running.discard)
        if not any(claims):
            # Lagging tables would offer the same attempts again at once.
            await asyncio.sleep(0.05)

    async def _announce(self) -> None:
        try:
            await self._host.executor.announce()
        except Unavailable as error:
            self._note_outage(error)
            raise

    async def _wait_for_offers(self) -> list[tuple[_Offer, Run]]:
        while True:
            while (free := self._concurrency - len(self._running)) <= 0:
                await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
            # What we execute is our decision, so the API's filtering is not taken on trust.
            runs = ((offer, read_run(offer.run)) for offer in await self._poll(free))
            if offers := [(offer, run) for offer, run in runs if run is not None and self._allowed.admits(run)]:
                return random.sample(offers, min(free, len(offers)))

    async def _poll(self, free: int) -> list[_Offer]:
        query = {
            "allow": self._allowed.patterns,
            "limit": min(free + _SPARE_OFFERS, _MOST_OFFERS),
            "wait": _POLL_SECONDS,
        }
        try:
            answer = await self._host.executor.api.get("/v1/claimable", query)
        except Unavailable as error:
            self._note_outage(error)
            await asyncio.sleep(RETRY_SECONDS)
            return []
        if not self._reachable:
            self._reachable = True
            self._host.say("the service answers again")
        return msgspec.convert(answer["attempts"], list[_Offer])

    def _note_outage(self, error: Unavailable) -> None:
        if self._reachable:
            self._reachable = False
            self._host.say(f"waiting for the service: {error}")

    async def _execute(self, claim: Claim, run: Run) -> None:
        try:
            if run.airflow is not None:
                outcome = await run_airflow_task(self._host, claim, run.airflow)
            else:
                outcome = await supervise(self._host, claim, run)
            await self._host.executor.report_gone(claim, outcome.error, started=outcome.started)
        except AttemptlogError as error:
            # The other attempts go on, and the service times this one out if it has to.
            self._host.say(f"{claim}: {error}")
