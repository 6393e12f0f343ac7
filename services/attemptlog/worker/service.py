"""`attemptlog worker`: claiming the attempts that our patterns admit, and running them."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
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
from attemptlog.worker.slots import Slots
from attemptlog.worker.supervisor import supervise
from attemptlog.worker.workloads.forks import ForkServer
from attemptlog.worker.workloads.running import run_workload
from attemptlog_events.policy import DEFAULT_QUEUE

T = TypeVar("T")
_POLL_SECONDS = 4
_GLANCE_SECONDS = 0.5
# Lagging tables would offer an attempt again at once.
_PAUSE_AFTER_NOTHING = 0.05


class Worker:
    def __init__(
        self,
        host: Host,
        allowed: Allowed,
        concurrency: int,
        queues: Sequence[str] = (DEFAULT_QUEUE,),
        forks: ForkServer | None = None,
    ) -> None:
        self._host = host
        self._allowed = allowed
        self._slots = host.slots = Slots(concurrency)
        self._forks = forks
        self._offers = Offers(host.executor.client, allowed, queues)
        self._claiming: dict[asyncio.Task[Claim | None], Offer] = {}
        self._claims_due_at = 0.0
        self._running: dict[asyncio.Task[None], tuple[Claim, Offer]] = {}
        self._reachable = True
        host.executor.capacity = Capacity(
            queues=list(queues),
            slots=concurrency,
            allow=allowed.patterns,
            allow_cwd=allowed.cwd,
            allow_env=allowed.env,
            secrets=allowed.secrets,
            workloads=allowed.workloads,
        )
        if allowed.workloads:
            host.executor.bind_name_to_key()

    async def run(self) -> None:
        """Works until the host's shutdown, and then until every attempt has ended and is reported."""
        host, failure = self._host, None
        await host.shutdown.interrupting(self._when_reachable(host.executor.announce))
        if host.shutdown.draining.is_set():
            return
        async with host.working() as group:
            host.say(f"worker {host.executor.name} is ready, for {self._slots.count} at a time")
            try:
                await host.shutdown.interrupting(self._take_work(group))
            except AttemptlogError as error:
                failure = error
            await self._drain(group, failure)
        if failure is not None:
            raise failure

    async def _take_work(self, group: asyncio.TaskGroup) -> None:
        while True:
            self._slots.changed.clear()
            self._start_claimed(group)
            time_left = 0 if all(it.done() for it in self._claiming) else self._claims_due_at - time.monotonic()
            if time_left > 0 or self._slots.free <= 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(time_left if time_left > 0 else None):
                        await self._slots.changed.wait()
            elif offers := await self._when_reachable(self._poll):
                for offer in offers[: max(0, self._slots.free)]:
                    self._claiming[claiming := group.create_task(self._claim(offer))] = offer
                    claiming.add_done_callback(lambda _: self._slots.changed.set())
                self._claims_due_at = time.monotonic() + self._slots.patience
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
            limit = "no limit" if math.isinf(host.shutdown.drain) else f"{host.shutdown.drain:g} s"
            why = failure or f"they have {limit}, and another signal stops them"
            host.say(f"taking no more work, and exiting when the running tasks have ended: {why}")
            host.executor.capacity.draining = True
            await host.executor.announce_briefly()
        while self._running:
            await asyncio.wait(self._running)

    async def _poll(self) -> list[Offer]:
        # An attempt that has just ended is still listed, and must not hide the next offers of its partition.
        lenders = [offer for it, (claim, offer) in self._running.items() if not it.done() and claim not in self._slots]
        unanswered = [*self._claiming.values(), *lenders]
        wait = _GLANCE_SECONDS if unanswered else _POLL_SECONDS
        try:
            return await self._offers.next(max(1, self._slots.free), wait, unanswered)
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
            attempt = offer.task, offer.attempt_id, offer.dispatch
            if claim := await self._host.executor.claim(*attempt, offer.partition, offer.token):
                return claim
        except AttemptlogError as error:
            self._host.say(f"{offer.task}: cannot be claimed: {error}")
        self._offers.drop_spare()
        await asyncio.sleep(_PAUSE_AFTER_NOTHING)
        return None

    def _start_claimed(self, group: asyncio.TaskGroup) -> None:
        """A claim that was answered late waits here for a slot."""
        for claiming in [it for it in self._claiming if it.done()]:
            if (claim := claiming.result()) is not None:
                if self._slots.free <= 0:
                    continue
                self._slots.take(claim)
                self._running[running := group.create_task(self._execute(claim))] = claim, self._claiming[claiming]
                running.add_done_callback(self._running.pop)
            del self._claiming[claiming]

    async def _execute(self, claim: Claim) -> None:
        try:
            await self._host.executor.report_gone(claim, await self._outcome(claim))
        except AttemptlogError as error:
            # The other attempts go on, and the service times this one out if it has to.
            self._host.say(f"{claim}: {error}")
        finally:
            self._slots.give_up(claim)

    async def _outcome(self, claim: Claim) -> Outcome:
        try:
            run = self._admitted(parse_run(claim.run))
        except BadInput as objection:
            self._host.say(f"{claim}: not started: {objection}")
            self._slots.lend_soon(claim)
            return Outcome(f"the worker refused to start it: {objection}", started=False)
        if run.workload is not None and self._forks is not None:
            return await run_workload(self._host, claim, run, self._forks)
        return await (supervise if run.airflow is None else run_airflow_task)(self._host, claim, run)

    def _admitted(self, run: Run) -> Run:
        if objection := self._allowed.objection(run):
            raise BadInput(f"it was submitted again while it was being claimed, and now {objection}")
        return run if run.cwd is None else replace(run, cwd=self._allowed.real_folder(run.cwd))
