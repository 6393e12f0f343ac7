"""Waiting for a task's turn, and starting it. Only commands decide, so this works without the API too."""

import asyncio
import os
import secrets
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from attemptlog.base.errors import AttemptlogError, BadInput, NotFound
from attemptlog.base.retry import retrying
from attemptlog.client.endings import TaskFinished
from attemptlog.client.hold import PARTING_SECONDS, Hold
from attemptlog.client.lease import lease_clock
from attemptlog.client.outgoing import prepare
from attemptlog_events.commands import Command
from attemptlog_events.records import Decision, LiveAttempt
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED

if TYPE_CHECKING:
    from attemptlog.client.client import Client

_FIRST_PAUSE = 0.1
# Each question is a record in the stream, so a client that can watch the task's row instead asks seldom.
_LONGEST_PAUSE = 5.0
_LONGEST_PAUSE_IF_WATCHING = 60.0
_WATCH_SECONDS = 0.5


class Turn:
    def __init__(
        self, client: "Client", task: Task, policy: Mapping[str, Any], heartbeat_interval: float | None
    ) -> None:
        if policy.get("run") is not None:
            raise BadInput("run: a task with `run` is for workers, and `attempt` runs its own body")
        if heartbeat_interval is not None and not heartbeat_interval > 0:
            raise BadInput(f"heartbeat_interval: must be more than 0, not {heartbeat_interval}")
        self._client = client
        self._task = task
        self._register = prepare({**policy, "type": "register", "task": task})
        self._has_policy = bool(policy)
        self._heartbeat_interval = heartbeat_interval
        # Two threads of one process must not pass for the same owner.
        self._owner = {"hostname": f"{socket.gethostname()}#{secrets.token_hex(4)}", "pid": os.getpid()}
        self._queued: LiveAttempt | None = None
        self._asked_to_start: LiveAttempt | None = None
        self._pause = _FIRST_PAUSE

    async def take(self) -> Hold:
        """Only the first command can raise Unavailable. Later outages are waited out."""
        first = self._register if self._has_policy else self._command("schedule")
        decision = _understood(await self._client.send(first))
        try:
            return await self._until_started(decision)
        except (TaskFinished, BadInput):
            raise
        except BaseException:
            await self._give_back()
            raise

    async def _until_started(self, decision: Decision) -> Hold:
        while isinstance(outcome := await self._step(decision.live), Decision):
            if outcome.live != decision.live:
                self._pause = _FIRST_PAUSE
            elif not outcome.accepted:
                await self._wait_for_change(outcome)
            decision = outcome
        return outcome

    async def _step(self, live: LiveAttempt | None) -> Hold | Decision:
        if live is None:
            return await self._decide(self._register.model_copy(update={"command_id": None}))
        if live.state in FINISHED:
            raise TaskFinished(str(self._task), str(live.state))
        if live.state == "queued":
            return await self._start(live)
        if live.state != "scheduled":
            return await self._decide(self._command("schedule"))
        decision = await self._decide(self._command("queue", live))
        self._queued = decision.live if decision.accepted else None
        return decision

    async def _start(self, live: LiveAttempt) -> Hold | Decision:
        """Whoever queued the attempt, the first `start` has it."""
        self._asked_to_start, sent_at = live, lease_clock()
        decision = await self._decide(self._command("start", live, owner_only=True, **self._owner))
        if decision.accepted:
            hold = Hold(self._client, decision, self._owner, sent_at, self._heartbeat_interval)
            if await hold.confirm():
                return hold
        elif decision.live is None or decision.live.state in ("queued", "running"):
            return decision
        # We may hold it all the same: it can have been cleared or marked while the answer to a start was lost.
        return await self._decide(self._command("finish", live, state="server_terminated", **self._owner))

    async def _wait_for_change(self, refusal: Decision) -> None:
        pause, watching = self._pause, self._client.can_read
        self._pause = min(pause * 2, _LONGEST_PAUSE_IF_WATCHING if watching else _LONGEST_PAUSE)
        if refusal.reason == "not_due" and refusal.live and refusal.live.due_at:
            pause = min(pause, (refusal.live.due_at - refusal.at).total_seconds())
        with suppress(TimeoutError):
            async with asyncio.timeout(pause):
                while True:
                    await asyncio.sleep(_WATCH_SECONDS)
                    if watching and await self._has_changed(refusal):
                        return

    async def _has_changed(self, refusal: Decision) -> bool:
        try:
            row = await self._client.task(self._task, fresh=True)
        except AttemptlogError as error:
            # Watching only spares questions, so the next one will tell.
            return isinstance(error, NotFound)
        if refusal.live is None or (row.attempt_id, row.state) != (refusal.live.attempt_id, refusal.live.state):
            return True
        return refusal.reason == "locked" and not row.awaits_locks

    async def _give_back(self) -> None:
        """A caller that gives up must not leave a hold, or a place in line for locks that it will never use."""
        error = "its caller gave up before it began"
        parting = []
        if self._asked_to_start is not None:
            parting += [
                self._command("finish", self._asked_to_start, state="up_for_retry", error=error, **self._owner),
                self._command("finish", self._asked_to_start, state="server_terminated", **self._owner),
            ]
        if self._queued is not None:
            parting.append(self._command("executor-event", self._queued, state="failed", started=False, error=error))
        with suppress(AttemptlogError, TimeoutError):
            async with asyncio.timeout(PARTING_SECONDS):
                await self._client.send_all(parting)

    def _command(self, kind: str, live: LiveAttempt | None = None, **fields: Any) -> Command:
        guards = {} if live is None else {"attempt_id": live.attempt_id, "dispatch": live.dispatch}
        return prepare({"type": kind, "task": self._task, **guards, **fields})

    async def _decide(self, command: Command) -> Decision:
        prepared = prepare(command)
        return _understood(await retrying(lambda: self._client.send(prepared)))


def _understood(decision: Decision) -> Decision:
    """Asking again would never help."""
    if decision.reason == "invalid":
        raise BadInput(
            f"the service refused `{decision.type}`, perhaps because it is an older release: {decision.message}"
        )
    return decision
