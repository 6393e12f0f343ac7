"""`attemptlog run`: driving one task through its attempts, here, until it finishes."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from attemptlog.base.errors import AttemptlogError, NotFound
from attemptlog.client.http import task_query
from attemptlog.client.runs import Run
from attemptlog.worker.claims import Claim, persistently
from attemptlog.worker.host import Host
from attemptlog.worker.supervisor import supervise
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED

_POLL_SECONDS = 0.5
_PENDING = (None, "scheduled", "up_for_retry", "up_for_reschedule")
Row = dict[str, Any]


class Foreground:
    """The task is registered without `run`, so that no worker claims it and the stream never holds the command."""

    def __init__(self, host: Host, task: Task, policy: Mapping[str, Any], run: Run) -> None:
        self.attempts_run = 0
        self._host = host
        self._task = task
        self._policy = policy
        self._run = run
        self._registered = False
        self._last_said = ""

    async def run(self) -> Row | None:
        """The finished task's row, or None if we were stopped before it finished."""
        host = self._host
        async with host.executor.present():
            while (row := await host.shutdown.interrupting(self._next_turn())) and row["state"] == "scheduled":
                if claim := await host.executor.claim(self._task, UUID(row["attempt_id"]), row["dispatch"]):
                    await self._execute(claim)
        await host.finish_logs()
        return row

    async def _execute(self, claim: Claim) -> None:
        self.attempts_run += 1
        outcome = await supervise(self._host, claim, self._run, stop_is_final=True)
        # Also after a report: one that repeats a mark is accepted, and yet leaves the hold.
        await self._host.executor.report_gone(claim, outcome.error, started=outcome.started)

    async def _next_turn(self) -> Row:
        """Waits until the task is ready to be claimed, or has finished."""
        while True:
            row = await persistently(self._read)
            if row is not None and row["state"] in FINISHED and not row["held"]:
                return row
            if row is not None and row["state"] not in _PENDING:
                self._say_once(f"try {row['try_number']} is {row['state']} elsewhere; waiting for it")
                await asyncio.sleep(_POLL_SECONDS)
            elif row is None or not self._registered:
                # Only now, so that a second `run` which merely waits leaves the first one's policy alone.
                await self._host.executor.decide("register", self._task, **self._policy)
                self._registered = True
            elif row["state"] == "scheduled":
                return row
            else:
                await self._schedule_if_due(row)

    async def _schedule_if_due(self, row: Row) -> None:
        wait = (datetime.fromisoformat(row["due_at"]) - datetime.now(UTC)).total_seconds() if row["due_at"] else 0
        if wait > 0:
            self._say_once(f"try {row['try_number']} is due in {wait:.3g} s", key=row["due_at"])
            await asyncio.sleep(min(wait, _POLL_SECONDS))
        elif not (await self._host.executor.decide("schedule", self._task, attempt_id=row["attempt_id"])).accepted:
            # The service's clock may be behind ours.
            await asyncio.sleep(_POLL_SECONDS)

    async def _read(self) -> Row | None:
        try:
            row: Row = (await self._host.executor.api.get("/v1/tries", task_query(self._task) | {"fresh": True}))[
                "task"
            ]
        except NotFound:
            return None
        if row["policy"]["run"] is not None:
            raise AttemptlogError(f"{self._task} was submitted to workers, so `run` leaves it alone")
        return row

    def _say_once(self, message: str, key: str | None = None) -> None:
        if (key or message) != self._last_said:
            self._last_said = key or message
            self._host.say(f"{self._task}: {message}")
