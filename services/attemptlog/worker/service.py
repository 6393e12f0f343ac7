"""`attemptlog worker`: claiming the attempts that our patterns admit, and running them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from attemptlog.base.aio import cancel
from attemptlog.base.errors import AttemptlogError, BadInput, NotAllowed, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.client.admission import Allowed
from attemptlog.client.runs import Run, parse_run
from attemptlog.client.workers import Capacity
from attemptlog.worker.airflow_task import run_airflow_task
from attemptlog.worker.claims import Claim, Outcome
from attemptlog.worker.host import Host
from attemptlog.worker.offers import Offer, Offers
from attemptlog.worker.supervisor import supervise
from attemptlog_events.policy import DEFAULT_QUEUE

T = TypeVar("T")
_POLL_SECONDS = 4
# After this, a claim no longer keeps a slot from the tasks of other partitions.
_CLAIM_SECONDS = 5
_GLANCE_SECONDS = 0.5
# Lagging tables would offer an attempt again at once.
_PAUSE_AFTER_NOTHING = 0.05


class Worker:
    def __init__(
        self, host: Host, allowed: Allowed, concurrency: int, queues: Sequence[str] = (DEFAULT_QUEUE,)
    ) -> None:
        self._host = host
        self._allowed = allowed
        self._concurrency = concurrency
        self._offers = Offers(host.executor.client, allowed, queues)
        self._claiming: dict[asyncio.Task[Claim | None], Offer] = {}
        self._claims_due_at = 0.0
        self._running: set[asyncio.Task[None]] = set()
        self._reachable = True
        host.executor.capacity = Capacity(
            queues=list(queues),
            slots=concurrency,
            allow=allowed.patterns,
            allow_cwd=allowed.cwd,
            allow_env=allowed.env,
            secrets=allowed.secrets,
        )

    async def run(self) -> None:
        """Works until the host's shutdown, and then until every attempt has ended and is reported."""
        host, failure = self._host, None
        await host.shutdown.interrupting(self._when_reachable(host.executor.announce))
        if host.shutdown.draining.is_set():
            return
        async with host.working() as group:
            host.say(f"worker {host.executor.name} is ready, for {self._concurrency} at a time")
            try:
                await host.shutdown.interrupting(self._take_work(group))
            except AttemptlogError as error:
                failure = error
            await self._drain(group, failure)
        if failure is not None:
            raise failure

    async def _take_work(self, group: asyncio.TaskGroup) -> None:
        while True:
            self._start_claimed(group)
            unanswered = {it for it in self._claiming if not it.done()}
            time_left = self._claims_due_at - time.monotonic() if unanswered else 0
            if time_left > 0 or len(self._running) >= self._concurrency:
                timeout = time_left if time_left > 0 else None
                await asyncio.wait(unanswered | self._running, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            elif offers := await self._when_reachable(self._poll):
                self._claiming |= {group.create_task(self._claim(offer)): offer for offer in offers}
                self._claims_due_at = time.monotonic() + _CLAIM_SECONDS
            else:
                await asyncio.sleep(_PAUSE_AFTER_NOTHING)

    async def _drain(self, group: asyncio.TaskGroup, failure: AttemptlogError | None) -> None:
        """A claim that is given up costs its task no retry: the scheduler replaces the attempt once we have gone."""
        host = self._host
        if self._claiming:
            await asyncio.wait(self._claiming, timeout=max(0, self._claims_due_at - time.monotonic()))
        if not host.shutdown.stopping.is_set():
            self._start_claimed(group)
        await cancel(self._claiming)
        if self._running:
            why = failure or f"they have {host.shutdown.drain:g} s, and another signal stops them sooner"
            host.say(f"taking no more work, and exiting when the running tasks have ended: {why}")
            host.executor.capacity.draining = True
            await host.executor.announce_briefly()
        while self._running:
            await asyncio.wait(self._running)

    async def _poll(self) -> list[Offer]:
        wait = _GLANCE_SECONDS if self._claiming else _POLL_SECONDS
        try:
            return await self._offers.next(self._concurrency - len(self._running), wait, self._claiming.values())
        except NotAllowed as error:
            if self._host.executor.awaits_token or self._running:
                raise Unavailable(f"this worker needs a new token: {error}") from None
            raise

    async def _when_reachable(self, call: Callable[[], Awaitable[T]]) -> T:
        def note(outage: Unavailable) -> None:
            if self._reachable:
                self._reachable = False
                self._host.say(f"waiting for the service: {outage}")

        answer = await retrying(call, on_outage=note)
        if not self._reachable:
            self._reachable = True
            self._host.say("the service answers again")
        return answer

    async def _claim(self, offer: Offer) -> Claim | None:
        try:
            if claim := await self._host.executor.claim(offer.task, offer.attempt_id, offer.dispatch):
                return claim
        except AttemptlogError as error:
            self._host.say(f"{offer.task}: cannot be claimed: {error}")
        await asyncio.sleep(_PAUSE_AFTER_NOTHING)
        return None

    def _start_claimed(self, group: asyncio.TaskGroup) -> None:
        """A claim that was answered late waits here for a slot."""
        for claiming in [it for it in self._claiming if it.done()]:
            if (claim := claiming.result()) is not None:
                if len(self._running) >= self._concurrency:
                    continue
                self._running.add(running := group.create_task(self._execute(claim)))
                running.add_done_callback(self._running.discard)
            del self._claiming[claiming]

    async def _execute(self, claim: Claim) -> None:
        try:
            await self._host.executor.report_gone(claim, await self._outcome(claim))
        except AttemptlogError as error:
            # The other attempts go on, and the service times this one out if it has to.
            self._host.say(f"{claim}: {error}")

    async def _outcome(self, claim: Claim) -> Outcome:
        try:
            run = self._admitted(parse_run(claim.run))
        except BadInput as objection:
            self._host.say(f"{claim}: not started: {objection}")
            return Outcome(f"the worker refused to start it: {objection}", started=False)
        return await (supervise if run.airflow is None else run_airflow_task)(self._host, claim, run)

    def _admitted(self, run: Run) -> Run:
        if objection := self._allowed.objection(run):
            raise BadInput(f"it was submitted again while it was being claimed, and now {objection}")
        return run if run.cwd is None else replace(run, cwd=self._allowed.real_folder(run.cwd))
