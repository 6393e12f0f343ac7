"""`attemptlog run`: driving one task through its attempts, here, until it finishes."""

import asyncio
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from attemptlog.base import clock
from attemptlog.base.errors import AttemptlogError, NotFound
from attemptlog.client.pages import Tries
from attemptlog.client.runs import Run
from attemptlog.client.views import TaskView
from attemptlog.worker.claims import Claim
from attemptlog.worker.ending import exit_status_in
from attemptlog.worker.host import Host
from attemptlog.worker.supervisor import supervise
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED

_POLL_SECONDS = 0.5
_PENDING = (None, "scheduled", "up_for_retry", "up_for_reschedule")


class Foreground:
    """The task is registered without `run`, so that no worker claims it and the stream never holds the command."""

    def __init__(self, host: Host, task: Task, policy: Mapping[str, Any], run: Run) -> None:
        # Of the attempts that were claimed here. None if no process ran.
        self.exit_statuses: dict[UUID, int | None] = {}
        self._host = host
        self._task = task
        self._policy = policy
        self._run = run
        self._registered = False
        self._last_said = ""

    async def run(self) -> TaskView | None:
        """The finished task's row, or None if we were stopped before it finished."""
        host, executor = self._host, self._host.executor
        await executor.announce()
        async with host.working():
            while (row := await host.shutdown.interrupting(self._next_turn())) and row.state == "scheduled":
                # Claimed before its locks are granted, so that it is orphaned and leaves their line if we go.
                claim = await executor.claim(self._task, row.attempt_id, row.dispatch)
                if claim and (not row.awaits_locks or await host.shutdown.interrupting(self._granted(claim))):
                    await self._execute(claim)
        return row

    def exit_status(self, row: TaskView) -> int:
        """The last try's own, wherever it ran. It is 1 for a failure that has none."""
        if row.state in ("success", "skipped"):
            return 0
        return self.exit_statuses.get(row.attempt_id) or exit_status_in(row.error or "") or 1

    async def _execute(self, claim: Claim) -> None:
        outcome = await supervise(self._host, claim, self._run, stop_is_final=True)
        self._host.slots.give_up(claim)
        self.exit_statuses[claim.attempt_id] = outcome.exit_status
        await self._host.executor.report_gone(claim, outcome)

    async def _next_turn(self) -> TaskView:
        """Waits until the task is ready to be claimed, or has finished."""
        while True:
            found = await self._host.executor.patiently(self._read)
            row = None if found is None else found.task
            if row is not None and row.state in FINISHED and not row.held:
                return row
            if row is not None and row.state not in _PENDING:
                await self._wait(f"try {row.try_number} is {row.state} elsewhere; waiting for it")
            elif row is None or not self._registered:
                # Only now, so that a second `run` which merely waits leaves the first one's policy alone.
                await self._register()
            elif row.state == "scheduled":
                return row
            else:
                await self._schedule_if_due(row)

    async def _granted(self, claim: Claim) -> bool:
        """Waits for the claim's locks. False if the attempt has moved on meanwhile."""
        while found := await self._host.executor.patiently(self._read):
            row = found.task
            if (row.attempt_id, row.dispatch, row.state) != (claim.attempt_id, claim.dispatch, "queued"):
                break
            if not row.awaits_locks:
                return True
            await self._wait(str(found.waiting_for))
        return False

    async def _register(self) -> None:
        decision = await self._host.executor.decide("register", self._task, **self._policy)
        if not decision.accepted:
            raise AttemptlogError(f"{self._task} cannot be registered: {decision.message}")
        self._registered = True

    async def _schedule_if_due(self, row: TaskView) -> None:
        wait = (row.due_at - clock.now()).total_seconds() if row.due_at else 0
        if wait > 0:
            await self._wait(f"try {max(1, row.try_number)} is due in {wait:.0f} s", str(row.due_at), wait)
        elif not (await self._host.executor.decide("schedule", self._task, attempt_id=row.attempt_id)).accepted:
            # The service's clock may be behind ours.
            await asyncio.sleep(_POLL_SECONDS)

    async def _read(self) -> Tries | None:
        try:
            found = await self._host.executor.client.describe(self._task, fresh=True)
        except NotFound:
            return None
        if found.task.policy["run"] is not None:
            raise AttemptlogError(f"{self._task} was submitted to workers, so `run` leaves it alone")
        return found

    async def _wait(self, why: str, key: str | None = None, at_most: float = _POLL_SECONDS) -> None:
        if (key or why) != self._last_said:
            self._last_said = key or why
            self._host.say(f"{self._task}: {why}")
        await asyncio.sleep(min(at_most, _POLL_SECONDS))
